"""This kernel replaces each character on its own, by a table that a Python rule fills as characters turn up.

So a chain of rules costs one pass, and loading costs nothing. The table is allocated whole and never moves, which
lets threads read it without the GIL; the system commits only the pages in use.
"""

cimport cython
from cpython.unicode cimport PyUnicode_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free

from streamtok.encode._basics cimport LONG_TEXT
from streamtok.encode.normalizers._output cimport (
    CODE_POINTS, Output, PyUnicode_IS_ASCII, Text, append, char_at, new_output, release, reserve, result, unit, view,
)

cdef extern from *:
    """
    #define publish(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    #define entry_at(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    """
    void publish(uint32_t* place, uint32_t value) nogil
    uint32_t entry_at(const uint32_t* place) nogil

# An entry is one of the first two, a character plus SINGLE, or an index into the pool plus POOLED.
cdef enum:
    UNKNOWN = 0
    CONTEXTUAL = 1
    POOLED = 2
    SINGLE = 1 << 20
    POOL_SIZE = SINGLE - POOLED


cdef class CharMap:
    """`rule` gives a character's replacement, or None if that depends on its neighbours: then `fallback` takes over."""

    cdef uint32_t* entries
    cdef uint32_t* pool  # Each replacement is its length and then its characters.
    cdef Py_ssize_t pool_used
    cdef object rule, fallback

    def __cinit__(self, rule, fallback=None):
        self.rule, self.fallback = rule, fallback
        self.entries = <uint32_t*>calloc(CODE_POINTS + POOL_SIZE, sizeof(uint32_t))
        if self.entries == NULL:
            raise MemoryError
        self.pool = self.entries + <Py_ssize_t>CODE_POINTS

    def __dealloc__(self):
        free(self.entries)

    def apply(self, str text, continues=False):
        return self.run(text, False)

    def trace(self, str text, continues=False):
        return self.run(text, True)

    def separates(self, before, after):
        return self.fallback is None or bool(self.rule(after))

    cdef object run(self, str string, bint tracing):
        cdef Text text = view(string)
        cdef Output out = new_output(tracing)
        cdef Py_ssize_t done = 0
        if PyUnicode_IS_ASCII(string) and 0 < text.length < LONG_TEXT:
            converted = PyUnicode_New(text.length, 0x7F)
            if convert_ascii(<const uint8_t*>text.data, text.length, self.entries, <uint8_t*>view(converted).data):
                return (converted, range(text.length)) if tracing else converted
        try:
            while done < text.length:
                if text.length < LONG_TEXT:
                    done = self.convert(text, done, &out)
                else:
                    with nogil:
                        done = self.convert(text, done, &out)
                if done < text.length and not self.learn(text, done):
                    return self.fallback.trace(string) if tracing else self.fallback.apply(string)
            return result(&out)
        finally:
            release(&out)

    cdef int learn(self, Text text, Py_ssize_t start) except -1:
        """Fill in the entries for a stretch of the text, and tell whether the table can convert it."""
        cdef Py_ssize_t i
        cdef uint32_t code
        for i in range(start, min(text.length, start + 64 * LONG_TEXT)):
            code = char_at(text, i)
            if entry_at(self.entries + code) == UNKNOWN:
                image = self.rule(chr(code))
                with cython.critical_section(self):
                    self.store(code, image)
            if entry_at(self.entries + code) == CONTEXTUAL:
                return False
        return True

    cdef int store(self, uint32_t code, str image) except -1:
        cdef Py_ssize_t i, start = self.pool_used
        if entry_at(self.entries + code) != UNKNOWN:  # Another thread got in while the rule ran.
            return 0
        if image is None:
            publish(&self.entries[code], CONTEXTUAL)
        elif len(image) == 1:
            publish(&self.entries[code], SINGLE + ord(image))
        elif start + len(image) >= POOL_SIZE:
            raise OverflowError("the replacements of a character map do not fit its table")
        else:
            self.pool[start] = len(image)
            for i in range(len(image)):
                self.pool[start + 1 + i] = ord(image[i])
            self.pool_used += 1 + len(image)
            publish(&self.entries[code], POOLED + start)
        return 0

    cdef Py_ssize_t convert(self, Text text, Py_ssize_t i, Output* out) except -1 nogil:
        """Convert from `i` up to the first character that has no replacement in the table, and give its index."""
        cdef Py_ssize_t k, count
        cdef uint32_t entry
        cdef const uint32_t* image
        while i < text.length:
            reserve(out, text.length - i)
            if text.width == 1:
                count = convert_singles(<const uint8_t*>text.data + i, text.length - i, self.entries, out)
            elif text.width == 2:
                count = convert_singles(<const uint16_t*>text.data + i, text.length - i, self.entries, out)
            else:
                count = convert_singles(<const uint32_t*>text.data + i, text.length - i, self.entries, out)
            if out.tracing:
                for k in range(count):
                    out.origins[out.length + k] = i + k
            out.length += count
            i += count
            while i < text.length:
                entry = entry_at(self.entries + char_at(text, i))
                if entry >= SINGLE:
                    break
                if entry < POOLED:
                    return i
                image = self.pool + (entry - POOLED)
                for k in range(image[0]):
                    append(out, image[1 + k], i)
                i += 1
        return i


cdef bint convert_ascii(const uint8_t* chars, Py_ssize_t length, const uint32_t* entries, uint8_t* out) noexcept:
    """Convert straight into a new string, and tell whether each character did become one ASCII character."""
    cdef uint32_t code, bits = 0
    cdef Py_ssize_t i
    for i in range(length):
        code = entry_at(entries + chars[i]) - SINGLE
        out[i], bits = code, bits | code
    return bits < 0x80


cdef inline Py_ssize_t convert_singles(
    const unit* chars, Py_ssize_t length, const uint32_t* entries, Output* out
) noexcept nogil:
    cdef uint32_t* target = out.chars + out.length
    cdef uint32_t entry
    cdef Py_ssize_t i
    for i in range(length):
        entry = entry_at(entries + chars[i])
        if entry < SINGLE:
            return i
        target[i] = entry - SINGLE
    return length
