"""Replace the matches of a pattern such as ` {2,}` or `\\s+`: runs of at least so many members of one set."""

from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport LONG_TEXT
from streamtok.encode.normalizers._output cimport (
    Output, Text, append, char_at, copy, new_output, release, result, view,
)


cdef class Runs:
    """`ranges` are the half-open ranges of the set, in order."""

    cdef bytes member_table
    cdef const uint8_t* members  # One byte a character, up to the last member and one more.
    cdef uint32_t last
    cdef Py_ssize_t least
    cdef str content
    cdef Text replacement

    def __cinit__(self, ranges, Py_ssize_t least, str content):
        table = bytearray()
        for start, stop in ranges:
            table += bytes(start - len(table)) + b"\1" * (stop - start)
        self.members = self.member_table = bytes(table) + b"\0"
        self.last = len(table)
        self.least, self.content, self.replacement = max(least, 1), content, view(content)

    def apply(self, str text, continues=False):
        return self.run(text, False)

    def trace(self, str text, continues=False):
        return self.run(text, True)

    def separates(self, before, after):
        return not (self.holds(ord(before)) and self.holds(ord(after)))

    cdef inline bint holds(self, uint32_t code) noexcept nogil:
        return self.members[min(code, self.last)]

    cdef object run(self, str string, bint tracing):
        cdef Text text = view(string)
        cdef Output out = new_output(tracing)
        try:
            if text.length < LONG_TEXT:
                self.replace(text, &out)
            else:
                with nogil:
                    self.replace(text, &out)
            return result(&out)
        finally:
            release(&out)

    cdef int replace(self, Text text, Output* out) except -1 nogil:
        cdef Py_ssize_t k, start, stop = 0
        while stop < text.length:
            start = self.find(text, stop)
            copy(text, stop, start, out)
            stop = start
            while stop < text.length and self.holds(char_at(text, stop)):
                stop += 1
            if stop > start:
                for k in range(self.replacement.length):
                    append(out, char_at(self.replacement, k), stop - 1)
        return 0

    cdef Py_ssize_t find(self, Text text, Py_ssize_t start) noexcept nogil:
        """Where the next match starts, or the length of the text."""
        cdef Py_ssize_t i, count = 0
        for i in range(start, text.length):
            count = (count + 1) & -<Py_ssize_t>self.holds(char_at(text, i))  # A branch would miss at every word.
            if count == self.least:
                return i + 1 - count
        return text.length
