"""The engine runs the scanners over the parts of a text, and the cache and the model over their pieces.

A part is text without surrogates, a token, ids that are already known, or a mark, which only notes the count of ids.
Any number of threads may share an engine: each takes a workspace of its own, and drops the GIL for long text. The first
workspace has the largest cache.
"""

cimport cython
from libc.stdint cimport SIZE_MAX, uint8_t, uint32_t

from streamtok.encode._basics cimport LONG_TEXT, PADDING, Buffer, reserve
from streamtok.encode._text cimport Chars, Marks, write_marked
from streamtok.encode.splitters._rules cimport BATCH, Pieces, add_piece, forget
from streamtok.encode.splitters._scanner cimport Scanner, scan

import os

cdef enum:
    KEPT_WORKSPACES = 32
    KEPT_BUFFER_BYTES = 2 << 20

CACHE_BYTES = (4 << 20, 2 << 20, 2 << 20, 2 << 20, 512 << 10)  # By workspace; the last holds for all further ones.
MAX_SCANNERS = CHAIN_LENGTH
MAX_THREADS = KEPT_WORKSPACES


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
    """Lends out the workspaces of one model. `id_count` is the highest id plus one."""

    def __cinit__(self, Model model not None, uint32_t id_count):
        self.model, self.workspaces, self.ints = model, [], IntPool(id_count)
        self.last_scope = int.from_bytes(os.urandom(8))

    @property
    def misses(self):
        """How many pieces have gone to the model so far."""
        return sum([(<Workspace>work).misses for work in self.workspaces])

    cdef Workspace take(self):
        """A workspace with a scope that no earlier call had."""
        cdef Workspace work
        with cython.critical_section(self):
            for work in self.workspaces:
                if not work.busy:
                    break
            else:
                work = Workspace(self.model, CACHE_BYTES[min(len(self.workspaces), len(CACHE_BYTES) - 1)])
                if len(self.workspaces) < KEPT_WORKSPACES:
                    self.workspaces.append(work)
            self.last_scope += 0x9E3779B97F4A7C15ULL
            work.busy, work.widths, work.scope = True, NULL, self.last_scope
        return work

    cdef void give_back(self, Workspace work) noexcept:
        work.trim(KEPT_BUFFER_BYTES)
        with cython.critical_section(self):
            work.busy = False


cdef int run_text(Workspace work, Chain chain, Chars chars, Marks marks) except -1:
    """Leave the ids of one text in the workspace."""
    cdef Part part
    cdef Task task = Task(Buffer(&part, sizeof(part)), 1, chars.length, False)
    part.kind, part.chars, part.marks = TEXT, chars, marks
    return run_whole(work, chain, &task)


cdef int run_whole(Workspace work, Chain chain, Task *task) except -1:
    """Leave the ids of a task in the workspace."""
    cdef bint done
    if task.size < LONG_TEXT:
        done = run_task(work, chain, task, SIZE_MAX)
    else:
        with nogil:
            done = run_task(work, chain, task, SIZE_MAX)
    if not done:
        raise MemoryError
    return 0


cdef bint run_task(Workspace work, Chain chain, Task *task, size_t limit) noexcept nogil:
    """Leave a task's ids in the workspace, or return False if memory ran out.

    Once there are `limit` ids since the last mark, the text up to the next mark may be left out.
    """
    cdef Part *part
    cdef Py_ssize_t at = 0, stop
    cdef size_t i
    work.count, work.pieces.count, work.known_count, work.known_ids, work.enough = 0, 0, 0, 0, limit
    if not reserve(&work.ids, sizeof(uint32_t)) or not reserve(&work.text, PADDING):
        return False
    for i in range(task.count):
        part = <Part *>task.parts.data + i
        if at >= LONG_TEXT or (part.kind == MARK and limit != SIZE_MAX):
            if not work.resolve():
                return False
            at = 0
        if part.kind == MARK and limit != SIZE_MAX:
            part.known.position, work.enough = work.count, work.count + min(limit, SIZE_MAX - work.count)
        elif part.kind != TEXT:
            if part.kind == TOKEN:
                part.known.ids = &part.token
            if not work.add_known(&part.known, at):
                return False
        elif work.count < work.enough:  # Strings lie side by side in one buffer, so that short ones share a batch.
            stop = write_marked(part.chars, part.marks, &work.text, at, &work.scratch)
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
