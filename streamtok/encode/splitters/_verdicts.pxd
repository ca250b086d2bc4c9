# Decide whether a machine divides the two sides of a position alike, whether they are scanned together or apart.
#
# Only a few characters on each side are in view, so the proof covers every state in which a pass might enter the view.
# It needs three things. Going backward, the whole and the left side alone reach one state within the view. Going
# forward from there, they give the same labels. And the right side alone is in the whole's state after one character.

from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from streamtok.encode.splitters._automaton cimport IMPOSSIBLE, INSIDE, OPENS, backward_row
from streamtok.encode.splitters._rules cimport Automaton, Move

cdef enum:
    MAX_STATES = 4096
    REACH = 16  # The most characters in view on each side.
    MAX_FUTURES = 64

cdef enum:  # A verdict is a union of these.
    APART = 1
    TOGETHER = 2
    UNSURE = 4


cdef struct View:
    uint32_t size
    uint32_t codes[REACH]  # The nearest to the position is the first.


cdef inline int verdict_on(const Automaton *automaton, const View *left, const View *right) noexcept:
    cdef uint16_t states[MAX_STATES]
    cdef uint32_t count = automaton.backward_states, i
    cdef int verdict = 0
    for i in range(count):
        states[i] = i
    for i in range(right.size - 1, 0, -1):
        count = step_all(backward_row(automaton, right.codes[i]), states, count)

    cdef Move futures[MAX_FUTURES]
    cdef Move future
    cdef uint32_t tried = 0, j
    for i in range(count):
        future = backward_row(automaton, right.codes[0])[states[i]]
        for j in range(tried):
            if futures[j].state == future.state and futures[j].output == future.output:
                break
        else:
            verdict |= UNSURE if tried == MAX_FUTURES else verdict_before(automaton, left, future)
            if verdict & UNSURE:
                break
            futures[tried], tried = future, tried + 1
    return verdict


cdef inline uint32_t step_all(const Move *row, uint16_t *states, uint32_t count) noexcept:
    """Move each of the states, and keep those that differ."""
    cdef uint64_t seen[MAX_STATES >> 6]
    cdef uint32_t kept = 0, state, i
    memset(seen, 0, sizeof(seen))
    for i in range(count):
        state = row[states[i]].state
        states[kept] = state
        kept += not seen[state // 64] >> state % 64 & 1
        seen[state // 64] |= 1ULL << state % 64
    return kept


cdef inline int verdict_before(const Automaton *automaton, const View *left, Move future) noexcept:
    """The verdict if `future` is the backward move over the right side's first character."""
    cdef const Move *whole_rows[REACH]
    cdef const Move *side_rows[REACH]
    cdef const Move *last_row = automaton.forward + future.output * automaton.forward_states
    cdef Move whole = future, side = Move(0, 0)
    cdef uint32_t i, state
    for i in range(left.size):
        whole = backward_row(automaton, left.codes[i])[whole.state]
        side = backward_row(automaton, left.codes[i])[side.state]
        whole_rows[i] = automaton.forward + whole.output * automaton.forward_states
        side_rows[i] = automaton.forward + side.output * automaton.forward_states
    if whole.state != side.state:
        return UNSURE

    cdef int verdict = 0
    cdef bint differs
    for state in range(automaton.forward_states):
        whole.state = side.state = state
        differs = False
        for i in reversed(range(left.size)):
            whole, side = whole_rows[i][whole.state], side_rows[i][side.state]
            if whole.output == IMPOSSIBLE or side.output == IMPOSSIBLE:  # No text brings the pass here in this state.
                break
            differs |= whole.output != side.output
        else:
            whole, side = last_row[whole.state], last_row[0]
            if whole.output == IMPOSSIBLE:
                continue
            if differs or whole.state != side.state or (whole.output or OPENS) != side.output:
                return UNSURE
            verdict |= TOGETHER if whole.output == INSIDE else APART
    return verdict
