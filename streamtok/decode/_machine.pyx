"""The machine under every stream. It alone decides stop strings, stop ids and the limits on the number of tokens.

Text that cannot be passed on at once is written to a tape, one cell for each character. It is searched for markers, if
the stream has any, and then for stop strings, and each search holds back what may yet become its match:

    delivered <= released <= screened <= end
                 |-- a stop? --|-- a marker? --|

The characters of a skipped special token are hidden: they take part in a match, but are not delivered. A call only
appends to the tape, so a copy that shares the tape can try a call that may raise and leave the stream as it was.

Without the GIL, each call on a stream holds the stream's critical section. Two threads that push to one stream get its
text in no useful order, but cannot damage it.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_New, PyUnicode_READ, PyUnicode_WRITE
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memmove

from streamtok.decode._matcher cimport next_node
from streamtok.decode._table cimport STRICT, Table
from streamtok.decode._text cimport assemble, close_text, drop_pending, known_text, open_text


@cython.final
cdef class Tape:
    """The recent part of a row of numbers that grows without end. Its user knows where the row ends."""

    def __cinit__(self, int64_t first=0):
        self.first = first

    def __dealloc__(self):
        PyMem_Free(self.cells)

    cdef int reserve(self, int64_t end) except -1:
        cdef Py_ssize_t size = end - self.first
        if size > self.capacity:
            cells = <uint64_t *>PyMem_Realloc(self.cells, 2 * size * sizeof(uint64_t))
            if cells == NULL:
                raise MemoryError
            self.cells, self.capacity = cells, 2 * size
        return 0

    cdef void forget(self, int64_t start, int64_t end) noexcept:
        """Drop the cells before `start` once they are the greater part, so that a cell is moved once on average."""
        if start - self.first > end - start:
            memmove(self.cells, cell_at(self, start), (end - start) * sizeof(uint64_t))
            self.first = start

    cdef Tape copy(self, int64_t start, int64_t end):
        cdef Tape twin = Tape(start)
        if end > start:
            twin.reserve(end)
            memmove(twin.cells, cell_at(self, start), (end - start) * sizeof(uint64_t))
        return twin


@cython.no_gc
cdef class Machine:
    """What all streams share. One with markers extends `read`, `count_id`, `sift` and `release`."""

    @property
    def token_count(self):
        """The ids consumed, up to and with the one that ended the stream."""
        return self.at.count

    def __deepcopy__(self, memo):
        return self.__copy__()

    cdef int open(self, Table table, options) except -1:
        open_text(&self.at.text, table, options)
        self.table, self.stops, self.at.screening = table, options.stops, True
        self.at.include_stop = <bint>options.include_stop
        self.at.min_tokens = min(options.min_tokens, INT64_MAX)
        self.at.max_tokens = -1 if options.max_tokens is None else min(options.max_tokens, INT64_MAX)
        if options.stop_token_ids:
            self.stop_ids = options.stop_token_ids
            for token_id in self.stop_ids:
                self.at.stop_id_filter |= filter_bit(token_id)
        return 0

    cdef void become(self, Machine other) noexcept:
        """Take the place of another stream of the same class, and share its tape."""
        self.table, self.stops, self.stop_ids, self.tape = other.table, other.stops, other.stop_ids, other.tape
        self.at, self.finish_reason, self.matched_stop = other.at, other.finish_reason, other.matched_stop

    cdef Machine blank(self):
        raise NotImplementedError

    cdef Machine fork_from(self, Machine other):
        self.become(other)
        if self.tape is not None:
            self.tape = self.tape.copy(self.at.delivered, self.at.end)
        return self

    cdef Machine trial(self):
        """The stream on which to run a call before `adopt`: a copy if the call may raise, and otherwise this one."""
        if self.at.text.errors != STRICT:
            return self
        cdef Machine trial = self.blank()
        trial.become(self)
        trial.is_trial = True
        return trial

    cdef void adopt(self, Machine trial) noexcept:
        if trial is not self:
            self.become(trial)

    cdef void settle(self) noexcept:
        """Make ready for the next id, once the released text has been delivered."""
        if self.tape is not None and not self.is_trial:
            self.tape.forget(self.at.delivered, self.at.end)
        self.at.idle = self.finish_reason is None and self.at.delivered == self.at.end and not self.at.stop_node

    cdef bint is_stop_id(self, int64_t token_id) noexcept:
        return self.at.stop_id_filter & filter_bit(token_id) and token_id in self.stop_ids

    cdef int step(self, int64_t token_id) except -1:
        if self.finish_reason is not None:
            return 0
        self.at.count += 1
        self.at.idle = False
        if self.is_stop_id(token_id) and self.at.count > self.at.min_tokens:
            self.matched_stop = token_id
            if self.at.include_stop:
                self.at.stops_after = INT64_MAX
                self.read(token_id)
            else:
                self.count_id(token_id, 0)
            return self.close("stop")
        self.read(token_id)
        return self.close("length") if self.at.count == self.at.max_tokens else 0

    cdef int close(self, str reason) except -1:
        """Release all that is held, unless a stop string turns up in it."""
        if self.finish_reason is None:
            self.write(close_text(&self.at.text, self.table), 0)
            self.sift(True)
        if self.finish_reason is None:
            self.finish_reason = reason
        self.at.idle = False
        return 0

    cdef int read(self, int64_t token_id) except -1:
        cdef str text
        if not is_hidden(self, token_id):
            known = known_text(&self.at.text, <PyObject *>self.table, token_id)
            text = <str>known if known != NULL else assemble(&self.at.text, self.table, token_id)
            self.count_id(token_id, len(text) + (self.at.text.pending_size > 0))
            return self.write(text, 0)
        text = self.table.token_bytes(token_id).decode(errors="replace")
        self.count_id(token_id, len(text))
        self.write(text, HIDDEN)
        if self.finish_reason is not None:  # An unfinished character came before the stop, so it is kept.
            self.at.end = self.at.released
            self.append(drop_pending(&self.at.text), 0)
            self.release(self.at.end)
        return 0

    cdef int count_id(self, int64_t token_id, Py_ssize_t length) except -1:
        """Learn that an id's text is complete after `length` more characters. A plain stream has no use for that."""
        return 0

    cdef int append(self, str text, uint64_t flags) except -1:
        cdef Py_ssize_t i, length = len(text)
        if length == 0:
            return 0
        if self.tape is None:
            self.tape = Tape(self.at.end)
        self.tape.reserve(self.at.end + length)
        cdef uint64_t *cells = cell_at(self.tape, self.at.end)
        for i in range(length):
            cells[i] = <uint64_t>PyUnicode_READ(PyUnicode_KIND(text), PyUnicode_DATA(text), i) | flags
        self.at.end += length
        if self.at.count <= self.at.min_tokens:
            self.at.stops_after = self.at.end
        return 0

    cdef int write(self, str text, uint64_t flags) except -1:
        self.append(text, flags)
        return self.sift(False) if text else 0

    cdef int sift(self, bint final) except -1:
        """Pass on the new text. If it is `final`, none follows, and so none is held back."""
        self.screen(self.at.end, final)
        return 0

    cdef void screen(self, int64_t position, bint final) noexcept:
        """Search the text up to `position` for stop strings, and release what is not part of one."""
        if self.finish_reason is not None:
            return
        cdef int64_t here, start = self.at.screened
        cdef Py_ssize_t kept = 0
        cdef int32_t node = self.at.stop_node
        self.at.screened = position
        if self.stops is not None and self.at.screening:
            for here in range(start, position):
                node = next_node(self.stops, node, cell_at(self.tape, here)[0] & CHARACTER)
                if self.stops.nodes[node].match >= 0 and here >= self.at.stops_after:
                    self.finish_reason, self.matched_stop = "stop", self.stops.strings[self.stops.nodes[node].match]
                    position, kept = here + 1, len(<str>self.matched_stop)
                    break
            else:
                kept = 0 if final else self.stops.nodes[node].partial
            self.at.stop_node = node
        self.release(position if self.at.include_stop else position - kept)

    cdef void release(self, int64_t position) noexcept:
        self.at.released = position

    cdef str deliver(self):
        """The text that has been released since the last delivery."""
        cdef int64_t here, start = self.at.delivered, end = self.at.released
        cdef Py_ssize_t length = 0
        cdef uint64_t widest = 0
        for here in range(start, end):
            if is_shown(self, here):
                length += 1
                widest = max(widest, cell_at(self.tape, here)[0] & CHARACTER)
        cdef str text = PyUnicode_New(length, widest)
        cdef int kind = PyUnicode_KIND(text)
        cdef void *data = PyUnicode_DATA(text)
        length = 0
        for here in range(start, end):
            if is_shown(self, here):
                PyUnicode_WRITE(kind, data, length, cell_at(self.tape, here)[0] & CHARACTER)
                length += 1
        self.at.delivered = end
        return text
