"""Copies strings as Python holds them: the characters at 1, 2 or 4 bytes each, then one byte with that width.

Both ends are the same Python, so a copy will do. UTF-8 there and back would cost a third as much as tokenizing.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_FromKindAndData, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.string cimport memcpy


def to_raw(text):
    """Return a string as bytes."""
    if not isinstance(text, str):
        raise TypeError("only a string has raw bytes")
    cdef int width = PyUnicode_KIND(text)
    cdef Py_ssize_t size = PyUnicode_GET_LENGTH(text) * width
    raw = PyBytes_FromStringAndSize(NULL, size + 1)
    memcpy(PyBytes_AS_STRING(raw), PyUnicode_DATA(text), size)
    PyBytes_AS_STRING(raw)[size] = width
    return raw


def from_raw(bytes raw not None):
    """Return the string that `to_raw` made these bytes of."""
    cdef const char *data = PyBytes_AS_STRING(raw)
    cdef Py_ssize_t size = len(raw) - 1
    cdef int width = data[size] if size >= 0 else 0
    if width not in (1, 2, 4) or size % width:
        raise ValueError("the bytes are not a raw string")
    return PyUnicode_FromKindAndData(width, data, size // width)
