from streamtok.chat.template._output cimport Output


cpdef add(Output out, left, right)
cdef int compare(Output out, left, right, int operator) except -1
cpdef bint contains(Output out, container, member) except -1
