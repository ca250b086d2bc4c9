"""The short way from a token in the middle of a call's arguments to its delta, on which no Python runs.

It takes only text that can change nothing but the value being read. The readers decide everything else.
"""

cimport cython
from libc.stdint cimport uint8_t

from streamtok.chat.parse._notation cimport Notation, escaped
from streamtok.decode._graph cimport DeltaMaker
from streamtok.decode._markers cimport Shortcut


@cython.final
cdef class ArgumentShortcut(Shortcut):
    """Passes text to a `Notation`, or without one takes it for the middle of a bare string.

    A value that ends at a marker has `starts`, the first characters of those markers, and the `padding` before them.
    Whoever goes on reading takes over the `held` text, what was `given`, and the `room` that is left.
    """

    cdef Notation notation
    cdef tuple starts
    cdef str padding
    cdef uint8_t firsts[256]  # by a character's low byte: whether a marker may start with it
    cdef DeltaMaker outer, inner
    cdef list ids
    cdef public Py_ssize_t room
    cdef readonly str held
    cdef readonly list given

    def __init__(self, Notation notation, tuple starts not None=(), str padding not None="", str held not None=""):
        self.notation, self.starts, self.padding, self.held = notation, starts, padding, held
        self.given = []
        for start in starts:
            self.firsts[ord(start[0]) & 0xFF] = True

    @cython.critical_section
    def give_as(self, DeltaMaker outer not None, DeltaMaker inner=None, list ids=None):
        """Say how deltas are made. With an `inner` maker none is empty, and `ids` holds the ids that wait for one."""
        self.outer, self.inner, self.ids = outer, inner, ids

    cdef str take(self, str written):
        if len(written) > self.room or (self.notation is not None and self.notation.rest is not None):
            return None
        cdef str text = written
        if self.starts:
            text = self.without_held(self.held + text if self.held else text)
            if text is None:
                return None
        self.room -= len(written)
        if self.notation is None:
            text = escaped(text)
        else:
            with cython.critical_section(self.notation):
                text = self.notation.read(text)
        self.given.append(text)
        return text

    cdef list give(self, str text, token_id):
        if self.inner is None:
            return [self.outer.make(text, [token_id], None)]
        if not text:
            self.ids.append(token_id)
            return []
        ids = [token_id]
        if self.ids:
            ids = self.ids + ids
            del self.ids[:]
        return [self.outer.make(self.inner.make(text, None, None), ids, None)]

    cdef str without_held(self, str text):
        """Hold the end of the text if a marker may start there. None if one does start."""
        cdef Py_ssize_t at, end = len(text)
        cdef Py_UCS4 character
        cdef str start
        for at in range(len(text)):
            character = text[at]
            if self.firsts[<unsigned int>character & 0xFF]:
                for start in self.starts:
                    if text.startswith(start, at):
                        return None
                    if at < end and len(text) - at < len(start) and start.startswith(text[at:]):
                        end = at
        for at in range(len(self.padding), 0, -1):
            if end and text[end - 1] == self.padding[at - 1] and text.endswith(self.padding[:at], 0, end):
                end -= at
                break
        if end == len(text):
            self.held = ""
            return text
        self.held = text[end:]
        return text[:end]
