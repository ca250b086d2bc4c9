"""WordPiece takes the longest token again and again. If none fits, the whole piece is the unknown token."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport NO_ID, Buffer, prefetch, read_char
from streamtok.encode._text cimport count_chars
from streamtok.encode._trie cimport ROOT, Edge, Trie, edge_key, find_slot, first_slot, follow, open_trie
from streamtok.encode.models._model cimport Job, Model, add_token

cdef enum:
    GROUP = 16


cdef struct Walk:  # The search for the longest token at `start` of a job's text.
    Job *job
    uint64_t key  # Of the edge to follow next, whose character ends at `at`.
    uint32_t start, at
    uint32_t token, stop  # The longest so far.


@cython.final
cdef class WordPieceKernel(Model):
    """The WordPiece model, on a trie of the vocabulary."""

    cdef object section
    cdef Trie trie
    cdef uint32_t inner_root  # The node of the prefix that marks a token within a word; 0 if there is none.
    cdef uint32_t unknown
    cdef size_t max_chars

    def __cinit__(self, trie, str prefix not None, uint32_t unknown, size_t max_chars):
        cdef const Edge *edge
        self.section, self.unknown, self.max_chars = trie, unknown, max_chars
        open_trie(&self.trie, trie)
        self.inner_root = ROOT
        for code in prefix:
            edge = follow(&self.trie, self.inner_root, code)
            self.inner_root = edge.node if edge else 0

    cdef bint tokenize(self, Job *job, Buffer *scratch) noexcept nogil:
        return self.tokenize_all(&job, 1, scratch)

    cdef bint tokenize_all(self, Job **jobs, uint32_t count, Buffer *scratch) noexcept nogil:
        """Each round follows one edge for each of a few pieces, so that their waits for memory overlap."""
        cdef Walk walks[GROUP]
        cdef uint32_t begun = 0, active = 0, i
        while active or begun < count:
            while active < GROUP and begun < count:
                active += self.begin(walks + active, jobs[begun])
                begun += 1
            for i in reversed(range(active)):
                if not self.step(walks + i):
                    active -= 1
                    walks[i] = walks[active]
        return True

    cdef inline bint begin(self, Walk *walk, Job *job) noexcept nogil:
        """Start a walk. Like the methods below, this returns False if the job is done."""
        job.count = 0
        if job.size > self.max_chars and count_chars(job.text, job.size) > self.max_chars:
            return self.give_up(job)
        walk[0] = Walk(job, 0, 0, 0, NO_ID, 0)
        return self.aim(walk, ROOT)

    cdef inline bint step(self, Walk *walk) noexcept nogil:
        cdef const Edge *edge = find_slot(&self.trie, walk.key)
        if edge.key and edge.value != NO_ID:
            walk.token, walk.stop = edge.value, walk.at
        if edge.key and walk.at < walk.job.size:
            return self.aim(walk, edge.node)
        if walk.token == NO_ID:
            return self.give_up(walk.job)
        add_token(walk.job, walk.token, walk.start, walk.stop)
        if walk.stop >= walk.job.size:
            return False
        walk.start, walk.at, walk.token = walk.stop, walk.stop, NO_ID
        return self.aim(walk, self.inner_root) if self.inner_root else self.give_up(walk.job)

    cdef inline bint aim(self, Walk *walk, uint32_t node) noexcept nogil:
        walk.key = edge_key(node, read_char(walk.job.text, &walk.at))
        prefetch(self.trie.edges + first_slot(&self.trie, walk.key))
        return True

    cdef inline bint give_up(self, Job *job) noexcept nogil:
        job.count = 0
        add_token(job, self.unknown, 0, job.size)
        return False
