"""Split text into pieces without a regex engine."""

cimport cython
from cpython.unicode cimport PyUnicode_Substring
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport Buffer, Span, is_continuation, lowest_bit, read_char, release
from streamtok.encode._text cimport copy_utf8, count_chars
from streamtok.encode.splitters._pieces cimport cl100k_piece, deepseek_piece, gpt2_piece, o200k_piece
from streamtok.encode.splitters._rules cimport (
    BATCH, CL100K, DEEPSEEK, END, GPT2, IS_SPACE, IS_WORD, LETTER, MARK, MARKER, NUMBER, NUMBERS, O200K, UNITS, WINDOW,
    WORD_RUNS, WORDS, Family, Pieces, Rules, Text, add_piece,
)
from streamtok.encode.splitters._windows cimport mask_between, window_starts

from streamtok import unicode

FAMILIES = {
    "gpt2": GPT2, "cl100k": CL100K, "o200k": O200K, "deepseek": DEEPSEEK, "numbers": NUMBERS, "words": WORDS,
    "word runs": WORD_RUNS, "marker": MARKER, "units": UNITS,
}
CJK_RANGES = (slice(0x3040, 0x3100), slice(0x4E00, 0x9FA6))


def fenced_classes():
    """The two tables of `deepseek_piece`."""
    end = lowest_bit(END)
    plain = bytes(end if flags & 0x0F == unicode.NUMBER else flags & 0x0F for flags in range(256))
    cjk, others = bytearray([end]) * unicode.CODE_POINTS, bytearray(unicode.classes().translate(plain))
    for codes in CJK_RANGES:
        cjk[codes], others[codes] = others[codes], cjk[codes]
    return cjk, others


@cython.final
cdef class Scanner:
    """One family of splitters with its options, which the stub explains."""

    def __cinit__(
        self, str family, *, uint32_t max_digits=0, bint contractions=False, bint marks_are_letters=False,
        bint whole_trailing_space=False, uint8_t isolated=0, Py_UCS4 marker=0, bytes joins not None=b"",
    ):
        self.classes, self.joins = unicode.classes(), joins
        if len(self.classes) != 0x110000 or len(joins) != (256 * 256 if family == "units" else 0):
            raise ValueError("a scanner's tables are damaged")
        if FAMILIES[family] in (CL100K, O200K, DEEPSEEK) and max_digits not in (1, 3):
            raise ValueError(f"the {family} scanner groups digits by 1 or 3, not {max_digits}")
        self.rules = Rules(
            FAMILIES[family], self.classes, max_digits or 0xFFFFFFFF, LETTER | MARK * marks_are_letters,
            contractions, whole_trailing_space, isolated, marker, self.joins, NULL, NULL,
        )
        if family == "deepseek":
            self.fenced = fenced_classes()
            self.rules.among_cjk, self.rules.among_others = <bytearray>self.fenced[0], <bytearray>self.fenced[1]

    def spans(self, str text not None):
        """The `(start, stop)` of each piece, in characters."""
        return self.collect(text, False)

    def split(self, str text not None):
        """The pieces."""
        return self.collect(text, True)

    cdef list collect(self, str text, bint as_text):
        cdef Buffer buffer = Buffer(NULL, 0)
        cdef Pieces pieces
        cdef Span span
        cdef uint32_t at = 0, counted = 0, start, stop = 0, size, i
        cdef list result = []
        try:
            size = copy_utf8(text, &buffer, 0)
            while at < size:
                pieces.count = 0
                at = scan(&self.rules, <uint8_t *>buffer.data, at, size, &pieces)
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
    """Add the pieces from `at` on until there are BATCH of them or the text ends, and return where to go on."""
    cdef Text text = Text(bytes, stop, rules.classes)
    if rules.family in (GPT2, CL100K, O200K, DEEPSEEK):
        return scan_pattern(rules, &text, at, pieces)
    if rules.family == UNITS:
        return scan_units(rules, &text, at, pieces)
    while at < stop and pieces.count < BATCH:
        if rules.family == MARKER:
            at = scan_marked(rules, &text, at, pieces)
        elif rules.family == NUMBERS:
            at = scan_numbers(rules, &text, at, pieces)
        else:
            at = scan_word(rules, &text, at, pieces)
    return at


