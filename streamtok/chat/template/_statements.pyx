"""Defines the nodes of statements, other than loops and macros."""

cimport cython
from cpython.object cimport PyObject

from streamtok.chat.template._nodes cimport (
    BREAK,
    CONTINUE,
    DONE,
    Block,
    Node,
    PyTuple_GET_ITEM,
    assign_to,
    peek_at,
    run,
    value_of,
)
from streamtok.chat.template._output cimport Capture, Output, begin, discard, put, take
from streamtok.chat.template._values cimport Namespace, bare, elements

from itertools import islice

from jinja2 import TemplateRuntimeError


@cython.final
cdef class If(Node):
    """Runs the body of the first test that holds. A body after the last test is the `else`."""

    cdef tuple tests, bodies

    def __init__(self, tests, bodies):
        self.tests, self.bodies = tuple(tests), tuple(bodies)

    cdef int write(self, Output out, list frame) except -1:
        cdef Py_ssize_t index = 0
        cdef PyObject *test
        while index < len(self.tests):
            test = PyTuple_GET_ITEM(self.tests, index)
            out.line = (<Node>test).line
            if (<Node>test).holds(out, frame):
                break
            index += 1
        return run(<Block>PyTuple_GET_ITEM(self.bodies, index), out, frame) if index < len(self.bodies) else DONE


@cython.final
cdef class Assign(Node):
    """`{% set target = source %}`."""

    cdef Node target, source

    def __init__(self, Node target not None, Node source not None):
        self.target, self.source = target, source

    cdef int write(self, Output out, list frame) except -1:
        return assign_to(self.target, out, frame, value_of(self.source, out, frame))


@cython.final
cdef class NamespaceField(Node):
    """The target `owner.name`."""

    cdef Node owner
    cdef str name

    def __init__(self, Node owner not None, str name not None):
        self.owner, self.name = owner, name

    cdef int assign(self, Output out, list frame, value) except -1:
        owner = peek_at(self.owner, out, frame)
        if type(owner) is not Namespace:
            raise TemplateRuntimeError("cannot assign attribute on non-namespace object")
        (<Namespace>owner).values[self.name] = value
        return 0


@cython.final
cdef class Unpacking(Node):
    """The target `a, b`."""

    cdef tuple targets

    def __init__(self, targets):
        self.targets = tuple(targets)

    cdef value(self, Output out, list frame):
        return tuple([value_of(<Node>target, out, frame) for target in self.targets])

    cdef int assign(self, Output out, list frame, value) except -1:
        cdef Py_ssize_t index, count = len(self.targets)
        cdef tuple items = value if type(value) is tuple else tuple(islice(elements(value), count + 1))
        if len(items) != count:
            raise ValueError(f"{'too many' if len(items) > count else 'not enough'} values to unpack into {count}")
        for index in range(count):
            assign_to(<Node>PyTuple_GET_ITEM(self.targets, index), out, frame, items[index])
        return 0


@cython.final
cdef class Captured(Node):
    """Assigns what the body prints to the target, and then runs a statement that uses it."""

    cdef Block body
    cdef Node target, then

    def __init__(self, Block body not None, Node target not None, Node then not None):
        self.body, self.target, self.then = body, target, then

    cdef int write(self, Output out, list frame) except -1:
        cdef Capture capture = begin(out)
        cdef int end = run(self.body, out, frame)
        if end != DONE:
            discard(out, capture)
            return end
        assign_to(self.target, out, frame, take(out, capture))
        out.line = self.line
        return self.then.write(out, frame)


@cython.final
cdef class PrintString(Node):
    """Prints the result of a `filter` block or a `call` block, which must be a string."""

    cdef Node source

    def __init__(self, Node source not None):
        self.source = source

    cdef int write(self, Output out, list frame) except -1:
        text = self.source.value(out, frame)
        if not isinstance(bare(text), str):
            raise TypeError(f"the block must give a string, not {type(bare(text)).__name__}")
        return put(out, text)


@cython.final
cdef class Jump(Node):
    """`break` or `continue`."""

    cdef int end

    def __init__(self, bint breaks):
        self.end = BREAK if breaks else CONTINUE

    cdef int write(self, Output out, list frame) except -1:
        return self.end


@cython.final
cdef class Failure(Node):
    """Something that cannot work, but is an error only if it is reached."""

    cdef str message

    def __init__(self, str message not None):
        self.message = message

    cdef value(self, Output out, list frame):
        raise TemplateRuntimeError(self.message)
