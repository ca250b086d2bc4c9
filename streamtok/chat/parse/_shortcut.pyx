"""The short way from a token in the middle of a call's arguments to its delta, on which no Python runs.

It takes only text that can change nothing but the value being read. The readers decide everything else.
"""

cimport cython

from streamtok.decode._graph cimport DeltaMaker

from functools import lru_cache
from json.encoder import encode_basestring

from streamtok.chat.parse.deltas import ReplyDelta, ToolCallDelta

cdef DeltaMaker DELTAS = DeltaMaker(ReplyDelta, "tool_call")


@lru_cache(maxsize=64)
def _maker_of_call(index):
    return DeltaMaker(ToolCallDelta, "arguments", index=index)


@cython.final
cdef class Shortcut:
    """Passes text to a `Notation`, or without one takes it for the middle of a bare string.

    A value that ends at a marker has `starts`, the first characters of those markers, and the `padding` before them.
    Whoever goes on reading takes over `room`, the `held` text, and the `unsent` JSON with which the value ended.
    """

    cdef object notation, feed
    cdef tuple starts
    cdef str padding, firsts
    cdef DeltaMaker calls
    cdef public list ids  # the stream's own list of the ids that are in no delta yet
    cdef readonly Py_ssize_t room
    cdef readonly str held, unsent

    def __init__(self, notation, tuple starts not None=(), str padding not None="", str held not None=""):
        self.notation, self.feed = notation, None if notation is None else notation.feed
        self.starts, self.padding, self.held, self.unsent = starts, padding, held, ""
        self.firsts = "".join([start[:1] for start in starts])

    @cython.critical_section
    def open(self, index, Py_ssize_t room):
        """Serve the call with this index, for at most `room` more characters."""
        self.calls, self.room = _maker_of_call(index), room

    @cython.critical_section
    def take(self, list events not None):
        """The deltas for a step's events; or None, and then the events are what is left for the readers."""
        if len(events) != 1 or self.calls is None or self.ids is None:
            return None
        note, given, ids = <tuple?>events[0]
        cdef str text = given
        if note is not None or len(given) > self.room:
            return None
        if self.starts:
            text = self.without_held(self.held + text if self.held else text)
            if text is None:
                return None
        self.room -= len(given)
        cdef str arguments = encode_basestring(text) if self.feed is None else self.feed(text)
        if self.feed is None:
            arguments = arguments[1:len(arguments) - 1]
        elif self.has_ended():
            self.unsent, events[0] = arguments, (None, "", ids)
            return None
        if not arguments:
            self.ids += ids
            return []
        if self.ids:
            ids = self.ids + ids
            del self.ids[:]
        return [DELTAS.make(self.calls.make(arguments, None, None), ids, None)]

    cdef inline bint has_ended(self) except -1:
        return self.notation.rest is not None

    cdef str without_held(self, str text):
        """Hold the end of the text if a marker may start there. None if one does start, or if it has an added token."""
        cdef Py_ssize_t at, end = len(text)
        cdef Py_UCS4 character
        cdef str start
        for at in range(len(text)):
            character = text[at]
            if 0xD800 <= <unsigned int>character <= 0xDFFF:
                return None
            if character in self.firsts:
                for start in self.starts:
                    if text.startswith(start, at):
                        return None
                    if at < end and len(text) - at < len(start) and start.startswith(text[at:]):
                        end = at
        for at in range(len(self.padding), 0, -1):
            if text.endswith(self.padding[:at], 0, end):
                end -= at
                break
        self.held = text[end:]
        return text[:end]
