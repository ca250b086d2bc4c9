# What the scanners share. A scanner starts at the start of a piece and keeps no state, so it can stop after any piece.

from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport Span, read_char

cdef enum Family:
    GPT2, CL100K, O200K, DEEPSEEK, NUMBERS, WORDS, WORD_RUNS, MARKER, UNITS

cdef enum:
    # The classes of `unicode.classes()`, as bits so that a set of them is one number.
    OTHER = 1 << 0
    UPPER = 1 << 1
    LOWER = 1 << 2
    CASELESS = 1 << 3
    MARK = 1 << 4
    NUMBER = 1 << 5
    PUNCTUATION = 1 << 6
    SYMBOL = 1 << 7
    BLANK = 1 << 8
    NEWLINE = 1 << 9
    END = 1 << 10
    LETTER = UPPER | LOWER | CASELESS
    WHITE = BLANK | NEWLINE
    SIGN = OTHER | MARK | PUNCTUATION | SYMBOL

    # Its flags.
    IS_PUNCTUATION = 0x10
    IS_NUMERIC = 0x20
    IS_WORD = 0x40
    IS_SPACE = 0x80

    BATCH = 512
    WINDOW = 64


cdef struct Rules:
    Family family
    const uint8_t *classes
    uint32_t max_digits
    uint32_t letters  # The classes that words are made of.
    bint contractions
    bint whole_trailing_space
    uint8_t isolated  # A flag: WORDS gives each such character a piece, and NUMBERS takes them for the digits.
    uint32_t marker
    const uint8_t *joins
    const uint8_t *among_cjk  # DEEPSEEK's classes within a run of Han and kana, and between such runs and numbers.
    const uint8_t *among_others


cdef struct Text:
    const uint8_t *bytes
    uint32_t stop
    const uint8_t *classes


cdef struct Pieces:
    uint32_t count
    Span spans[BATCH + WINDOW]  # A scanner stops at BATCH pieces, but finishes its window.


cdef inline void add_piece(Pieces *pieces, uint32_t start, uint32_t stop) noexcept nogil:
    pieces.spans[pieces.count] = Span(start, stop)
    pieces.count += 1


cdef inline uint32_t read_class(const Text *text, uint32_t *at) noexcept nogil:
    """The class of the character at `at`, which moves past it."""
    return 1 << (text.classes[read_char(text.bytes, at)] & 0x0F) if at[0] < text.stop else END


cdef inline uint32_t class_at(const Text *text, uint32_t at) noexcept nogil:
    return read_class(text, &at)


cdef inline uint32_t skip(const Text *text, uint32_t at, uint32_t classes) noexcept nogil:
    """The end of the run of these classes."""
    cdef uint32_t after = at
    while read_class(text, &after) & classes:
        at = after
    return at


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
