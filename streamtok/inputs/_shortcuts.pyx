"""The short way from one text to a list of ids, which most calls of `encode` take.

Each set of options is resolved once, into a shortcut that does only what they need and gives the assembler's row.
Options are told apart by type as well as by value, so `max_length=8.0` is refused even after `max_length=8`.
"""

cimport cython

from streamtok.encode import budgets
from streamtok.inputs.framing import affixes

cdef enum:
    KEPT = 64
    ENCODED_WHOLE = 1024  # In characters. A longer text is encoded only as far as truncation keeps it.
    NO_LIMIT = -1


@cython.final
cdef class Shortcut:
    cdef bint add_special_tokens, usable, keeps_end
    cdef dict options
    cdef object encoder, encode_whole, mode, padding
    cdef list before, after
    cdef Py_ssize_t room

    def __cinit__(self, encoder, plan, bint add_special_tokens, dict options):
        self.add_special_tokens, self.options = add_special_tokens, options.copy()
        ends, room = affixes(plan.framing), plan.room(1)
        self.usable = ends and not plan.tensors and not (plan.truncation and plan.truncation.strategy == "only_second")
        self.before, self.after = ends or ([], [])
        self.encoder, self.mode, self.encode_whole = encoder, plan.mode, encoder.preparers[plan.mode].encode_to_list
        self.room = NO_LIMIT if room is None or room >> 62 else room
        self.padding, self.keeps_end = plan.padding, plan.keeps_end

    cdef bint is_for(self, bint add_special_tokens, dict options) except -1:
        if add_special_tokens != self.add_special_tokens or len(options) != len(self.options):
            return False
        for name, kept in self.options.items():
            given = options.get(name, self)
            if given is not kept and (type(given) is not type(kept) or given != kept):
                return False
        return True

    cdef list encode(self, str text):
        cdef list ids
        if self.room == NO_LIMIT or len(text) <= ENCODED_WHOLE:
            ids = self.encode_whole(text)
        else:
            part = budgets.encode_part(self.encoder, text, self.room, self.mode, from_end=self.keeps_end)
            ids = self.encoder.to_list(part)
        if self.room != NO_LIMIT and len(ids) > self.room:
            if self.keeps_end:
                del ids[: len(ids) - self.room]
            else:
                del ids[self.room :]
        if self.before:
            ids[:0] = self.before
        if self.after:
            ids.extend(self.after)
        if self.padding is None:
            return ids
        pads = [self.padding.id] * self.padding.missing(len(ids))
        return pads + ids if self.padding.side == "left" else ids + pads


@cython.final
cdef class Shortcuts:
    """The latest shortcuts of one pipeline. `resolve(add_special_tokens, options)` gives the plan for a new one."""

    cdef object encoder, resolve
    cdef list kept

    def __cinit__(self, encoder, resolve):
        self.encoder, self.resolve, self.kept = encoder, resolve, []

    def encode(self, text, text_pair, add_special_tokens, dict options not None):
        """Return the ids of a call to `encode`, or `None` if it has no short way."""
        cdef Shortcut way
        cdef bint special
        if type(text) is not str or text_pair is not None:
            return None
        special = add_special_tokens
        with cython.critical_section(self):
            kept = self.kept  # Replaced and never changed, so other threads may read it meanwhile.
        for way in kept:
            if way.is_for(special, options):
                break
        else:
            if not all([value is None or type(value) in (bool, int, str) for value in options.values()]):
                return None
            way = Shortcut(self.encoder, self.resolve(special, options), special, options)
            kept = [way, *kept[: KEPT - 1]]
            with cython.critical_section(self):
                self.kept = kept
        return way.encode(text) if way.usable else None
