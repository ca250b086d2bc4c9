"""Defines what all nodes of a compiled template share, and the program that runs them.

A node never changes, so any number of threads can run it. What changes is in the `Output` and in *frames*. A frame is
a list that holds the variables of the template's top level or of one call, and its slot 0 is the frame around it.
"""

cimport cython
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.pyport cimport PY_SSIZE_T_MAX

from streamtok.chat.template._output cimport finish, put_str
from streamtok.chat.template._printing cimport show
from streamtok.chat.template._values cimport TRUSTED, is_true

from jinja2 import Undefined

from streamtok.errors import ChatTemplateError, InputTooLongError, TemplateLimitError, TooDear

UNSET = Undefined("a variable is used before it has a value")


cdef class Node:
    """An expression or a statement. An expression defines `value`, and may define quicker forms of the others."""

    cdef value(self, Output out, list frame):
        raise TypeError("a statement has no value")

    cdef peek(self, Output out, list frame):
        """The value without its own marks, for code that only looks at it."""
        return bare(self.value(out, frame))

    cdef int holds(self, Output out, list frame) except -1:
        """Whether the value is true."""
        return is_true(self.peek(out, frame))

    cdef int write(self, Output out, list frame) except -1:
        """Print the value, or run the statement. The result is DONE, BREAK or CONTINUE."""
        return show(out, self.value(out, frame))

    cdef int assign(self, Output out, list frame, value) except -1:
        raise TypeError("cannot assign to this")


@cython.final
cdef class Block(Node):
    """Statements in order. Running it costs `steps`, which stand for all of its nodes outside inner blocks."""

    def __init__(self, statements, steps):
        self.statements, self.steps = tuple(statements), steps

    cdef int write(self, Output out, list frame) except -1:
        return run(self, out, frame)


@cython.final
cdef class Constant(Node):
    """A value that is known when the template is compiled."""

    cdef object constant, inner
    cdef bint is_text

    def __init__(self, constant):
        self.constant, self.inner = constant, bare(constant)
        self.is_text = type(self.inner) is str

    cdef value(self, Output out, list frame):
        return self.constant

    cdef peek(self, Output out, list frame):
        return self.inner

    cdef int write(self, Output out, list frame) except -1:
        return put_str(out, self.inner, TRUSTED) if self.is_text else show(out, self.constant)


@cython.final
cdef class Variable(Node):
    """A slot of the frame that is `hops` frames out."""

    cdef Py_ssize_t hops, slot

    def __init__(self, hops, slot):
        self.hops, self.slot, self.local = hops, slot, 0 if hops else slot

    cdef value(self, Output out, list frame):
        cdef PyObject *owner = <PyObject *>frame
        for _ in range(self.hops):
            owner = PyList_GET_ITEM(<object>owner, 0)
        return <object>PyList_GET_ITEM(<object>owner, self.slot)


@cython.final
cdef class Given(Node):
    """One of the caller's variables."""

    cdef Py_ssize_t index

    def __init__(self, index):
        self.index = index

    cdef value(self, Output out, list frame):
        return <object>PyList_GET_ITEM(out.variables, self.index)


cdef list new_frame(list parent, Py_ssize_t size):
    cdef list frame = PyList_New(size)
    cdef Py_ssize_t slot
    for slot in range(size):
        Py_INCREF(UNSET)
        PyList_SET_ITEM(frame, slot, UNSET)
    store(frame, 0, parent)
    return frame


@cython.final
cdef class Program:
    """A whole template. `defaults` has the names that it reads from its caller, in order, and their default values."""

    cdef Block body
    cdef tuple names, defaults
    cdef Py_ssize_t frame_size, source_chars

    def __init__(self, Block body not None, frame_size, dict defaults not None, source_chars):
        self.body, self.frame_size, self.source_chars = body, frame_size, source_chars
        self.names, self.defaults = tuple(defaults), tuple(defaults.values())

    def render(self, variables, max_chars, max_steps):
        """The text and its runs."""
        cdef Output out = Output.__new__(Output)
        cdef list frame = new_frame(None, self.frame_size)
        cdef dict given = variables if type(variables) is dict else dict(variables)
        cdef Py_ssize_t index
        out.start(_limit(max_steps), _limit(max_chars), self.source_chars)
        out.ceiling = out.max_chars
        out.variables = [given.get(self.names[index], self.defaults[index]) for index in range(len(self.names))]
        try:
            run(self.body, out, frame)
            return finish(out)
        except (ChatTemplateError, InputTooLongError, TooDear):
            raise
        except Exception as error:
            kind = TemplateLimitError if isinstance(error, (RecursionError, MemoryError)) else ChatTemplateError
            raise kind(f"the chat template failed at line {out.line}: {type(error).__name__}: {error}") from error
        finally:
            out.latest = None
            for index in range(self.frame_size):  # A macro and its frame hold each other, and with them the buffer.
                store(frame, index, UNSET)


cdef inline Py_ssize_t _limit(limit) except -1:
    if limit is None or limit > PY_SSIZE_T_MAX >> 1:
        return PY_SSIZE_T_MAX >> 1
    return max(limit, 0)
