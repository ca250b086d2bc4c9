"""Unigram finds the tokens with the highest sum of scores, by Viterbi's algorithm. The first of equals wins."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport NO_ID, Buffer, read_char, reserve
from streamtok.encode._trie cimport ROOT, Edge, Trie, follow, open_trie
from streamtok.encode.models._model cimport Job, Model, add_token

cdef enum:
    REBASE_PAST = 100_000


cdef struct Path:  # The best way to reach a position, by its last token.
    double score
    uint32_t token
    uint32_t link  # Where that token starts; once the best path is known, where the next one stops.


@cython.final
cdef class UnigramKernel(Model):
    """The Unigram model, on a trie of the vocabulary. `byte_ids` is all NO_ID without byte fallback."""

    cdef object section
    cdef Trie trie
    cdef const double[::1] scores
    cdef const uint32_t[::1] byte_ids
    cdef uint32_t unknown
    cdef double unknown_score
    cdef bint single_precision

    def __cinit__(
        self, trie, const double[::1] scores not None, const uint32_t[::1] byte_ids not None, uint32_t unknown,
        double unknown_score, bint single_precision,
    ):
        if byte_ids.shape[0] != 256:
            raise ValueError("the table of bytes is damaged")
        self.section, self.scores, self.byte_ids = trie, scores, byte_ids
        self.unknown, self.single_precision = unknown, single_precision
        self.unknown_score = <float>unknown_score if single_precision else unknown_score
        open_trie(&self.trie, trie)

    cdef bint tokenize(self, Job *job, Buffer *scratch) noexcept nogil:
        cdef uint32_t start, stop = job.size, after = job.size
        if not reserve(scratch, (job.size + <size_t>1) * sizeof(Path)):
            return False
        cdef Path *paths = <Path *>scratch.data
        self.find_paths(job, paths)
        while stop:
            start, paths[stop].link = paths[stop].link, after
            stop, after = start, stop
        job.count, start, stop = 0, 0, after
        while start < job.size:
            if paths[stop].token != self.unknown:
                add_token(job, paths[stop].token, start, stop)
            else:
                while stop < job.size and paths[paths[stop].link].token == self.unknown:
                    stop = paths[stop].link
                self.add_unknown(job, start, stop)
            start, stop = stop, paths[stop].link
        return True

    cdef void find_paths(self, const Job *job, Path *paths) noexcept nogil:
        cdef uint32_t start = 0, frontier = 0, second, at, node
        cdef const Edge *edge
        cdef bint known
        for at in range(job.size + 1):
            paths[at] = Path(0, NO_ID, 0)
        while start < job.size:
            if self.single_precision and fabs(paths[start].score) > REBASE_PAST:
                rebase(paths, start, frontier)
            at, second, node, known = start, start, ROOT, False
            read_char(job.text, &second)
            while at < job.size:
                edge = follow(&self.trie, node, read_char(job.text, &at))
                if not edge:
                    break
                if edge.value < self.scores.shape[0]:
                    self.offer(paths, start, at, edge.value, self.scores[edge.value])
                    frontier = max(frontier, at)
                    known |= at == second
                node = edge.node
            if not known:
                self.offer(paths, start, second, self.unknown, self.unknown_score)
            start = second

    cdef void offer(self, Path *paths, uint32_t start, uint32_t stop, uint32_t token, double score) noexcept nogil:
        score += paths[start].score
        if self.single_precision:
            score = <float>score
        if paths[stop].token == NO_ID or score > paths[stop].score:
            paths[stop] = Path(score, token, start)

    cdef void add_unknown(self, Job *job, uint32_t start, uint32_t stop) noexcept nogil:
        """A run of unknown characters: its token if it has one after all, else its bytes, else one unknown token."""
        cdef uint32_t at = start
        cdef const Edge *edge = follow(&self.trie, ROOT, read_char(job.text, &at))
        while edge and at < stop:
            edge = follow(&self.trie, edge.node, read_char(job.text, &at))
        if edge and edge.value != NO_ID:
            add_token(job, edge.value, start, stop)
            return
        for at in range(start, stop):
            if self.byte_ids[job.text[at]] == NO_ID:
                add_token(job, self.unknown, start, stop)
                return
        for at in range(start, stop):
            add_token(job, self.byte_ids[job.text[at]], start, stop)


cdef void rebase(Path *paths, uint32_t start, uint32_t frontier) noexcept nogil:
    """Count from zero again, as SentencePiece does before a sum loses too much precision."""
    cdef double base = paths[start].score
    cdef uint32_t at
    for at in range(start, max(start, frontier) + 1):
        paths[at].score = <float>(paths[at].score - base)
