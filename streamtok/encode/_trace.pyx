"""This kernel encodes a text and notes, for each token, the characters that it came from and the word that it is in.

The workspace gives each token's bytes within a string that is ready for the scanners. Here those become characters of
that string, and then, through the string's origins, characters of the caller's text.
"""

from cpython cimport array
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport Span, lowest_bit
from streamtok.encode._cache cimport load
from streamtok.encode._engine cimport Chain, Engine, run_parts
from streamtok.encode._text cimport PyUnicode_IS_ASCII
from streamtok.encode._workspace cimport Workspace

from array import array as new_array


cdef struct Cursor:  # It counts the characters of a string's UTF-8, and only moves forwards.
    const uint8_t *text
    uint32_t length  # Of the string, in characters.
    uint32_t next  # The first continuation byte that it has not passed; beyond the text if there is none.
    uint32_t passed


def trace_parts(
    Engine engine not None, Chain chain not None, parts, const uint8_t[::1] widths not None, bint splits_words,
    uint32_t unspelled,
):
    """The fields of the `Trace` of what `Stages.trace` gives.

    `splits_words` says that the chain's last scanner divides words further. A token whose id is `unspelled` is spelled
    as the text that it covers.
    """
    cdef array.array ids = new_array("I"), spans = new_array("I"), words = new_array("I")
    cdef dict spellings = {}
    cdef Workspace work = engine.take()
    try:
        work.widths, work.width_count, work.splits_words, work.word = &widths[0], widths.shape[0], splits_words, 0
        for part, token in parts:
            text, origins, base = part
            if token is not None:
                spellings[len(ids)] = text
                ids.append(token)
                spans.extend(part.offsets(0, len(text)))
                words.append(work.word)
                work.word += 1
                continue
            run_parts(work, chain, [text])
            if work.count:
                count_characters(work, text)
                spell_unknown(work, text, unspelled, spellings, len(ids))
                move_to_origins(work, origins, base)
                array.extend_buffer(ids, <char *>work.ids.data, work.count)
                array.extend_buffer(spans, <char *>work.spans.data, 2 * work.count)
                array.extend_buffer(words, <char *>work.words.data, work.count)
    finally:
        engine.give_back(work)
    return ids, spans, words, spellings


cdef void count_characters(Workspace work, str text) noexcept:
    """Turn each span of bytes into the characters that it touches."""
    if PyUnicode_IS_ASCII(text):
        return
    cdef Span *spans = <Span *>work.spans.data
    cdef Cursor starts = Cursor(<uint8_t *>work.text.data, len(text), 0, 0), stops
    cdef size_t i
    find_continuation(&starts)
    stops = starts
    for i in range(work.count):
        spans[i] = Span(chars_before(&starts, spans[i].start + 1) - 1, chars_before(&stops, spans[i].stop))


cdef inline uint32_t chars_before(Cursor *cursor, uint32_t byte) noexcept:
    while cursor.next < byte:
        cursor.passed += 1
        cursor.next += 1
        find_continuation(cursor)
    return byte - cursor.passed


cdef inline void find_continuation(Cursor *cursor) noexcept:
    """Zeros follow the text, which has ended once as many bytes as it has characters were not continuations."""
    cdef uint64_t word
    while cursor.next - cursor.passed <= cursor.length:
        word = load(cursor.text + cursor.next)
        word &= ~(word << 1) & 0x8080808080808080ULL
        if word:
            cursor.next += lowest_bit(word) // 8
            return
        cursor.next += 8
    cursor.next = 0xFFFFFFFFU


cdef int spell_unknown(Workspace work, str text, uint32_t unspelled, dict spellings, size_t first) except -1:
    cdef const Span *spans = <Span *>work.spans.data
    cdef size_t i
    for i in range(work.count):
        if (<uint32_t *>work.ids.data)[i] == unspelled:
            spellings[first + i] = text[spans[i].start : spans[i].stop]
    return 0


cdef int move_to_origins(Workspace work, origins, uint32_t base) except -1:
    """Do for each span what `Traced.offsets` does."""
    cdef Span *spans = <Span *>work.spans.data
    cdef const int64_t[::1] indices
    cdef uint32_t last = len(origins) - 1
    cdef size_t i
    if isinstance(origins, range):
        base += <uint32_t>origins.start
        for i in range(work.count):
            spans[i] = Span(base + spans[i].start, base + spans[i].stop)
        return 0
    indices = new_array("q", origins) if isinstance(origins, list) else origins
    for i in range(work.count):
        spans[i].start = base + max(indices[min(spans[i].start, last)], 0)
        spans[i].stop = base + indices[min(spans[i].stop - 1, last)] + 1
    return 0
