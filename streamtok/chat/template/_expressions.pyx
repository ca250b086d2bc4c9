"""Defines the nodes of expressions, other than calls."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, Py_NE, PyObject

from streamtok.chat.template._access cimport attribute, item, sliced
from streamtok.chat.template._nodes cimport Node, PyList_GET_ITEM, PyTuple_GET_ITEM, peek_at, value_of
from streamtok.chat.template._operators cimport add, compare, contains
from streamtok.chat.template._output cimport Capture, Output, begin, discard, put, take
from streamtok.chat.template._printing cimport show
from streamtok.chat.template._values cimport Namespace, bare, is_true, is_undefined, weigh, within
from streamtok.chat.template._work cimport toil

from jinja2 import Undefined

from streamtok.chat.template._loops import Loop

cdef extern from "Python.h":
    long PyLong_AsLongAndOverflow(object number, int *overflow)

cdef enum:
    IN = 6
    NOT_IN = 7

cdef object LOOP_TYPE = Loop
cdef dict OPERATORS = {
    "eq": Py_EQ, "ne": Py_NE, "lt": Py_LT, "lteq": Py_LE, "gt": Py_GT, "gteq": Py_GE, "in": IN, "notin": NOT_IN
}
cdef frozenset LOOP_FIELDS = frozenset(
    ["first", "last", "index", "index0", "revindex", "revindex0", "length", "previtem", "nextitem", "depth", "depth0"]
)
# One value of each kind that `_kind` tells apart.
cdef tuple SAMPLES = ("", {}, [], None, True, False, Undefined(), 0)


@cython.final
cdef class Field(Node):
    """`owner.name`, or `owner["name"]` if the key goes first."""

    cdef Node owner
    cdef str name
    cdef bint key_first, is_key, is_of_loop
    cdef dict absent  # For the types that have no such attribute: what to give.
    cdef object absent_key

    def __init__(self, Node owner not None, str name not None, bint key_first):
        self.owner, self.name, self.key_first = owner, name, key_first
        self.absent = {
            type(sample): Undefined(obj=sample, name=name) for sample in SAMPLES[:4] if not hasattr(sample, name)
        }
        self.absent_key = self.absent.get(dict)
        self.is_key, self.is_of_loop = key_first or self.absent_key is not None, name in LOOP_FIELDS

    cdef value(self, Output out, list frame):
        owner = value_of(self.owner, out, frame)
        cdef PyObject *found = self.quickly(bare(owner))
        return self.slowly(out, owner) if found == NULL else within(owner, <object>found)

    cdef peek(self, Output out, list frame):
        owner = peek_at(self.owner, out, frame)
        cdef PyObject *found = self.quickly(owner)
        return bare(self.slowly(out, owner)) if found == NULL else bare(<object>found)

    cdef int holds(self, Output out, list frame) except -1:
        return is_true(self.peek(out, frame))

    cdef inline PyObject *quickly(self, inner) except? NULL:
        cdef PyObject *found
        if type(inner) is dict and self.is_key:
            found = PyDict_GetItemWithError(inner, self.name)
            return found if found != NULL or self.absent_key is None else <PyObject *>self.absent_key
        if type(inner) is Namespace:
            return PyDict_GetItemWithError((<Namespace>inner).values, self.name)
        return NULL

    cdef slowly(self, Output out, owner):
        kind = type(bare(owner))
        if kind is LOOP_TYPE and self.is_of_loop:
            return getattr(owner, self.name)
        if kind in self.absent:
            return self.absent[kind]
        return item(out, owner, self.name) if self.key_first else attribute(out, owner, self.name)


@cython.final
cdef class Item(Node):
    """`owner[key]`."""

    cdef Node owner, key

    def __init__(self, Node owner not None, Node key not None):
        self.owner, self.key = owner, key

    cdef value(self, Output out, list frame):
        cdef int is_huge = 0
        cdef Py_ssize_t index
        owner = value_of(self.owner, out, frame)
        key = peek_at(self.key, out, frame)
        inner = bare(owner)
        if type(inner) is list and type(key) is int:
            index = PyLong_AsLongAndOverflow(key, &is_huge)
            if not is_huge and -len(<list>inner) <= index < len(<list>inner):
                return within(owner, <object>PyList_GET_ITEM(inner, index + (len(<list>inner) if index < 0 else 0)))
        return item(out, owner, key)


@cython.final
cdef class Slice(Node):
    """`owner[start:stop:step]`."""

    cdef Node owner, start, stop, step

    def __init__(self, Node owner not None, Node start not None, Node stop not None, Node step not None):
        self.owner, self.start, self.stop, self.step = owner, start, stop, step

    cdef value(self, Output out, list frame):
        owner = value_of(self.owner, out, frame)
        start, stop = peek_at(self.start, out, frame), peek_at(self.stop, out, frame)
        return sliced(out, owner, start, stop, peek_at(self.step, out, frame))


@cython.final
cdef class Display(Node):
    """A list, a tuple, or a dict whose keys and values take turns in `items`."""

    cdef object kind
    cdef tuple items

    def __init__(self, kind, items):
        self.kind, self.items = kind, tuple(items)

    cdef value(self, Output out, list frame):
        cdef Py_ssize_t index
        cdef list items = [value_of(<Node>node, out, frame) for node in self.items]
        if self.kind is not dict:
            return items if self.kind is list else tuple(items)
        cdef dict mapping = {}
        for index in range(0, len(items) - 1, 2):
            weigh(out, items[index])
            mapping[items[index]] = items[index + 1]
        return mapping


@cython.final
cdef class Sum(Node):
    """A whole chain of `+`. Strings go straight into the buffer."""

    cdef Node first
    cdef tuple rest

    def __init__(self, Node first not None, rest):
        self.first, self.rest = first, tuple(rest)

    cdef value(self, Output out, list frame):
        first = value_of(self.first, out, frame)
        if type(bare(first)) is not str:
            return self.fold(out, frame, first, 0)
        cdef Capture capture = begin(out)
        total = self.append(out, frame, first)
        if total is None:
            return take(out, capture)
        discard(out, capture)
        return total

    cdef int write(self, Output out, list frame) except -1:
        first = value_of(self.first, out, frame)
        total = self.append(out, frame, first) if type(bare(first)) is str else self.fold(out, frame, first, 0)
        return 0 if total is None else show(out, total)

    cdef append(self, Output out, list frame, first):
        """Append all operands and give None. If one is no `str`, append nothing and give the sum."""
        cdef Capture capture = Capture(out.size, out.ceiling)
        cdef Py_ssize_t index
        put(out, first)
        for index in range(len(self.rest)):
            operand = value_of(<Node>PyTuple_GET_ITEM(self.rest, index), out, frame)
            if type(bare(operand)) is not str:
                return self.fold(out, frame, add(out, take(out, capture), operand), index + 1)
            put(out, operand)
        return None

    cdef fold(self, Output out, list frame, total, Py_ssize_t start):
        cdef Py_ssize_t index
        for index in range(start, len(self.rest)):
            operand = value_of(<Node>PyTuple_GET_ITEM(self.rest, index), out, frame)
            total = total + operand if type(total) is int and type(operand) is int else add(out, total, operand)
        return total


@cython.final
cdef class Concat(Node):
    """A chain of `~`."""

    cdef tuple parts

    def __init__(self, parts):
        self.parts = tuple(parts)

    cdef value(self, Output out, list frame):
        cdef Capture capture = begin(out)
        self.write(out, frame)
        return take(out, capture)

    cdef int write(self, Output out, list frame) except -1:
        cdef Py_ssize_t index
        for index in range(len(self.parts)):
            (<Node>PyTuple_GET_ITEM(self.parts, index)).write(out, frame)
        return 0


@cython.final
cdef class Choice(Node):
    """`then if test else otherwise`."""

    cdef Node test, then, otherwise

    def __init__(self, Node test not None, Node then not None, Node otherwise not None):
        self.test, self.then, self.otherwise = test, then, otherwise

    cdef value(self, Output out, list frame):
        return value_of(self.then if self.test.holds(out, frame) else self.otherwise, out, frame)

    cdef int write(self, Output out, list frame) except -1:
        return self.then.write(out, frame) if self.test.holds(out, frame) else self.otherwise.write(out, frame)


@cython.final
cdef class Logic(Node):
    """`left or right` if it stops at what is true, and else `left and right`."""

    cdef Node left, right
    cdef int stops_at

    def __init__(self, Node left not None, Node right not None, bint stops_at):
        self.left, self.right, self.stops_at = left, right, stops_at

    cdef value(self, Output out, list frame):
        left = value_of(self.left, out, frame)
        return left if is_true(bare(left)) == self.stops_at else value_of(self.right, out, frame)

    cdef int holds(self, Output out, list frame) except -1:
        return self.stops_at if self.left.holds(out, frame) == self.stops_at else self.right.holds(out, frame)


cdef class Predicate(Node):
    """An expression whose value is a bool. It defines `holds`."""

    cdef value(self, Output out, list frame):
        return True if self.holds(out, frame) else False

    cdef peek(self, Output out, list frame):
        return True if self.holds(out, frame) else False


@cython.final
cdef class Not(Predicate):
    """`not operand`."""

    cdef Node operand

    def __init__(self, Node operand not None):
        self.operand = operand

    cdef int holds(self, Output out, list frame) except -1:
        return not self.operand.holds(out, frame)


@cython.final
cdef class Comparison(Predicate):
    """`left < right`, or a longer chain of comparisons. The operators have Jinja's names."""

    cdef Node left
    cdef tuple rights
    cdef bytes operators

    def __init__(self, Node left not None, operators, rights):
        self.left, self.rights = left, tuple(rights)
        self.operators = bytes([OPERATORS[name] for name in operators])

    cdef int holds(self, Output out, list frame) except -1:
        cdef Py_ssize_t index
        cdef int operator
        left = peek_at(self.left, out, frame)
        for index in range(len(self.rights)):
            right = peek_at(<Node>PyTuple_GET_ITEM(self.rights, index), out, frame)
            operator = (<const char *>self.operators)[index]
            if operator < IN:
                if not compare(out, left, right, operator):
                    return False
            elif contains(out, right, left) != (operator == IN):
                return False
            left = right
        return True


@cython.final
cdef class TypeTest(Predicate):
    """`operand is string`, or another test that looks only at the type. Its answers for common types are kept."""

    cdef Node operand
    cdef object test
    cdef unsigned int answers

    def __init__(self, Node operand not None, test):
        self.operand, self.test = operand, test
        self.answers = sum([test(sample) << kind for kind, sample in enumerate(SAMPLES)])

    cdef int holds(self, Output out, list frame) except -1:
        inner = peek_at(self.operand, out, frame)
        cdef int kind = _kind(inner)
        if kind >= 0:
            return self.answers >> kind & 1
        toil(out, 16)
        return is_true(self.test(inner))


cdef inline int _kind(inner) noexcept:
    if type(inner) is str:
        return 0
    if is_undefined(inner):
        return 6
    if type(inner) is dict:
        return 1
    if type(inner) is list:
        return 2
    if inner is None:
        return 3
    if type(inner) is bool:
        return 4 if inner is True else 5
    return 7 if type(inner) is int else -1
