# cython: binding=False, always_allow_keywords=False
"""A stream of ids as text, up to its stop. The directives above make `push` as cheap to call as a built-in.

Stop strings are searched for in the text with the skipped special tokens put back. Those characters are *hidden*: they
take part in a match, and are never held or released.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from streamtok.decode._ids cimport Ids, read_id
from streamtok.decode._matcher cimport Matcher
from streamtok.decode._table cimport REPLACE, SPECIAL, STRICT, Span, Table, flags_of, row_bytes, to_text
from streamtok.decode._text cimport TextState, assemble, close_text, drop_pending, known_text, open_text


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept


cdef struct State:
    TextState text
    bint include_stop
    int32_t node  # of the matcher
    int64_t count
    int64_t min_tokens
    int64_t max_tokens
    uint64_t stop_id_filter  # a bit for each stop id, modulo 64


cdef inline uint64_t filter_bit(int64_t token_id) noexcept:
    return <uint64_t>1 << (token_id & 63)


@cython.final
@cython.no_gc
cdef class StreamDecoder:
    """Turns ids into text as they are generated. `Tokenizer.stream` opens one, and `copy.copy` forks it.

    However the ids are grouped, the results joined are what `decode` gives after the prompt, cut at the stop.
    A call that raises leaves the stream as it was.
    """

    cdef State state
    cdef Table table
    cdef Matcher stops
    cdef frozenset stop_ids
    cdef str held
    cdef bytes visibility  # of each character in the partial match; empty while none is hidden

    cdef readonly str finish_reason
    """None while the stream is open, then "stop", "length", or "end" if the ids just ran out."""

    cdef readonly object matched_stop
    """The stop string or id that ended the stream, or None."""

    def __cinit__(self, table=None):
        if not isinstance(table, Table):
            raise TypeError("open a stream with Tokenizer.stream()")
        self.table, self.held, self.visibility = table, "", b""

    @property
    def token_count(self):
        """The ids consumed, up to and with the one that ended the stream."""
        return self.state.count

    def push(self, token_id, /):
        """Take one id, and return the text that has become final: possibly none."""
        return self.take(read_id(token_id))

    def push_many(self, ids, /):
        """Take a list, array or CPU tensor of ids, and return the text that has become final."""
        cdef Ids many = Ids(ids)
        cdef StreamDecoder trial = self.fork() if self.state.text.errors == STRICT else self
        text = "".join([trial.step(many.values[i]) for i in range(many.size)])
        self.become(trial)
        return text

    def finish(self):
        """End the stream, and return whatever was still held back."""
        return self.close("end") if self.finish_reason is None else ""

    def __copy__(self):
        return self.fork()

    def __deepcopy__(self, memo):
        return self.fork()

    cdef StreamDecoder fork(self):
        cdef StreamDecoder twin = StreamDecoder.__new__(StreamDecoder, self.table)
        twin.become(self)
        return twin

    cdef void become(self, StreamDecoder other) noexcept:
        self.state, self.stops, self.stop_ids = other.state, other.stops, other.stop_ids
        self.held, self.visibility = other.held, other.visibility
        self.finish_reason, self.matched_stop = other.finish_reason, other.matched_stop

    cdef inline void anticipate(self, int64_t token_id) noexcept:
        """Start loading a token's str, or its bytes if it has none yet."""
        if 0 <= token_id < self.table.size:
            if self.table.texts[token_id] != NULL:
                prefetch(self.table.texts[token_id])
            else:
                prefetch(row_bytes(self.table, token_id).data)

    cdef inline str take(self, int64_t token_id):
        """One step, with a short way for a token that has been met before and can end nothing by its id or number."""
        cdef PyObject *known = known_text(&self.state.text, self.table, token_id)
        if (
            known == NULL
            or self.finish_reason is not None
            or self.state.count + 1 == self.state.max_tokens
            or self.state.stop_id_filter & filter_bit(token_id)
        ):
            return self.step_or_undo(token_id) if self.state.text.errors == STRICT else self.step(token_id)
        self.state.count += 1
        return <str>known if self.stops is None else self.screen(<str>known, True)

    cdef str step_or_undo(self, int64_t token_id):
        cdef StreamDecoder trial = self.fork()
        text = trial.step(token_id)
        self.become(trial)
        return text

    cdef str step(self, int64_t token_id):
        if self.finish_reason is not None:
            return ""
        self.state.count += 1
        if self.state.stop_id_filter & filter_bit(token_id):
            if self.state.count > self.state.min_tokens and token_id in self.stop_ids:
                return self.stop_at(token_id)
        cdef PyObject *known = known_text(&self.state.text, self.table, token_id)
        cdef str text = <str>known if known != NULL else assemble(&self.state.text, self.table, token_id)
        cdef Span span
        if self.stops is not None:
            if self.state.text.skip_special and flags_of(self.table, token_id) == SPECIAL:
                span = row_bytes(self.table, token_id)
                text = self.screen(to_text(span.data, span.size, REPLACE), False)
                if self.finish_reason is not None:
                    text += drop_pending(&self.state.text)
            else:
                text = self.screen(text, True)
        if self.state.count == self.state.max_tokens and self.finish_reason is None:
            text += self.close("length")
        return text

    cdef str stop_at(self, int64_t token_id):
        cdef str text = ""
        if self.state.include_stop:
            self.stops = None
            text = assemble(&self.state.text, self.table, token_id)
        self.matched_stop = token_id
        return text + self.close("stop")

    cdef str close(self, str reason):
        cdef str text = close_text(&self.state.text, self.table)
        text = self.held + text if self.stops is None else self.screen(text, True) + self.held
        self.held = ""
        if self.finish_reason is None:
            self.finish_reason = reason
        return text

    cdef inline str screen(self, str text, bint visible):
        """Pass text by the stop strings, and return what they let through."""
        cdef int32_t before = self.state.node
        cdef Py_ssize_t ignored = 0 if self.state.count > self.state.min_tokens else len(text)
        cdef Py_ssize_t end = self.stops.advance(&self.state.node, text, ignored)
        if visible and not before and not self.state.node:
            return text
        return self.hold_back(text, visible, end)

    cdef str hold_back(self, str text, bint visible, Py_ssize_t end):
        """Release all but the match that ends at `end`, or the partial match if that is -1."""
        cdef Py_ssize_t kept = self.stops.nodes[self.state.node].partial
        if end >= 0:
            self.finish_reason = "stop"
            self.matched_stop = self.stops.strings[self.stops.nodes[self.state.node].match]
            text, kept = text[:end], len(<str>self.matched_stop)
        if self.state.include_stop:
            return text if visible else ""
        cdef bytes visibility
        if self.visibility or not visible:
            visibility = (self.visibility or b"\1" * len(self.held)) + (b"\1" if visible else b"\0") * len(text)
            visibility = visibility[len(visibility) - kept:]
            kept = visibility.count(1)
            self.visibility = visibility if kept < len(visibility) else b""
        text = self.held + text if visible else self.held
        self.held = text[len(text) - kept:] if end < 0 else ""
        return text[:len(text) - kept]


