"""Decodes whole texts from the table of each id's bytes, which it reads in place.

Row `i` is `data[offsets[i]:offsets[i + 1]]`, and the top bits of its offset flag a special token or a hole. Where
tokens read differently at an edge of the text, `size` more rows follow with those forms. `data` ends in padding, so
that a short row is copied by one fixed-size move.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.pystate cimport PyThreadState
from cpython.ref cimport Py_XDECREF, PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from streamtok.decode._ids cimport Ids, read_id

from streamtok.errors import DecodeError


cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)

cdef enum:
    LONG_INPUT = 16384  # ids; for fewer, giving up the GIL costs more than it frees
    REPLACEMENT_ROW = -1


cdef Errors read_errors(name) except *:
    if name == "replace":
        return REPLACE
    if name == "ignore":
        return IGNORE
    if name == "strict":
        return STRICT
    raise ValueError(f"errors must be 'replace', 'ignore' or 'strict', not {name!r}")


cdef Errors read_unknown_ids(name, Errors errors) except *:
    """What becomes of ids that are not in the vocabulary."""
    if name is None:
        return errors
    if name == "skip":
        return IGNORE
    raise ValueError(f"unknown_ids must be 'skip', or None to follow errors, not {name!r}")


cdef str to_text(const uint8_t *data, Py_ssize_t size, Errors errors):
    if errors == REPLACE:
        return PyUnicode_DecodeUTF8(<const char *>data, size, "replace")
    if errors == IGNORE:
        return PyUnicode_DecodeUTF8(<const char *>data, size, "ignore")
    try:
        return PyUnicode_DecodeUTF8(<const char *>data, size, NULL)
    except UnicodeDecodeError as error:
        found = error.object[error.start:error.end].hex(" ")
        raise DecodeError(f"the bytes {found} are not UTF-8; errors='replace' gives U+FFFD for them") from None


cdef int refuse_id(int64_t token_id) except -1:
    raise DecodeError(f"id {token_id} is not in the vocabulary; decoding with errors='replace' gives U+FFFD for it")


@cython.final
cdef class Table:
    """The rows, checked once so that no look-up can leave them. Sections that do not fit are a `ValueError`."""

    def __cinit__(self, const uint32_t[::1] offsets not None, const uint8_t[::1] data not None, int edge):
        cdef Py_ssize_t row, rows = offsets.shape[0] - 1
        cdef bint damaged = rows < 0 or not NONE <= edge <= LAST_TOKEN or (edge != NONE and rows % 2)
        for row in range(rows):
            damaged |= (offsets[row] & OFFSET) > (offsets[row + 1] & OFFSET)
        if damaged or (offsets[rows] & OFFSET) + PADDING > data.shape[0]:
            raise ValueError("the decoder's tables are damaged")
        self.offsets, self.data, self.edge = offsets, data, <Edge>edge
        self.size = rows if edge == NONE else rows // 2
        # Streams keep here the str of each token that they meet. Untouched pages cost no memory.
        self.texts = <PyObject **>calloc(self.size + 1, sizeof(PyObject *))
        if self.texts == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.texts != NULL:
            for row in range(self.size):
                Py_XDECREF(self.texts[row])
            free(self.texts)

    def token_bytes(self, token_id):
        """The bytes of one token in the middle of a text."""
        cdef int64_t row = read_id(token_id)
        if flags_of(self, row) & MISSING:
            refuse_id(row)
        cdef Span span = row_bytes(self, row)
        return span.data[:span.size]

    def vocab_bytes(self, Py_ssize_t size):
        """`token_bytes` for each id below `size`, with no bytes for an id that is not in the vocabulary."""
        cdef list tokens = [b""] * size
        cdef Span span
        for row in range(min(size, self.size)):
            span = row_bytes(self, row)
            if not flags_of(self, row) & MISSING:
                tokens[row] = span.data[:span.size]
        return tokens

    def decode_bytes(self, ids, bint skip_special, errors, unknown_ids=None):
        """The bytes of a whole text."""
        return self.concatenate(Ids(ids), skip_special, read_unknown_ids(unknown_ids, read_errors(errors)))[:-PADDING]

    def decode(self, ids, bint skip_special, errors, unknown_ids=None):
        """A whole text."""
        cdef Errors handling = read_errors(errors)
        cdef bytes padded = self.concatenate(Ids(ids), skip_special, read_unknown_ids(unknown_ids, handling))
        return to_text(padded, len(padded) - PADDING, handling)

    cdef Py_ssize_t select_rows(self, Ids ids, bint skip_special, Errors unknown) except -1:
        """Overwrite the ids with the rows to copy, and return the number of bytes in them."""
        cdef int64_t *rows = ids.values
        cdef int64_t row
        cdef uint32_t unusual = MISSING | (SPECIAL if skip_special else 0), flags
        cdef Py_ssize_t i, count = 0, total = 0
        for i in range(ids.size):
            row = rows[i]
            flags = flags_of(self, row)
            if flags & unusual:
                if flags == SPECIAL or unknown == IGNORE:
                    continue
                if unknown == STRICT:
                    refuse_id(row)
                row = REPLACEMENT_ROW
            rows[count] = row
            count += 1
            total += row_bytes(self, row).size
        ids.size = count

        i = count - 1 if self.edge == LAST_TOKEN else 0
        while self.edge == FIRST_BYTE and i < count and row_bytes(self, rows[i]).size == 0:
            i += 1
        if self.edge != NONE and 0 <= i < count and rows[i] != REPLACEMENT_ROW:
            total += row_bytes(self, rows[i] + self.size).size - row_bytes(self, rows[i]).size
            rows[i] += self.size
        return total

    cdef bytes concatenate(self, Ids ids, bint skip_special, Errors unknown):
        """The bytes of the ids, and then `PADDING` bytes of no meaning."""
        cdef bytes padded = PyBytes_FromStringAndSize(NULL, self.select_rows(ids, skip_special, unknown) + PADDING)
        cdef char *out = PyBytes_AS_STRING(padded)
        cdef const int64_t *rows = ids.values
        cdef Py_ssize_t i
        cdef Span span
        cdef PyThreadState *released = PyEval_SaveThread() if ids.size >= LONG_INPUT else NULL
        for i in range(ids.size):
            span = row_bytes(self, rows[i])
            if span.size <= PADDING and rows[i] != REPLACEMENT_ROW:
                memcpy(out, span.data, PADDING)
            else:
                memcpy(out, span.data, span.size)
            out += span.size
        if released != NULL:
            PyEval_RestoreThread(released)
        return padded
