"""The machine with markers: it walks a graph of states, and gives each state's text together with its ids.

An id is given with the text that completes it, so an id that has no text of its own travels with the next text. In a
state with `early_ids` it is given with the first of its text instead.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from streamtok.decode._graph cimport CompiledState
from streamtok.decode._ids cimport Ids, read_id
from streamtok.decode._machine cimport (
    HIDDEN, TOKEN_SHIFT, Machine, Tape, accept, cell_at, filter_bit, is_hidden, is_shown, preview,
)
from streamtok.decode._matcher cimport is_clear, next_node
from streamtok.decode._table cimport Table
from streamtok.decode._text cimport FREE_THREADED, TextState, assemble, drop_pending


cdef enum:  # the cells of an id on the tape of ids
    TEXT_START
    TEXT_END
    TOKEN_ID
    ID_CELLS


cdef inline int64_t *id_at(Tape ids, int64_t position) noexcept:
    return <int64_t *>cell_at(ids, position)


cdef class Shortcut:
    """Reads the ordinary text of a state that has no maker, so that no Python need run."""

    cdef str take(self, str text):
        """What becomes of the text; or None, and then nothing has changed."""
        raise NotImplementedError

    cdef list give(self, str text, token_id):
        """The deltas for what `take` has returned."""
        raise NotImplementedError


@cython.no_gc
cdef class MarkerStream(Machine):
    """The base of the streams that give deltas. A call collects events, which a subclass may turn into other deltas.

    An event is a delta from the state's maker, the text itself in a state that has no maker, or the note of an exit.
    The ids of a state without a maker wait for `_ids_before`. `_revise` sees the events of a call if one of them is no
    delta, if the stream has just ended, or while `_watching` is set. A copy has no `_shortcut`.
    """

    def __init__(self, Table table not None, options, graph, start):
        self.open(table, options)
        self.states, self.ids = graph.states, Tape()
        self.enter(start)
        self.settle()

    @classmethod
    def __class_getitem__(cls, delta_type):
        return cls

    def push(self, token_id, /):
        """Take one id, and return the deltas that have become final: possibly none."""
        return self.take_in_turn(token_id)

    def grow(self, token_id, /):
        """Take an id that only adds to the text being given, and return what it adds.

        For any other id the result is None, nothing has changed, and `push` must take it.
        """
        return self.grow_by(read_id(token_id))

    def push_many(self, ids, /):
        """Take a list, array or CPU tensor of ids, and return the deltas that have become final."""
        with cython.critical_section(ids):
            step = (<list>ids)[0] if type(ids) is list and len(<list>ids) == 1 else ids
        return self.take_in_turn(step) if type(step) is int else self._push_list(Ids(ids).tolist())

    @cython.critical_section
    def finish(self):
        """End the stream, and return what was held back and the last delta; nothing if it had ended already."""
        return self.run(NULL, 0, True)

    def __copy__(self):
        cdef MarkerStream twin = <MarkerStream>MarkerStream.__new__(type(self))
        with cython.critical_section(self):
            twin.fork_from(self)
        if hasattr(self, "__dict__"):
            vars(twin).update(vars(self))
        return twin

    @property
    def _state(self):
        with cython.critical_section(self):
            return None if self.state is None else self.state.name

    @property
    def _segment(self):
        return self.walk.segment

    @cython.critical_section
    def _push_list(self, ids):
        cdef Ids many = Ids(ids)
        return self.run(many.values, many.size, False)

    def _revise(self, events):
        """The deltas for the events of a call."""
        return events

    @cython.critical_section
    def _rest(self):
        """Take the ids that no event has carried."""
        self.walk.completed = self.walk.taken
        return self.give_ids()

    @cython.critical_section
    def _ids_before(self, Py_ssize_t length):
        """Take the ids whose text ends at least `length` characters before the end of what events have carried."""
        cdef int64_t position = self.walk.reported - length
        while self.walk.completed < self.walk.taken and id_at(self.ids, self.walk.completed)[TEXT_END] <= position:
            self.walk.completed += ID_CELLS
        ids = self.give_ids()
        self.settle()
        return ids

    @cython.critical_section
    def _reread(self, name, parts, Py_ssize_t skip):
        """Enter a state, read `parts` in front of the text that is held, and return the new events.

        A part is text or the id of an added token. The first `skip` characters are not searched for markers. If the
        stream has ended, it stays so for the same reason, unless a stop turns up in the parts. The ids that wait are
        taken for those of the parts.
        """
        self.enter(name)
        ending, matched_stop = self.finish_reason, self.matched_stop
        self.insert(parts, ending is None)
        self.walk.scanned += min(max(skip, 0), self.at.end - self.at.released)
        self.finish_reason = None
        events = self.events = []
        self.sift(ending is not None)
        self.flush()
        if self.finish_reason is None:
            self.finish_reason, self.matched_stop = ending, matched_stop
        self.events, self.unrevised = None, False
        self.settle()
        return events

    cdef inline take_in_turn(self, token):
        if not FREE_THREADED:
            return self.take(token)
        with cython.critical_section(self):
            return self.take(token)

    cdef str grow_by(self, int64_t token_id):
        if not FREE_THREADED:
            return self.short_step(token_id)
        with cython.critical_section(self):
            return self.short_step(token_id)

    cdef inline str short_step(self, int64_t token_id):
        cdef TextState after
        cdef str text = preview(self, token_id, &after)
        if (
            not text
            or after.pending_size
            or self.state.token_filter & filter_bit(token_id) and token_id in self.state.tokens
            or not is_clear(self.state.markers, text)
        ):
            return None
        cdef Shortcut shortcut = self._shortcut  # It may call Python, and another thread may then drop it.
        if shortcut is not None:
            text = shortcut.take(text)
        elif self._watching or self.state.maker is None:
            return None
        if text is not None:
            accept(self, &after)
        return text

    cdef inline take(self, token):
        cdef int64_t token_id = read_id(token)
        cdef Shortcut shortcut = self._shortcut
        cdef str text = self.short_step(token_id)
        if text is None:
            return self.run(&token_id, 1, False)
        if type(token) is not int:
            token = token_id
        if shortcut is not None:
            return shortcut.give(text, token)
        cdef list deltas = self.older
        self.older = self.newer
        if not self.state.maker.remake(deltas, text, token, self.walk.segment):
            deltas = [self.state.maker.make(text, [token], self.walk.segment)]
        self.newer = deltas
        return deltas

    cdef run(self, const int64_t *ids, Py_ssize_t size, bint last):
        if self.state is None:
            raise TypeError("open a stream with a method of Tokenizer")
        if self.finish_reason is not None:
            return []
        cdef MarkerStream trial = <MarkerStream>self.trial()
        events = trial.events = []
        if self.at.max_tokens == 0 or last:
            trial.close("length" if self.at.max_tokens == 0 else "end")
        for i in range(size):
            trial.step(ids[i])
        trial.flush()
        self.adopt(trial)
        self.events = None
        self.settle()
        return self.revised(events, self.finish_reason is not None)

    cdef inline revised(self, list events, bint ended):
        if not (self.unrevised or self._watching or ended):
            return events
        self.unrevised = False
        return self._revise(events)

    cdef int flush(self) except -1:
        cdef str text = self.deliver()
        if not text:
            return 0
        self.walk.reported = self.at.delivered
        if self.state.maker is None:
            self.events.append(text)
            self.unrevised = True
        else:
            self.events.append(self.state.maker.make(text, self.give_ids(), self.walk.segment))
        return 0

    cdef list give_ids(self):
        cdef list ids = []
        while self.walk.given < self.walk.completed:
            ids.append(id_at(self.ids, self.walk.given)[TOKEN_ID])
            self.walk.given += ID_CELLS
        return ids

    cdef Machine blank(self):
        return MarkerStream.__new__(MarkerStream)

    cdef Machine fork_from(self, Machine other):
        Machine.fork_from(self, other)
        if self.ids is not None:
            self.ids = self.ids.copy(self.walk.given, self.walk.taken)
        return self

    cdef void become(self, Machine other) noexcept:
        Machine.become(self, other)
        cdef MarkerStream source = <MarkerStream>other
        self.walk, self.state, self.states, self.ids = source.walk, source.state, source.states, source.ids
        self.unrevised, self._watching = source.unrevised, source._watching

    cdef void settle(self) noexcept:
        Machine.settle(self)
        self.ids.forget(self.walk.given, self.walk.taken)
        if self.walk.given < self.walk.taken or self.at.max_tokens == 0:
            self.at.idle = False

    cdef int read(self, int64_t token_id) except -1:
        """Write a marker's token with its id on each character, so that the same text in other tokens differs."""
        cdef str spelling = self.state.tokens.get(token_id) if self.state.token_filter & filter_bit(token_id) else None
        if spelling is None:
            return Machine.read(self, token_id)
        cdef str broken = drop_pending(&self.at.text)
        before, found, after = assemble(&self.at.text, self.table, token_id).partition(spelling)
        before = broken + before if found else broken
        self.count_id(token_id, len(before) + len(spelling))
        self.write(before, 0)
        self.write(spelling, self.token_flags(token_id))
        return self.write(after, 0)

    cdef inline uint64_t token_flags(self, int64_t token_id) noexcept:
        return <uint64_t>(token_id + 1) << TOKEN_SHIFT | (HIDDEN if is_hidden(self, token_id) else 0)

    cdef str spelling(self, token_id):
        cdef CompiledState state
        for state in self.states.values():
            if token_id in state.tokens:
                return state.tokens[token_id]
        return self.table.token_bytes(token_id).decode(errors="replace")

    cdef int insert(self, parts, bint keep_held) except -1:
        cdef int64_t here, start = self.at.released, end = self.at.end if keep_held else start
        cdef Tape held = self.tape.copy(start, end) if end > start else None
        self.at.end = start
        for part in parts:
            if isinstance(part, str):
                self.append(part, 0)
            else:  # It keeps its id, since a marker among the parts may lead to a state that knows it.
                self.append(self.spelling(part), self.token_flags(part))
        cdef int64_t shift = self.at.end - start
        for here in range(start, end):
            self.tape.reserve(here + shift + 1)
            cell_at(self.tape, here + shift)[0] = cell_at(held, here)[0]
        self.at.end = end + shift
        cdef int64_t moved = shift + start - self.walk.reported
        for here in range(self.walk.completed, self.walk.taken, ID_CELLS):
            id_at(self.ids, here)[TEXT_START] += moved
            id_at(self.ids, here)[TEXT_END] += moved
        self.walk.reported = start
        if self.at.count <= self.at.min_tokens:
            self.at.stops_after = self.at.end
        elif start < self.at.stops_after < INT64_MAX:
            self.at.stops_after += shift
        return 0

    cdef int count_id(self, int64_t token_id, Py_ssize_t length) except -1:
        self.ids.reserve(self.walk.taken + ID_CELLS)
        cdef int64_t *cells = id_at(self.ids, self.walk.taken)
        cells[TEXT_START], cells[TEXT_END], cells[TOKEN_ID] = self.at.end, self.at.end + length, token_id
        self.walk.taken += ID_CELLS
        return 0

    cdef void release(self, int64_t position) noexcept:
        cdef int64_t here = self.at.released
        cdef int64_t *cells
        self.at.released = position
        while here < position and not is_shown(self, here):
            here += 1
        while here < position and self.walk.completed < self.walk.taken and self.state.maker is not None:
            cells = id_at(self.ids, self.walk.completed)
            if (cells[TEXT_START] >= position) if self.state.early_ids else (cells[TEXT_END] > position):
                break
            self.walk.completed += ID_CELLS

    cdef int sift(self, bint final) except -1:
        """Search the new text for markers, and screen what is not part of one."""
        cdef uint64_t symbol
        while self.finish_reason is None and self.walk.scanned < self.at.end:
            symbol = cell_at(self.tape, self.walk.scanned)[0] & ~<uint64_t>HIDDEN
            self.walk.node = next_node(self.state.markers, self.walk.node, symbol)
            self.walk.scanned += 1
            if self.state.markers.nodes[self.walk.node].match >= 0:
                self.cross(self.state.markers.nodes[self.walk.node].match)
        self.screen(self.at.end if final else self.at.end - self.state.markers.nodes[self.walk.node].partial, final)
        return 0

    cdef int cross(self, int32_t index) except -1:
        """Leave the state by the marker that has just been matched."""
        cdef str marker = self.state.markers.strings[index]
        parts, target, note = self.state.exits[index]
        if target is None and self.walk.scanned <= self.at.stops_after:
            return 0
        self.screen(self.walk.scanned - len(marker), True)
        if self.finish_reason is not None:
            return 0
        self.flush()
        self.at.delivered = self.at.released = self.walk.scanned
        self.walk.segment += 1
        if note is not None:
            self.events.append(note)
            self.unrevised, self.walk.reported = True, self.walk.scanned
        if target is not None:
            return self.enter(target)
        self.finish_reason, self.matched_stop = "stop", parts[0] if len(parts) == 1 else marker
        return 0

    cdef int enter(self, name) except -1:
        self.state = <CompiledState?>self.states[name]
        self.at.screening = self.state.stops
        self.walk.scanned = self.at.screened = self.at.released
        self.walk.node = self.at.stop_node = 0
        return 0
