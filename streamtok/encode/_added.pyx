"""This kernel divides a text at its added tokens, with the flags of `tokenizers` and the veto of a chat's guard."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t

from streamtok.encode._finder cimport Finder, Match
from streamtok.encode._text cimport char_of
from streamtok.encode._veto cimport Veto

from streamtok import unicode

cdef uint8_t SPACE = unicode.SPACE, TOUCHES_WORD = unicode.TOUCHES_WORD


@cython.final
cdef class AddedFinder:
    """Finds added tokens, which are given by the text that each is matched as."""

    def __cinit__(self, tokens, bint version_2_rules):
        self.version_2_rules = version_2_rules
        self.finder = Finder({text: index for index, text in enumerate(tokens)})
        self.flags = <Flags *>PyMem_Calloc(len(tokens) + 1, sizeof(Flags))
        if not self.flags:
            raise MemoryError
        for index, token in enumerate(tokens.values()):
            self.flags[index] = Flags(token.id, token.special, token.single_word, token.lstrip, token.rstrip)
            if token.single_word or token.lstrip or token.rstrip:
                self.spaces, self.words = unicode.classes(False), unicode.classes(version_2_rules)

    def __dealloc__(self):
        PyMem_Free(self.flags)

    def split(self, str text not None, bint split_special_tokens, Veto veto=None):
        """The text as `(start, stop, id)`, where the stretches between tokens have no id. None is empty."""
        cdef Search search = new_search(0, len(text), split_special_tokens)
        cdef bint goes_on = True
        cdef list found = []
        while goes_on:
            goes_on = self.advance(&search, text, veto)
            if search.start > search.plain:
                found.append((search.plain, search.start, None))
            if search.stop > search.start:
                found.append((search.start, search.stop, search.id))
        return found

    cdef int advance(self, Search *search, str text, Veto veto) except -1:
        """Move on to the next token. If there is none, move to an empty one at the end, and return False."""
        cdef Py_ssize_t done = search.stop, start, stop
        cdef const Flags *flags
        cdef Match match
        search.plain = done
        while next_match(self, search, text, veto, &match):
            start, stop, flags = match.start, match.stop, self.flags + match.value
            search.at = stop
            if search.split_special_tokens and flags.special:
                continue
            if flags.single_word and (
                start > search.first and is_a(self.words, text, start - 1, TOUCHES_WORD)
                or stop < search.last and is_a(self.words, text, stop, TOUCHES_WORD)
            ):
                search.at = start + 1 if self.version_2_rules else stop
                continue
            if flags.lstrip:
                while start > done and is_a(self.spaces, text, start - 1, SPACE):
                    start -= 1
                start = max(start, done)
            if flags.rstrip:
                stop = max(stop, done)
                while stop < search.last and is_a(self.spaces, text, stop, SPACE):
                    stop += 1
            if self.version_2_rules:
                search.at = stop
            search.start, search.stop, search.id = start, stop, flags.id
            return True
        search.start = search.stop = search.last
        return False


cdef inline int next_match(AddedFinder added, const Search *search, str text, Veto veto, Match *match) except -1:
    """A match that is vetoed hides nothing: neither a shorter token at its start, nor one that starts within it."""
    cdef Py_ssize_t start
    cdef bint found = added.finder.find_within(text, search.at, search.last, match)
    while found and veto is not None and veto.forbids(added.flags[match.value].id, match.start, match.stop):
        start = match.start
        if not added.finder.find_within(text, start, match.stop - 1, match) or match.start > start:
            found = added.finder.find_within(text, start + 1, search.last, match)
    return found


cdef inline bint is_a(bytes classes, str text, Py_ssize_t at, uint8_t flag) noexcept:
    return (<const uint8_t *>classes)[char_of(text, at)] & flag