def open_stream(Table table not None, options):
    """A stream with these checked `Options`."""
    cdef StreamDecoder stream = StreamDecoder.__new__(StreamDecoder, table)
    open_text(&stream.state.text, table, options.prompt_ids, options.skip_special_tokens, options.errors)
    stream.stops = options.stops
    stream.state.include_stop = options.include_stop
    stream.state.min_tokens = min(options.min_tokens, INT64_MAX)
    stream.state.max_tokens = -1 if options.max_tokens is None else min(options.max_tokens, INT64_MAX)
    if options.stop_token_ids:
        stream.stop_ids = options.stop_token_ids
        for token_id in stream.stop_ids:
            stream.state.stop_id_filter |= filter_bit(token_id)
    if stream.state.max_tokens == 0:
        stream.finish_reason = "length"
    return stream


def is_mid_character(StreamDecoder stream not None):
    """Whether the stream has the first bytes of a character."""
    return stream.state.text.pending_size > 0


def break_character(StreamDecoder stream not None):
    """Give up on the stream's unfinished character, and return what `errors` makes of it."""
    return drop_pending(&stream.state.text)


def push_all(streams, ids, /):
    """One step of an engine: push `ids[i]` to `streams[i]`, and return each stream's text.

    `ids` is a list, an array or a CPU tensor. A call that raises leaves every stream as it was.
    """
    cdef Ids step = Ids(ids)
    cdef list texts = list(streams)  # each stream gives way to its text
    cdef StreamDecoder stream
    cdef PyObject *item
    cdef dict trials = {}
    cdef Py_ssize_t i
    if len(texts) != step.size:
        raise ValueError(f"push_all takes one id for each stream, but got {len(texts)} streams and {step.size} ids")
    for i in range(step.size):
        item = PyList_GET_ITEM(texts, i)
        if type(<object>item) is not StreamDecoder:
            raise TypeError(f"push_all takes streams from Tokenizer.stream(), not {type(texts[i]).__name__}")
        if 0 <= step.values[i] < (<StreamDecoder>item).table.size:
            prefetch(&(<StreamDecoder>item).table.texts[step.values[i]])
        if (<StreamDecoder>item).state.text.errors == STRICT:
            stream = <StreamDecoder>item
            (<StreamDecoder>trials.setdefault(stream, stream.fork())).step(step.values[i])
    # A step is mostly two cache misses, for a pointer and for its str. In passes of their own, they overlap.
    for i in range(step.size):
        (<StreamDecoder>PyList_GET_ITEM(texts, i)).anticipate(step.values[i])
    for i in range(step.size):
        texts[i] = (<StreamDecoder>PyList_GET_ITEM(texts, i)).take(step.values[i])
    return texts
