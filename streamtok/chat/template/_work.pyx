"""Counts the steps, the stack and the memory of one rendering, and holds it to their limits."""

from streamtok.chat.template.allowance import Allowance
from streamtok.errors import InputTooLongError, TemplateLimitError, TooDear

cdef enum:
    STEPS_BETWEEN_CHECKS = 1 << 15
    MAX_WIDTH = 9999
    # A template may build more than it prints, as when it cuts the reasoning out of a message.
    SLACK = 4


cdef class Work:
    """The account of one rendering. Only one thread ever sees it."""

    cdef void start(self, Py_ssize_t max_steps, Py_ssize_t max_chars, Py_ssize_t source_chars) noexcept:
        self.max_steps, self.max_chars = max_steps, min(max_chars, MAX_CHARS)
        self.max_value = min(SLACK * self.max_chars + source_chars, MAX_CHARS)
        self.left = self.granted = min(max_steps, STEPS_BETWEEN_CHECKS)
        self.stack_start = <size_t>__builtin_frame_address(0)

    cdef int check(self) except -1:
        cdef Py_ssize_t steps = self.granted - self.left
        if steps > self.max_steps:
            raise TooDear(f"the chat template takes more than {self.max_steps:,} steps")
        if self.allowance is None:
            self.allowance = Allowance()
        self.allowance.check(steps - self.bulk, -self.left)
        self.left = min(self.max_steps - steps, STEPS_BETWEEN_CHECKS)
        self.granted = steps + self.left
        return 0

    cdef int refuse_size(self) except -1:
        if self.max_chars < MAX_CHARS:
            raise InputTooLongError(f"the prompt is longer than the limit of {self.max_chars:,} characters")
        raise _too_large()

    def charge(self, Py_ssize_t steps):
        """Count the steps of an operation that Python code is about to do."""
        toil(self, steps)

    def check_size(self, size):
        """Refuse a string of this size if it is too long, before Python code makes it."""
        if size > self.max_value:
            self.refuse_size()


cpdef int check_items(count) except -1:
    """Refuse a container of this many items if it could fill the memory."""
    if count > MAX_CHARS // ITEM_SIZE:
        raise _too_large()
    return 0


cpdef int check_widths(values) except -1:
    """Refuse a width or an indent that could fill the memory."""
    for value in values:
        if isinstance(value, int) and abs(value) > MAX_WIDTH:
            raise TemplateLimitError(f"the chat template asks for a width of more than {<int>MAX_WIDTH:,}")
    return 0


cdef _too_large():
    return TemplateLimitError(f"the chat template makes a value larger than {<int>MAX_CHARS:,} characters")
