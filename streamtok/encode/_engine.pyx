"""The engine runs the scanners over the parts of a text, and the cache and the model over their pieces.

A part is a string without surrogates, the id of a token, the bytes of ids that are already known, or None, a mark at
which the count of ids is noted. Any number of threads may share an engine: each takes a workspace of its own, and drops
the GIL for long text. The first workspace has the largest cache.
"""

cimport cython
from cpython cimport array
from libc.stdint cimport SIZE_MAX, uint8_t, uint32_t

from streamtok.encode._basics cimport LONG_TEXT, reserve
from streamtok.encode._text cimport chars_of, write_padded
from streamtok.encode.splitters._rules cimport BATCH, Pieces, add_piece, forget
from streamtok.encode.splitters._scanner cimport Scanner, scan

from array import array as new_array

cdef enum:
    KEPT_WORKSPACES = 32
    KEPT_BUFFER_BYTES = 2 << 20
    PART_SIZE = 8  # What any part costs, in characters.

CACHE_BYTES = (4 << 20, 2 << 20, 2 << 20, 2 << 20, 512 << 10)  # By workspace; the last holds for all further ones.
MAX_SCANNERS = CHAIN_LENGTH
MAX_THREADS = KEPT_WORKSPACES

cdef array.array NO_IDS = new_array("I")


@cython.final
cdef class Chain:
    """Scanners in order: each splits the pieces of the one before."""

    def __cinit__(self, tuple scanners not None):
        if len(scanners) > CHAIN_LENGTH or None in scanners:
            raise ValueError(f"a chain holds up to {CHAIN_LENGTH} scanners")
        self.scanners, self.length = scanners, len(scanners)
        for i in range(self.length):
            self.rules[i] = &(<Scanner?>scanners[i]).rules


@cython.final
cdef class Engine:
    """Encodes parts with one model. `id_count` is the highest id plus one, and `turns` a `TurnCache` or None."""

    def __cinit__(self, Model model not None, uint32_t id_count, turns):
        self.model, self.workspaces, self.ints, self.turns = model, [], IntPool(id_count), turns

    def encode(self, list parts not None, Chain chain not None):
        """The ids as an array."""
        return self.encode_as(parts, chain, False)

    def encode_to_list(self, list parts not None, Chain chain not None):
        """The ids as a list."""
        return self.encode_as(parts, chain, True)

    cdef object encode_as(self, list parts, Chain chain, bint as_list):
        cdef array.array ids
        if len(parts) > 1 and self.turns is not None:
            parts = self.turns.recall(parts, chain)
        cdef Workspace work = self.take()
        try:
            run_parts(work, chain, parts)
            if len(parts) > 2 and self.turns is not None:
                remember_marked(self.turns, work, chain, parts)
            if as_list:
                return self.ints.make_list(<uint32_t *>work.ids.data, work.count)
            ids = array.clone(NO_IDS, 0, False)
            if work.count:
                array.extend_buffer(ids, <char *>work.ids.data, work.count)
            return ids
        finally:
            self.give_back(work)

    cdef Workspace take(self):
        cdef Workspace work
        with cython.critical_section(self):
            for work in self.workspaces:
                if not work.busy:
                    break
            else:
                work = Workspace(self.model, CACHE_BYTES[min(len(self.workspaces), len(CACHE_BYTES) - 1)])
                if len(self.workspaces) < KEPT_WORKSPACES:
                    self.workspaces.append(work)
            work.busy, work.widths = True, NULL
        return work

    cdef void give_back(self, Workspace work) noexcept:
        work.trim(KEPT_BUFFER_BYTES)
        with cython.critical_section(self):
            work.busy = False


cdef int remember_marked(turns, Workspace work, Chain chain, list parts) except -1:
    """Give the cache the ids of each string that it put between two marks."""
    cdef const Part *done = <Part *>work.parts.data
    cdef const char *ids = <char *>work.ids.data
    cdef Py_ssize_t i = 0
    while i + 2 < len(parts):
        if done[i].kind == MARK:
            turns.remember(parts[i + 1], chain, ids[4 * done[i].number : 4 * done[i + 2].number])
            i += 2
        i += 1
    return 0


