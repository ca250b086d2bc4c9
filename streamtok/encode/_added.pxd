from libc.stdint cimport uint32_t

from streamtok.encode._finder cimport Finder
from streamtok.encode._veto cimport Veto


cdef struct Flags:
    uint32_t id
    bint special, single_word, lstrip, rstrip


cdef struct Search:  # Where the division of `text[first:last]` stands.
    Py_ssize_t first, last
    Py_ssize_t at  # Where the next match may start.
    Py_ssize_t plain  # The text from here to `start` is no token. It may be empty.
    Py_ssize_t start, stop  # Of the token that was found last. It may be empty too.
    uint32_t id
    bint split_special_tokens


cdef class AddedFinder:
    cdef readonly Finder finder
    cdef Flags *flags
    cdef bint version_2_rules
    cdef bytes spaces, words  # The classes of all characters, if a token's flags need them.

    cdef int advance(self, Search *search, str text, Veto veto) except -1


cdef inline Search new_search(Py_ssize_t first, Py_ssize_t last, bint split_special_tokens) noexcept:
    return Search(first, last, first, first, first, first, 0, split_special_tokens)
