"""WordPiece takes the longest token again and again. If none fits, the whole piece is the unknown token."""

cimport cython
from libc.stdint cimport uint32_t

from streamtok.encode._basics cimport NO_ID, Buffer, read_char
from streamtok.encode._text cimport count_chars
from streamtok.encode._trie cimport ROOT, Edge, Trie, follow, open_trie
from streamtok.encode.models._model cimport Job, Model, add_token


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
        job.count = 0
        if job.size > self.max_chars and count_chars(job.text, job.size) > self.max_chars or not self.cover(job):
            job.count = 0
            add_token(job, self.unknown, 0, job.size)
        return True

    cdef bint cover(self, Job *job) noexcept nogil:
        cdef uint32_t start = 0, stop = 0, at, node, token
        cdef const Edge *edge
        while start < job.size:
            at, token, node = start, NO_ID, self.inner_root if start else ROOT
            while node and at < job.size:
                edge = follow(&self.trie, node, read_char(job.text, &at))
                node = edge.node if edge else 0
                if edge and edge.value != NO_ID:
                    token, stop = edge.value, at
            if token == NO_ID:
                return False
            add_token(job, token, start, stop)
            start = stop
        return True
