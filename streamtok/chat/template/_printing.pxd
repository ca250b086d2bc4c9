from streamtok.chat.template._output cimport Output


cdef int show(Output out, value) except -1
cdef str digits_of(Output out, number)
cpdef to_text(Output out, value)
cpdef to_repr(Output out, value)
cpdef soft_text(Output out, value)
cpdef concat(Output out, pieces)
cpdef respelled(Output out, text, spell)
cpdef as_markup(text)
cpdef escaped(Output out, value)
