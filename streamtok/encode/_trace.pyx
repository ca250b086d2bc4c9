"""This kernel encodes a text and notes, for each token, the characters that it came from and the word that it is in.

The workspace gives each token's bytes within a string that is ready for the scanners. Here those become characters of
that string, and then, through the string's origins, characters of the caller's text.
"""

from cpython cimport array
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamtok.encode._basics cimport Span, lowest_bit
from streamtok.encode._cache cimport load
from streamtok.encode._engine cimport TEXT, TOKEN, Chain, Engine, Part, Task, ids_before, run_text, stands_alone
from streamtok.encode._parts cimport Preparer
from streamtok.encode._text cimport PyUnicode_IS_ASCII, chars_of, no_marks, write_marked
from streamtok.encode._veto cimport Veto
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
            run_text(work, chain, chars_of(text), no_marks())
            if work.count:
                if not PyUnicode_IS_ASCII(text):
                    count_characters(work, len(text), <Span *>work.spans.data, work.count)
                spell_unknown(work, text, unspelled, spellings, len(ids))
                move_to_origins(work, origins, base)
                array.extend_buffer(ids, <char *>work.ids.data, work.count)
                array.extend_buffer(spans, <char *>work.spans.data, 2 * work.count)
                array.extend_buffer(words, <char *>work.words.data, work.count)
    finally:
        engine.give_back(work)
    return ids, spans, words, spellings


def place_tokens(Preparer preparer not None, bytes widths not None, Veto veto not None, bint continues, salt):
    """The ids of a veto's text and their spans, or None if a stage has changed the text.

    This costs little more than the ids, since it finds those as usual and then lays them along each part.
    """
    cdef Task task
    cdef const Part *part
    cdef Span *laid
    cdef array.array ids = new_array("I"), spans
    cdef size_t i, first, count
    cdef Workspace work = preparer.engine.take()
    try:
        _sources = preparer.run(work, &task, veto.text, continues, veto, salt)
        if not task.keeps_places:
            return None
        if work.count:
            array.extend_buffer(ids, <char *>work.ids.data, work.count)
        spans = array.clone(ids, 2 * len(ids), False)
        work.widths, work.width_count, work.splits_words = widths, len(widths) + 1, False
        for i in range(task.count):
            part, first = <Part *>task.parts.data + i, ids_before(&task, i, len(ids))
            if part.kind == TEXT and not stands_alone(&task, i):
                return None
            count, laid = ids_before(&task, i + 1, len(ids)) - first, <Span *>spans.data.as_uints + first
            if part.kind == TOKEN:
                laid[0] = part.source
            elif count and not lay_out(work, preparer.chain, part, ids.data.as_uints + first, laid, count):
                return None
        return ids, spans
    finally:
        preparer.engine.give_back(work)


cdef int lay_out(
    Workspace work, Chain chain, const Part *part, const uint32_t *ids, Span *spans, size_t count
) except -1:
    """Fill in the spans of a text's tokens. Where their widths do not add up to it, it is encoded once more."""
    cdef Py_ssize_t size = write_marked(part.chars, part.marks, &work.text, 0, &work.scratch)
    cdef uint32_t length = part.chars.length + part.marks.is_prefixed, first = part.source.start
    cdef const uint8_t *widths = work.widths
    cdef uint32_t at = 0, last = work.width_count - 1, width
    cdef bint all_known = True
    cdef size_t i
    for i in range(count):
        width = widths[min(ids[i], last)]
        spans[i] = Span(at, at + width)
        at, all_known = at + width, all_known & (width != 0)
    if at != size or not all_known:
        run_text(work, chain, part.chars, part.marks)
        if work.count != count:  # Only damaged tables give another count.
            return False
        memcpy(spans, work.spans.data, count * sizeof(Span))
    if size != length:
        count_characters(work, length, spans, count)
    for i in range(count if part.marks.is_prefixed else 0):  # A prefix has the place of the first character.
        spans[i] = Span(max(spans[i].start, 1U) - 1, max(spans[i].stop, 2U) - 1)
    for i in range(count):
        spans[i] = Span(first + spans[i].start, first + spans[i].stop)
    return True


def find_tokens(array.array spans not None, array.array extents not None):
    """For each start and stop of `extents`, the start and stop of the tokens that overlap those characters."""
    if spans.ob_descr.typecode != c"I" or extents.ob_descr.typecode != c"I":
        raise TypeError("spans and extents come in arrays of type 'I'")
    cdef array.array found = array.clone(extents, len(extents), True)
    cdef const Span *wanted = <Span *>extents.data.as_uints
    cdef Py_ssize_t i, count = len(spans) // 2, first, last
    for i in range(len(extents) // 2):
        first = last = count_below(spans.data.as_uints + 1, count, wanted[i].start + 1ULL)
        if wanted[i].stop > wanted[i].start:
            last = max(count_below(spans.data.as_uints, count, wanted[i].stop), first)
        (<Span *>found.data.as_uints)[i] = Span(first, last)
    return found


cdef inline Py_ssize_t count_below(const uint32_t *edges, Py_ssize_t count, uint64_t limit) noexcept:
    """How many of `count` rising numbers, which lie at every other place, are below the limit."""
    cdef Py_ssize_t low = 0, half
    while count > 1:
        half = count // 2
        low, count = low + half * (edges[2 * (low + half)] < limit), count - half
    return low + (count and edges[2 * low] < limit)


cdef void count_characters(Workspace work, uint32_t length, Span *spans, size_t count) noexcept:
    """Turn each span of bytes of the workspace's text into the characters that it touches."""
    cdef Cursor starts = Cursor(<uint8_t *>work.text.data, length, 0, 0), stops
    cdef size_t i
    find_continuation(&starts)
    stops = starts
    for i in range(count):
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
