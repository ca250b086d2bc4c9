"""Defines the nodes that call something: a filter, a test, a method, a macro or a global function."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject

from streamtok.chat.template._access cimport attribute
from streamtok.chat.template._macros cimport Macro
from streamtok.chat.template._nodes cimport (
    Node,
    PySequence_Fast_ITEMS,
    PyTuple_GET_ITEM,
    new_frame,
    peek_at,
    store,
    value_of,
)
from streamtok.chat.template._output cimport Capture, Output, begin, take
from streamtok.chat.template._printing cimport show
from streamtok.chat.template._values cimport Method, Namespace, bare, elements, opened, pairs_of, weigh, within
from streamtok.chat.template._work cimport check_items, toil

from jinja2.exceptions import SecurityError
from jinja2.sandbox import MAX_RANGE, safe_range

from streamtok.chat.template._strings import METHODS
from streamtok.chat.template.methods import call_function, call_method
from streamtok.chat.template.sandbox import NO_UNDERSCORES, make_dict, make_namespace, strftime_now

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject **args, size_t count, PyObject *names)

cdef object MAKE_DICT = make_dict, MAKE_NAMESPACE = make_namespace, SAFE_RANGE = safe_range, STRFTIME_NOW = strftime_now


@cython.final
cdef class Arguments:
    """The arguments of a call. The last of `nodes` are keywords, with these `names`. `rest` and `more` are starred."""

    cdef tuple nodes, names
    cdef Node rest, more
    cdef Py_ssize_t count  # Of those that go by position.
    cdef bint is_fixed

    def __init__(self, nodes, names=(), Node rest=None, Node more=None):
        self.nodes, self.names, self.rest, self.more = tuple(nodes), tuple(names), rest, more
        self.count, self.is_fixed = len(self.nodes) - len(self.names), rest is None and more is None

    cdef inline at(self, Py_ssize_t index, Output out, list frame):
        return value_of(<Node>PyTuple_GET_ITEM(self.nodes, index), out, frame)

    cdef list args(self, Output out, list frame):
        cdef Py_ssize_t index
        cdef list args = [self.at(index, out, frame) for index in range(self.count)]
        if self.rest is not None:
            for value in elements(value_of(self.rest, out, frame)):
                toil(out, 4)
                args.append(value)
                check_items(len(args))
        return args

    cdef dict kwargs(self, Output out, list frame):
        """The keywords. Those that come from a dict keep their marks."""
        cdef Py_ssize_t index
        cdef dict kwargs = {}
        for index in range(len(self.names)):
            kwargs[self.names[index]] = self.at(self.count + index, out, frame)
        if self.more is not None:
            for name, value in pairs_of(value_of(self.more, out, frame)):
                toil(out, 8)
                if not isinstance(bare(name), str) or name in kwargs:
                    raise TypeError("the names of keywords must be different strings")
                kwargs[name] = value
        return kwargs

    cdef apply(self, function, Output out, list frame, subject):
        """`function(out, subject, ...)`."""
        cdef Py_ssize_t index
        if not self.is_fixed:
            return function(out, subject, *self.args(out, frame), **_with_bare_names(self.kwargs(out, frame)))
        if not self.nodes:
            return function(out, subject)
        if len(self.nodes) == self.count == 1:
            return function(out, subject, self.at(0, out, frame))
        cdef list values = [out, subject]
        for index in range(len(self.nodes)):
            values.append(self.at(index, out, frame))
        cdef PyObject *names = <PyObject *>self.names if self.names else NULL
        return PyObject_Vectorcall(function, PySequence_Fast_ITEMS(values), 2 + self.count, names)

    cdef list bind(self, Macro macro, Output out, list frame):
        """The frame for a call of this macro."""
        cdef tuple parameters = macro.definition.parameters
        cdef Py_ssize_t index
        cdef bint fits = self.is_fixed and macro.definition.is_plain and self.count <= len(parameters)
        for index in range(len(self.names)):
            fits &= _place(parameters, self.names[index]) >= self.count
        if not fits:
            return macro.bind(self.args(out, frame), self.kwargs(out, frame))
        cdef list callee = new_frame(macro.frame, macro.definition.frame_size)
        for index in range(self.count):
            store(callee, 1 + index, self.at(index, out, frame))
        for index in range(len(self.names)):
            store(callee, 1 + _place(parameters, self.names[index]), self.at(self.count + index, out, frame))
        return callee

    cdef call(self, function, Output out, list frame):
        cdef Capture capture
        if type(function) is Macro:
            callee = self.bind(<Macro>function, out, frame)
            capture = begin(out)
            (<Macro>function).write(callee)
            return take(out, capture)
        toil(out, 8)
        args, kwargs = self.args(out, frame), self.kwargs(out, frame)
        if function is MAKE_NAMESPACE:
            return _namespace(_dict(out, args, kwargs))
        if function is MAKE_DICT:
            return _dict(out, args, kwargs)
        if function is SAFE_RANGE and not kwargs:
            numbers = range(*[bare(number) for number in args])
            if len(numbers) <= MAX_RANGE:
                return numbers
        if function is STRFTIME_NOW and len(args) == 1 and not kwargs:
            toil(out, 256 + weigh(out, args[0]))
            return function(bare(args[0]))
        if type(function) is Method:
            return call_method(out, (<Method>function).owner, (<Method>function).name, args, _with_bare_names(kwargs))
        return call_function(out, function, args, _with_bare_names(kwargs))


cdef inline Py_ssize_t _place(tuple parameters, name) noexcept:
    """The index of a parameter, or -1. The compiler interns all names."""
    cdef Py_ssize_t index
    for index in range(len(parameters)):
        if PyTuple_GET_ITEM(parameters, index) == <PyObject *>name:
            return index
    return -1


cdef dict _with_bare_names(dict kwargs):
    return {bare(name): value for name, value in kwargs.items()}


cdef dict _dict(Output out, list args, dict kwargs):
    """`dict(*args, **kwargs)`."""
    if not args:
        return kwargs
    if len(args) > 1:
        raise TypeError(f"dict expected at most 1 argument, got {len(args)}")
    cdef dict mapping = {}
    source = opened(args[0])
    if type(source) is dict:
        toil(out, len(source) * (1 if source is args[0] else 12))
        mapping = (<dict>source).copy()
    else:
        hasattr(source, "keys")  # As Python's `dict` does, which makes an undefined value fail.
        for pair in elements(source):
            key, value = elements(pair)
            toil(out, 8 + (weigh(out, key) >> 6))
            mapping[key] = value
    mapping.update(kwargs)
    return mapping


cdef Namespace _namespace(dict values):
    for name in values:
        name = bare(name)
        if isinstance(name, str) and (<str>name).startswith("_"):
            raise SecurityError(NO_UNDERSCORES)
    cdef Namespace namespace = Namespace.__new__(Namespace)
    namespace.values = values
    return namespace


@cython.final
cdef class Apply(Node):
    """`function(out, subject, ...)`: a filter, a test or an operator."""

    cdef object function
    cdef Node subject
    cdef Arguments arguments

    def __init__(self, function, Node subject not None, Arguments arguments not None):
        self.function, self.subject, self.arguments = function, subject, arguments

    cdef value(self, Output out, list frame):
        return self.arguments.apply(self.function, out, frame, value_of(self.subject, out, frame))


@cython.final
cdef class Call(Node):
    """`function(...)`. A macro whose result is printed writes straight into the buffer."""

    cdef Node function
    cdef Arguments arguments

    def __init__(self, Node function not None, Arguments arguments not None):
        self.function, self.arguments = function, arguments

    cdef value(self, Output out, list frame):
        return self.arguments.call(peek_at(self.function, out, frame), out, frame)

    cdef int write(self, Output out, list frame) except -1:
        function = peek_at(self.function, out, frame)
        if type(function) is Macro:
            return (<Macro>function).write(self.arguments.bind(<Macro>function, out, frame))
        return show(out, self.arguments.call(function, out, frame))


@cython.final
cdef class MethodCall(Node):
    """`owner.name(...)`. If only a loop sees the result, a list can stand in for the view of a dict's items."""

    cdef Node owner
    cdef str name
    cdef Arguments arguments
    cdef object of_str
    cdef bint is_get, is_items

    def __init__(self, Node owner not None, str name not None, Arguments arguments not None, bint is_looped):
        self.owner, self.name, self.arguments, self.of_str = owner, name, arguments, METHODS.get(name)
        is_positional = arguments.is_fixed and not arguments.names
        self.is_get = name == "get" and is_positional and 1 <= arguments.count <= 2
        self.is_items = name == "items" and is_positional and not arguments.count and is_looped

    cdef value(self, Output out, list frame):
        owner = value_of(self.owner, out, frame)
        inner = bare(owner)
        if type(inner) is dict:
            if self.is_get:
                return self.get(out, frame, owner)
            if self.is_items:
                toil(out, 4 * len(<dict>inner))
                return pairs_of(owner)
        elif type(inner) is str and self.of_str is not None:
            return self.arguments.apply(self.of_str, out, frame, owner)
        return self.arguments.call(bare(attribute(out, owner, self.name)), out, frame)

    cdef inline get(self, Output out, list frame, owner):
        key = peek_at(<Node>PyTuple_GET_ITEM(self.arguments.nodes, 0), out, frame)
        default = self.arguments.at(1, out, frame) if self.arguments.count == 2 else None
        if type(key) is not str:
            weigh(out, key)
        cdef PyObject *found = PyDict_GetItemWithError(bare(owner), key)
        return default if found == NULL else within(owner, <object>found)
