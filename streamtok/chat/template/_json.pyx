"""Writes JSON as `json.dumps` does, and keeps the marks of each string and number."""

cimport cython
from libc.math cimport isfinite, isnan
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamtok.chat.template._output cimport (
    Capture,
    Output,
    begin,
    close_run,
    data_of,
    kind_of,
    length_of,
    put_chars,
    put_str,
    read_char,
    take,
)
from streamtok.chat.template._printing cimport digits_of
from streamtok.chat.template._values cimport TRUSTED, Marked, bare, elements, has_runs, mark_of, weigh
from streamtok.chat.template._work cimport check_items, check_widths, descend, toil

from operator import itemgetter

ctypedef fused Char:
    uint8_t
    uint16_t
    uint32_t

cdef const char *HEX = b"0123456789abcdef"
cdef const char *SHORT_ESCAPES = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"
cdef object KEY_OF = itemgetter(0)


def tojson(Output out not None, x, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    """The filter of `transformers`, which escapes no HTML."""
    cdef Writer writer = Writer.__new__(Writer)
    writer.out, writer.is_ascii, writer.sorts = out, ensure_ascii, sort_keys
    writer.comma, writer.colon, writer.layout_marks = ", ", ": ", ~<uint32_t>0
    if separators is not None:
        comma, colon = elements(separators)
    if indent is not None and not isinstance(bare(x), str):
        check_widths([bare(indent)])
        writer.indent = writer.layout(indent) if isinstance(bare(indent), str) else " " * bare(indent)
        writer.comma = ","
    if separators is not None and not isinstance(bare(x), str):
        writer.comma, writer.colon = writer.layout(comma), writer.layout(colon)
    cdef Capture capture = begin(out)
    writer.write(x, 0, 0)
    return take(out, capture)


@cython.final
@cython.no_gc
cdef class Writer:
    """Writes one value. The `mark` that its methods take is that of the container around a value."""

    cdef Output out
    cdef str comma, colon, indent
    cdef bint is_ascii, sorts
    cdef Py_ssize_t count  # Of the values so far.
    cdef uint32_t layout_marks  # The bits of a container's mark that its separators and indents get.

    cdef str layout(self, text):
        if not isinstance(bare(text), str):
            raise TypeError(f"a separator must be a string, not {type(bare(text)).__name__}")
        if not mark_of(text) & TRUSTED:
            self.layout_marks = ~<uint32_t>TRUSTED
        return str(bare(text))

    cdef int write(self, value, uint32_t mark, Py_ssize_t level) except -1:
        toil(self.out, 2)
        self.count += 1
        if not self.count & 0xFFFF:
            check_items(self.count)
        if type(value) is Marked:
            if has_runs(value):
                return self.write_runs(<Marked>value)
            value, mark = (<Marked>value).value, (<Marked>value).mark
        if isinstance(value, str):
            put_chars(self.out, b'"', 1, 1)
            self.write_escaped(value, 0, length_of(value))
            put_chars(self.out, b'"', 1, 1)
            return close_run(self.out, mark)
        if isinstance(value, dict):
            return self.write_object(value, mark, level)
        if isinstance(value, (list, tuple)):
            return self.write_array(value, mark, level)
        return put_str(self.out, self.scalar(value), mark)

    cdef str scalar(self, value):
        if value is None:
            return "null"
        if type(value) is bool:
            return "true" if value is True else "false"
        if isinstance(value, int):
            return digits_of(self.out, value)
        if not isinstance(value, float):
            raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
        toil(self.out, 32)
        if isfinite(value):
            return float.__repr__(value)
        return "NaN" if isnan(value) else "Infinity" if value > 0 else "-Infinity"

    cdef int write_array(self, items, uint32_t mark, Py_ssize_t level) except -1:
        cdef bint is_first = True
        descend(self.out)
        put_str(self.out, "[", mark)
        for item in items:
            self.start_item(is_first, mark, level + 1)
            self.write(item, mark, level + 1)
            is_first = False
        if not is_first:
            self.start_item(True, mark, level)
        return put_str(self.out, "]", mark)

    cdef int write_object(self, mapping, uint32_t mark, Py_ssize_t level) except -1:
        cdef bint is_first = True
        descend(self.out)
        if self.sorts:
            weigh(self.out, list(mapping))
            mapping = dict(sorted(mapping.items(), key=KEY_OF))
        put_str(self.out, "{", mark)
        for key, item in mapping.items():
            self.start_item(is_first, mark, level + 1)
            if isinstance(bare(key), str):
                self.write(key, mark, level)
            else:
                put_str(self.out, f'"{self.scalar(bare(key))}"', mark_of(key) if type(key) is Marked else mark)
            put_str(self.out, self.colon, mark & self.layout_marks)
            self.write(item, mark, level + 1)
            is_first = False
        if not is_first:
            self.start_item(True, mark, level)
        return put_str(self.out, "}", mark)

    cdef inline int start_item(self, bint is_first, uint32_t mark, Py_ssize_t level) except -1:
        if not is_first:
            put_str(self.out, self.comma, mark & self.layout_marks)
        if self.indent is not None:
            toil(self.out, level)
            put_str(self.out, "\n", mark)
            for _ in range(level):
                put_str(self.out, self.indent, mark & self.layout_marks)
        return 0

    cdef int write_runs(self, Marked text) except -1:
        cdef Py_ssize_t index
        toil(self.out, text.count)
        put_str(self.out, '"', text.runs[0].mark & ~TRUSTED)
        for index in range(text.count):
            self.write_escaped(text.value, text.runs[index - 1].stop if index else 0, text.runs[index].stop)
            close_run(self.out, text.runs[index].mark)
        return put_str(self.out, '"', text.runs[text.count - 1].mark & ~TRUSTED)

    cdef int write_escaped(self, text, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef const char *chars = data_of(text)
        cdef int kind = kind_of(text)
        cdef uint32_t highest = 0x7E if self.is_ascii else 0xFFFFFFFFU
        cdef Py_ssize_t end
        while start < stop:
            if kind == 1:
                end = _next_escape(<const uint8_t *>chars, start, stop, <uint8_t>highest)
            elif kind == 2:
                end = _next_escape(<const uint16_t *>chars, start, stop, <uint16_t>highest)
            else:
                end = _next_escape(<const uint32_t *>chars, start, stop, highest)
            put_chars(self.out, chars + start * kind, kind, end - start)
            if end < stop:
                _put_escape(self.out, read_char(kind, chars, end))
            start = end + 1
        return 0


cdef inline Py_ssize_t _next_escape(const Char *chars, Py_ssize_t at, Py_ssize_t stop, Char highest) noexcept:
    """Where the next character is that needs an escape. It looks at a word of characters at a time."""
    cdef Py_ssize_t lanes = sizeof(uint64_t) // sizeof(Char)
    cdef uint64_t word, found, ones = ~<uint64_t>0 // <Char>-1, tops = ones << (8 * sizeof(Char) - 1)
    while at + lanes <= stop:
        memcpy(&word, chars + at, sizeof(word))
        found = _below(word, 0x20 * ones) | _below(word ^ 0x22 * ones, ones) | _below(word ^ 0x5C * ones, ones)
        if highest == 0x7E:
            found |= word | (word + tops - 0x7F * ones)
        if found & tops:
            break
        at += lanes
    while at < stop and 0x20 <= chars[at] <= highest and chars[at] != 0x22 and chars[at] != 0x5C:
        at += 1
    return at


cdef inline uint64_t _below(uint64_t word, uint64_t bounds) noexcept:
    """Compare all characters in a word at once.

    The first character that is below its bound is the first whose top bit is set in the result.
    """
    return (word - bounds) & ~word


cdef int _put_escape(Output out, uint32_t code) except -1:
    cdef char[6] escape
    cdef int index
    if code > 0xFFFF:
        _put_escape(out, 0xD800 + ((code - 0x10000) >> 10))
        return _put_escape(out, 0xDC00 + (code & 0x3FF))
    toil(out, 1)
    escape[0] = b"\\"
    escape[1] = SHORT_ESCAPES[code] if code < 0x20 else <char>code if code < 0x7F else <char>b"u"
    for index in range(4):
        escape[2 + index] = HEX[code >> (12 - 4 * index) & 15]
    return put_chars(out, escape, 1, 6 if escape[1] == b"u" else 2)
