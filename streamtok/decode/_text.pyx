"""Turns one id at a time into the characters that it completes.

Only bytes that can still become a character wait for the next id, so at most three do. Any others are an error at once.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from streamtok.decode._ids cimport read_id
from streamtok.decode._table cimport (
    FIRST_BYTE, FIRST_TOKEN, IGNORE, LAST_TOKEN, MISSING, SPECIAL, STRICT,
    Errors, Span, Table, flags_of, read_errors, read_unknown_ids, refuse_id, row_bytes, to_text,
)

from sys import intern


cdef enum:
    MAX_PENDING = 3
    SHORT_TOKEN = 64


cdef Py_ssize_t unfinished_size(const uint8_t *data, Py_ssize_t size) noexcept:
    """How many of the last bytes are a proper prefix of a well-formed character (Unicode, table 3-7)."""
    cdef Py_ssize_t count = 1
    while count <= MAX_PENDING and count <= size and data[size - count] & 0xC0 == 0x80:
        count += 1
    if count > MAX_PENDING or count > size:
        return 0
    cdef uint8_t lead = data[size - count]
    if not 0xC2 <= lead <= 0xF4 or count >= (2 if lead < 0xE0 else 3 if lead < 0xF0 else 4):
        return 0
    cdef uint8_t lowest = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    cdef uint8_t highest = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    return count if count == 1 or lowest <= data[size - count + 1] <= highest else 0


cdef inline void keep_pending(TextState *state, const uint8_t *end, Py_ssize_t count) noexcept:
    state.pending_size = count
    memcpy(state.pending, end - count, count)


cdef inline bint is_silent(TextState *state, uint32_t flags) noexcept:
    return state.skip_special if flags == SPECIAL else flags & MISSING and state.unknown == IGNORE


cdef Py_ssize_t settled_size(Table table, int64_t token_id) noexcept:
    """How many bytes a token starts with whether or not it is the last."""
    cdef Span middle = row_bytes(table, token_id), last = row_bytes(table, token_id + table.size)
    cdef Py_ssize_t size = 0
    while size < middle.size and size < last.size and middle.data[size] == last.data[size]:
        size += 1
    return size


cdef bytes ending(Table table, int64_t token_id, bint is_last):
    """The rest of a token, after its settled bytes."""
    cdef Span span = row_bytes(table, token_id + table.size if is_last else token_id)
    return span.data[settled_size(table, token_id):span.size]


cdef str append(TextState *state, const uint8_t *data, Py_ssize_t size):
    """The characters that these bytes complete."""
    cdef uint8_t short_join[MAX_PENDING + SHORT_TOKEN]
    cdef bytes long_join
    if state.pending_size:
        if size <= SHORT_TOKEN:
            memcpy(short_join, state.pending, MAX_PENDING)
            memcpy(short_join + state.pending_size, data, size)
            data = short_join
        else:
            long_join = state.pending[:state.pending_size] + data[:size]
            data = long_join
        size += state.pending_size
    cdef Py_ssize_t waiting = unfinished_size(data, size)
    cdef str text = to_text(data, size - waiting, <Errors>state.errors) if size > waiting else ""
    keep_pending(state, data + size, waiting)
    return text


cdef int open_text(TextState *state, Table table, options) except -1:
    """Take the state that decoding the prompt would leave, from as few of its last ids as decide it."""
    prompt_ids = options.prompt_ids
    state.errors = read_errors(options.errors)
    state.unknown = read_unknown_ids(options.unknown_ids, <Errors>state.errors)
    state.skip_special, state.unsettled = <bint>options.skip_special_tokens, -1
    state.started = table.edge != FIRST_TOKEN and table.edge != FIRST_BYTE
    cdef bytes tail = b""
    cdef bint is_last = True
    cdef int64_t token_id
    cdef uint32_t flags
    cdef Span span
    for index in range(len(prompt_ids) - 1, -1, -1):
        token_id = read_id(prompt_ids[index])
        flags = flags_of(table, token_id)
        if is_silent(state, flags):
            continue
        span = row_bytes(table, -1 if flags & MISSING else token_id)
        if is_last and table.edge == LAST_TOKEN and not flags & MISSING:
            state.unsettled, span.size = token_id, settled_size(table, token_id)
        is_last = False
        state.started |= span.size > 0 or table.edge == FIRST_TOKEN
        tail = span.data[:span.size] + tail
        if len(tail) >= MAX_PENDING:
            break
    span.data, span.size = tail, len(tail)
    keep_pending(state, span.data + span.size, unfinished_size(span.data, span.size))
    return 0


cdef str assemble(TextState *state, Table table, int64_t token_id):
    """The characters that this id completes."""
    cdef uint32_t flags = flags_of(table, token_id)
    if is_silent(state, flags):
        return ""
    if flags & MISSING:
        if state.unknown == STRICT:
            refuse_id(token_id)
        token_id = -1
    cdef Span span = row_bytes(table, token_id)
    if table.edge == LAST_TOKEN:
        return assemble_unsettled(state, table, token_id, span)
    if not state.started:
        state.started = span.size > 0 or table.edge == FIRST_TOKEN
        if token_id >= 0:
            span = row_bytes(table, token_id + table.size)
        return append(state, span.data, span.size)

    cdef bint alone = state.pending_size == 0
    cdef str text = append(state, span.data, span.size)
    state.steady = state.pending_size == 0
    if alone and not flags and load_text(table.texts + token_id) == NULL and utf8_size(text) == span.size:
        # Without the GIL, an interned string has no count of references for threads to contend for.
        if FREE_THREADED:
            text = intern(text)
        Py_INCREF(text)
        if not publish_text(table.texts + token_id, <PyObject *>text):
            Py_DECREF(text)
    return text


cdef Py_ssize_t utf8_size(str text) noexcept:
    """The size of a text in UTF-8, or -1 if it has U+FFFD, which another `errors` might not give."""
    cdef Py_ssize_t size = 0
    cdef Py_UCS4 character
    for character in text:
        if character == 0xFFFD:
            return -1
        size += 1 if character < 0x80 else 2 if character < 0x800 else 3 if character < 0x10000 else 4
    return size


cdef str assemble_unsettled(TextState *state, Table table, int64_t token_id, Span span):
    """With an end-of-word suffix: the ending of the token before, and the settled part of this one."""
    cdef bytes data = span.data[:span.size if token_id < 0 else settled_size(table, token_id)]
    if state.unsettled >= 0:
        data = ending(table, state.unsettled, False) + data
    state.unsettled = token_id
    return append(state, data, len(data))


cdef str drop_pending(TextState *state):
    """Give up on the unfinished character."""
    cdef str text = to_text(state.pending, state.pending_size, <Errors>state.errors)
    state.pending_size = 0
    return text


cdef str close_text(TextState *state, Table table):
    """The characters that are certain once no id follows."""
    cdef bytes data = ending(table, state.unsettled, True) if state.unsettled >= 0 else b""
    state.unsettled = -1
    return append(state, data, len(data)) + drop_pending(state)
