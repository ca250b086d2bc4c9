"""Defines `for` loops and their variable `loop`. As in Jinja, a loop filters an item only when it needs it."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from streamtok.chat.template._nodes cimport BREAK, DONE, UNSET, Block, Node, assign_to, new_frame, run, store, value_of
from streamtok.chat.template._output cimport Capture, Output, begin, discard, take
from streamtok.chat.template._values cimport bare, elements, weigh, within
from streamtok.chat.template._work cimport descend, step, toil

from jinja2 import Undefined

cdef extern from "Python.h":
    PyObject *PyIter_Next(object iterator) except? NULL

cdef object END = object()
cdef object NO_PREVIOUS = Undefined("there is no previous item"), NO_NEXT = Undefined("there is no next item")


@cython.final
cdef class Sieve:
    """The `if` of a loop. It has variables of its own, since it may look ahead while the body runs."""

    cdef Node target, test
    cdef Py_ssize_t steps

    def __init__(self, Node target not None, Node test not None, steps):
        self.target, self.test, self.steps = target, test, steps


@cython.final
cdef class For(Node):
    """A loop. `slot` is that of `loop`, or 0 if it is not used. A recursive one has frames of `frame_size`."""

    cdef Node source, target
    cdef Sieve sieve
    cdef Block body, otherwise
    cdef Py_ssize_t slot, frame_size

    def __init__(self, source, target, sieve, body, otherwise, slot, frame_size):
        self.source, self.target, self.sieve, self.body, self.otherwise = source, target, sieve, body, otherwise
        self.slot, self.frame_size = slot, frame_size

    cdef int write(self, Output out, list frame) except -1:
        items = value_of(self.source, out, frame)
        return self.repeat(out, new_frame(frame, self.frame_size) if self.frame_size else frame, items, 0)

    cdef int repeat(self, Output out, list frame, items, Py_ssize_t depth) except -1:
        cdef Loop loop = Loop.__new__(Loop)
        cdef bint has_run = False
        cdef int end
        loop.start(self, out, frame, items, depth)
        if self.slot:
            store(frame, self.slot, loop)
        while loop.advance():
            assign_to(self.target, out, frame, loop.current)
            end = run(self.body, out, frame)
            if end == BREAK:
                break
            has_run |= end == DONE  # In Jinja, `else` runs unless some pass gets to the end of the body.
            out.line = self.line
        if self.slot:
            store(frame, self.slot, UNSET)
        return DONE if has_run or self.otherwise is None else run(self.otherwise, out, frame)


@cython.final
@cython.trashcan(True)
cdef class Loop:
    """The state of a running loop. A template sees the attributes of Jinja's `LoopContext`."""

    cdef For node
    cdef Output out
    cdef list frame
    cdef object items, iterator, before, current, after, last_seen
    cdef object owner  # The container whose mark the iterator's items take.
    cdef Py_ssize_t count
    cdef readonly Py_ssize_t index0, depth0

    cdef int start(self, For node, Output out, list frame, items, Py_ssize_t depth) except -1:
        step(out, 4)
        self.node, self.out, self.frame, self.items, self.depth0 = node, out, frame, bare(items), depth
        self.index0, self.count, self.after = -1, -1, END
        if isinstance(self.items, str):
            self.iterator = iter(elements(items))
        else:
            self.iterator, self.owner = iter(self.items), items
        return 0

    cdef inline int advance(self) except -1:
        following = self.pull() if self.after is END else self.after
        if following is END:
            return False
        self.before, self.current, self.after = self.current, following, END
        self.index0 += 1
        return True

    cdef inline pull(self):
        return self.pull_any() if self.node.sieve is None or self.count >= 0 else self.pull_passing()

    cdef inline pull_any(self):
        iterator = self.iterator
        cdef PyObject *found = PyIter_Next(iterator)
        if found == NULL:
            return END
        following = <object>found
        Py_DECREF(following)
        return within(self.owner, following)

    cdef pull_passing(self):
        cdef Sieve sieve = self.node.sieve
        descend(self.out)
        while (following := self.pull_any()) is not END:
            step(self.out, sieve.steps)
            assign_to(sieve.target, self.out, self.frame, following)
            following = value_of(sieve.target, self.out, self.frame)
            if sieve.test.holds(self.out, self.frame):
                break
        return following

    cdef look_ahead(self):
        if self.after is END:
            self.after = self.pull()
        return self.after

    @property
    def length(self):
        cdef list rest = []
        if self.count >= 0:
            return self.count
        descend(self.out)
        if self.node.sieve is None and hasattr(self.items, "__len__"):
            self.count = len(self.items)
            return self.count
        cdef Capture before = Capture(self.out.size, self.out.ceiling)
        try:
            while (following := self.pull()) is not END:
                rest.append(following)
        except Exception:  # Some callers of `len` ignore an error, which must not leave half a string in the buffer.
            discard(self.out, before)
            raise
        self.iterator, self.owner = iter(rest), None
        self.count = self.index0 + 1 + (self.after is not END) + len(rest)
        return self.count

    @property
    def index(self):
        return self.index0 + 1

    @property
    def revindex(self):
        return self.length - self.index0

    @property
    def revindex0(self):
        return self.length - self.index0 - 1

    @property
    def depth(self):
        return self.depth0 + 1

    @property
    def first(self):
        return self.index0 == 0

    @property
    def last(self):
        return self.look_ahead() is END

    @property
    def previtem(self):
        return self.before if self.index0 else NO_PREVIOUS

    @property
    def nextitem(self):
        return NO_NEXT if self.look_ahead() is END else self.after

    def cycle(self, *values):
        if not values:
            raise TypeError("no items for cycling given")
        return values[max(self.index0, 0) % len(values)]

    def changed(self, *values):
        weigh(self.out, values)
        if self.last_seen == values:
            return False
        self.last_seen = values
        return True

    def __call__(self, iterable):
        if not self.node.frame_size:
            raise TypeError("the loop must have the 'recursive' marker to be called")
        descend(self.out)
        cdef int line = self.out.line
        cdef Capture capture = begin(self.out)
        self.node.repeat(self.out, new_frame(self.frame[0], self.node.frame_size), iterable, self.depth0 + 1)
        self.out.line = line
        return take(self.out, capture)

    def __len__(self):
        return self.length

    def __iter__(self):
        return self

    def __next__(self):
        descend(self.out)
        toil(self.out, 4)
        if not self.advance():
            raise StopIteration
        return self.current, self

    def __repr__(self):
        return f"<LoopContext {self.index}/{self.length}>"
