cimport cython
from cpython.object cimport PyObject

from streamtok.chat.template._output cimport Output
from streamtok.chat.template._values cimport bare
from streamtok.chat.template._work cimport step

cdef extern from "Python.h":
    PyObject *PyList_GET_ITEM(object items, Py_ssize_t index)
    PyObject *PyTuple_GET_ITEM(object items, Py_ssize_t index)
    Py_ssize_t PyTuple_GET_SIZE(object items)
    PyObject **PySequence_Fast_ITEMS(object items)
    void Py_INCREF(object value)
    void Py_XDECREF(PyObject *value)

# How a statement ends.
cdef enum:
    DONE = 0
    BREAK = 1
    CONTINUE = 2

cdef object UNSET


cdef class Node:
    cdef public int line
    cdef Py_ssize_t local  # The slot, if this is a variable of the current frame, and else 0.

    cdef value(self, Output out, list frame)
    cdef peek(self, Output out, list frame)
    cdef int holds(self, Output out, list frame) except -1
    cdef int write(self, Output out, list frame) except -1
    cdef int assign(self, Output out, list frame, value) except -1


@cython.final
cdef class Block(Node):
    cdef tuple statements
    cdef Py_ssize_t steps


cdef list new_frame(list parent, Py_ssize_t size)


cdef inline void store(list frame, Py_ssize_t slot, value) noexcept:
    cdef PyObject *old = PyList_GET_ITEM(frame, slot)
    Py_INCREF(value)
    PySequence_Fast_ITEMS(frame)[slot] = <PyObject *>value
    Py_XDECREF(old)


cdef inline value_of(Node node, Output out, list frame):
    if node.local:
        return <object>PyList_GET_ITEM(frame, node.local)
    return node.value(out, frame)


cdef inline peek_at(Node node, Output out, list frame):
    if node.local:
        return bare(<object>PyList_GET_ITEM(frame, node.local))
    return node.peek(out, frame)


cdef inline int assign_to(Node target, Output out, list frame, value) except -1:
    if target.local:
        store(frame, target.local, value)
        return 0
    return target.assign(out, frame, value)


cdef inline int run(Block block, Output out, list frame) except -1:
    cdef Py_ssize_t index
    cdef PyObject *statement
    cdef int end
    step(out, block.steps)
    for index in range(PyTuple_GET_SIZE(block.statements)):
        statement = PyTuple_GET_ITEM(block.statements, index)
        out.line = (<Node>statement).line
        end = (<Node>statement).write(out, frame)
        if end != DONE:
            return end
    return DONE
