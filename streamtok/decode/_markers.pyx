"""The machine with markers: it walks a graph of states, and gives each state's text together with its ids.

An id is given with the text that completes it, so an id that has no text of its own travels with the next text.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from streamtok.decode._graph cimport CompiledState, Mould
from streamtok.decode._ids cimport Ids, read_id
from streamtok.decode._machine cimport (
    CHARACTER, HIDDEN, TOKEN_SHIFT, Machine, Tape, accept, cell_at, filter_bit, is_hidden, is_shown, preview,
)
from streamtok.decode._matcher cimport Node, is_clear, next_node
from streamtok.decode._table cimport Table
from streamtok.decode._text cimport TextState, assemble, drop_pending


cdef struct Walk:
    int64_t scanned  # the position up to which markers have been searched for
    int32_t node
    int64_t segment
    int64_t given, completed, taken  # positions on the tape of ids, where each id follows the end of its text


@cython.no_gc
cdef class MarkerStream(Machine):
    """The base of the streams that give deltas. A call collects events, which a subclass may turn into other deltas.

    An event is a delta from the state's mould, `(label, text, ids)` in a state that has a label in place of a mould,
    or `(note, marker, [])` for an exit that has a note. `_revise` sees the events of a call if one of them is a tuple,
    if the stream has just ended, or while `_watching` is set.
    """

    cdef Walk walk
    cdef CompiledState state
    cdef dict states
    cdef Tape ids
    cdef list events
    cdef bint unrevised
    cdef public bint _watching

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
        return self.take(token_id)

    def push_many(self, ids, /):
        """Take a list, array or CPU tensor of ids, and return the deltas that have become final."""
        step = (<list>ids)[0] if type(ids) is list and len(<list>ids) == 1 else ids
        if type(step) is int:
            return self.take(step)
        cdef Ids many = Ids(ids)
        return self.run(many.values, many.size, False)

    def finish(self):
        """End the stream, and return what was held back and the last delta; nothing if it had ended already."""
        return self.run(NULL, 0, True)

    def __copy__(self):
        cdef MarkerStream twin = (<MarkerStream>MarkerStream.__new__(type(self))).fork_from(self)
        if self.ids is not None:
            twin.ids = self.ids.copy(self.walk.given, self.walk.taken)
        vars(twin).update(vars(self))
        return twin

    @property
    def _state(self):
        return None if self.state is None else self.state.name

    @property
    def _segment(self):
        return self.walk.segment

    def _revise(self, events, rest):
        """The deltas for a call's events. `rest` is None, or at the end the ids that no event has carried."""
        return events

    def _jump(self, name):
        """Go on in another state, in which the text that is held will be read again."""
        self.enter(name)
        self.settle()

    cdef inline take(self, token):
        cdef int64_t token_id = read_id(token)
        cdef TextState after
        cdef str text = preview(self, token_id, &after)
        if (
            not text
            or after.pending_size
            or self.state.token_filter & filter_bit(token_id)
            or not is_clear(self.state.markers, text)
        ):
            return self.run(&token_id, 1, False)
        accept(self, &after)
        return self.revised([self.event(text, [token if type(token) is int else token_id])], None)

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
        rest = None if self.finish_reason is None else self.give_ids(self.walk.taken)
        self.settle()
        return self.revised(events, rest)

    cdef inline revised(self, list events, rest):
        if not (self.unrevised or self._watching or rest is not None):
            return events
        self.unrevised = False
        return self._revise(events, rest)

    cdef inline event(self, str text, list ids):
        if type(self.state.gives) is Mould:
            return (<Mould>self.state.gives).make(text, ids, self.walk.segment)
        self.unrevised = True
        return self.state.gives, text, ids

    cdef int flush(self) except -1:
        cdef str text = self.deliver()
        if text:
            self.events.append(self.event(text, self.give_ids(self.walk.completed)))
        return 0

    cdef list give_ids(self, int64_t end):
        cdef int64_t start = self.walk.given
        self.walk.given = end
        return [<int64_t>cell_at(self.ids, here)[1] for here in range(start, end, 2)]

    cdef Machine blank(self):
        return MarkerStream.__new__(MarkerStream)

    cdef void become(self, Machine other) noexcept:
        Machine.become(self, other)
        cdef MarkerStream source = <MarkerStream>other
        self.walk, self.state, self.states, self.ids = source.walk, source.state, source.states, source.ids
        self.unrevised, self._watching = source.unrevised, source._watching

    cdef void settle(self) noexcept:
        Machine.settle(self)
        self.ids.forget(self.walk.given, self.walk.taken)
        if self.walk.given < self.walk.taken or self.state.otherwise is not None or self.at.max_tokens == 0:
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
        self.write(spelling, <uint64_t>(token_id + 1) << TOKEN_SHIFT | (HIDDEN if is_hidden(self, token_id) else 0))
        return self.write(after, 0)

    cdef int count_id(self, int64_t token_id, Py_ssize_t length) except -1:
        self.ids.reserve(self.walk.taken + 2)
        cell_at(self.ids, self.walk.taken)[0] = self.at.end + length
        cell_at(self.ids, self.walk.taken)[1] = token_id
        self.walk.taken += 2
        return 0

    cdef void release(self, int64_t position) noexcept:
        cdef int64_t here = self.at.released
        self.at.released = position
        while here < position and not is_shown(self, here):
            here += 1
        while here < position and self.walk.completed < self.walk.taken:
            if <int64_t>cell_at(self.ids, self.walk.completed)[0] > position:
                break
            self.walk.completed += 2

    cdef int sift(self, bint final) except -1:
        """Search the new text for markers, and screen what is not part of one."""
        cdef Node node
        cdef bint at_start
        while self.finish_reason is None:
            node = self.state.markers.nodes[self.walk.node]
            at_start = self.state.otherwise is not None
            if node.match >= 0 and self.cross(node.match):
                continue
            if at_start and self.walk.scanned - node.partial > self.at.screened:
                self.enter(self.state.otherwise)
            elif self.walk.scanned < self.at.end:
                self.walk.node = next_node(self.state.markers, self.walk.node, self.symbol(self.walk.scanned))
                self.walk.scanned += 1
            elif at_start and final:
                self.enter(self.state.otherwise)
            else:
                self.screen(self.at.end if final else self.at.end - node.partial, final)
                break
        return 0

    cdef inline uint64_t symbol(self, int64_t position) except? 0:
        cdef uint64_t cell = cell_at(self.tape, position)[0]
        if cell >> TOKEN_SHIFT and (cell >> TOKEN_SHIFT) - 1 in self.state.tokens:
            return cell & ~<uint64_t>HIDDEN
        return cell & CHARACTER

    cdef bint cross(self, int32_t index) except -1:
        """Leave the state by the marker that has just been matched. False if it does not count where it stands."""
        cdef str marker = self.state.markers.strings[index]
        cdef int64_t end = self.walk.scanned, start = end - len(marker)
        parts, target, note = self.state.exits[index]
        if target is None and end <= self.at.stops_after:
            return False
        if self.state.otherwise is not None and start > self.at.screened:
            return False
        self.screen(start, True)
        if self.finish_reason is not None:
            return True
        self.flush()
        self.at.delivered = self.at.released = end
        self.walk.segment += 1
        if note is not None:
            self.events.append((note, marker, []))
            self.unrevised = True
        if target is None:
            self.finish_reason, self.matched_stop = "stop", parts[0] if len(parts) == 1 else marker
        else:
            self.enter(target)
        return True

    cdef int enter(self, name) except -1:
        self.state = <CompiledState?>self.states[name]
        self.at.screening, self.at.verbatim = self.state.stops, self.state.verbatim
        self.walk.scanned = self.at.screened = self.at.released
        self.walk.node = self.at.stop_node = 0
        return 0
