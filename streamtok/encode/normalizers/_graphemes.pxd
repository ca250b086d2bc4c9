# Extended grapheme clusters (UAX #29), from a table with one byte a character: a class and two flags.

from libc.stdint cimport uint8_t

from streamtok.encode.normalizers._output cimport Text, char_at

cdef enum:
    OTHER, CR, LF, CONTROL, EXTEND, ZWJ, SPACING_MARK, PREPEND, REGIONAL, L, V, T, LV, LVT, PICTOGRAPH, CONSONANT

cdef enum:
    CLASS = 0x0F
    LINKER = 0x10
    IN_CONJUNCT = 0x20

cdef enum Bond:
    APART, JOINED, DEPENDS


cdef inline Bond bond(uint8_t before, uint8_t after) noexcept nogil:
    """What two neighbours alone say about the place between them."""
    cdef uint8_t left = before & CLASS, right = after & CLASS
    if CR <= left <= CONTROL or CR <= right <= CONTROL:
        return JOINED if left == CR and right == LF else APART
    if (
        EXTEND <= right <= SPACING_MARK
        or left == PREPEND
        or (left == L and right in (L, V, LV, LVT))
        or (left in (V, LV) and right in (V, T))
        or (left in (T, LVT) and right == T)
    ):
        return JOINED
    if (
        (left == REGIONAL and right == REGIONAL)
        or (left == ZWJ and right == PICTOGRAPH)
        or (before & IN_CONJUNCT and right == CONSONANT)
    ):
        return DEPENDS
    return APART


cdef inline bint continues(const uint8_t* classes, Text text, Py_ssize_t start, Py_ssize_t at) noexcept nogil:
    """Settle a bond that DEPENDS, by looking back through the cluster that began at `start`."""
    cdef uint8_t right = classes[char_at(text, at)] & CLASS, seen = 0
    cdef Py_ssize_t i = at - 2
    if right == REGIONAL:
        return i < start or classes[char_at(text, i)] & CLASS != REGIONAL
    if right == PICTOGRAPH:
        while i >= start and classes[char_at(text, i)] & CLASS == EXTEND:
            i -= 1
    else:
        i = at - 1
        while i >= start and classes[char_at(text, i)] & IN_CONJUNCT:
            seen |= classes[char_at(text, i)]
            i -= 1
        if not seen & LINKER:
            return False
    return i >= start and classes[char_at(text, i)] & CLASS == right


cdef inline Py_ssize_t cluster_end(const uint8_t* classes, Text text, Py_ssize_t start) noexcept nogil:
    cdef uint8_t after, before = classes[char_at(text, start)]
    cdef Py_ssize_t i
    cdef Bond link
    for i in range(start + 1, text.length):
        after = classes[char_at(text, i)]
        link = bond(before, after) if before | after else APART
        if link == APART or (link == DEPENDS and not continues(classes, text, start, i)):
            return i
        before = after
    return text.length
