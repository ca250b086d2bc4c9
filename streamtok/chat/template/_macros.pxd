cimport cython

from streamtok.chat.template._nodes cimport Block, Node
from streamtok.chat.template._output cimport Output


@cython.final
cdef class Definition(Node):
    cdef object name
    cdef tuple parameters, defaults
    cdef Block entry, body
    cdef Py_ssize_t frame_size, caller_slot, kwargs_slot, varargs_slot
    cdef bint is_plain  # Whether it uses none of `caller`, `kwargs` and `varargs`.


@cython.final
cdef class Macro:
    cdef Definition definition
    cdef list frame
    cdef Output out

    cdef list bind(self, list args, dict kwargs)
    cdef int write(self, list frame) except -1
