"""Defines the values of a running template: Python's own, and `Marked`, which says where a value came from.

A plain `str` is untrusted and has no origin, so an operation that knows nothing of marks can lose trust, but never
grant it. A marked container passes its mark to each item as the template takes it out, so marking one costs nothing.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject_RichCompare
from cpython.unicode cimport PyUnicode_Substring

from streamtok.chat.template._work cimport ITEM_SIZE, check_items, descend, toil

from jinja2 import Undefined

UNDEFINED_TYPE = Undefined
cdef tuple VIEWS = (type({}.keys()), type({}.values()), type({}.items()), set)


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Marked:
    """A value with its marks. Inside Python's containers it hashes, compares and prints as the value does."""

    def __dealloc__(self):
        if self.runs != NULL:
            PyMem_Free(self.runs)
        if self.holder is not None:
            self.holder.held -= len(self.value)

    def __hash__(self):
        return hash(self.value)

    def __richcmp__(self, other, int operator):
        return PyObject_RichCompare(self.value, bare(other), operator)

    def __bool__(self):
        return bool(self.value)

    def __repr__(self):
        return repr(self.value)


@cython.final
cdef class Namespace:
    """What `namespace()` gives: the only value that a template can change."""

    def __repr__(self):
        return f"<Namespace {self.values!r}>"


@cython.final
cdef class Method:
    """A method of a string or a container, bound to its owner with the owner's marks."""

    def __repr__(self):
        return repr(getattr(bare(self.owner), self.name))


def attributed(value, origin):
    """A string or any JSON value, for a template. All text that comes of it is untrusted, and has this origin."""
    if value is None or type(value) is bool or type(value) is Marked:
        return value
    return with_mark(value, _mark(origin))


def trusted(text, origin=0):
    """A string for a template, which may form control tokens as the template's own text may."""
    return with_mark(text, _mark(origin) | TRUSTED)


def partly_trusted(str text not None, origin, spans):
    """A string for a template, which is trusted in each span `(start, stop)` and nowhere else."""
    cdef uint32_t mark = _mark(origin)
    cdef Py_ssize_t start, stop, at = 0, count = 0
    cdef list ordered = sorted(spans)
    cdef bytearray memory = bytearray((2 * len(ordered) + 1) * sizeof(Run))
    cdef Run *runs = <Run *><char *>memory
    for start, stop in ordered:
        if not 0 <= start <= stop <= len(text):
            raise ValueError(f"the span ({start}, {stop}) is not within the text")
        if stop > max(start, at):
            if start > at:
                runs[count] = Run(start, mark)
                count += 1
            elif count:
                count -= 1
            runs[count] = Run(stop, mark | TRUSTED)
            count, at = count + 1, stop
    if at < len(text) or not count:
        runs[count] = Run(len(text), mark)
        count += 1
    return with_runs(text, runs, count, 0)


def unmarked(value):
    """The value without its own marks. The items of a plain container keep theirs."""
    return bare(value)


cdef inline uint32_t _mark(Py_ssize_t origin) except? 1:
    if origin < 0 or origin >> 31:
        raise ValueError(f"an origin must be from 0 to 2**31 - 1, not {origin}")
    return 2 * origin


cdef with_runs(text, const Run *runs, Py_ssize_t count, Py_ssize_t start):
    """The text with these runs, in which it begins at `start`. The last run ends with the text."""
    cdef Marked marked = with_mark(text, runs[0].mark)
    cdef Py_ssize_t index
    if count > 1:
        marked.runs = <Run *>PyMem_Malloc(count * sizeof(Run))
        if marked.runs == NULL:
            raise MemoryError
        marked.mark, marked.count = 0, count
        for index in range(count):
            marked.runs[index] = Run(runs[index].stop - start, runs[index].mark)
        marked.runs[count - 1].stop = len(text)
    return marked


cdef Py_ssize_t run_at(Marked text, Py_ssize_t index) noexcept:
    """Which run holds the character at this index."""
    cdef Py_ssize_t low = 0, high = text.count - 1, middle
    while low < high:
        middle = (low + high) // 2
        if text.runs[middle].stop <= index:
            low = middle + 1
        else:
            high = middle
    return low


cpdef cut(text, Py_ssize_t start, Py_ssize_t stop):
    """`text[start:stop]` as a `str`, for bounds that are not negative."""
    inner = bare(text)
    if not isinstance(inner, str):
        raise TypeError(f"expected a string, not {type(inner).__name__}")
    stop = min(stop, len(inner))
    if start >= stop:
        return ""
    part = PyUnicode_Substring(inner, start, stop)
    if part is inner:
        return text
    if not has_runs(text):
        return within(text, part)
    cdef Py_ssize_t first = run_at(<Marked>text, start)
    return with_runs(part, (<Marked>text).runs + first, run_at(<Marked>text, stop - 1) + 1 - first, start)


cpdef marked_like(text, model):
    """A string with the marks of another, which is as long or has only one mark."""
    if not has_runs(model):
        return within(model, text)
    if len(text) != len((<Marked>model).value):
        raise ValueError("the marks do not fit the text")
    return with_runs(text, (<Marked>model).runs, (<Marked>model).count, 0)


cpdef opened(value):
    """A marked container as a plain one of marked items. Any other value stays as it is."""
    if type(value) is not Marked:
        return value
    inner = (<Marked>value).value
    if isinstance(inner, dict):
        return dict(pairs_of(value))
    if isinstance(inner, (list, tuple)):
        items = [within(value, item) for item in inner]
        return items if isinstance(inner, list) else tuple(items)
    return value


cdef list pairs_of(mapping):
    return [(within(mapping, key), within(mapping, item)) for key, item in bare(mapping).items()]


cpdef elements(value):
    """Something to iterate over, which gives the value's items with their marks."""
    if type(value) is not Marked:
        return value
    inner = (<Marked>value).value
    return _characters(value) if isinstance(inner, str) else _items(value, iter(inner))


def _items(owner, iterator):
    for item in iterator:
        yield within(owner, item)


def _characters(text):
    for index in range(len(bare(text))):
        yield cut(text, index, index + 1)


cpdef Py_ssize_t weigh(Work work, value) except -1:
    """About how many characters a value has in all.

    Python hashes, compares and prints a container without limits, and one that holds another twice over can be
    enormous. So each is weighed first, which charges for it and refuses one that is too large or too deep.
    """
    cdef Py_ssize_t size = 0
    value = bare(value)
    if isinstance(value, (str, bytes)):
        toil(work, len(value) >> 6)
        return len(value)
    if isinstance(value, int):
        size = value.bit_length() // 3
        toil(work, size * size >> 9)  # Writing the digits takes quadratic time.
        return size
    if type(value) is Namespace:
        value = (<Namespace>value).values
    if not isinstance(value, (dict, list, tuple)) and type(value) not in VIEWS:
        return 0
    descend(work)
    toil(work, 4 * len(value))
    if isinstance(value, dict):
        value = [*value, *value.values()]
    for item in value:
        size += ITEM_SIZE + weigh(work, item)
        if size >> 20:
            check_items(size // ITEM_SIZE)
    return size


cpdef plain(Work work, value):
    """The value with no marks at any depth, for code that knows nothing of them."""
    weigh(work, value)
    return _plain(work, value)


cdef _plain(Work work, value):
    descend(work)
    if type(value) is dict:
        return {_plain(work, key): _plain(work, item) for key, item in (<dict>value).items()}
    if type(value) is list or type(value) is tuple:
        return type(value)([_plain(work, item) for item in value])
    return bare(value)
