"""This kernel divides a text at its added tokens, with the flags of `tokenizers` and the veto of a chat's guard."""

cimport cython

from streamtok import unicode
from streamtok.encode._finder import Finder


@cython.final
cdef class AddedFinder:
    """Finds added tokens, which are given by the text that each is matched as."""

    cdef list tokens
    cdef list flags
    cdef bint version_2_rules
    cdef readonly object find

    def __cinit__(self, tokens, bint version_2_rules):
        self.version_2_rules = version_2_rules
        self.tokens = list(tokens.values())
        self.flags = [(token.id, token.special, token.single_word, token.lstrip, token.rstrip) for token in self.tokens]
        self.find = Finder({text: index for index, text in enumerate(tokens)}).find

    def split(self, str text not None, bint split_special_tokens, veto=None):
        """The text as `(start, stop, id)`, where the stretches between tokens have no id. None is empty."""
        cdef Py_ssize_t done = 0, at = 0, start, stop, index
        cdef bint special, single_word, lstrip, rstrip
        cdef list found = []
        while (match := self.next_match(text, at, veto)) is not None:
            start, stop, index = match
            at = stop
            token_id, special, single_word, lstrip, rstrip = self.flags[index]
            if split_special_tokens and special:
                continue
            if single_word and is_in_word(text, start, stop, self.version_2_rules):
                at = start + 1 if self.version_2_rules else stop
                continue
            if lstrip:
                while start > done and unicode.has(text[start - 1], unicode.SPACE):
                    start -= 1
                start = max(start, done)
            if rstrip:
                stop = max(stop, done)
                while stop < len(text) and unicode.has(text[stop], unicode.SPACE):
                    stop += 1
            if start > done:
                found.append((done, start, None))
            if stop > start:
                found.append((start, stop, token_id))
            done = stop
            at = stop if self.version_2_rules else at
        if done < len(text):
            found.append((done, len(text), None))
        return found

    cdef tuple next_match(self, str text, Py_ssize_t at, veto):
        """A match that is vetoed hides nothing: neither a shorter token at its start, nor one that starts within it."""
        cdef tuple match = self.find(text, at)
        while match is not None and veto is not None and veto(self.tokens[match[2]], match[0], match[1]):
            start, stop, _ = match
            shorter = self.find(text[start : stop - 1])
            if shorter is None or shorter[0]:
                match = self.find(text, start + 1)
            else:
                match = start, start + shorter[1], shorter[2]
        return match


cdef bint is_in_word(str text, Py_ssize_t start, Py_ssize_t stop, bint version_2) except -1:
    if start and unicode.has(text[start - 1], unicode.TOUCHES_WORD, version_2):
        return True
    return stop < len(text) and unicode.has(text[stop], unicode.TOUCHES_WORD, version_2)
