from streamtok.chat.template._output cimport Output


cdef Py_ssize_t find(Output out, text, part, Py_ssize_t start) except -2
cdef stripped(Output out, text, chars, bint left, bint right)
cdef replaced(Output out, text, old, new, Py_ssize_t count)
cdef join_with(Output out, separator, items)
