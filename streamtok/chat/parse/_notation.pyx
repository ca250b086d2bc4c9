"""Turns one value into JSON while it is being written, whether in JSON, in Python's notation or in Gemma's.

    (city='Lima', days=[1, True])   gives   {"city": "Lima", "days": [1, true]}

What has been given is always the start of valid JSON, and JSON itself passes unchanged. A key is held until its value
starts, and a number until it ends. Nothing is ever added to make the JSON whole.
"""

cimport cython
from cpython.unicode cimport (
    Py_UNICODE_ISALNUM, Py_UNICODE_ISSPACE, PyUnicode_DATA, PyUnicode_KIND, PyUnicode_New, PyUnicode_WRITE,
)

import json
import re
from json.encoder import encode_basestring


cdef extern from "Python.h":
    Py_UCS4 PyUnicode_MAX_CHAR_VALUE(object text) noexcept

MAX_DEPTH = 64

cdef enum:
    MAX_STEP = 4096  # characters from one value's end to the next one's start, or to its end if it has no quotes
    MORE = -1  # a step needs more text
    WRONG = -2

cdef dict WORDS = {"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}
cdef dict ESCAPE_DIGITS = {"u": 4, "x": 2, "U": 8}
cdef object is_number = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?").fullmatch
cdef object is_hex = re.compile("[0-9a-fA-F]*").fullmatch


cdef inline bint is_symbol(Py_UCS4 character) noexcept:
    return 0xD800 <= <unsigned int>character <= 0xDFFF


cdef str encodable(str text):
    """An escape may spell half of a surrogate pair, which would pass for a symbol."""
    return text.encode(errors="replace").decode()


cpdef str escaped(str text):
    """The text as it stands within a JSON string."""
    cdef Py_ssize_t at = 0, escapes = 0
    cdef Py_UCS4 character
    for character in text:
        if character in '"\\\n\t':
            escapes += 1
        elif character < " ":
            return encode_basestring(text).removeprefix('"').removesuffix('"')
    if not escapes:
        return text
    cdef str out = PyUnicode_New(len(text) + escapes, PyUnicode_MAX_CHAR_VALUE(text))
    for character in text:
        if character in '"\\\n\t':
            PyUnicode_WRITE(PyUnicode_KIND(out), PyUnicode_DATA(out), at, "\\")
            character, at = "n" if character == "\n" else "t" if character == "\t" else character, at + 1
        PyUnicode_WRITE(PyUnicode_KIND(out), PyUnicode_DATA(out), at, character)
        at += 1
    return out


cdef inline Py_ssize_t skip_space(str text, Py_ssize_t at) noexcept:
    while at < len(text) and text[at] in " \n\t\r":
        at += 1
    return at


@cython.final
cdef class Notation:
    """Reads folded text. `rest` is None until the value has ended or is `broken`, and then the text that is left.

    The bracket that ends the value is not given, but kept in `last`. `schema` types the values that the notation itself
    leaves open. `calls` is the format whose quirks apply.
    """

    def __init__(self, dict spellings not None, calls=None, schema=None):
        self.spellings, self.calls, self.schema = spellings, calls, schema
        self.closers = self.held = self.last = self.quote = ""
        self.keys, self.schemas = set(), []
        if calls is not None:
            self.quote, self.bare_strings, self.no_commas = calls.quote, calls.bare_strings, calls.no_commas

    @cython.critical_section
    def __copy__(self):
        return self.fork()

    cdef Notation fork(self):
        cdef Notation twin = Notation(self.spellings, self.calls, self.schema)
        twin.closers, twin.is_first, twin.string_end = self.closers, self.is_first, self.string_end
        twin.gathered, twin.gathered_schema = None if self.gathered is None else self.gathered[:], self.gathered_schema
        twin.held, twin.rest, twin.broken, twin.last = self.held, self.rest, self.broken, self.last
        twin.keys, twin.schemas = self.keys.copy(), self.schemas[:]
        return twin

    @cython.critical_section
    def feed(self, str text not None, ending=None):
        """Take more text, and return the JSON that has become final. With an `ending`, no more text follows."""
        return self.read(text) if ending is None else self.read_last(text)

    cdef str read_last(self, str text):
        out = self.read(text)
        return out if self.rest is not None else out + self.give_up()

    cdef str read(self, str text):
        if self.is_reading:  # A step calls Python, and another thread that runs then must not change its state.
            raise RuntimeError("one stream was given ids by two threads at once")
        if self.rest is not None:
            self.rest += text
            return ""
        if self.held:
            text, self.held = self.held + text, ""
        if self.string_end is not None and self.gathered is None and self.plain_until(text, 0) == len(text):
            return text
        self.is_reading = True
        try:
            return self.read_steps(text)
        finally:
            self.is_reading = False

    cdef str read_steps(self, str text):
        cdef Py_ssize_t at = 0, after
        self.out = []
        while self.rest is None and at < len(text):
            after = self.step(text, at) if self.string_end is None else self.read_string(text, at)
            if after < 0:
                self.held = text[at:]
                if after == WRONG or len(self.held) > MAX_STEP:
                    self.out.append(self.give_up())
                break
            at = after
            if not self.closers and self.string_end is None:
                self.rest = text[at:]
        return self.out[0] if len(self.out) == 1 else "".join(self.out)

    cdef str give_up(self):
        """Leave the held text as the rest, and return what was read before it and has not been given."""
        self.rest, self.held, self.broken = self.held, "", True
        return self.gathered_text()

    cdef str gathered_text(self):
        return "" if self.gathered is None else '"' + "".join(self.gathered)

    cdef inline bint is_python(self) except -1:
        return self.closers.startswith(")")

    cdef str json_closer(self, Py_ssize_t depth):
        cdef Py_UCS4 closer = self.closers[depth - 1]
        return "}" if closer == "}" or (closer == ")" and depth == 1) else "]"

    cdef Py_ssize_t step(self, str text, Py_ssize_t start) except -3:
        """Read up to the end of a container or the start of the next value, and return where that is."""
        cdef Py_ssize_t depth = len(self.closers), at = skip_space(text, start), key_start, key_end
        if depth == 0:
            return self.read_value(text, at, "", self.schema)
        cdef bint has_comma = at < len(text) and text[at] == "," and not self.is_first
        if has_comma:
            at = skip_space(text, at + 1)
        if at == len(text):
            return MORE
        cdef str closer = self.json_closer(depth)
        if text[at] == self.closers[depth - 1]:
            closer = closer if has_comma else text[start:at] + closer
            if depth == 1:
                self.last = closer
            else:
                self.out.append(closer)
            self.closers, self.is_first = self.closers[:depth - 1], False
            self.schemas.pop()
            return at + 1
        cdef bint is_parted = has_comma or self.is_first
        # JSON and Python state the types of inner values, so only a notation with bare values needs their schemas.
        schema = self.schemas[depth - 1] if depth == 1 or self.quote else None
        if closer == "]":
            schema = schema.item if self.quote and schema is not None else None
            return self.read_value(text, at, text[start:at], schema) if is_parted else WRONG
        if not is_parted and not (self.no_commas and depth == 1):
            return WRONG
        key_start, key_end = at, self.key_end(text, at)
        if key_end < 0:
            return key_end
        at = skip_space(text, key_end)
        if at == len(text):
            return MORE
        if text[at] not in ":=":
            return WRONG
        cdef bint is_json = is_parted and text[at] == ":" and text[key_start] == '"'
        at = skip_space(text, at + 1)
        if at == len(text):
            return MORE
        key = self.key_of(text[key_start:key_end])
        if key is None or (depth == 1 and key in self.keys):
            return WRONG
        written = encode_basestring(key)
        if is_json and written == text[key_start:key_end]:
            before = text[start:at]
        else:
            before = f"{written}: " if self.is_first else f", {written}: "
        at = self.read_value(text, at, before, None if schema is None else schema.member(key))
        if depth == 1 and at >= 0:
            self.keys.add(key)
        return at

    cdef str quote_at(self, str text, Py_ssize_t at):
        """The quote that stands here; an empty string if none does, and None if the text ends too early to tell."""
        if self.quote and text[at] == self.quote[0]:
            if text.startswith(self.quote, at):
                return self.quote
            if len(text) - at < len(self.quote) and self.quote.startswith(text[at:]):
                return None
        cdef str quote = '"' if text[at] == '"' else "'" if text[at] == "'" else ""
        if quote and self.is_python() and (self.string_end is None or len(self.string_end) == 3):
            if text.startswith(quote * 3, at):
                return quote * 3
            if len(text) - at < 3 and text.endswith(quote):
                return None
        return quote

    cdef Py_ssize_t key_end(self, str text, Py_ssize_t start) except -3:
        cdef str quote = self.quote_at(text, start)
        if quote is None:
            return MORE
        cdef Py_ssize_t at = start + len(quote)
        cdef Py_UCS4 character
        while at < len(text):
            character = text[at]
            if not quote:
                if self.ends_bare_key(character):
                    return at if at > start else WRONG
            elif character == quote[0] and text.startswith(quote, at):
                return at + len(quote)
            elif character == "\n":
                return WRONG
            at += 2 if character == "\\" and quote and quote != self.quote else 1
        return MORE

    cdef inline bint ends_bare_key(self, Py_UCS4 character) except -1:
        """A notation with a quote of its own writes every key bare, whatever it holds."""
        if self.quote and not self.is_python():
            return character in ":,{}\n" or character == self.quote[0] or is_symbol(character)
        return not (Py_UNICODE_ISALNUM(character) or character in "_-.$@/")

    cdef str key_of(self, str written):
        cdef str quote = self.quote_at(written + ":", 0)
        if not quote:
            return written.rstrip()
        cdef str key = written[len(quote):len(written) - len(quote)]
        if "\\" in key and quote != self.quote:
            reader = Notation(self.spellings)
            key = reader.feed(written)
            return encodable(json.loads(key)) if reader.rest == "" and not reader.broken else None
        return key if key.isascii() else key.translate(self.spellings)

    cdef Py_ssize_t read_value(self, str text, Py_ssize_t at, str before, schema) except -3:
        """Read the start of a value, or the whole of one without quotes. `before` is the JSON that leads to it."""
        cdef str quote = None if at == len(text) else self.quote_at(text, at)
        if quote is None:
            return MORE
        cdef Py_UCS4 character = text[at]
        if quote:
            if len(self.closers) == 1 and schema is not None and not schema.takes("string"):
                self.gathered, self.gathered_schema = [], schema
            self.out.append(before + '"' if self.gathered is None else before)
            self.string_end, self.is_first = quote, False
            return at + len(quote)
        if character not in "{[(":
            return self.read_bare(text, at, before, schema)
        if len(self.closers) >= MAX_DEPTH:
            return WRONG
        self.closers += "}" if character == "{" else "]" if character == "[" else ")"
        self.schemas.append(schema)
        self.out.append(before + ("{" if self.json_closer(len(self.closers)) == "}" else "["))
        self.is_first = True
        return at + 1

    cdef Py_ssize_t read_bare(self, str text, Py_ssize_t start, str before, schema) except -3:
        cdef bint is_keyword = self.bare_strings and len(self.closers) == 1
        cdef bint may_be_text = schema is not None and (is_keyword or self.quote != "")
        cdef Py_ssize_t at = start
        cdef Py_UCS4 character
        while at < len(text):
            character = text[at]
            if character == "," or is_symbol(character):
                break
            if is_keyword:
                if character == ")":
                    break
            elif may_be_text:
                if character in "{[" or character == self.quote[0]:
                    return WRONG
                if character in "}]" or (character == ")" and self.is_python()):
                    break
            elif character in ")}]<" or Py_UNICODE_ISSPACE(character):
                break
            elif self.no_commas and self.closers == ")" and self.runs_into_key(text[start:at], character):
                break
            at += 1
        else:
            return MORE
        word = text[start:at]
        if not may_be_text:
            value = word if is_number(word) else WORDS.get(word)
        elif is_keyword:
            value = schema.to_json(word)
        elif character == "," and " " in word.strip() and text[at + 1:at + 2] in ("", " "):
            return WRONG if at + 1 < len(text) else MORE  # The comma may be a part of the sentence.
        else:
            value = None if not word or is_symbol(character) or '"' in word else schema.unquoted_to_json(word.rstrip())
        if value is None:
            return WRONG
        self.out.append(before + value)
        self.is_first = False
        return at

    cdef bint runs_into_key(self, str word, Py_UCS4 following) except -1:
        """Some templates put nothing between keyword arguments, as in `f(days=3metric=true)`."""
        return following.isalpha() and (word in WORDS or (following not in "eE" and is_number(word) is not None))

    cdef inline Py_ssize_t plain_until(self, str text, Py_ssize_t at) noexcept:
        """The end of the text that stands in JSON as it stands here."""
        cdef Py_UCS4 character, end = self.string_end[0]
        while at < len(text):
            character = text[at]
            if character == "\\" and end in "\"'" and at + 1 < len(text) and text[at + 1] in '"\\bfnrt':
                at += 1
            elif character < " " or character in '"\\' or character == end or is_symbol(character):
                break
            at += 1
        return at

    cdef Py_ssize_t read_string(self, str text, Py_ssize_t start) except -3:
        """Read a run of plain characters, or one that is not plain."""
        cdef list out = self.out if self.gathered is None else self.gathered
        cdef Py_ssize_t at = self.plain_until(text, start)
        if at > start:
            out.append(text[start:at])
            return at
        cdef str quote = self.quote_at(text, at)
        if quote is None:
            return MORE
        if quote == self.string_end:
            self.out.append('"' if self.gathered is None else self.converted())
            self.string_end = self.gathered = None
            return at + len(quote)
        if text[at] == "\\" and self.string_end != self.quote:
            return self.read_escape(text, at, out)
        out.append(escaped(text[at:at + 1].translate(self.spellings)))
        return at + 1

    cdef str converted(self):
        return self.gathered_schema.to_json(encodable(json.loads(self.gathered_text() + '"')))

    cdef Py_ssize_t read_escape(self, str text, Py_ssize_t at, list out) except -3:
        """A backslash that starts no escape stands for itself in Python. In JSON it casts doubt on all the others."""
        if at + 1 == len(text):
            return MORE
        cdef Py_UCS4 letter = text[at + 1]
        if letter in "\"\\bfnrt'" or (letter == "/" and self.string_end == '"'):
            out.append("'" if letter == "'" else text[at:at + 2])
            return at + 2
        cdef Py_ssize_t count = ESCAPE_DIGITS.get(letter, 0)
        digits = text[at + 2:at + 2 + count]
        if count and is_hex(digits):
            if len(digits) < count:
                return MORE
            if int(digits, 16) <= 0x10FFFF:
                out.append(text[at:at + 6] if letter == "u" else escaped(encodable(chr(int(digits, 16)))))
                return at + 2 + count
        if self.string_end == '"' and not self.is_python():
            return WRONG
        out.append("\\\\")
        return at + 1
