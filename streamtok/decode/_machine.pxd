cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from streamtok.decode._matcher cimport Matcher, is_clear
from streamtok.decode._table cimport SPECIAL, Table, flags_of
from streamtok.decode._text cimport TextState, assemble, known_text


cdef enum:  # the bits of a cell on the tape of text
    CHARACTER = 0x1FFFFF
    HIDDEN = 0x200000
    TOKEN_SHIFT = 22  # the bits from here on are 0, or one more than the id of a marker's added token

cdef struct Progress:
    TextState text
    uint8_t idle  # the stream is open and holds nothing back
    uint8_t screening  # stop strings count here
    uint8_t include_stop
    int32_t stop_node
    int64_t count
    int64_t max_tokens
    uint64_t stop_id_filter
    int64_t min_tokens
    int64_t delivered, released, screened, end
    int64_t stops_after  # the position at which the first `min_tokens` tokens end


@cython.final
cdef class Tape:
    cdef uint64_t *cells
    cdef int64_t first  # the position of `cells[0]`
    cdef Py_ssize_t capacity

    cdef int reserve(self, int64_t end) except -1
    cdef void forget(self, int64_t start, int64_t end) noexcept
    cdef Tape copy(self, int64_t start, int64_t end)


@cython.no_gc
cdef class Machine:
    cdef Table table
    cdef Matcher stops
    cdef Progress at
    cdef frozenset stop_ids
    cdef Tape tape
    cdef bint is_trial

    cdef readonly str finish_reason
    """None while the stream is open, then "stop", "length", or "end" if the ids just ran out."""

    cdef readonly object matched_stop
    """The stop string or id that ended the stream, or None."""

    cdef int open(self, Table table, options) except -1
    cdef void become(self, Machine other) noexcept
    cdef Machine blank(self)
    cdef Machine fork_from(self, Machine other)
    cdef Machine trial(self)
    cdef void adopt(self, Machine trial) noexcept
    cdef void settle(self) noexcept
    cdef bint is_stop_id(self, int64_t token_id) noexcept
    cdef int step(self, int64_t token_id) except -1
    cdef int close(self, str reason) except -1
    cdef int read(self, int64_t token_id) except -1
    cdef int count_id(self, int64_t token_id, Py_ssize_t length) except -1
    cdef int append(self, str text, uint64_t flags) except -1
    cdef int write(self, str text, uint64_t flags) except -1
    cdef int sift(self, bint final) except -1
    cdef void screen(self, int64_t position, bint final) noexcept
    cdef void release(self, int64_t position) noexcept
    cdef str deliver(self)


cdef inline uint64_t *cell_at(Tape tape, int64_t position) noexcept:
    return tape.cells + (position - tape.first)


cdef inline uint64_t filter_bit(int64_t token_id) noexcept:
    """A filter has this bit for each id of a set, so that most other ids need no look-up."""
    return <uint64_t>1 << (token_id & 63)


cdef inline bint is_hidden(Machine machine, int64_t token_id) noexcept:
    return machine.at.text.skip_special and flags_of(machine.table, token_id) == SPECIAL


cdef inline bint is_shown(Machine machine, int64_t position) noexcept:
    return not cell_at(machine.tape, position)[0] & HIDDEN


cdef inline bint is_ordinary(Machine machine, int64_t token_id) noexcept:
    """Whether nothing is held back, and this id can end nothing by its value or its number."""
    if not machine.at.idle or machine.at.count + 1 == machine.at.max_tokens:
        return False
    return not (machine.at.stop_id_filter & filter_bit(token_id) and machine.is_stop_id(token_id))


cdef inline str preview(Machine machine, int64_t token_id, TextState *after):
    """An id's text if it need not go on the tape, and otherwise None. Nothing changes until `accept`."""
    if not is_ordinary(machine, token_id):
        return None
    after[0] = machine.at.text
    cdef PyObject *known = known_text(after, <PyObject *>machine.table, token_id)
    if known == NULL and machine.stops is not None and is_hidden(machine, token_id):
        return None
    cdef str text = <str>known if known != NULL else assemble(after, machine.table, token_id)
    return text if machine.stops is None or not machine.at.screening or is_clear(machine.stops, text) else None


cdef inline void accept(Machine machine, TextState *after) noexcept:
    machine.at.text = after[0]
    machine.at.count += 1
