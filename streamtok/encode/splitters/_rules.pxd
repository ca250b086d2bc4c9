# What the scanners read, and what they write. `Rules` never change, so threads share them; each has its own `Pieces`.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from streamtok.encode._basics cimport Span

cdef enum Family:  # Which masks divide ASCII text, if any do.
    NO_MASKS, GPT2, CL100K, O200K, DEEPSEEK, WORDS

cdef enum:
    BATCH = 1024
    WINDOW = 64
    MAX_MARKS = 192


cdef struct Move:
    uint16_t state
    uint16_t output  # A hint going backward, and a label going forward.


cdef struct Automaton:  # The tables of a machine, as `patterns/machine.py` describes it.
    const uint16_t *pages  # For each 256 code points, the page of `classes` that has theirs.
    const uint8_t *classes
    const Move *backward  # By class, then by state.
    const Move *forward  # By hint, then by state.
    uint32_t backward_states
    uint32_t forward_states
    const uint8_t *quiet  # By byte: whether every character that starts so just prolongs a part in the state `idle`.
    uint32_t idle
    uint8_t resets[256]  # By class: whether it leads to one backward state, whatever follows.
    const Move *ascii_rows[128]


cdef struct Rules:
    Automaton automaton
    Family family
    uint32_t max_digits
    bint contractions
    bint slashes
    bint whole_trailing_space
    bint lone_signs
    const uint8_t *joins  # If set, it alone divides the text.


cdef struct Text:
    const uint8_t *bytes
    uint32_t stop


cdef struct Mark:  # A place ahead of the cursor whose backward state is known.
    uint32_t at
    uint32_t state


cdef struct ScanCursor:  # Where a scan stands between two calls.
    Text text
    uint32_t at
    uint32_t state  # Of the forward pass.
    uint32_t start  # Of the piece or the dropped text that has not ended yet.
    bint in_piece
    bint is_fresh  # Nothing before `at` bears on what follows it.
    uint32_t mark_count
    Mark marks[MAX_MARKS]  # The nearest is the last.


cdef struct Pieces:
    uint32_t count
    Span spans[BATCH + WINDOW]  # A scanner stops at BATCH pieces, but finishes its window.
    ScanCursor cursor


cdef inline void add_piece(Pieces *pieces, uint32_t start, uint32_t stop) noexcept nogil:
    pieces.spans[pieces.count] = Span(start, stop)
    pieces.count += 1


cdef inline void forget(Pieces *pieces) noexcept nogil:
    """Make the next scan a new one. Call it before the first, and after one that was not run to its end."""
    pieces.cursor.text.bytes = NULL
