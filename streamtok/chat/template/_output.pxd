cimport cython
from libc.stdint cimport uint32_t

from streamtok.chat.template._values cimport Marked, Run
from streamtok.chat.template._work cimport Work

cdef extern from "Python.h":
    Py_ssize_t length_of "PyUnicode_GET_LENGTH"(object text)
    int kind_of "PyUnicode_KIND"(object text)
    char *data_of "(char *)PyUnicode_DATA"(object text)
    Py_UCS4 read_char "PyUnicode_READ"(int kind, const void *data, Py_ssize_t index)
    void write_char "PyUnicode_WRITE"(int kind, void *data, Py_ssize_t index, Py_UCS4 code)

cdef enum:
    FEW_CHARS = 3
    LONG_STRING = 1 << 7


# Where a capture began, and the ceiling of the text around it.
cdef struct Capture:
    Py_ssize_t start
    Py_ssize_t ceiling


@cython.final
cdef class Output(Work):
    cdef char *chars
    cdef int kind  # The bytes of a character.
    cdef Py_ssize_t size, room, ceiling  # In characters.
    cdef Py_ssize_t capacity  # In bytes.
    cdef Run *runs
    cdef Py_ssize_t count, run_room
    cdef object latest  # A long string that was put at `latest_start`. A macro often gives one back unchanged.
    cdef Py_ssize_t latest_start
    cdef list variables  # The caller's, in the order of the program's names.


cdef int put_many(Output out, const char *chars, int kind, Py_ssize_t size) except -1
cdef int grow_runs(Output out) except -1
cdef int put_part(Output out, text, Py_ssize_t start, Py_ssize_t stop) except -1
cdef take(Output out, Capture capture)
cdef void discard(Output out, Capture capture) noexcept
cdef tuple finish(Output out)


cdef inline int put_chars(Output out, const char *chars, int kind, Py_ssize_t size) except -1:
    """Append characters. They belong to no run until `close_run` is called."""
    cdef Py_ssize_t index
    if size > FEW_CHARS or kind > out.kind or out.size + size >= out.room or out.size + size > out.ceiling:
        return put_many(out, chars, kind, size)
    for index in range(size):
        write_char(out.kind, out.chars, out.size + index, read_char(kind, chars, index))
    out.size += size
    return 0


cdef inline int close_run(Output out, uint32_t mark) except -1:
    """Give this mark to the characters that have none yet, of which there must be some."""
    if not out.count or out.runs[out.count - 1].mark != mark:
        if out.count == out.run_room:
            grow_runs(out)
        out.runs[out.count].mark = mark
        out.count += 1
    out.runs[out.count - 1].stop = out.size
    return 0


cdef inline int put_str(Output out, text, uint32_t mark) except -1:
    """Append a `str` with this mark."""
    if not length_of(text):
        return 0
    put_chars(out, data_of(text), kind_of(text), length_of(text))
    return close_run(out, mark)


cdef inline int put(Output out, text) except -1:
    """Append a string, marked or not."""
    if type(text) is not Marked:
        return put_str(out, text, 0)
    if length_of((<Marked>text).value) >= LONG_STRING:
        out.latest, out.latest_start = text, out.size
    if (<Marked>text).runs == NULL:
        return put_str(out, (<Marked>text).value, (<Marked>text).mark)
    return put_part(out, text, 0, length_of((<Marked>text).value))


cdef inline Capture begin(Output out) noexcept:
    """Start a string of its own at the end of the buffer. `take` or `discard` ends it."""
    cdef Capture capture = Capture(out.size, out.ceiling)
    out.ceiling = min(out.size + out.max_value, 4 * out.max_value)
    return capture
