"""The compiled parts of a graph: a state with the search for its markers, and the maker that makes its deltas."""

cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from streamtok.decode._machine cimport TOKEN_SHIFT, filter_bit
from streamtok.decode._matcher cimport Matcher
from streamtok.decode._text cimport FREE_THREADED

import dataclasses
from types import MemberDescriptorType


cdef extern from *:
    """
    #include <structmember.h>
    #define slot_offset(descriptor) (((PyMemberDescrObject *)(descriptor))->d_member->offset)
    #define allocate(kind) (((PyTypeObject *)(kind))->tp_alloc((PyTypeObject *)(kind), 0))
    #define slot_at(instance, offset) ((PyObject **)((char *)(instance) + (offset)))
    static inline PyObject **sole_item(PyObject *items) {
        int is_sole = items && PyList_CheckExact(items) && Py_REFCNT(items) == 1 && Py_SIZE(items) == 1;
        return is_sole ? ((PyListObject *)items)->ob_item : NULL;
    }
    """
    Py_ssize_t slot_offset(object descriptor) noexcept
    Py_ssize_t references "Py_REFCNT"(PyObject *value) noexcept
    object allocate(type kind)
    PyObject **slot_at(object instance, Py_ssize_t offset) noexcept
    PyObject **sole_item(PyObject *items) noexcept  # NULL unless this is a list of one item, with one reference to it


cdef inline void put(PyObject **slot, object value) noexcept:
    cdef PyObject *old = slot[0]
    if old != <PyObject *>value:
        Py_INCREF(value)
        slot[0] = <PyObject *>value
        Py_XDECREF(old)


@cython.final
cdef class DeltaMaker:
    """Makes instances of a dataclass with slots by filling the slots, which is several times faster than `__init__`.

    The text goes in `text_field`, and the ids and the segment in `token_ids` and `segment` if there are such fields.
    Every other field has its value in `constants`, or a default.
    """

    def __cinit__(self, type kind not None, str text_field, /, **constants):
        fields = {field.name: field.default for field in dataclasses.fields(kind)} | constants
        if len(fields) > MAX_FIELDS or any([type(getattr(kind, name)) is not MemberDescriptorType for name in fields]):
            raise TypeError(f"a maker needs a dataclass with slots, and at most {MAX_FIELDS} of them")
        offsets = {name: slot_offset(getattr(kind, name)) for name in fields}
        self.text_offset, self.ids_offset = offsets.pop(text_field), offsets.pop("token_ids", 0)
        self.segment_offset = offsets.pop("segment", 0)
        self.kind, self.constants = kind, tuple([fields[name] for name in offsets])
        for index, offset in enumerate(offsets.values()):
            self.offsets[index] = offset

    cdef object make(self, text, list ids, segment):
        delta = allocate(self.kind)
        if self.ids_offset:
            put(slot_at(delta, self.ids_offset), ids)
        self.fill(delta, text, segment)
        return delta

    cdef bint remake(self, list deltas, str text, token_id, segment) noexcept:
        """Use an earlier step's list, delta and list of ids again, if the caller has the only reference to them.

        Making and freeing the three is most of a step's time. Python's `zip` saves its tuples in the same way.
        """
        # Without the GIL, a count of references does not prove that no other thread has the object.
        if FREE_THREADED:
            return False
        cdef PyObject **delta = sole_item(<PyObject *>deltas)
        if delta == NULL or references(delta[0]) != 1 or type(<object>delta[0]) is not self.kind:
            return False
        cdef PyObject **first_id = sole_item(slot_at(<object>delta[0], self.ids_offset)[0])
        if first_id == NULL:
            return False
        put(first_id, token_id)
        self.fill(<object>delta[0], text, segment)
        return True

    cdef inline void fill(self, delta, text, segment) noexcept:
        cdef Py_ssize_t index
        for index in range(len(self.constants)):
            put(slot_at(delta, self.offsets[index]), <object>PyTuple_GET_ITEM(self.constants, index))
        put(slot_at(delta, self.text_offset), text)
        if self.segment_offset:
            put(slot_at(delta, self.segment_offset), segment)


@cython.final
cdef class CompiledState:
    """A `State` whose markers have been cut into parts: text, and the ids of added tokens, which `tokens` spells."""

    def __cinit__(self, name, state, dict tokens not None):
        self.name, self.maker, self.early_ids = name, state.maker, state.early_ids
        self.stops, self.exits, self.tokens = state.stops, tuple(state.exits), tokens
        for token_id in tokens:
            self.token_filter |= filter_bit(token_id)
        strings, symbols = [], []
        for exit in self.exits:
            parts = [(part, 0) if isinstance(part, str) else (tokens[part], part + 1) for part in exit.marker]
            strings.append("".join([text for text, _ in parts]))
            symbols.append([ord(character) | tag << TOKEN_SHIFT for text, tag in parts for character in text])
        self.markers = Matcher(strings, "marker", symbols)
