# Run a machine (see `patterns/machine.py`) over text, one block at a time.
#
# The backward pass over a block needs the state at the block's end. Most characters reset that state, so a block ends
# at one of those. Where none is near, as in a long run of spaces, the pass starts at the next one and leaves marks on
# its way. Marks divide a distance by FAN_OUT, so no byte is passed more than six times, and none needs the heap.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from streamtok.encode._basics cimport Span, is_continuation, read_char
from streamtok.encode.splitters._rules cimport BATCH, WINDOW, Automaton, ScanCursor, Mark, Move, Pieces

cdef enum:
    INSIDE, OPENS, DROPPED, IMPOSSIBLE

cdef enum:
    BLOCK = BATCH + 2 * WINDOW
    FAN_OUT = 32


cdef inline uint32_t class_of(const Automaton *automaton, uint32_t code) noexcept nogil:
    return automaton.classes[<size_t>automaton.pages[code >> 8] << 8 | code & 0xFF]


cdef inline const Move *backward_row(const Automaton *automaton, uint32_t code) noexcept nogil:
    return automaton.backward + class_of(automaton, code) * automaton.backward_states


cdef inline const Move *step_back(const Automaton *automaton, const uint8_t *bytes, size_t *at) noexcept nogil:
    """Move `at` to the character before it, and return that character's backward moves."""
    cdef size_t end = at[0]
    cdef uint32_t code = bytes[end - 1], lead
    if code < 0x80:
        at[0] = end - 1
        return automaton.ascii_rows[code]
    code, lead = code & 0x3F, bytes[end - 2]
    if lead >= 0xC0:
        at[0] = end - 2
        return backward_row(automaton, (lead & 0x1F) << 6 | code)
    code, lead = (lead & 0x3F) << 6 | code, bytes[end - 3]
    if lead >= 0xC0:
        at[0] = end - 3
        return backward_row(automaton, (lead & 0x0F) << 12 | code)
    at[0] = end - 4
    return backward_row(automaton, (bytes[end - 4] & 0x07) << 18 | (lead & 0x3F) << 12 | code)


cdef inline void mark_from(const Automaton *automaton, ScanCursor *cursor, uint32_t at) noexcept nogil:
    """Set the first mark: at the first character from `at` on that resets the state, or else at the end."""
    cdef uint32_t after, number
    cursor.marks[0], cursor.mark_count = Mark(cursor.text.stop, 0), 1
    while at < cursor.text.stop and is_continuation(cursor.text.bytes[at]):
        at += 1
    while at < cursor.text.stop:
        after = at
        number = class_of(automaton, read_char(cursor.text.bytes, &after))
        if automaton.resets[number]:
            cursor.marks[0] = Mark(at, automaton.backward[number * automaton.backward_states].state)
            return
        at = after


cdef inline void mark_nearer(const Automaton *automaton, ScanCursor *cursor) noexcept nogil:
    """Set marks at even distances between the cursor and the nearest mark."""
    cdef size_t at = cursor.marks[cursor.mark_count - 1].at, state = cursor.marks[cursor.mark_count - 1].state, goal
    cdef size_t stride = max((at - cursor.at) // FAN_OUT + 1, <size_t>BLOCK // 2)
    while at - cursor.at > stride + 4:
        goal = at - stride
        while at > goal:
            state = step_back(automaton, cursor.text.bytes, &at)[state].state
        cursor.marks[cursor.mark_count] = Mark(at, state)
        cursor.mark_count += 1


cdef inline void skip_quiet(const Automaton *automaton, ScanCursor *cursor) noexcept nogil:
    cdef const uint8_t *quiet = automaton.quiet
    cdef const uint8_t *p = cursor.text.bytes + cursor.at
    cdef const uint8_t *stop = cursor.text.bytes + cursor.text.stop
    while p + 4 <= stop and quiet[p[0]] & quiet[p[1]] & quiet[p[2]] & quiet[p[3]]:
        p += 4
    while p < stop and (quiet[p[0]] or is_continuation(p[0])):
        p += 1
    cursor.at = p - cursor.text.bytes


cdef inline void scan_block(const Automaton *automaton, Pieces *pieces, uint32_t size) noexcept nogil:
    """Move the cursor on by about `size` bytes, and add the pieces that end there. There must be fewer than BATCH."""
    cdef ScanCursor *cursor = &pieces.cursor
    cdef uint32_t room = BATCH + WINDOW - 1 - pieces.count
    if not cursor.mark_count:
        if cursor.state == automaton.idle:
            skip_quiet(automaton, cursor)
        mark_from(automaton, cursor, cursor.at + min(size, room - 8))
    while cursor.marks[cursor.mark_count - 1].at - cursor.at > BLOCK:
        mark_nearer(automaton, cursor)

    # Each entry has a character's distance from the cursor in its high half, and in its low its hint or its label.
    cdef uint32_t entries[BLOCK + 1]
    cdef uint32_t *first = entries + BLOCK
    cdef const uint8_t *bytes = cursor.text.bytes + cursor.at
    cdef Mark end = cursor.marks[cursor.mark_count - 1]
    cdef size_t at = end.at - cursor.at, state = end.state
    cdef const Move *row
    first[0] = at << 16
    while at:
        row = step_back(automaton, bytes, &at)
        first -= 1
        first[0] = at << 16 | row[state].output
        state = row[state].state

    cdef uint32_t *last = first + min(<uint32_t>(entries + BLOCK - first), room)
    cdef uint32_t *edge = entries
    cdef const Move *forward = automaton.forward
    cdef size_t states = automaton.forward_states
    cdef uint32_t label, done = last[0] >> 16
    state = cursor.state
    while first < last:  # Every label is written, and kept only if it ends something. So there is nothing to predict.
        row = forward + <uint16_t>first[0] * states
        label, state = row[state].output, row[state].state
        edge[0] = first[0] & 0xFFFF0000U | label
        edge += label != INSIDE
        first += 1
    add_edges(pieces, entries, edge)
    cursor.at, cursor.state = cursor.at + done, state
    cursor.mark_count -= last == entries + BLOCK


cdef inline void add_edges(Pieces *pieces, const uint32_t *edge, const uint32_t *stop) noexcept nogil:
    cdef Span *out = pieces.spans + pieces.count
    cdef uint32_t base = pieces.cursor.at, start = pieces.cursor.start
    cdef size_t in_piece = pieces.cursor.in_piece
    while edge < stop:
        out[0] = Span(start, base + (edge[0] >> 16))
        start, out, in_piece = out.stop, out + in_piece, <uint16_t>edge[0] == OPENS
        edge += 1
    pieces.count, pieces.cursor.start, pieces.cursor.in_piece = out - pieces.spans, start, in_piece
