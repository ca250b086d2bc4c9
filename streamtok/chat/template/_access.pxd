from streamtok.chat.template._output cimport Output


cpdef attribute(Output out, owner, name)
cpdef item(Output out, owner, key)
cpdef sliced(Output out, owner, start, stop, step)
