# The known patterns, 64 bytes at a time, for ASCII. A window opens at the start of a piece, and bit i of each mask
# describes its byte i. So `x << 1` is "follows an x", `x >> 1` is "precedes an x", and the result marks where pieces
# start. The bit after the last byte is set too if the text ends there.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport highest_bit, lowest_bit
from streamtok.encode.splitters._rules cimport DEEPSEEK, GPT2, O200K, WINDOW, Family, Rules, Text, contraction_size


cdef extern from "masks.h" nogil:
    uint64_t mask_of(const uint8_t *window, uint8_t byte)
    uint64_t mask_between(const uint8_t *window, uint8_t low, uint8_t high)
    uint64_t mask_of_letters(const uint8_t *window)


cdef struct Masks:
    uint64_t known  # The bytes before the end of the text and before the first one that is not plain ASCII.
    uint64_t letter
    uint64_t digit
    uint64_t space
    uint64_t white
    uint64_t sign
    uint64_t apostrophe


cdef inline uint64_t run_starts(uint64_t runs) noexcept nogil:
    return runs & ~(runs << 1)


cdef inline uint64_t rest_of_runs(uint64_t runs, uint64_t seeds) noexcept nogil:
    """Each run from its first seed on: the carry of an addition ripples to the end of a run of ones."""
    return (((runs + seeds) ^ runs) | seeds) & runs


cdef inline uint64_t below(uint32_t bit) noexcept nogil:
    return (1ULL << bit) - 1


cdef inline uint64_t window_starts(const Rules *rules, Family family, const Text *text, uint32_t at) noexcept nogil:
    """The starts in this window that no later byte can change, without the window's own start."""
    cdef const uint8_t *window = text.bytes + at
    cdef uint32_t size = min(text.stop - at, <uint32_t>WINDOW - 1)
    cdef uint64_t digit = mask_between(window, c"0", c"9"), space = mask_of(window, c" ")
    cdef uint64_t white = space | mask_between(window, c"\t", c"\r")
    cdef uint64_t unknown = 1ULL << size, starts, settled
    cdef Masks m
    if family == DEEPSEEK:
        unknown |= ~(mask_between(window, c"!", c"~") | white)
    else:
        unknown |= mask_between(window, 0x80, 0xFF)
    m.known = below(lowest_bit(unknown))
    m.letter, m.digit = mask_of_letters(window) & m.known, digit & m.known
    m.space, m.white = space & m.known, white & m.known
    m.sign = m.known & ~(m.letter | m.digit | m.white)
    m.apostrophe = mask_of(window, c"'") & m.known if rules.contractions else 0
    if family == GPT2:
        starts = gpt2_starts(&m, text, at)
    else:
        starts = line_aware_starts(rules, family, &m, text, at)
    if at + lowest_bit(unknown) == text.stop and not rules.whole_trailing_space:
        return ((starts & m.known) | (1ULL << size)) & ~1ULL
    # How white space splits depends on what ends it, so nothing after the last visible character is settled.
    settled = m.known & ~m.white
    return starts & below(highest_bit(settled | 1) + 1) & ~1ULL


cdef inline uint64_t gpt2_starts(const Masks *m, const Text *text, uint32_t at) noexcept nogil:
    cdef uint64_t runs = run_starts(m.letter) | run_starts(m.digit) | run_starts(m.sign)
    cdef uint64_t starts = (runs & ~(m.space << 1)) | run_starts(m.white) | (m.white & (runs >> 1))
    return with_contractions(starts, starts & m.apostrophe, False, text, at)


cdef inline uint64_t line_aware_starts(
    const Rules *rules, Family family, const Masks *m, const Text *text, uint32_t at
) noexcept nogil:
    cdef const uint8_t *window = text.bytes + at
    cdef uint64_t newline = (mask_of(window, c"\n") | mask_of(window, c"\r")) & m.known
    cdef uint64_t trailing = newline | (mask_of(window, c"/") & m.known) if family == O200K else newline
    cdef uint64_t tails = rest_of_runs(trailing, newline & (m.sign << 1))  # What a run of signs takes with it.
    cdef uint64_t blank = m.white & ~newline
    cdef uint64_t signs = run_starts(m.sign & ~tails) & ~(m.space << 1)
    cdef uint64_t words = run_starts(m.letter) & ~((signs | blank) << 1)
    cdef uint64_t ends = m.digit if family == DEEPSEEK else 0
    cdef uint64_t last_blanks = blank & ((m.known & ~m.white & ~ends) >> 1)
    cdef uint64_t starts = signs | words | last_blanks | run_starts(m.white & ~tails)
    cdef uint64_t upper
    starts |= indents(blank, newline) | number_starts(m.digit, rules.max_digits)
    if family != O200K:
        return with_contractions(starts, signs & m.apostrophe, True, text, at)
    upper = mask_between(window, c"A", c"Z")
    starts |= upper & ((m.letter & ~upper) << 1)
    return with_suffixes(starts, m.apostrophe & (m.letter << 1), text, at)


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
