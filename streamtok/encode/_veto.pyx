"""A veto keeps control tokens from matching in the parts of one text that are not trusted."""

cimport cython
from cpython cimport array
from libc.stdint cimport uint32_t

from streamtok.encode._text cimport char_of, repair

from bisect import bisect_left

from streamtok.encode.traced import joined_pairs

cdef enum:
    BLOCK = 64


cdef struct Run:
    uint32_t stop
    uint32_t origin
    uint32_t trusted


@cython.final
cdef class Veto:
    """Says, for one call, which control tokens in a text are only text.

    `runs` has a stop, an origin and whether it is trusted, for each run of the text. Text past the last run is not
    trusted. The attribute `text` has its surrogates repaired. `watched` has the control ids that the model can make of
    ordinary text, in rising order. If the model makes one, `was_bypassed` is set.
    """

    def __cinit__(self, control_ids, text, array.array runs not None, array.array watched=None):
        if runs.ob_descr.typecode != c"I" or watched is not None and watched.ob_descr.typecode != c"I":
            raise TypeError("runs and ids come in arrays of type 'I'")
        self.control_ids, self.text, self.runs, self.watched = control_ids, repair(text), runs, watched
        if len(self.text) != len(text):  # A pair of surrogates is now one character, in the run of its first half.
            seconds = [index + count + 1 for count, index in enumerate(joined_pairs(text))]
            self.runs = array.copy(runs)
            for at in range(0, len(runs), 3):
                self.runs[at] -= bisect_left(seconds, runs[at])

    def through(self, offsets):
        """The veto for normalized text, whose places `offsets(start, stop)` finds in this text."""
        cdef Veto veto = Veto(self.control_ids, "", self.runs)
        veto.text, veto.offsets, veto.run = self.text, offsets, self.run
        return veto

    cdef int forbids(self, uint32_t token_id, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Whether a token that was found here is only text."""
        cdef Py_ssize_t visible
        if self.offsets is not None:
            start, stop = self.offsets(start, stop)
        if start >= stop or is_trusted(self, start, stop) or token_id not in self.control_ids:
            return False
        # A normalizer can make the space before a token a part of it, and that space may be anyone's.
        for visible in range(max(start, 0), min(stop, len(self.text))):
            if not char_of(self.text, visible).isspace():
                return not is_trusted(self, visible, stop)
        return True

    cdef size_t count_watched(self, const uint32_t *ids, size_t count) noexcept:
        cdef const uint32_t *watched = self.watched.data.as_uints
        cdef size_t start = 0, i, found = 0, size = len(self.watched)
        cdef uint32_t lowest = watched[0], width = watched[size - 1] - lowest, is_near
        while start < count:
            is_near = 0
            for i in range(start, min(start + BLOCK, count)):  # The compiler turns this loop into vector instructions.
                is_near |= ids[i] - lowest <= width
            for i in range(start, min(start + BLOCK, count) if is_near else 0):
                found += ids[i] - lowest <= width and is_among(ids[i], watched, size)
            start += BLOCK
        return found


cdef inline bint is_among(uint32_t number, const uint32_t *rising, size_t size) noexcept:
    while size > 1:
        rising, size = rising + size // 2 * (rising[size // 2] <= number), size - size // 2
    return rising[0] == number


cdef bint is_trusted(Veto veto, Py_ssize_t start, Py_ssize_t stop) noexcept:
    cdef const Run *runs = <Run *>veto.runs.data.as_uints
    cdef Py_ssize_t count = len(veto.runs) // 3, run = min(veto.run, count)
    while run and runs[run - 1].stop > start:
        run -= 1
    while run < count and runs[run].stop <= start:
        run += 1
    veto.run = run
    while run < count and (runs[run].trusted or runs[run].stop <= start):
        if runs[run].stop >= stop:
            return True
        start, run = runs[run].stop, run + 1
    return False
