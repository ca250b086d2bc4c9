cimport cython


cpdef str escaped(str text)


@cython.final
cdef class Notation:
    cdef dict spellings
    cdef object calls, schema
    cdef str quote
    cdef bint bare_strings, no_commas

    cdef str closers  # of the open containers; ")" closes keyword arguments if it is the first, and otherwise a tuple
    cdef list schemas  # of the open containers
    cdef set keys  # of the outermost container
    cdef bint is_first  # the innermost container is still empty
    cdef str string_end  # None outside a string
    cdef list gathered  # the string so far, if it must be converted
    cdef object gathered_schema
    cdef str held
    cdef list out
    cdef bint is_reading
    cdef readonly str rest, last
    cdef readonly bint broken

    cdef Notation fork(self)
    cdef str read_last(self, str text)
    cdef str read(self, str text)
    cdef str read_steps(self, str text)
    cdef str give_up(self)
    cdef str gathered_text(self)
    cdef inline bint is_python(self) except -1
    cdef str json_closer(self, Py_ssize_t depth)
    cdef Py_ssize_t step(self, str text, Py_ssize_t start) except -3
    cdef str quote_at(self, str text, Py_ssize_t at)
    cdef Py_ssize_t key_end(self, str text, Py_ssize_t start) except -3
    cdef inline bint ends_bare_key(self, Py_UCS4 character) except -1
    cdef str key_of(self, str written)
    cdef Py_ssize_t read_value(self, str text, Py_ssize_t at, str before, schema) except -3
    cdef Py_ssize_t read_bare(self, str text, Py_ssize_t start, str before, schema) except -3
    cdef bint runs_into_key(self, str word, Py_UCS4 following) except -1
    cdef inline Py_ssize_t plain_until(self, str text, Py_ssize_t at) noexcept
    cdef Py_ssize_t read_string(self, str text, Py_ssize_t start) except -3
    cdef str converted(self)
    cdef Py_ssize_t read_escape(self, str text, Py_ssize_t at, list out) except -3
