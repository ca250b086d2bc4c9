"""Answers questions about the runs of a rendered text, which are flat triples `(stop, origin, trusted)`."""

from cpython cimport array
from libc.string cimport memset

import array

cdef array.array NUMBERS = array.array("I")


cdef inline const unsigned int *_triples(array.array runs) except? NULL:
    if runs.ob_descr.typecode != b"I":
        raise TypeError("runs must be an array of type 'I'")
    return runs.data.as_uints


def cut(array.array runs not None, Py_ssize_t start, Py_ssize_t stop):
    cdef const unsigned int *triples = _triples(runs)
    cdef array.array kept = array.clone(NUMBERS, len(runs), False)
    cdef Py_ssize_t at, count = 0, first = 0
    for at in range(0, len(runs) - 2, 3):
        if max(first, start) < min(<Py_ssize_t>triples[at], stop):
            kept.data.as_uints[count] = min(<Py_ssize_t>triples[at], stop) - start
            kept.data.as_uints[count + 1] = triples[at + 1]
            kept.data.as_uints[count + 2] = triples[at + 2]
            count += 3
        first = triples[at]
    return kept[:count]


def sizes(array.array runs not None, unsigned int count):
    cdef const unsigned int *triples = _triples(runs)
    cdef array.array found = array.clone(NUMBERS, count, True)
    cdef Py_ssize_t at
    for at in range(0, len(runs) - 2, 3):
        if triples[at + 1] < count:
            found.data.as_uints[triples[at + 1]] += triples[at] - (triples[at - 3] if at else 0)
    return found


def extents(array.array runs not None, unsigned int count):
    cdef const unsigned int *triples = _triples(runs)
    cdef array.array found = array.clone(NUMBERS, 2 * <Py_ssize_t>count, True)
    cdef unsigned int *extent
    cdef Py_ssize_t at
    for at in range(0, len(runs) - 2, 3):
        if triples[at + 1] < count:
            extent = found.data.as_uints + 2 * <Py_ssize_t>triples[at + 1]
            if not extent[1]:
                extent[0] = triples[at - 3] if at else 0
            extent[1] = triples[at]
    return found


def mask(array.array runs not None, Py_ssize_t size):
    cdef const unsigned int *triples = _triples(runs)
    cdef bytearray found = bytearray(size)
    cdef Py_ssize_t at, start = 0, stop
    for at in range(0, len(runs) - 2, 3):
        stop = min(<Py_ssize_t>triples[at], size)
        if triples[at + 2] and start < stop:
            memset(<char *>found + start, 1, stop - start)
        start = stop
    return bytes(found)
