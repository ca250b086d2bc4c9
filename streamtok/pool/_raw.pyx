"""Copies strings as Python holds them. Each has its length, its width of 1, 2 or 4 bytes, and then its characters.

Both ends are the same Python, so a copy will do. UTF-8 there and back would cost a third as much as tokenizing.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_FromKindAndData, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

cdef struct Header:
    uint32_t length
    uint32_t width

cdef enum:
    MAX_BYTES = 1 << 20


cdef inline size_t padded(size_t size) noexcept:
    """Strings start at multiples of four bytes, where characters of any width can be read."""
    return (size + 3) & ~<size_t>3


def to_raw(strings):
    """Return some strings as bytes; or `None` if an item is no string, or if copying them would take long."""
    cdef tuple items = tuple(strings)
    cdef size_t size = 0
    cdef Header header
    for text in items:
        if not isinstance(text, str):
            return None
        size += sizeof(Header) + padded(PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text))
        if size > MAX_BYTES:
            return None
    raw = PyBytes_FromStringAndSize(NULL, size)
    cdef char *at = PyBytes_AS_STRING(raw)
    for text in items:
        header = Header(PyUnicode_GET_LENGTH(text), PyUnicode_KIND(text))
        size = header.length * header.width
        memcpy(at, &header, sizeof(Header))
        at += sizeof(Header)
        memcpy(at, PyUnicode_DATA(text), size)
        memset(at + size, 0, padded(size) - size)
        at += padded(size)
    return raw


def from_raw(bytes raw not None):
    """Return the list of strings that `to_raw` made these bytes of."""
    cdef const char *data = raw
    cdef size_t at = 0, size = len(raw)
    cdef Header header
    strings = []
    while at + sizeof(Header) <= size:
        memcpy(&header, data + at, sizeof(Header))
        at += sizeof(Header)
        if header.width not in (1, 2, 4) or <size_t>header.length * header.width > size - at:
            raise ValueError("the bytes are not raw strings")
        strings.append(PyUnicode_FromKindAndData(header.width, data + at, header.length))
        at += padded(<size_t>header.length * header.width)
    return strings
