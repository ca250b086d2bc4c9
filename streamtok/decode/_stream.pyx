# cython: binding=False, always_allow_keywords=False
"""The plain stream, which gives the machine's text as strings. The directives above make `push` cheap to call."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from streamtok.decode._ids cimport Ids, read_id
from streamtok.decode._machine cimport Machine, accept, is_ordinary, preview
from streamtok.decode._matcher cimport is_clear
from streamtok.decode._table cimport STRICT, Table, row_bytes
from streamtok.decode._text cimport FREE_THREADED, TextState, known_text, load_text


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept


@cython.final
@cython.no_gc
cdef class StreamDecoder(Machine):
    """Turns ids into text as they are generated. `Tokenizer.stream` opens one, and `copy.copy` forks it.

    However the ids are grouped, the results joined are what `decode` gives after the prompt, cut at the stop.
    A call that raises leaves the stream as it was.

    >>> tok = Tokenizer.builtin()
    >>> stream = tok.stream()
    >>> [stream.push(token_id) for token_id in tok.encode("Hi🌶")]
    ['H', 'i', '', '', '🌶']
    """

    def __cinit__(self, table=None):
        if not isinstance(table, Table):
            raise TypeError("open a stream with Tokenizer.stream()")
        self.table = table

    def push(self, token_id, /):
        """Take one id, and return the text that has become final: possibly none."""
        return self.take_in_turn(read_id(token_id))

    def push_many(self, ids, /):
        """Take a list, array or CPU tensor of ids, and return the text that has become final."""
        cdef Ids many = Ids(ids)
        cdef StreamDecoder trial
        with cython.critical_section(self):
            trial = self.trial()
            text = "".join([trial.take(many.values[i]) for i in range(many.size)])
            self.adopt(trial)
            self.settle()
        return text

    @cython.critical_section
    def finish(self):
        """End the stream, and return whatever was still held back."""
        cdef StreamDecoder trial = self.trial()
        trial.close("end")
        self.adopt(trial)
        return self.deliver()

    @cython.critical_section
    def __copy__(self):
        return self.blank().fork_from(self)

    cdef inline void anticipate(self, int64_t token_id) noexcept:
        """Start loading a token's str, or its bytes if it has none yet."""
        if 0 <= token_id < self.table.size:
            if load_text(self.table.texts + token_id) != NULL:
                prefetch(load_text(self.table.texts + token_id))
            else:
                prefetch(row_bytes(self.table, token_id).data)

    cdef inline str take_in_turn(self, int64_t token_id):
        if not FREE_THREADED:
            return self.take(token_id)
        with cython.critical_section(self):
            return self.take(token_id)

    cdef inline str take(self, int64_t token_id):
        """One step, with a short way for the usual case: a token that has been met before and can end nothing."""
        cdef PyObject *known = known_text(&self.at.text, <PyObject *>self.table, token_id)
        if known == NULL or not is_ordinary(self, token_id):
            return self.take_slowly(token_id)
        if self.stops is not None:
            return self.take_if_clear(token_id, <str>known)
        self.at.count += 1
        return <str>known

    cdef str take_if_clear(self, int64_t token_id, str text):
        if not is_clear(self.stops, text):
            return self.take_by_tape(token_id)
        self.at.count += 1
        return text

    cdef str take_slowly(self, int64_t token_id):
        cdef TextState after
        cdef str text = preview(self, token_id, &after)
        if text is None:
            return self.take_by_tape(token_id)
        accept(self, &after)
        return text

    cdef str take_by_tape(self, int64_t token_id):
        cdef StreamDecoder trial = <StreamDecoder>self.trial()
        trial.step(token_id)
        self.adopt(trial)
        text = self.deliver()
        self.settle()
        return text

    cdef Machine blank(self):
        return StreamDecoder.__new__(StreamDecoder, self.table)


def open_stream(Table table not None, options):
    """A stream with these checked `Options`."""
    cdef StreamDecoder stream = StreamDecoder.__new__(StreamDecoder, table)
    stream.open(table, options)
    if stream.at.max_tokens == 0:
        stream.finish_reason = "length"
    stream.settle()
    return stream


def push_all(streams, ids, /):
    """One step of an engine: push `ids[i]` to `streams[i]`, and return each stream's text.

    `ids` is a list, an array or a CPU tensor. A call that raises leaves every stream as it was.

    >>> tok = Tokenizer.builtin()
    >>> push_all([tok.stream(), tok.stream()], tok.encode("Hi"))
    ['H', 'i']
    """
    cdef Ids step = Ids(ids)
    # This list starts with the streams, and each is replaced by its text.
    cdef list texts = list(streams)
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
        if (<StreamDecoder>item).at.text.errors == STRICT:
            stream = <StreamDecoder>item
            # Without the GIL, another thread might move a tape that the trial shared.
            trial = stream.__copy__() if FREE_THREADED else stream.trial()
            (<StreamDecoder>trials.setdefault(stream, trial)).step(step.values[i])
    # A step is mostly two cache misses, for a pointer and for its str. In passes of their own, they overlap.
    for i in range(step.size):
        (<StreamDecoder>PyList_GET_ITEM(texts, i)).anticipate(step.values[i])
    for i in range(step.size):
        texts[i] = (<StreamDecoder>PyList_GET_ITEM(texts, i)).take_in_turn(step.values[i])
    return texts
