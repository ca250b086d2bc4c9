"""This kernel runs the stages that come before the scanners, and so turns a text into parts for the engine.

A part is the id of an added token, or a string that is ready for the scanners. The stages work on Python's strings, so
they run on the calling thread. They are a small share of the work, and the rest can go to any thread.
"""

cimport cython

from streamtok.encode._text import repair
from streamtok.encode.splitters.splitter import Place


@cython.final
cdef class Preparer:
    """Prepares text for one set of `Stages`. A stage that has nothing to do is None here, and is not called."""

    cdef object stages, find_raw, split_raw, normalize, find_normalized, split_normalized, lead
    cdef bint split_special_tokens, needs_origins
    cdef readonly object chain

    def __cinit__(self, stages):
        self.stages, self.chain = stages, stages.splitter.chain
        self.split_special_tokens, self.needs_origins = stages.split_special_tokens, stages.needs_origins
        if stages.raw_tokens.longest:
            self.find_raw, self.split_raw = stages.raw_tokens.find, stages.raw_tokens.split
        if stages.normalizer.steps:
            self.normalize = stages.normalizer.apply
        if stages.normalized_tokens.longest:
            self.find_normalized, self.split_normalized = stages.normalized_tokens.find, stages.normalized_tokens.split
        if stages.splitter.leading:
            self.lead = stages.splitter.apply

    def parts(self, text, bint continues=False, veto=None):
        """The parts of a text. `continues` says that it follows a safe cut."""
        cdef str whole = repair(text)
        cdef Py_ssize_t start, stop
        cdef list parts = []
        if self.needs_origins:
            return self.traced_parts(whole, continues, veto)
        if self.find_raw is None or self.find_raw(whole) is None:
            if whole and not self.add_stretch(parts, whole, True, continues, veto):
                return self.traced_parts(whole, continues, veto)
            return parts
        for start, stop, token in self.split_raw(whole, self.split_special_tokens, veto):
            if token is not None:
                parts.append(token)
            elif not self.add_stretch(parts, whole[start:stop], start == 0, continues, veto):
                return self.traced_parts(whole, continues, veto)
        return parts

    cdef bint add_stretch(self, list parts, str text, bint is_first, bint continues, veto) except -1:
        """Add the text between two raw tokens. False if the veto must be asked, which takes the text's origins."""
        cdef Py_ssize_t start, stop
        if self.normalize is not None:
            text = self.normalize(text, continues and is_first)
        if self.find_normalized is None or self.find_normalized(text) is None:
            self.add_normalized(parts, text, is_first, continues)
            return True
        if veto is not None:
            return False
        for start, stop, token in self.split_normalized(text, self.split_special_tokens):
            if token is not None:
                parts.append(token)
            else:
                self.add_normalized(parts, text[start:stop], is_first and start == 0, continues)
        return True

    cdef int add_normalized(self, list parts, str text, bint is_first, bint continues) except -1:
        if text and self.lead is None:
            parts.append(text)
        elif text:
            parts.extend(self.lead(text, (Place.AFTER_CUT if continues else Place.FIRST) if is_first else Place.LATER))
        return 0

    cdef list traced_parts(self, str text, bint continues, veto):
        return [part.text if token is None else token for part, token in self.stages.trace(text, continues, veto)]
