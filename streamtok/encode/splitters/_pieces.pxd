# The known patterns, one piece at a time, for any text. Each function returns the end of the piece that starts at
# `start`, and tries the pattern's alternatives in the pattern's order. `known.py` has the patterns.

from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport read_char
from streamtok.encode.splitters._rules cimport (
    BLANK, CASELESS, END, LETTER, LOWER, MARK, NEWLINE, NUMBER, OTHER, PUNCTUATION, SIGN, SYMBOL, UPPER, WHITE,
    Rules, Text, class_at, contraction_size, read_class, skip,
)


cdef inline uint32_t end_of_spaces(const Rules *rules, const Text *text, uint32_t start, bint lines) noexcept nogil:
    r"""`\s*[\r\n]+` if `lines`, then `\s+(?!\S)|\s+`."""
    cdef uint32_t at = start, after = start, last = start, line_end = 0
    cdef uint32_t kind = read_class(text, &after)
    while kind & WHITE:
        last, at = at, after
        if kind == NEWLINE:
            line_end = at
        kind = read_class(text, &after)
    if lines and line_end and not (kind == END and rules.whole_trailing_space):
        return line_end
    return at if kind == END or last == start else last


cdef inline uint32_t end_of_number(const Rules *rules, const Text *text, uint32_t at) noexcept nogil:
    cdef uint32_t after = at, count = 0
    while count < rules.max_digits and read_class(text, &after) == NUMBER:
        at, count = after, count + 1
    return at


cdef inline uint32_t end_of_signs(const Text *text, uint32_t start, uint32_t signs, bint slashes) noexcept nogil:
    r"""` ?[signs]+[\r\n]*`, or 0 if that does not match."""
    cdef uint32_t first = start + (text.bytes[start] == c" ")
    cdef uint32_t at = skip(text, first, signs)
    if at == first:
        return 0
    while at < text.stop and text.bytes[at] < 0x80:
        if class_at(text, at) != NEWLINE and not (slashes and text.bytes[at] == c"/"):
            break
        at += 1
    return at


cdef inline uint32_t gpt2_piece(const Rules *rules, const Text *text, uint32_t start) noexcept nogil:
    cdef uint32_t at = start + (text.bytes[start] == c" "), size = contraction_size(text, start, False)
    cdef uint32_t kind = read_class(text, &at)
    if size:
        return start + size
    if kind & (WHITE | END):
        return end_of_spaces(rules, text, start, False)
    return skip(text, at, LETTER if kind & LETTER else NUMBER if kind == NUMBER else SIGN)


cdef inline uint32_t cl100k_piece(const Rules *rules, const Text *text, uint32_t start) noexcept nogil:
    cdef uint32_t second = start, stop
    cdef uint32_t kind = read_class(text, &second)
    if kind == NUMBER:
        return end_of_number(rules, text, start)
    if text.bytes[start] == c"'" and contraction_size(text, start, True):
        return start + contraction_size(text, start, True)
    if kind != NEWLINE:
        stop = skip(text, second, rules.letters)
        if stop > second or kind & rules.letters:
            return stop
    return end_of_signs(text, start, SIGN & ~rules.letters, False) or end_of_spaces(rules, text, start, True)


cdef inline uint32_t end_of_cased_word(const Text *text, uint32_t start, bint may_end_upper) noexcept nogil:
    """`UPPER*LOWER+`, else `UPPER+` if allowed, else 0. Caseless letters and marks count as both."""
    cdef uint32_t at = start, after = start, caseless_end = 0
    cdef uint32_t kind = read_class(text, &after)
    while kind & (UPPER | CASELESS | MARK):
        at = after
        if kind != UPPER:
            caseless_end = at
        kind = read_class(text, &after)
    if kind == LOWER:
        return skip(text, after, LOWER | CASELESS | MARK)
    return caseless_end or (at if may_end_upper and at > start else 0)


cdef inline uint32_t o200k_piece(const Rules *rules, const Text *text, uint32_t start) noexcept nogil:
    cdef uint32_t second = start, stop = 0
    cdef uint32_t kind = read_class(text, &second)
    if kind == NUMBER:
        return end_of_number(rules, text, start)
    if kind & LETTER:
        stop = end_of_cased_word(text, start, True)
    elif kind == MARK:  # A mark is the prefix if the first alternative then matches, and else a word itself.
        stop = end_of_cased_word(text, second, False) or second
    elif kind != NEWLINE:
        stop = end_of_cased_word(text, second, True)
    if stop:
        return stop + contraction_size(text, stop, True) if rules.contractions else stop
    return end_of_signs(text, start, SIGN, True) or end_of_spaces(rules, text, start, True)


cdef inline bint is_ascii_letter(const Text *text, uint32_t at) noexcept nogil:
    return at < text.stop and <uint8_t>((text.bytes[at] | 0x20) - c"a") < 26


cdef inline uint32_t deepseek_piece(const Rules *rules, const Text *text, uint32_t start) noexcept nogil:
    """DeepSeek sets numbers apart, then runs of Han and kana, and runs its last pattern on each part alone.

    One pass does all three, with tables in which whatever belongs to another kind of part reads as the END.
    """
    cdef uint32_t at = start
    cdef uint32_t code = read_char(text.bytes, &at)
    cdef Text part = Text(text.bytes, text.stop, rules.among_others)
    if 1 << part.classes[code] == END:
        part.classes = rules.among_cjk
        if 1 << part.classes[code] == END:
            return end_of_number(rules, text, start)
    return deepseek_last_piece(rules, &part, start)


cdef inline uint32_t deepseek_last_piece(const Rules *rules, const Text *text, uint32_t start) noexcept nogil:
    cdef uint32_t at = start, after
    cdef uint32_t kind = read_class(text, &at)
    if text.bytes[start] < 0x80 and kind & (PUNCTUATION | SYMBOL) and is_ascii_letter(text, at):
        while is_ascii_letter(text, at):
            at += 1
        return at
    if kind & (LETTER | MARK) or kind & (OTHER | BLANK) and class_at(text, at) & (LETTER | MARK):
        return skip(text, at, LETTER | MARK)
    if kind == OTHER:  # The pattern matches none of these, so they gather up to the next match.
        after = at
        while read_class(text, &after) == OTHER and not class_at(text, after) & (LETTER | MARK):
            at = after
        return at
    return end_of_signs(text, start, PUNCTUATION | SYMBOL, False) or end_of_spaces(rules, text, start, True)
