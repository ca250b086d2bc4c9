"""Keeps the one buffer of a rendering: its characters, and the runs that say where they came from.

The buffer is also a stack. A string that the template builds is written after the prompt so far, and then taken off.
"""

cimport cython
from cpython cimport array
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from streamtok.chat.template._values cimport bare, has_runs, mark_of, run_at, with_runs
from streamtok.chat.template._work cimport toil

import array

cdef extern from "Python.h":
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 max_char)
    void *exchange "__atomic_exchange_n"(void **place, void *value, int order)
    int __ATOMIC_ACQ_REL

ctypedef fused Source:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    FIRST_ROOM = 1 << 12
    FIRST_RUNS = 1 << 6
    MOST_SPARE_BYTES = 1 << 20

cdef array.array NO_RUNS = array.array("I")
# The buffer of the last rendering, which starts with its size. Fresh memory costs more in page faults than to fill.
cdef void *spare = NULL


@cython.final
cdef class Output(Work):
    """The state of one rendering. Every operation of the evaluator takes it as its first argument."""

    def __cinit__(self):
        self.kind, self.chars = 1, <char *>exchange(&spare, NULL, __ATOMIC_ACQ_REL)
        if self.chars != NULL:
            self.room = self.capacity = (<Py_ssize_t *>self.chars)[0]

    def __dealloc__(self):
        if self.chars != NULL and self.capacity <= MOST_SPARE_BYTES:
            (<Py_ssize_t *>self.chars)[0] = self.capacity
            self.chars = <char *>exchange(&spare, self.chars, __ATOMIC_ACQ_REL)
        free(self.chars)
        PyMem_Free(self.runs)


cdef int put_many(Output out, const char *chars, int kind, Py_ssize_t size) except -1:
    """`put_chars`, where there are more than a few or the buffer must change."""
    if out.size + size > out.ceiling:
        out.refuse_size()
    toil(out, size >> 6)
    if kind > out.kind or out.size + size >= out.room:
        _grow(out, out.size + size, max(kind, out.kind))
    _convert(chars, kind, out.chars + out.size * out.kind, out.kind, size)
    out.size += size
    return 0


cdef int _grow(Output out, Py_ssize_t size, int kind) except -1:
    """Make room for more than `size` characters of this width."""
    cdef Py_ssize_t half, stop = out.size, capacity = max(2 * size, FIRST_ROOM) * kind
    cdef char *chars
    if (size + 1) * kind > out.capacity:
        chars = <char *>realloc(out.chars, capacity)
        if chars == NULL:
            raise MemoryError
        out.chars, out.capacity = chars, capacity
    while kind > out.kind and stop:  # Widen in place. The later half lands beyond all that is still to be read.
        half = (stop + 1) // 2 if stop > 1 else 0
        _convert(out.chars + half * out.kind, out.kind, out.chars + half * kind, kind, stop - half)
        stop = half
    out.kind, out.room = kind, out.capacity // kind
    return 0


cdef int grow_runs(Output out) except -1:
    cdef Py_ssize_t room = max(2 * out.run_room, FIRST_RUNS)
    cdef Run *runs = <Run *>PyMem_Realloc(out.runs, room * sizeof(Run))
    if runs == NULL:
        raise MemoryError
    out.runs, out.run_room = runs, room
    return 0


cdef int put_part(Output out, text, Py_ssize_t start, Py_ssize_t stop) except -1:
    """Append `text[start:stop]`, for bounds within the text."""
    if start >= stop:
        return 0
    inner = bare(text)
    cdef Py_ssize_t index, first, last, shift = out.size - start
    put_chars(out, data_of(inner) + start * kind_of(inner), kind_of(inner), stop - start)
    if not has_runs(text):
        return close_run(out, mark_of(text))
    cdef Run *runs = (<Marked>text).runs
    first, last = run_at(<Marked>text, start), run_at(<Marked>text, stop - 1)
    toil(out, (last - first) >> 2)
    close_run(out, runs[first].mark)
    while out.count + last - first > out.run_room:
        grow_runs(out)
    cdef Run *target = out.runs + out.count - 1
    for index in range(last - first + 1):
        target[index] = Run(runs[first + index].stop + shift, runs[first + index].mark)
    out.count += last - first
    out.runs[out.count - 1].stop = out.size
    return 0


