"""Reads attributes, items and slices by the rules of Jinja's sandbox, and keeps the marks of what it finds."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject

from streamtok.chat.template._output cimport Capture, begin, put_part, take
from streamtok.chat.template._values cimport Method, Namespace, bare, cut, has_runs, marked_like, weigh, within
from streamtok.chat.template._work cimport toil

from jinja2 import Undefined

from streamtok.chat.template.sandbox import SANDBOX

cdef frozenset DICT_ATTRIBUTES = frozenset(dir(dict))


cpdef attribute(Output out, owner, name):
    """`owner.name`, where an attribute goes before a key."""
    cdef Method method
    inner = bare(owner)
    if type(inner) is Namespace and name in (<Namespace>inner).values:
        return (<Namespace>inner).values[name]
    toil(out, 128)
    found = SANDBOX.getattr(inner, name)
    if isinstance(inner, (str, dict, list, tuple)) and callable(getattr(inner, name, None)):
        if type(found) is not Undefined:
            method = Method.__new__(Method)
            method.owner, method.name = owner, str(name)
            return method
    return within(owner, found)


cpdef item(Output out, owner, key):
    """`owner[key]`, where a key goes before an attribute."""
    cdef PyObject *found
    cdef Py_ssize_t index
    inner, key = bare(owner), bare(key)
    if type(inner) is dict and type(key) is str:
        found = PyDict_GetItemWithError(inner, key)
        if found != NULL:
            return within(owner, <object>found)
        if key not in DICT_ATTRIBUTES:
            toil(out, 48)
            return Undefined(obj=inner, name=key)
    if type(key) is not int:
        weigh(out, key)
    try:
        part = inner[key]
    except (TypeError, LookupError):
        toil(out, 128)
        return attribute(out, owner, key) if isinstance(key, str) else Undefined(obj=inner, name=key)
    if has_runs(owner):
        index = key % len(inner)
        return marked_like(part, cut(owner, index, index + 1))
    return within(owner, part)


cpdef sliced(Output out, owner, start, stop, step):
    """`owner[start:stop:step]`."""
    cdef Py_ssize_t index
    inner, bounds = bare(owner), slice(bare(start), bare(stop), bare(step))
    part = inner[bounds]
    toil(out, 4 + (len(part) >> (5 if isinstance(part, str) else 2)))
    if not has_runs(owner):
        return within(owner, part)
    indexes = range(len(inner))[bounds]
    if indexes.step == 1:
        return marked_like(part, cut(owner, indexes.start, indexes.stop))
    toil(out, 4 * len(part))
    cdef Capture capture = begin(out)
    for index in indexes:
        put_part(out, owner, index, index + 1)
    return marked_like(part, take(out, capture))
