"""Defines macros, and binds their arguments by Jinja's rules."""

cimport cython
from cpython.object cimport PyObject

from streamtok.chat.template._nodes cimport UNSET, PyList_GET_ITEM, PyTuple_GET_ITEM, new_frame, run, store, value_of
from streamtok.chat.template._output cimport Capture, begin, take
from streamtok.chat.template._values cimport bare
from streamtok.chat.template._work cimport descend, step

from jinja2 import Undefined

cdef object NO_CALLER = Undefined("No caller defined", name="caller")


@cython.final
cdef class Definition(Node):
    """The source of a macro, or the body of a `call` block. Its value is a `Macro`.

    The parameters have the slots from 1 on, and each has a default. `entry` starts the other variables, which the
    defaults may read. `specials` has the slots of those of `caller`, `kwargs` and `varargs` that the body uses.
    """

    def __init__(self, name, parameters, Block entry not None, defaults, Block body not None, frame_size, specials):
        self.name, self.parameters, self.defaults = name, tuple(parameters), tuple(defaults)
        self.entry, self.body, self.frame_size, self.is_plain = entry, body, frame_size, not specials
        self.caller_slot = specials.get("caller", 0)
        self.kwargs_slot = specials.get("kwargs", 0)
        self.varargs_slot = specials.get("varargs", 0)

    cdef value(self, Output out, list frame):
        cdef Macro macro = Macro.__new__(Macro)
        macro.definition, macro.frame, macro.out = self, frame, out
        return macro


@cython.final
cdef class Macro:
    """A definition, with the frame whose variables it sees. A template sees the attributes of Jinja's `Macro`."""

    cdef list bind(self, list args, dict kwargs):
        """A new frame with these arguments in it. It uses up `kwargs`."""
        cdef Definition definition = self.definition
        cdef list frame = new_frame(self.frame, definition.frame_size)
        cdef Py_ssize_t index, count = len(definition.parameters)
        for index in range(count):
            store(frame, 1 + index, args[index] if index < len(args) else kwargs.pop(self.arguments[index], UNSET))
        if definition.caller_slot > count:
            caller = kwargs.pop("caller", None)
            store(frame, definition.caller_slot, NO_CALLER if caller is None else caller)
        if definition.kwargs_slot:
            store(frame, definition.kwargs_slot, kwargs)
        elif kwargs:
            raise TypeError(f"macro {self.name!r} takes no keyword argument {bare(next(iter(kwargs)))!r}")
        if definition.varargs_slot:
            store(frame, definition.varargs_slot, tuple(args[count:]))
        elif len(args) > count:
            raise TypeError(f"macro {self.name!r} takes not more than {count} argument(s)")
        return frame

    cdef int write(self, list frame) except -1:
        """Run the body in a frame that holds the arguments."""
        cdef Output out = self.out
        cdef Py_ssize_t index
        cdef int line = out.line
        descend(out)
        step(out, 4 + (len(frame) >> 3))
        run(self.definition.entry, out, frame)
        for index in range(len(self.definition.defaults)):
            if PyList_GET_ITEM(frame, 1 + index) == <PyObject *>UNSET:
                store(frame, 1 + index, value_of(<Node>PyTuple_GET_ITEM(self.definition.defaults, index), out, frame))
        run(self.definition.body, out, frame)
        out.line = line
        return 0

    def __call__(self, /, *args, **kwargs):
        cdef Capture capture = begin(self.out)
        self.write(self.bind(list(args), dict(kwargs)))
        return take(self.out, capture)

    def __repr__(self):
        return f"<Macro {'anonymous' if self.name is None else repr(self.name)}>"

    @property
    def name(self):
        return self.definition.name

    @property
    def arguments(self):
        return self.definition.parameters

    @property
    def caller(self):
        return self.definition.caller_slot != 0

    @property
    def catch_kwargs(self):
        return self.definition.kwargs_slot != 0

    @property
    def catch_varargs(self):
        return self.definition.varargs_slot != 0
