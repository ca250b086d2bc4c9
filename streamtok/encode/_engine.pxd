from libc.stdint cimport uint32_t, uint64_t

from streamtok.encode._basics cimport Buffer, Span, reserve
from streamtok.encode._lists cimport IntPool
from streamtok.encode._text cimport Chars, Marks
from streamtok.encode._workspace cimport CHAIN_LENGTH, Known, Workspace
from streamtok.encode.models._model cimport Model
from streamtok.encode.splitters._rules cimport Rules

cdef enum Kind:
    TEXT, TOKEN, KNOWN_IDS, MARK

cdef enum:
    PART_SIZE = 8  # What any part costs, in characters.


cdef struct Part:
    Kind kind
    uint32_t token
    Chars chars
    Marks marks
    Known known  # Of all but a text.
    Span source  # The characters of the caller's text that it was made of, if the task `keeps_places`.


cdef struct Task:  # Parts that any thread can read, while someone keeps their Python objects alive.
    Buffer parts
    size_t count
    size_t size  # A measure of the work, in characters.
    bint keeps_places  # Whether no stage has changed a text, other than by its marks.


cdef class Chain:
    cdef tuple scanners
    cdef const Rules *rules[CHAIN_LENGTH]
    cdef int length


cdef class Engine:
    cdef Model model
    cdef list workspaces
    cdef uint64_t last_scope
    cdef readonly IntPool ints

    cdef Workspace take(self)
    cdef void give_back(self, Workspace work) noexcept


cdef bint run_task(Workspace work, Chain chain, Task *task, size_t limit) noexcept nogil
cdef int run_whole(Workspace work, Chain chain, Task *task) except -1
cdef int run_text(Workspace work, Chain chain, Chars chars, Marks marks) except -1


cdef inline Part *add_part(Task *task, Kind kind) except NULL:
    if not reserve(&task.parts, (task.count + 1) * sizeof(Part)):
        raise MemoryError
    cdef Part *part = <Part *>task.parts.data + task.count
    part.kind, part.known.count = kind, kind == TOKEN
    task.count += 1
    task.size += PART_SIZE
    return part


cdef inline bint stands_alone(const Task *task, size_t i) noexcept nogil:
    """Whether no text is next to this part. Only then is it known where the ids of a text start and stop."""
    cdef const Part *parts = <Part *>task.parts.data
    return (i == 0 or parts[i - 1].kind != TEXT) and (i + 1 == task.count or parts[i + 1].kind != TEXT)


cdef inline size_t ids_before(const Task *task, size_t i, size_t count) noexcept nogil:
    """How many of the `count` ids of a task that has run come before a part, if that is not the second of two texts."""
    cdef const Part *parts = <Part *>task.parts.data
    if i == task.count or i == 0:
        return count if i else 0
    return parts[i].known.position if parts[i].kind != TEXT else parts[i - 1].known.position + parts[i - 1].known.count
