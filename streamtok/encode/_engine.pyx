"""The compiled end of the pipeline: run the scanners over text, and the model over their pieces.

Any number of threads may share an engine. A call takes a workspace while it holds the GIL, and drops the GIL for long
text. The first workspace has the large cache; a few small ones serve calls that overlap.
"""

cimport cython
from cpython cimport array
from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport LONG_TEXT, Span, is_continuation
from streamtok.encode._lists cimport IntPool
from streamtok.encode._text cimport copy_utf8
from streamtok.encode._workspace cimport CHAIN_LENGTH, Workspace
from streamtok.encode.models._model cimport Model
from streamtok.encode.splitters._rules cimport BATCH, Pieces, Rules, add_piece, forget
from streamtok.encode.splitters._scanner cimport Scanner, scan

cdef enum:
    MAIN_CACHE_BYTES = 4 << 20
    SPARE_CACHE_BYTES = 512 << 10
    KEPT_WORKSPACES = 8
    KEPT_BUFFER_BYTES = 2 << 20

MAX_SCANNERS = CHAIN_LENGTH


@cython.final
cdef class Chain:
    """Scanners in order: each splits the pieces of the one before."""

    cdef tuple scanners
    cdef const Rules *rules[CHAIN_LENGTH]
    cdef int length

    def __cinit__(self, tuple scanners not None):
        if len(scanners) > CHAIN_LENGTH or None in scanners:
            raise ValueError(f"a chain holds up to {CHAIN_LENGTH} scanners")
        self.scanners, self.length = scanners, len(scanners)
        for i in range(self.length):
            self.rules[i] = &(<Scanner?>scanners[i]).rules


@cython.final
cdef class Engine:
    """Encodes text that has no surrogates. `id_count` is the highest id plus one."""

    cdef Model model
    cdef list workspaces
    cdef readonly IntPool ints

    def __cinit__(self, Model model not None, uint32_t id_count):
        self.model, self.workspaces, self.ints = model, [], IntPool(id_count)

    def encode_to_list(self, str text not None, Chain chain not None):
        """The ids of one text."""
        cdef Workspace work = self.take(False)
        try:
            split(work, chain, text, 0)
            finish(work)
            return self.ints.make_list(<uint32_t *>work.ids.data, work.count)
        finally:
            give_back(work)

    def encode_into(self, list texts not None, Chain chain not None, array.array ids not None):
        """Append the ids of each text."""
        cdef uint32_t at = 0
        cdef Workspace work = self.take(False)
        try:
            for text in texts:  # Side by side in one buffer, so that short texts share their batches.
                at = split(work, chain, text, at)
                if at >= LONG_TEXT:
                    finish(work)
                    at = 0
            finish(work)
            append_ids(work, ids)
        finally:
            give_back(work)

    def trace_into(self, str text not None, Chain chain not None, array.array ids not None):
        """Append the ids of a text, and return the characters that each touches, as `(start, stop)`."""
        cdef Workspace work = self.take(True)
        try:
            split(work, chain, text, 0)
            finish(work)
            append_ids(work, ids)
            return char_spans(<uint8_t *>work.text.data, <Span *>work.spans.data, work.count)
        finally:
            give_back(work)

    cdef Workspace take(self, bint traces):
        cdef Workspace work
        for work in self.workspaces:
            if not work.busy:
                break
        else:
            work = Workspace(self.model, SPARE_CACHE_BYTES if self.workspaces else MAIN_CACHE_BYTES)
            if len(self.workspaces) < KEPT_WORKSPACES:
                self.workspaces.append(work)
        work.busy, work.traces, work.count, work.pieces.count = True, traces, 0, 0
        return work


cdef void give_back(Workspace work) noexcept:
    work.trim(KEPT_BUFFER_BYTES)
    work.busy = False


cdef int append_ids(Workspace work, array.array ids) except -1:
    if ids.ob_descr.typecode != c"I":
        raise TypeError("ids go in an array of type 'I'")
    return array.extend_buffer(ids, <char *>work.ids.data, work.count) if work.count else 0


cdef Py_ssize_t split(Workspace work, Chain chain, str text, uint32_t at) except -1:
    """Copy a text to `at` in the workspace, split it, and return where it ends. Its last pieces may still wait."""
    cdef uint32_t stop = copy_utf8(text, &work.text, at)
    cdef bint done
    if stop - at < LONG_TEXT:
        done = descend(work, chain, 0, at, stop)
    else:
        with nogil:
            done = descend(work, chain, 0, at, stop) and work.resolve()
    if not done:
        raise MemoryError
    return stop


cdef int finish(Workspace work) except -1:
    if not work.resolve():
        raise MemoryError
    return 0


cdef bint descend(Workspace work, Chain chain, int level, uint32_t at, uint32_t stop) noexcept nogil:
    """Split a stretch of the text by the scanners from `level` on, and resolve each batch as it fills."""
    cdef const uint8_t *text = <uint8_t *>work.text.data
    cdef Pieces *outer = &work.outer[level]
    cdef uint32_t i
    if not chain.length and at < stop:
        add_piece(&work.pieces, at, stop)
        return work.pieces.count < BATCH or work.resolve()
    forget(&work.pieces if level == chain.length - 1 else outer)
    while at < stop:
        if level == chain.length - 1:
            at = scan(chain.rules[level], text, at, stop, &work.pieces)
            if work.pieces.count >= BATCH and not work.resolve():
                return False
            continue
        outer.count = 0
        at = scan(chain.rules[level], text, at, stop, outer)
        for i in range(outer.count):
            if not descend(work, chain, level + 1, outer.spans[i].start, outer.spans[i].stop):
                return False
    return True


cdef struct Cursor:
    uint32_t byte
    uint32_t chars  # How many start before that byte.


cdef inline uint32_t chars_before(const uint8_t *text, Cursor *cursor, uint32_t byte) noexcept:
    while cursor.byte < byte:
        cursor.chars += not is_continuation(text[cursor.byte])
        cursor.byte += 1
    return cursor.chars


cdef list char_spans(const uint8_t *text, const Span *spans, size_t count):
    cdef Cursor starts = Cursor(0, 0), stops = Cursor(0, 0)
    cdef size_t i
    return [
        (chars_before(text, &starts, spans[i].start + 1) - 1, chars_before(text, &stops, spans[i].stop))
        for i in range(count)
    ]
