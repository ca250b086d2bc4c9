# The known patterns, 64 bytes at a time, for ASCII. A window opens at the start of a piece, and bit i of each mask
# describes its byte i. So `x << 1` is "follows an x", `x >> 1` is "precedes an x", and the result marks where pieces
# start. The bit after the last byte is set too if the text ends there.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport Span, highest_bit, lowest_bit
from streamtok.encode.splitters._rules cimport BATCH, DEEPSEEK, GPT2, O200K, WINDOW, WORDS, Pieces, Rules, Text


cdef extern from "masks.h" nogil:
    ctypedef struct ByteClasses:
        uint64_t high, visible, letter, upper, digit, space, white, newline, apostrophe, slash

    void classify(const uint8_t *window, ByteClasses *classes)
    const char *choose_vectors(const char *wanted)


cdef struct Masks:
    uint64_t known  # The bytes before the end of the text and before the first one that is not plain ASCII.
    uint64_t end  # The bit after those, if the text ends there.
    uint64_t letter
    uint64_t digit
    uint64_t white
    uint64_t sign
    ByteClasses all  # Of all 64 bytes, known or not.


cdef inline uint32_t scan_windows(const Rules *rules, const Text *text, uint32_t at, Pieces *pieces) noexcept nogil:
    """Add pieces until there are BATCH of them or a window settles none, and return where the last one ends."""
    cdef Span *out = pieces.spans + pieces.count
    cdef uint64_t starts, stops
    cdef uint32_t window
    cdef Masks m
    while at < text.stop and out < pieces.spans + BATCH:
        window = at
        read_masks(rules, text, window, &m)
        if rules.family == WORDS:
            stops = word_edges(rules, &m, &starts)
            while stops:
                at = window + lowest_bit(stops)
                out[0] = Span(window + lowest_bit(starts), at)
                out, starts, stops = out + 1, starts & (starts - 1), stops & (stops - 1)
        else:
            stops = settled_starts(rules, &m, text, window)
            while stops:
                out[0] = Span(at, window + lowest_bit(stops))
                at, out, stops = out.stop, out + 1, stops & (stops - 1)
        if at == window:
            break
    pieces.count = out - pieces.spans
    return at


cdef inline void read_masks(const Rules *rules, const Text *text, uint32_t at, Masks *m) noexcept nogil:
    classify(text.bytes + at, &m.all)
    cdef uint64_t unknown = ~(m.all.visible | m.all.white) if rules.family == DEEPSEEK else m.all.high
    cdef uint32_t size = lowest_bit(unknown | 1ULL << min(text.stop - at, <uint32_t>WINDOW - 1))
    m.known, m.end = below(size), <uint64_t>(at + size == text.stop) << size
    m.letter, m.digit, m.white = m.all.letter & m.known, m.all.digit & m.known, m.all.white & m.known
    m.sign = m.known & ~(m.letter | m.digit | m.white)


cdef inline uint64_t run_starts(uint64_t runs) noexcept nogil:
    return runs & ~(runs << 1)


cdef inline uint64_t rest_of_runs(uint64_t runs, uint64_t seeds) noexcept nogil:
    """Each run from its first seed on: the carry of an addition ripples to the end of a run of ones."""
    return (((runs + seeds) ^ runs) | seeds) & runs


cdef inline uint64_t below(uint32_t bit) noexcept nogil:
    return (1ULL << bit) - 1


cdef inline uint64_t word_edges(const Rules *rules, const Masks *m, uint64_t *starts) noexcept nogil:
    """Where the words and the lone signs start, and, as the result, where those that are settled stop."""
    cdef uint64_t signs = m.sign & m.all.visible if rules.lone_signs else 0
    cdef uint64_t words = m.known & ~m.white & ~signs
    starts[0] = signs | run_starts(words)
    return signs << 1 | (words << 1) & ~words & (m.known | m.end)


cdef inline uint64_t settled_starts(const Rules *rules, const Masks *m, const Text *text, uint32_t at) noexcept nogil:
    """The starts in this window that no later byte can change, without the window's own start."""
    cdef uint64_t starts
    if rules.family == GPT2:
        starts = gpt2_starts(rules, m, text, at)
    else:
        starts = line_aware_starts(rules, m, text, at)
    if m.end and not rules.whole_trailing_space:
        return (starts & m.known | m.end) & ~1ULL
    # How white space splits depends on what ends it, so nothing after the last visible character is settled.
    return starts & below(highest_bit(m.known & ~m.white | 1) + 1) & ~1ULL