cdef int add_parts(Task *task, list parts) except -1:
    if not reserve(&task.parts, (task.count + len(parts)) * sizeof(Part)):
        raise MemoryError
    cdef Part *part
    for source in parts:
        part = <Part *>task.parts.data + task.count
        if isinstance(source, str):
            part.kind, part.chars = TEXT, chars_of(<str>source)
            task.size += part.chars.length
        elif source is None:
            part.kind = MARK
        elif isinstance(source, bytes):
            part.kind, part.ids, part.number = KNOWN_IDS, <uint32_t *><char *>source, len(<bytes>source) // 4
            task.size += part.number // PART_SIZE
        else:
            part.kind, part.number = TOKEN, source
        task.count += 1
        task.size += PART_SIZE
    return 0


cdef int run_parts(Workspace work, Chain chain, list parts) except -1:
    """Leave the ids of these parts in the workspace."""
    cdef Task task = Task(work.parts, 0, 0)
    cdef bint done
    try:
        add_parts(&task, parts)
    finally:
        work.parts = task.parts
    if task.size < LONG_TEXT:
        done = run_task(work, chain, &task, SIZE_MAX)
    else:
        with nogil:
            done = run_task(work, chain, &task, SIZE_MAX)
    if not done:
        raise MemoryError
    return 0


cdef bint run_task(Workspace work, Chain chain, Task *task, size_t limit) noexcept nogil:
    """Leave a task's ids in the workspace, or return False if memory ran out.

    Once there are `limit` ids since the last mark, the text up to the next mark may be left out.
    """
    cdef Part *part
    cdef Py_ssize_t at = 0, stop
    cdef uint32_t token
    cdef size_t i
    work.count, work.pieces.count, work.enough = 0, 0, limit
    if not reserve(&work.ids, sizeof(token)):
        return False
    for i in range(task.count):
        part = <Part *>task.parts.data + i
        if part.kind != TEXT or at >= LONG_TEXT:
            if not work.resolve():
                return False
            at = 0
        if part.kind == MARK:
            part.number, work.enough = work.count, work.count + min(limit, SIZE_MAX - work.count)
        elif part.kind == TOKEN:
            token = part.number
            if not work.add_ids(&token, 1):
                return False
        elif part.kind == KNOWN_IDS:
            if not work.add_ids(part.ids, part.number):
                return False
        elif work.count < work.enough:  # Strings lie side by side in one buffer, so that short ones share a batch.
            stop = write_padded(part.chars, &work.text, at)
            if stop < 0 or not descend(work, chain, 0, at, stop):
                return False
            at = stop
    return work.resolve()


cdef bint descend(Workspace work, Chain chain, int level, uint32_t at, uint32_t stop) noexcept nogil:
    """Split a stretch of the text by the scanners from `level` on, and resolve each batch as it fills."""
    cdef const uint8_t *text = <uint8_t *>work.text.data
    cdef Pieces *outer = &work.outer[level]
    cdef uint32_t i
    if not chain.length and at < stop:
        add_piece(&work.pieces, at, stop)
        return work.pieces.count < BATCH or work.resolve()
    forget(&work.pieces if level == chain.length - 1 else outer)
    if level == chain.length - 1:
        while at < stop and work.count < work.enough:
            at = scan(chain.rules[level], text, at, stop, &work.pieces)
            if work.pieces.count >= BATCH and not work.resolve():
                return False
        return work.end_word() if work.widths and work.splits_words else True
    while at < stop and work.count < work.enough:
        outer.count = 0
        at = scan(chain.rules[level], text, at, stop, outer)
        for i in range(outer.count):
            if not descend(work, chain, level + 1, outer.spans[i].start, outer.spans[i].stop):
                return False
    return True
