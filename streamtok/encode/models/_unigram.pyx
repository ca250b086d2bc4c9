"""Unigram: the split with the highest sum of scores, by Viterbi's algorithm. Among equals, the first found stays."""

cimport cython
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport NO_ID, Buffer, read_char, reserve
from streamtok.encode._trie cimport ROOT, Edge, Trie, follow, open_trie
from streamtok.encode.models._model cimport Job, Model, add_token


cdef struct Path:  # The best way to reach a position, by its last token.
    double score
    uint32_t token
    uint32_t link  # Where that token starts; once the best path is known, where the next one stops.


@cython.final
cdef class Unigram(Model):
    """The Unigram model, on a trie of the vocabulary. `byte_ids` is all NO_ID without byte fallback."""

    cdef object section
    cdef Trie trie
    cdef const double[::1] scores
    cdef const uint32_t[::1] byte_ids
    cdef uint32_t unknown
    cdef double unknown_score

    def __cinit__(
        self, trie, const double[::1] scores not None, const uint32_t[::1] byte_ids not None, uint32_t unknown,
        double unknown_score,
    ):
        if byte_ids.shape[0] != 256:
            raise ValueError("the table of bytes is damaged")
        self.section, self.scores, self.byte_ids = trie, scores, byte_ids
        self.unknown, self.unknown_score = unknown, unknown_score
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
        cdef uint32_t start = 0, second, at, node
        cdef const Edge *edge
        cdef bint known
        for at in range(job.size + 1):
            paths[at] = Path(0, NO_ID, 0)
        while start < job.size:
            at, second, node, known = start, start, ROOT, False
            read_char(job.text, &second)
            while at < job.size:
                edge = follow(&self.trie, node, read_char(job.text, &at))
                if not edge:
                    break
                if edge.value < self.scores.shape[0]:
                    offer(&paths[at], paths[start].score + self.scores[edge.value], edge.value, start)
                    known |= at == second
                node = edge.node
            if not known:
                offer(&paths[second], paths[start].score + self.unknown_score, self.unknown, start)
            start = second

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


cdef inline void offer(Path *path, double score, uint32_t token, uint32_t start) noexcept nogil:
    if path.token == NO_ID or score > path.score:
        path[0] = Path(score, token, start)
