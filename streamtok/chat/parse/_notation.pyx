"""Turns one value into JSON while it is being written, whether in JSON, in Python's notation or in Gemma's.

    (city='Lima', days=[1, True])   gives   {"city": "Lima", "days": [1, true]}

What has been given is always the start of valid JSON, and JSON itself passes unchanged. A key is held until its value
starts, and a number until it ends, so that the text can be closed at any point.
"""

cimport cython
from cpython.unicode cimport Py_UNICODE_ISALNUM, Py_UNICODE_ISSPACE

import json
import re
from json.encoder import encode_basestring

MAX_DEPTH = 64

cdef enum:
    MAX_STEP = 4096  # characters from one value's end to the next one's start, or to its end if it has no quotes
    MORE = -1  # a step needs more text
    WRONG = -2

cdef dict WORDS = {"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}
cdef dict ESCAPE_DIGITS = {"u": 4, "x": 2, "U": 8}
cdef object is_number = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?").fullmatch
cdef object is_hex = re.compile("[0-9a-fA-F]*").fullmatch
cdef object split_member = re.compile(r"""["']?([^"':=]*)["']?\s*([:=]?)\s*(.*)""", re.DOTALL).fullmatch


cdef inline bint is_symbol(Py_UCS4 character) noexcept:
    return 0xD800 <= <unsigned int>character <= 0xDFFF


cdef str encodable(str text):
    """An escape may spell half of a surrogate pair, which would pass for a symbol."""
    return text.encode(errors="replace").decode()


cdef str escaped(str text):
    cdef str quoted = encode_basestring(text)
    return quoted[1:len(quoted) - 1]


cdef inline Py_ssize_t skip_space(str text, Py_ssize_t at) noexcept:
    while at < len(text) and text[at] in " \n\t\r":
        at += 1
    return at


@cython.final
cdef class Notation:
    """Reads folded text. `rest` is None until the value has ended or is `broken`, and then the text that is left.

    `kinds` has the schema's types for the keys of the outermost object, and `convert(text, kinds)` gives the JSON of a
    value that is not written as one of them.
    """

    cdef dict spellings, kinds
    cdef object convert
    cdef str quote
    cdef bint bare_strings

    cdef str closers  # of the open containers; ")" closes keyword arguments if it is the first, and otherwise a tuple
    cdef bint is_first  # the innermost container is still empty
    cdef str string_end  # None outside a string
    cdef list gathered  # the string so far, if it must be converted
    cdef object gathered_kinds
    cdef str held
    cdef list out
    cdef readonly str rest
    cdef readonly bint broken

    def __init__(self, dict spellings not None, str quote="", bint bare_strings=False, dict kinds=None, convert=None):
        self.spellings, self.quote, self.bare_strings = spellings, quote, bare_strings
        self.kinds, self.convert = kinds, convert
        self.closers = self.held = ""

    @cython.critical_section
    def __copy__(self):
        cdef Notation twin = Notation(self.spellings, self.quote, self.bare_strings, self.kinds, self.convert)
        twin.closers, twin.is_first, twin.string_end = self.closers, self.is_first, self.string_end
        twin.gathered, twin.gathered_kinds = None if self.gathered is None else self.gathered[:], self.gathered_kinds
        twin.held, twin.rest, twin.broken = self.held, self.rest, self.broken
        return twin

    @cython.critical_section
    def feed(self, str text not None):
        """Take more text, and return the JSON that has become final."""
        if self.held:
            text, self.held = self.held + text, ""
        elif self.string_end is not None and self.gathered is None and self.plain_until(text, 0) == len(text):
            return text
        cdef Py_ssize_t at = 0, after
        self.out = []
        while self.rest is None and at < len(text):
            after = self.step(text, at) if self.string_end is None else self.read_string(text, at)
            if after < 0:
                self.held = text[at:]
                if after == WRONG or len(self.held) > MAX_STEP:
                    self.out.append(self.close())
                break
            at = after
            if not self.closers and self.string_end is None:
                self.rest = text[at:]
        return "".join(self.out)

    @cython.critical_section
    cpdef str close(self):
        """Give up on the value, and return what makes the JSON whole."""
        end = "" if self.string_end is None else self.gathered_text() + '"'
        self.rest, self.held, self.broken = self.held, "", True
        return end + "".join([self.json_closer(depth) for depth in range(len(self.closers), 0, -1)])

    @cython.critical_section
    def cut(self):
        """The reply is cut off here: return what is held, as JSON that is left open."""
        return self.left_open()

    cdef str left_open(self):
        held, self.held, self.rest, self.broken = self.held.translate(self.spellings), "", "", True
        if self.string_end is not None:
            return self.gathered_text() + escaped(held.lstrip("\\"))
        value = held.strip().removeprefix(",").lstrip()
        start = "" if self.is_first or not value else ", "
        if value and self.closers and self.json_closer(len(self.closers)) == "}":
            key, colon, value = split_member(value).groups()
            if not colon:
                return start + '"' + escaped(key + value)
            start += encode_basestring(key) + ": "
        for word, written in WORDS.items():
            if word.startswith(value):
                return start + written[:len(value)]
        return start + (value if is_number(value) or is_number(value + "0") else '"' + escaped(value))

    cdef str gathered_text(self):
        return "" if self.gathered is None else '"' + "".join(self.gathered)

    cdef str json_closer(self, Py_ssize_t depth):
        cdef Py_UCS4 closer = self.closers[depth - 1]
        return "}" if closer == "}" or (closer == ")" and depth == 1) else "]"

    cdef Py_ssize_t step(self, str text, Py_ssize_t start) except -3:
        """Read up to the end of a container or the start of the next value, and return where that is."""
        cdef Py_ssize_t depth = len(self.closers), at = skip_space(text, start), key_start, key_end
        if depth == 0:
            return self.read_value(text, at, "", None)
        cdef bint has_comma = at < len(text) and text[at] == "," and not self.is_first
        if has_comma:
            at = skip_space(text, at + 1)
        if at == len(text):
            return MORE
        cdef str closer = self.json_closer(depth)
        if text[at] == self.closers[depth - 1]:
            self.out.append(closer if has_comma else text[start:at] + closer)
            self.closers, self.is_first = self.closers[:depth - 1], False
            return at + 1
        cdef bint is_parted = has_comma or self.is_first
        if closer == "]":
            return self.read_value(text, at, text[start:at], None) if is_parted else WRONG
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
        written = encode_basestring(key)
        if is_json and written == text[key_start:key_end]:
            before = text[start:at]
        else:
            before = f"{written}: " if self.is_first else f", {written}: "
        return self.read_value(text, at, before, self.kinds.get(key) if depth == 1 and self.kinds else None)

    cdef str quote_at(self, str text, Py_ssize_t at):
        """The quote that stands here; an empty string if none does, and None if the text ends too early to tell."""
        if self.quote and text[at] == self.quote[0]:
            if text.startswith(self.quote, at):
                return self.quote
            if len(text) - at < len(self.quote) and self.quote.startswith(text[at:]):
                return None
        return '"' if text[at] == '"' else "'" if text[at] == "'" else ""

    cdef Py_ssize_t key_end(self, str text, Py_ssize_t start) except -3:
        cdef str quote = self.quote_at(text, start)
        if quote is None:
            return MORE
        cdef Py_ssize_t at = start + len(quote)
        cdef Py_UCS4 character
        while at < len(text):
            character = text[at]
            if not quote:
                if not (Py_UNICODE_ISALNUM(character) or character in "_-.$@/" or (character == " " and self.quote)):
                    return at if at > start else WRONG
            elif character == quote[0] and text.startswith(quote, at):
                return at + len(quote)
            elif character == "\n":
                return WRONG
            at += 2 if character == "\\" else 1
        return MORE

    cdef str key_of(self, str written):
        cdef str quote = self.quote_at(written, 0)
        if not quote:
            return written.rstrip()
        cdef str key = written[len(quote):len(written) - len(quote)]
        if "\\" in key and quote != self.quote:
            return encodable(json.loads(Notation(self.spellings).feed(written)))
        return key if key.isascii() else key.translate(self.spellings)

    cdef Py_ssize_t read_value(self, str text, Py_ssize_t at, str before, kinds) except -3:
        """Read the start of a value, or the whole of one without quotes. `before` is the JSON that leads to it."""
        cdef str quote = None if at == len(text) else self.quote_at(text, at)
        if quote is None:
            return MORE
        cdef Py_UCS4 character = text[at]
        if quote:
            if kinds and "string" not in kinds:
                self.gathered, self.gathered_kinds = [], kinds
            self.out.append(before + '"' if self.gathered is None else before)
            self.string_end, self.is_first = quote, False
            return at + len(quote)
        if character not in "{[(":
            return self.read_bare(text, at, before, kinds)
        if len(self.closers) >= MAX_DEPTH:
            return WRONG
        self.closers += "}" if character == "{" else "]" if character == "[" else ")"
        self.out.append(before + ("{" if self.json_closer(len(self.closers)) == "}" else "["))
        self.is_first = True
        return at + 1

    cdef Py_ssize_t read_bare(self, str text, Py_ssize_t start, str before, kinds) except -3:
        cdef bint may_be_text = self.bare_strings and len(self.closers) == 1
        cdef Py_ssize_t at = start
        cdef Py_UCS4 character
        while at < len(text):
            character = text[at]
            if character in ",)" or is_symbol(character):
                break
            if not may_be_text:
                if character in "}]<" or Py_UNICODE_ISSPACE(character):
                    break
                if self.closers == ")" and self.runs_into_key(text[start:at], character):
                    break
            at += 1
        else:
            return MORE
        word = text[start:at]
        value = self.convert(word, kinds) if may_be_text else word if is_number(word) else WORDS.get(word)
        if value is None:
            return WRONG
        self.out.append(before + value)
        self.is_first = False
        return at

    cdef bint runs_into_key(self, str word, Py_UCS4 following) except -1:
        """Some templates put nothing between keyword arguments, as in `f(days=3metric=true)`."""
        return following.isalpha() and (word in WORDS or (following not in "eE" and is_number(word) is not None))

    cdef inline Py_ssize_t plain_until(self, str text, Py_ssize_t at) noexcept:
        cdef Py_UCS4 character, end = self.string_end[0]
        while at < len(text):
            character = text[at]
            if character < " " or character in '"\\' or character == end or is_symbol(character):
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
        return self.convert(encodable(json.loads(self.gathered_text() + '"')), self.gathered_kinds)

    cdef Py_ssize_t read_escape(self, str text, Py_ssize_t at, list out) except -3:
        """A backslash that starts no escape of JSON or Python stands for itself."""
        if at + 1 == len(text):
            return MORE
        cdef Py_UCS4 letter = text[at + 1]
        if letter in "\"\\/bfnrt'":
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
        out.append("\\\\")
        return at + 1