cdef inline uint64_t gpt2_starts(const Rules *rules, const Masks *m, const Text *text, uint32_t at) noexcept nogil:
    cdef uint64_t lone_digits = m.digit if rules.max_digits == 1 else 0
    cdef uint64_t runs = run_starts(m.letter) | run_starts(m.digit & ~lone_digits) | run_starts(m.sign)
    cdef uint64_t starts = (runs & ~(m.all.space << 1)) | lone_digits | run_starts(m.white) | (m.white & (runs >> 1))
    return with_contractions(starts, starts & m.all.apostrophe, False, text, at)


cdef inline uint64_t line_aware_starts(
    const Rules *rules, const Masks *m, const Text *text, uint32_t at
) noexcept nogil:
    cdef uint64_t newline = m.all.newline & m.known
    cdef uint64_t trailing = newline | (m.all.slash & m.known) if rules.slashes else newline
    cdef uint64_t tails = rest_of_runs(trailing, newline & (m.sign << 1))  # What a run of signs takes with it.
    cdef uint64_t blank = m.white & ~newline
    cdef uint64_t signs = run_starts(m.sign & ~tails) & ~(m.all.space << 1)
    cdef uint64_t words = run_starts(m.letter) & ~((signs | blank) << 1)
    cdef uint64_t ends = m.digit if rules.family == DEEPSEEK else 0
    cdef uint64_t last_blanks = blank & ((m.known & ~m.white & ~ends) >> 1)
    cdef uint64_t starts = signs | words | last_blanks | run_starts(m.white & ~tails)
    cdef uint64_t apostrophes = m.all.apostrophe & m.known if rules.contractions else 0
    starts |= indents(blank, newline) | number_starts(m.digit, rules.max_digits)
    if rules.family != O200K:
        return with_contractions(starts, signs & apostrophes, True, text, at)
    starts |= m.all.upper & ((m.letter & ~m.all.upper) << 1)
    return with_suffixes(starts, apostrophes & (m.letter << 1), text, at)


cdef inline uint64_t indents(uint64_t blank, uint64_t newline) noexcept nogil:
    """The starts of the runs of blanks that follow a newline and that no newline ends."""
    cdef uint64_t starts = blank & (newline << 1)
    cdef uint64_t blank_lines = (blank + starts) & newline
    while blank_lines:
        starts &= ~(1ULL << highest_bit(starts & below(lowest_bit(blank_lines))))
        blank_lines &= blank_lines - 1
    return starts


cdef inline uint64_t number_starts(uint64_t digit, uint32_t max_digits) noexcept nogil:
    """The starts of groups of one digit or of three."""
    cdef uint64_t starts = run_starts(digit), groups = starts
    cdef uint64_t fourths = digit & (digit << 1) & (digit << 2) & (digit << 3)
    if max_digits == 1:
        return digit
    while groups:
        groups = (groups << 3) & fourths
        starts |= groups
    return starts


cdef inline uint64_t with_contractions(
    uint64_t starts, uint64_t apostrophes, bint any_case, const Text *text, uint32_t at
) noexcept nogil:
    """Make a piece of each contraction."""
    cdef uint64_t bit
    cdef uint32_t size
    while apostrophes:
        bit = 1ULL << lowest_bit(apostrophes)
        size = contraction_size(text, at + lowest_bit(apostrophes), any_case)
        if size:
            starts = (starts & ~(bit << 1)) | (bit << size)
        apostrophes ^= bit
    return starts


cdef inline uint64_t with_suffixes(uint64_t starts, uint64_t apostrophes, const Text *text, uint32_t at) noexcept nogil:
    """Let each word take one contraction with it."""
    cdef uint64_t bit
    cdef uint32_t size
    while apostrophes:
        bit = 1ULL << lowest_bit(apostrophes)
        size = contraction_size(text, at + lowest_bit(apostrophes), True)
        starts = (starts & ~((bit << size) - bit)) | (bit << size)
        apostrophes &= ~(bit | (bit << size))
    return starts


cdef inline uint32_t contraction_size(const Text *text, uint32_t at, bint any_case) noexcept nogil:
    """The bytes in the `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll` or `'d` at `at`, or 0."""
    cdef uint8_t fold = 0x20 if any_case else 0
    cdef uint8_t first = text.bytes[at + 1] | fold, second = text.bytes[at + 2] | fold
    if text.bytes[at] != c"'" or at + 2 > text.stop:
        return 0
    if first in b"stmd":
        return 2
    if at + 3 > text.stop:
        return 0
    if first in b"rv" and second == c"e" or first == second == c"l":
        return 3
    return 3 * (any_case and text.bytes[at + 1] == 0xC5 and text.bytes[at + 2] == 0xBF)  # The long s folds to s.
