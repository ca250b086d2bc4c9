"""Divide text into pieces without a regex engine.

An automaton can divide any text. The most used patterns also have masks, which take over wherever the text is ASCII.
"""

cimport cython
from cpython.unicode cimport PyUnicode_FromKindAndData, PyUnicode_Substring
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamtok.encode._basics cimport Buffer, Span, is_continuation, release, reserve
from streamtok.encode._text cimport copy_utf8, count_chars
from streamtok.encode.splitters._automaton cimport BLOCK, IMPOSSIBLE, backward_row, scan_block
from streamtok.encode.splitters._rules cimport (
    BATCH, CL100K, DEEPSEEK, GPT2, NO_MASKS, O200K, WORDS, Automaton, Move, Pieces, Rules, ScanCursor, Text,
    add_piece, forget,
)
from streamtok.encode.splitters._verdicts cimport APART, MAX_STATES, REACH, UNSURE, View, verdict_on
from streamtok.encode.splitters._windows cimport choose_vectors, scan_windows

import os

cdef enum:
    PAGES = 0x110000 >> 8

FAMILIES = {None: NO_MASKS, "gpt2": GPT2, "cl100k": CL100K, "o200k": O200K, "deepseek": DEEPSEEK, "words": WORDS}
VECTORS = choose_vectors(os.environb.get(b"STREAMTOK_VECTORS", b"")).decode()


@cython.final
cdef class Scanner:
    """Divides text into pieces. The stub explains the options."""

    def __init__(self):
        raise TypeError("use Scanner.of_automaton or Scanner.of_joins")

    @staticmethod
    def of_automaton(
        tuple tables not None, masks=None, *, uint32_t max_digits=0, bint contractions=False, bint slashes=False,
        bint whole_trailing_space=False, bint lone_signs=False,
    ):
        """The scanner for tables from `automata.py`. Damaged ones are a `ValueError`."""
        cdef Scanner self = Scanner.__new__(Scanner)
        self.tables = tables
        open_automaton(&self.rules.automaton, tables)
        self.rules.family, self.rules.max_digits, self.rules.contractions = FAMILIES[masks], max_digits, contractions
        self.rules.slashes, self.rules.lone_signs = slashes, lone_signs
        self.rules.whole_trailing_space = whole_trailing_space
        return self

    @staticmethod
    def of_joins(bytes joins not None):
        """The scanner that opens a piece wherever `joins`, indexed by the two bytes that meet, is zero."""
        cdef Scanner self = Scanner.__new__(Scanner)
        if len(joins) != 256 * 256:
            raise ValueError("a scanner's tables are damaged")
        self.tables, self.rules.joins = (joins,), joins
        return self

    def spans(self, str text not None):
        """The `(start, stop)` of each piece, in characters."""
        return collect(&self.rules, text, False)

    def split(self, str text not None):
        """The pieces."""
        return collect(&self.rules, text, True)

    def spell(self, str text not None, str alphabet not None, Py_UCS4 separator):
        """The pieces with each byte spelled as that character of `alphabet`, and with `separator` after each."""
        cdef uint16_t letters[256]
        cdef Buffer buffer = Buffer(NULL, 0), spelled = Buffer(NULL, 0)
        cdef Pieces pieces
        cdef uint32_t at = 0, size, i, byte
        cdef size_t length = 0
        letters = [ord(letter) for letter in alphabet]
        forget(&pieces)
        try:
            size = copy_utf8(text, &buffer, 0)
            if not reserve(&spelled, (2 * <size_t>size + 1) * sizeof(uint16_t)):
                raise MemoryError
            while at < size:
                pieces.count = 0
                at = scan(&self.rules, <uint8_t *>buffer.data, at, size, &pieces)
                for i in range(pieces.count):
                    for byte in range(pieces.spans[i].start, pieces.spans[i].stop):
                        (<uint16_t *>spelled.data)[length] = letters[(<uint8_t *>buffer.data)[byte]]
                        length += 1
                    (<uint16_t *>spelled.data)[length] = separator
                    length += 1
            return PyUnicode_FromKindAndData(sizeof(uint16_t), spelled.data, length)
        finally:
            release(&buffer)
            release(&spelled)

    def verdict(self, str before not None, str after not None):
        """What becomes of a position between these two texts, whatever lies beyond them. See `CutRule`."""
        cdef View left = view_of(before[: -REACH - 1 : -1]), right = view_of(after[:REACH])
        if not left.size or not right.size:
            return None
        if self.rules.joins:
            return not self.rules.joins[bytearray(chr(left.codes[0]).encode()).pop() << 8 | after[:1].encode()[0]]
        verdict = verdict_on(&self.rules.automaton, &left, &right)
        return None if verdict & UNSURE or not verdict else verdict == APART


cdef View view_of(str text):
    cdef View view
    cdef Py_UCS4 code
    view.size = 0
    for code in text:
        view.codes[view.size] = code
        view.size += 1
    return view