cdef inline uint32_t scan_pattern(const Rules *rules, const Text *text, uint32_t at, Pieces *pieces) noexcept nogil:
    cdef Family family = rules.family
    cdef Span *out = pieces.spans + pieces.count
    cdef uint64_t starts
    cdef uint32_t window, stop
    while at < text.stop and out < pieces.spans + BATCH:
        window, starts = at, 0
        if not (text.bytes[at] | text.bytes[at + 1] | text.bytes[at + 2] | text.bytes[at + 3]) & 0x80:
            starts = window_starts(rules, family, text, window)
        if not starts:
            if family == GPT2:
                stop = gpt2_piece(rules, text, at)
            elif family == CL100K:
                stop = cl100k_piece(rules, text, at)
            elif family == O200K:
                stop = o200k_piece(rules, text, at)
            else:
                stop = deepseek_piece(rules, text, at)
            out[0] = Span(at, stop)
            at, out = stop, out + 1
        while starts:
            stop = window + lowest_bit(starts)
            out[0] = Span(at, stop)
            at, out = stop, out + 1
            starts &= starts - 1
    pieces.count = out - pieces.spans
    return at


cdef uint32_t scan_units(const Rules *rules, const Text *text, uint32_t start, Pieces *pieces) noexcept nogil:
    """Split between two characters that no merge joins. Every span is written, and kept only if it ends a piece."""
    cdef uint32_t count = pieces.count, at
    cdef bint splits
    for at in range(start + 1, text.stop):
        splits = (rules.joins[text.bytes[at - 1] << 8 | text.bytes[at]] | is_continuation(text.bytes[at])) == 0
        pieces.spans[count] = Span(start, at)
        count += splits
        start = at if splits else start
        if count >= BATCH:
            pieces.count = count
            return start
    pieces.count = count
    add_piece(pieces, start, text.stop)
    return text.stop


cdef inline uint32_t scan_marked(const Rules *rules, const Text *text, uint32_t start, Pieces *pieces) noexcept nogil:
    """One piece, up to the next marker."""
    cdef uint32_t at = start, after
    read_char(text.bytes, &at)
    after = at
    while at < text.stop and read_char(text.bytes, &after) != rules.marker:
        at = after
    add_piece(pieces, start, at)
    return at


cdef inline bint is_digit(const Rules *rules, uint32_t code) noexcept nogil:
    if rules.isolated:
        return rules.classes[code] & rules.isolated != 0
    return 1 << (rules.classes[code] & 0x0F) == NUMBER


cdef inline uint32_t scan_numbers(const Rules *rules, const Text *text, uint32_t start, Pieces *pieces) noexcept nogil:
    """One piece: a run of digits, or all that lies before the next."""
    cdef uint32_t at = start, after = start, count = 0
    cdef uint64_t candidates
    while at < text.stop and count < rules.max_digits and is_digit(rules, read_char(text.bytes, &after)):
        at, count = after, count + 1
    while not count and at < text.stop:
        if text.bytes[at] < 0x80:
            candidates = mask_between(text.bytes + at, 0x80, 0xFF) | mask_between(text.bytes + at, c"0", c"9")
            at = min(at + (lowest_bit(candidates) if candidates else WINDOW), text.stop)
        after = at
        if at == text.stop or is_digit(rules, read_char(text.bytes, &after)):
            break
        at = after
    add_piece(pieces, start, at)
    return at


cdef inline uint32_t scan_word(const Rules *rules, const Text *text, uint32_t start, Pieces *pieces) noexcept nogil:
    """Drop one white space, or take one isolated character, or a run of characters that agree in their flags."""
    cdef uint8_t compared = IS_SPACE | (IS_WORD if rules.family == WORD_RUNS else rules.isolated)
    cdef uint32_t at = start, after
    cdef uint8_t flags = text.classes[read_char(text.bytes, &at)] & compared
    if flags & IS_SPACE:
        return at
    after = at
    if not flags & rules.isolated:
        while at < text.stop and text.classes[read_char(text.bytes, &after)] & compared == flags:
            at = after
    add_piece(pieces, start, at)
    return at