cdef take(Output out, Capture capture):
    """Take off the string that was written since `begin`."""
    cdef Py_ssize_t size = out.size - capture.start, first = out.count - 1
    if not size:
        out.ceiling = capture.ceiling
        return ""
    if out.latest is not None and out.latest_start == capture.start and type(bare(out.latest)) is str:
        if size == length_of(bare(out.latest)):
            latest = out.latest
            discard(out, capture)
            return latest
    while first and out.runs[first - 1].stop > capture.start:
        first -= 1
    toil(out, 4 + (size >> 6))
    cdef Marked text = with_runs(_text(out, capture.start), out.runs + first, out.count - first, capture.start)
    out.count = first + 1
    discard(out, capture)
    if size >= LONG_STRING:
        text.holder = out
        out.held += size
        if out.held > 4 * out.max_value:
            out.refuse_size()
    return text


cdef void discard(Output out, Capture capture) noexcept:
    """Drop what was written since `begin`."""
    while out.count > 1 and out.runs[out.count - 2].stop >= capture.start:
        out.count -= 1
    if capture.start:
        out.runs[out.count - 1].stop = capture.start
    else:
        out.count = 0
    out.size, out.ceiling, out.latest = capture.start, capture.ceiling, None


cdef tuple finish(Output out):
    """The whole text, and its runs as flat triples `(stop, origin, trusted)`."""
    cdef array.array triples = array.clone(NO_RUNS, 3 * out.count, False)
    cdef Py_ssize_t index
    for index in range(out.count):
        triples.data.as_uints[3 * index] = out.runs[index].stop
        triples.data.as_uints[3 * index + 1] = out.runs[index].mark >> 1
        triples.data.as_uints[3 * index + 2] = out.runs[index].mark & 1
    return _text(out, 0) if out.size else "", triples


cdef _text(Output out, Py_ssize_t start):
    """The end of the buffer as a `str`, which must have the narrowest width that holds its characters."""
    cdef const char *chars = out.chars + start * out.kind
    cdef Py_ssize_t size = out.size - start
    cdef uint32_t bits
    if out.kind == 1:
        bits = _all_bits(<const uint8_t *>chars, size)
    elif out.kind == 2:
        bits = _all_bits(<const uint16_t *>chars, size)
    else:
        bits = _all_bits(<const uint32_t *>chars, size)
    text = PyUnicode_New(size, min(bits, 0x10FFFF))
    _convert(chars, out.kind, data_of(text), kind_of(text), size)
    return text


cdef inline uint32_t _all_bits(const Source *chars, Py_ssize_t size) noexcept:
    cdef Source bits = 0
    cdef Py_ssize_t index
    for index in range(size):
        bits |= chars[index]
    return bits


cdef inline void _convert(const char *source, int kind, char *target, int target_kind, Py_ssize_t size) noexcept:
    if not size:
        return
    if kind == target_kind:
        memcpy(target, source, size * kind)
    elif kind == 1:
        _copy(<const uint8_t *>source, target, target_kind, size)
    elif kind == 2:
        _copy(<const uint16_t *>source, target, target_kind, size)
    else:
        _copy(<const uint32_t *>source, target, target_kind, size)


cdef inline void _copy(const Source *source, char *target, int kind, Py_ssize_t size) noexcept:
    cdef Py_ssize_t index
    if kind == 1:
        for index in range(size):
            (<uint8_t *>target)[index] = <uint8_t>source[index]
    elif kind == 2:
        for index in range(size):
            (<uint16_t *>target)[index] = <uint16_t>source[index]
    else:
        for index in range(size):
            (<uint32_t *>target)[index] = source[index]
