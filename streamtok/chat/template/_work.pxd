cdef extern from *:
    void *__builtin_frame_address(unsigned int level)

cdef enum:
    MAX_CHARS = 1 << 26
    ITEM_SIZE = 32  # What an item of a container counts for against MAX_CHARS.
    MAX_STACK_BYTES = 1 << 19


cdef class Work:
    cdef Py_ssize_t left  # The steps until the next check.
    cdef Py_ssize_t granted  # All steps, up to that check.
    cdef Py_ssize_t bulk  # Those of them that `toil` counted.
    cdef Py_ssize_t max_steps, max_chars
    cdef Py_ssize_t max_value  # The most characters in a string on the way to the prompt.
    cdef Py_ssize_t held  # The characters of the long strings that the template has built and still holds.
    cdef size_t stack_start
    cdef int line
    cdef object allowance

    cdef void start(self, Py_ssize_t max_steps, Py_ssize_t max_chars, Py_ssize_t source_chars) noexcept
    cdef int check(self) except -1
    cdef int refuse_size(self) except -1


cdef inline int step(Work work, Py_ssize_t steps) except -1:
    """Count steps of the template's own control flow. A step takes roughly ten nanoseconds."""
    work.left -= steps
    return work.check() if work.left < 0 else 0


cdef inline int toil(Work work, Py_ssize_t steps) except -1:
    """Count the steps of an operation on much data, before it starts."""
    work.bulk += steps
    return step(work, steps)


cdef inline int descend(Work work) except -1:
    """Whatever can recurse calls this first, so that the C stack cannot overflow."""
    if <Py_ssize_t>(work.stack_start - <size_t>__builtin_frame_address(0)) > MAX_STACK_BYTES:
        raise RecursionError("macros or values are nested too deeply")
    return 0


cpdef int check_items(count) except -1
cpdef int check_widths(values) except -1