cdef int open_automaton(Automaton *automaton, tuple tables) except -1:
    """Point at the tables, once it is sure that no look-up can leave them."""
    cdef bytes pages, classes, backward, forward, quiet
    cdef size_t backward_states, forward_states, class_count, hint_count, i
    pages, classes, backward, backward_states, forward, forward_states, quiet, automaton.idle = tables
    cdef bint damaged = not (
        0 < backward_states <= MAX_STATES and 0 < forward_states <= MAX_STATES
        and len(pages) == PAGES * sizeof(uint16_t) and len(quiet) == 256
    )
    automaton.pages, automaton.classes, automaton.quiet = <uint16_t *><char *>pages, classes, quiet
    automaton.backward, automaton.backward_states = <Move *><char *>backward, backward_states
    automaton.forward, automaton.forward_states = <Move *><char *>forward, forward_states
    if not damaged:
        class_count = min(len(backward) // sizeof(Move) // backward_states, <size_t>256)
        hint_count = min(len(forward) // sizeof(Move) // forward_states, <size_t>MAX_STATES)
        for i in range(<size_t>PAGES):
            damaged |= automaton.pages[i] >= len(classes) >> 8
        for i in range(<size_t>len(classes)):
            damaged |= automaton.classes[i] >= class_count
        damaged |= leaves(automaton.backward, class_count * backward_states, backward_states, hint_count)
        damaged |= leaves(automaton.forward, hint_count * forward_states, forward_states, IMPOSSIBLE + 1)
    if damaged:
        raise ValueError("a scanner's tables are damaged")
    for i in range(class_count):
        automaton.resets[i] = is_constant(automaton.backward + i * backward_states, backward_states)
    for i in range(128):
        automaton.ascii_rows[i] = backward_row(automaton, i)
    return 0


cdef bint leaves(const Move *moves, size_t count, size_t states, size_t outputs) noexcept:
    cdef size_t i
    for i in range(count):
        if moves[i].state >= states or moves[i].output >= outputs:
            return True
    return False


cdef bint is_constant(const Move *row, size_t states) noexcept:
    cdef size_t state
    for state in range(states):
        if row[state].state != row[0].state:
            return False
    return True


cdef list collect(const Rules *rules, str text, bint as_text):
    cdef Buffer buffer = Buffer(NULL, 0)
    cdef Pieces pieces
    cdef Span span
    cdef uint32_t at = 0, counted = 0, start, stop = 0, size, i
    cdef list result = []
    forget(&pieces)
    try:
        size = copy_utf8(text, &buffer, 0)
        while at < size:
            pieces.count = 0
            at = scan(rules, <uint8_t *>buffer.data, at, size, &pieces)
            for i in range(pieces.count):
                span = pieces.spans[i]
                start = stop + count_chars(<uint8_t *>buffer.data + counted, span.start - counted)
                stop = start + count_chars(<uint8_t *>buffer.data + span.start, span.stop - span.start)
                counted = span.stop
                result.append(PyUnicode_Substring(text, start, stop) if as_text else (start, stop))
    finally:
        release(&buffer)
    return result


cdef uint32_t scan(const Rules *rules, const uint8_t *bytes, uint32_t at, uint32_t stop, Pieces *pieces) noexcept nogil:
    """Add the pieces from `at` on until there are BATCH of them or the text ends, and return where to go on.

    To go on, pass that position with the same `pieces`, whose cursor remembers the rest.
    """
    cdef ScanCursor *cursor = &pieces.cursor
    cdef uint32_t block_start
    if rules.joins:
        return scan_units(rules.joins, bytes, at, stop, pieces)
    if not (cursor.text.bytes == bytes and cursor.text.stop == stop and cursor.at == at):
        cursor.text = Text(bytes, stop)
        restart(cursor, at)
    while cursor.at < stop and pieces.count < BATCH:
        if rules.family == NO_MASKS:
            scan_block(&rules.automaton, pieces, BLOCK)
            continue
        if cursor.is_fresh:
            cursor.at = scan_windows(rules, &cursor.text, cursor.at, pieces)
            if cursor.at == stop or pieces.count >= BATCH:
                break
            cursor.start, cursor.is_fresh = cursor.at, False
        block_start = cursor.at
        scan_block(&rules.automaton, pieces, size_before_ascii(cursor))
        # Under the patterns that have masks, a piece does not depend on those before it.
        if cursor.start > block_start and cursor.at < stop and not cursor.mark_count and is_ascii(bytes + cursor.at):
            restart(cursor, cursor.start)
    if cursor.at == stop:
        if cursor.in_piece:
            add_piece(pieces, cursor.start, stop)
        forget(pieces)
    return cursor.at


cdef inline void restart(ScanCursor *cursor, uint32_t at) noexcept nogil:
    cursor.at, cursor.state, cursor.mark_count, cursor.in_piece, cursor.is_fresh = at, 0, 0, False, True
    cursor.start = at


cdef inline bint is_ascii(const uint8_t *bytes) noexcept nogil:
    """Whether enough ASCII lies ahead that it pays to go back to the masks."""
    cdef uint64_t words[2]
    memcpy(words, bytes, sizeof(words))
    return not (words[0] | words[1]) & 0x8080808080808080ULL


cdef inline uint32_t size_before_ascii(const ScanCursor *cursor) noexcept nogil:
    """How far the automaton should go before the masks get another try. In a long piece that doubles each time."""
    cdef uint32_t size = max(cursor.at - cursor.start, <uint32_t>8)
    cdef uint32_t most = min(cursor.text.stop - cursor.at, <uint32_t>BLOCK)
    while size < most and not is_ascii(cursor.text.bytes + cursor.at + size):
        size += 8
    return size


cdef uint32_t scan_units(
    const uint8_t *joins, const uint8_t *bytes, uint32_t start, uint32_t stop, Pieces *pieces
) noexcept nogil:
    """Split between two characters that no merge joins. Every span is written, and kept only if it ends a piece."""
    cdef uint32_t count = pieces.count, at
    cdef bint splits
    for at in range(start + 1, stop):
        splits = (joins[bytes[at - 1] << 8 | bytes[at]] | is_continuation(bytes[at])) == 0
        pieces.spans[count] = Span(start, at)
        count += splits
        start = at if splits else start
        if count >= BATCH:
            pieces.count = count
            return start
    pieces.count = count
    add_piece(pieces, start, stop)
    return stop
