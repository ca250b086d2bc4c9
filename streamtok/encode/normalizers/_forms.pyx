"""The four normal forms of Unicode (UAX #15).

`checks` has a byte a character: its combining class, or UNSURE if it may change or compose with what precedes it.
Text whose marks are in order and that has nothing UNSURE is normal. Elsewhere, only the stretch between the nearest
characters whose check is 0 is decomposed, sorted and composed.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from streamtok.encode._basics cimport LONG_TEXT
from streamtok.encode.normalizers._output cimport (
    Output, PyUnicode_IS_ASCII, Text, append, char_at, copy, new_output, release, reserve, result, unit,
    view, weights_to_origins,
)

from streamtok import unicode

cdef enum:
    TABLE_SIZE = 0x30000  # No later character takes part in normalization.
    UNSURE = 255
    BLOCK = 32
    FEW_MARKS = 16
    SYLLABLE = 0xAC00
    LEAD = 0x1100
    VOWEL = 0x1161
    TRAIL = 0x11A7  # The first trailing consonant is the one after it.
    LEADS = 19
    VOWELS = 21
    TRAILS = 28
    SYLLABLES = LEADS * VOWELS * TRAILS


cdef class Form:
    """One normal form, by its name."""

    cdef bytes check_table, combining_table
    cdef const uint8_t* checks
    cdef const uint8_t* combining
    cdef const uint32_t[::1] decompositions  # Rows: a character, a length, and that many characters.
    cdef const uint32_t[::1] compositions  # Sorted rows: two characters and their composite.
    cdef uint16_t* rows  # For each character, the index of its row's length, or 0.
    cdef uint32_t first_suspect
    cdef bint composes

    def __cinit__(self, str name, bint version_2):
        cdef Py_ssize_t i = 0
        self.composes = name.endswith("C")
        self.checks = self.check_table = unicode.byte_table(f"{name} checks", version_2)
        self.combining = self.combining_table = unicode.byte_table("combining", version_2)
        self.decompositions = unicode.table(name.replace("C", "D"), version_2)
        self.compositions = unicode.table("compositions", version_2)
        self.rows = <uint16_t*>calloc(TABLE_SIZE, sizeof(uint16_t))
        if self.rows == NULL:
            raise MemoryError
        while i < self.decompositions.shape[0]:
            self.rows[self.decompositions[i]] = i + 1
            i += 2 + self.decompositions[i + 1]
        while self.checks[self.first_suspect] == 0:
            self.first_suspect += 1

    def __dealloc__(self):
        free(self.rows)

    def apply(self, str text not None, continues=False):
        return text if PyUnicode_IS_ASCII(text) else self.run(text, False)

    def trace(self, str text, continues=False):
        return self.run(text, True)

    def find_change(self, str text not None, size_t start):
        """The text from `start` to the index that this returns is normal, and so is any part of it."""
        return len(text) if PyUnicode_IS_ASCII(text) else self.find_suspect(view(text), min(start, <size_t>len(text)))

    def separates(self, before, after):
        cdef Output out = new_output(False)
        try:
            self.decompose(ord(after), &out)
            return look_up(self.checks, out.chars[0]) == 0
        finally:
            release(&out)

    cdef object run(self, str string, bint tracing):
        cdef Text text = view(string)
        cdef Output out = new_output(tracing), stretch = new_output(True)
        try:
            if text.length < LONG_TEXT:
                self.normalize(text, &stretch, &out)
            else:
                with nogil:
                    self.normalize(text, &stretch, &out)
            if out.length:
                return result(&out)
            return (string, range(text.length)) if tracing else string
        finally:
            release(&out)
            release(&stretch)

    cdef int normalize(self, Text text, Output* stretch, Output* out) except -1 nogil:
        """Leaves `out` empty if nothing changes."""
        cdef Py_ssize_t i, start, stop = 0, copied = 0
        while True:
            start = stop = self.find_suspect(text, stop)
            if start == text.length:
                return copy(text, copied, start, out) if copied else 0
            while start > 0 and look_up(self.checks, char_at(text, start)):
                start -= 1
            stop += 1
            while stop < text.length and look_up(self.checks, char_at(text, stop)):
                stop += 1
            stretch.length = 0
            for i in range(start, stop):
                self.decompose(char_at(text, i), stretch)
            self.sort_marks(stretch)
            if self.composes:
                self.compose(stretch)
            weights_to_origins(stretch.origins, stretch.length, start)
            if differs(stretch, text, start, stop):
                copy(text, copied, start, out)
                for i in range(stretch.length):
                    append(out, stretch.chars[i], stretch.origins[i])
                copied = stop

    cdef Py_ssize_t find_suspect(self, Text text, Py_ssize_t start) noexcept nogil:
        if text.width == 1:
            return scan(<const uint8_t*>text.data, start, text.length, self.checks, self.first_suspect)
        if text.width == 2:
            return scan(<const uint16_t*>text.data, start, text.length, self.checks, self.first_suspect)
        return scan(<const uint32_t*>text.data, start, text.length, self.checks, self.first_suspect)

    cdef int decompose(self, uint32_t code, Output* out) except -1 nogil:
        """Append the parts of a character, with weights in the place of origins."""
        cdef uint32_t i, syllable = code - SYLLABLE, row = self.rows[code] if code < TABLE_SIZE else 0
        if syllable < SYLLABLES:
            append(out, LEAD + syllable // (VOWELS * TRAILS), 1)
            append(out, VOWEL + syllable // TRAILS % VOWELS, 0)
            return append(out, TRAIL + syllable % TRAILS, 0) if syllable % TRAILS else 0
        if row == 0:
            return append(out, code, 1)
        for i in range(self.decompositions[row]):
            append(out, self.decompositions[row + 1 + i], i == 0)
        return 0

    cdef int sort_marks(self, Output* out) except -1 nogil:
        cdef Py_ssize_t stop, start = 0
        for stop in range(out.length + 1):
            if stop == out.length or look_up(self.combining, out.chars[stop]) == 0:
                if stop - start > FEW_MARKS:
                    counting_sort(out, start, stop, self.combining)
                else:
                    insertion_sort(out, start, stop, self.combining)
                start = stop + 1
        return 0

    cdef void compose(self, Output* out) noexcept nogil:
        cdef Py_ssize_t i, kept = 0, starter = -1
        cdef uint32_t code, composite
        cdef uint8_t rank, last_rank = 0
        for i in range(out.length):
            code = out.chars[i]
            rank = look_up(self.combining, code)
            if starter >= 0 and (starter == kept - 1 or last_rank < rank) and look_up(self.checks, code) == UNSURE:
                composite = self.composite(out.chars[starter], code)
                if composite:
                    out.chars[starter] = composite
                    out.origins[starter] += out.origins[i]
                    continue
            if rank == 0:
                starter = kept
            out.chars[kept], out.origins[kept], last_rank = code, out.origins[i], rank
            kept += 1
        out.length = kept

    cdef uint32_t composite(self, uint32_t first, uint32_t second) noexcept nogil:
        cdef uint32_t lead = first - LEAD, vowel = second - VOWEL, syllable = first - SYLLABLE
        cdef Py_ssize_t middle, low = 0, high = self.compositions.shape[0] // 3
        cdef const uint32_t* row
        if lead < LEADS and vowel < VOWELS:
            return SYLLABLE + (lead * VOWELS + vowel) * TRAILS
        if syllable < SYLLABLES and syllable % TRAILS == 0 and TRAIL < second < TRAIL + TRAILS:
            return first + second - TRAIL
        while low < high:
            middle = (low + high) // 2
            row = &self.compositions[3 * middle]
            if row[0] == first and row[1] == second:
                return row[2]
            if row[0] < first or (row[0] == first and row[1] < second):
                low = middle + 1
            else:
                high = middle
        return 0


cdef inline uint8_t look_up(const uint8_t* table, uint32_t code) noexcept nogil:
    return table[code] if code < TABLE_SIZE else 0


cdef Py_ssize_t scan(
    const unit* chars, Py_ssize_t i, Py_ssize_t length, const uint8_t* checks, uint32_t first_suspect
) noexcept nogil:
    """The index of the first character from `i` on that fails the quick check, or `length`."""
    cdef Py_ssize_t k
    cdef uint8_t check, last = 0
    cdef unit bits
    cdef const unit* block
    while i < length:
        if length >= BLOCK:
            # Two loops without branches clear most blocks. The compiler vectorizes the first.
            block = chars + min(i, length - BLOCK)
            bits = 0
            for k in range(BLOCK):
                bits |= block[k]
            check = 0
            if bits >= first_suspect:
                for k in range(BLOCK):
                    check |= look_up(checks, block[k])
            if check == 0:
                i, last = i + BLOCK, 0
                continue
        for k in range(i, min(i + BLOCK, length)):
            check = look_up(checks, chars[k])
            if (check == UNSURE) | (<uint8_t>(check - 1) < last - 1):
                return k
            last = check
        i += BLOCK
    return length


cdef void insertion_sort(Output* out, Py_ssize_t start, Py_ssize_t stop, const uint8_t* ranks) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(start + 1, stop):
        k = i
        while k > start and ranks[out.chars[k - 1]] > ranks[out.chars[k]]:
            out.chars[k - 1], out.chars[k] = out.chars[k], out.chars[k - 1]
            out.origins[k - 1], out.origins[k] = out.origins[k], out.origins[k - 1]
            k -= 1


cdef int counting_sort(Output* out, Py_ssize_t start, Py_ssize_t stop, const uint8_t* ranks) except -1 nogil:
    """Sort into the spare room after the end, and copy back."""
    cdef Py_ssize_t[257] places
    cdef Py_ssize_t i, place
    reserve(out, stop - start)
    memset(places, 0, sizeof(places))
    places[0] = out.length
    for i in range(start, stop):
        places[ranks[out.chars[i]] + 1] += 1
    for i in range(256):
        places[i + 1] += places[i]
    for i in range(start, stop):
        place = places[ranks[out.chars[i]]]
        places[ranks[out.chars[i]]] += 1
        out.chars[place], out.origins[place] = out.chars[i], out.origins[i]
    memcpy(out.chars + start, out.chars + out.length, (stop - start) * sizeof(uint32_t))
    memcpy(out.origins + start, out.origins + out.length, (stop - start) * sizeof(int64_t))
    return 0


cdef bint differs(Output* stretch, Text text, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    if stretch.length != stop - start:
        return True
    for i in range(stretch.length):
        if stretch.chars[i] != char_at(text, start + i) or stretch.origins[i] != start + i:
            return True
    return False
