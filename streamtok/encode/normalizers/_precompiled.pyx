"""SentencePiece's character map: a byte count, a double-array trie over UTF-8, and replacements that end in NUL.

SentencePiece replaces the longest key at each place. `tokenizers` replaces a whole grapheme of under six bytes by
the shortest key that it starts with, and treats the characters of any other grapheme likewise, one by one.
The map comes from users' files, so loading checks every node that a walk can reach.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from streamtok.encode._basics cimport LONG_TEXT
from streamtok.encode.normalizers._graphemes cimport APART, CONSONANT, LV, LVT, OTHER, PICTOGRAPH, bond, cluster_end
from streamtok.encode.normalizers._output cimport (
    Output, Text, append, char_at, copy, new_output, release, result, view, weights_to_origins,
)

import sys
from array import array

from streamtok import unicode
from streamtok.errors import LoadError

cdef enum:
    MAX_KEY_BYTES = 254
    SHORT_GRAPHEME_BYTES = 5
    HAS_LEAF = 0x100
    NONE = -1
    LAST_KIND = 0xFFFF
    # A character with the first flag stays as it is if one with the second follows it.
    NO_KEY = 1
    STARTS_AFRESH = 2


cdef class PrecompiledMap:
    """A `Precompiled` normalizer."""

    cdef const uint32_t[::1] units
    cdef bytes replacement_table, class_table
    cdef const uint8_t* replacements
    cdef const uint8_t* classes
    cdef bint longest_match
    cdef uint8_t[256] continues_key  # Whether some key has this byte after its first.
    cdef uint8_t[LAST_KIND + 1] kinds  # The last, which has no flags, stands for all later characters too.

    def __cinit__(self, bytes charsmap not None, bint longest_match):
        cdef uint32_t code
        size = int.from_bytes(charsmap[:4], "little")
        if size == 0 or size % 4 or size > len(charsmap) - 4:
            raise damaged("the size of its trie does not fit the data")
        units = array("I", charsmap[4:4 + size])
        if sys.byteorder == "big":
            units.byteswap()
        self.units = units
        self.replacements = self.replacement_table = charsmap[4 + size:]
        try:
            self.replacement_table.decode()
        except UnicodeDecodeError:
            raise damaged("its replacements are not UTF-8") from None
        self.check_trie()
        self.longest_match = longest_match
        if not longest_match:
            self.classes = self.class_table = unicode.byte_table("graphemes")
        for code in range(<uint32_t>LAST_KIND):
            self.kinds[code] = self.classify(code)

    def apply(self, str text, continues=False):
        return self.run(text, False)

    def trace(self, str text, continues=False):
        return self.run(text, True)

    def separates(self, before, after):
        cdef uint8_t[4] encoded
        if self.longest_match:
            to_utf8(ord(after), encoded)
            return not self.continues_key[encoded[0]]
        return bond(self.classes[ord(before)], self.classes[ord(after)]) == APART

    cdef int check_trie(self) except -1:
        """Find the greatest depth of each node. The unit at `i` hangs from the node `i ^ label`."""
        cdef uint32_t i, label, child, value, count = self.units.shape[0], root = offset(self.units[0])
        cdef uint8_t[::1] depths = bytearray(count)
        cdef bint deeper = root < count
        if not deeper:
            raise damaged("its root is outside the trie")
        depths[root] = 1
        while deeper:
            deeper = False
            for i in range(count):
                label = label_of(self.units[i])
                if not 0 < label < 256 or i ^ label >= count or depths[i ^ label] == 0:
                    continue
                child = i ^ offset(self.units[i])
                if child >= count:
                    raise damaged("a node is outside the trie")
                if depths[i ^ label] > MAX_KEY_BYTES:
                    raise damaged(f"a key is longer than {<int>MAX_KEY_BYTES} bytes")
                if self.units[i] & HAS_LEAF:
                    value = value_of(self.units[child])
                    if value >= len(self.replacement_table) or self.replacements[value] & 0xC0 == 0x80:
                        raise damaged("a key has no replacement")
                self.continues_key[label] |= depths[i ^ label] > 1
                if depths[child] <= depths[i ^ label]:
                    depths[child] = depths[i ^ label] + 1
                    deeper = True
        return 0

    cdef uint8_t classify(self, uint32_t code) noexcept:
        cdef uint8_t[4] encoded
        cdef uint32_t node = offset(self.units[0])
        cdef int64_t value = NONE
        cdef int i
        for i in range(to_utf8(code, encoded)):
            if not self.step(&node, encoded[i], &value):
                break
        if self.longest_match:
            return (NO_KEY if value == NONE else 0) | (0 if self.continues_key[encoded[0]] else STARTS_AFRESH)
        if self.classes[code] not in (OTHER, LV, LVT, PICTOGRAPH, CONSONANT):
            return 0
        return (NO_KEY if value == NONE else 0) | STARTS_AFRESH

    cdef inline Py_ssize_t skip_plain(self, Text text, Py_ssize_t start) noexcept nogil:
        """The end of the stretch that surely stays as it is."""
        cdef uint8_t before = self.kinds[min(char_at(text, start), <uint32_t>LAST_KIND)], after
        cdef Py_ssize_t i
        for i in range(start + 1, text.length):
            after = self.kinds[min(char_at(text, i), <uint32_t>LAST_KIND)]
            if (before & NO_KEY) | (after & STARTS_AFRESH) != NO_KEY | STARTS_AFRESH:
                return i - 1
            before = after
        return text.length - 1

    cdef inline bint step(self, uint32_t* node, uint8_t byte, int64_t* value) noexcept nogil:
        """Go down by one byte if that is possible, and set `value` if a key ends there."""
        cdef uint32_t i = node[0] ^ byte
        if byte == 0 or i >= self.units.shape[0] or label_of(self.units[i]) != byte:
            return False
        node[0] = i ^ offset(self.units[i])
        if self.units[i] & HAS_LEAF:
            value[0] = value_of(self.units[node[0]])
        return True

    cdef object run(self, str string, bint tracing):
        cdef Text text = view(string)
        cdef Output out = new_output(tracing)
        try:
            if text.length < LONG_TEXT:
                self.normalize(text, &out)
            else:
                with nogil:
                    self.normalize(text, &out)
            return result(&out)
        finally:
            release(&out)

    cdef int normalize(self, Text text, Output* out) except -1 nogil:
        cdef Py_ssize_t k, stop, i = 0
        while i < text.length:
            stop = self.skip_plain(text, i)
            copy(text, i, stop, out)
            if self.longest_match:
                i = self.replace_longest(text, stop, out)
            else:
                if out.tracing:
                    for k in range(out.length - (stop - i), out.length):
                        out.origins[k] = 1
                i = self.replace_grapheme(text, stop, out)
        if out.tracing and not self.longest_match:
            weights_to_origins(out.origins, out.length, 0)
        return 0

    cdef Py_ssize_t replace_longest(self, Text text, Py_ssize_t start, Output* out) except -1 nogil:
        cdef uint8_t[4] encoded
        cdef uint32_t node = offset(self.units[0])
        cdef int64_t value, best = NONE
        cdef Py_ssize_t i, k, stop = start + 1
        cdef bint alive = True
        for i in range(start, text.length):
            for k in range(to_utf8(char_at(text, i), encoded)):
                value = NONE
                alive = alive and self.step(&node, encoded[k], &value)
            if not alive:
                break
            if value != NONE:
                best, stop = value, i + 1
        if best == NONE:
            append(out, char_at(text, start), start)
        else:
            self.write(best, start, out)
        return stop

    cdef Py_ssize_t replace_grapheme(self, Text text, Py_ssize_t start, Output* out) except -1 nogil:
        cdef Py_ssize_t i, stop = cluster_end(self.classes, text, start)
        if stop - start == 1 or not self.replace_shortest(text, start, stop, out):
            for i in range(start, stop):
                if not self.replace_shortest(text, i, i + 1, out):
                    append(out, char_at(text, i), 1)
        return stop

    cdef inline int replace_shortest(self, Text text, Py_ssize_t start, Py_ssize_t stop, Output* out) except -1 nogil:
        """Replace a short stretch if it starts with a key, with weights in the place of origins."""
        cdef uint8_t[SHORT_GRAPHEME_BYTES + 4] encoded
        cdef uint32_t node = offset(self.units[0])
        cdef int64_t value = NONE
        cdef Py_ssize_t i, size = 0, first = out.length
        for i in range(start, stop):
            size += to_utf8(char_at(text, i), &encoded[size])
            if size > SHORT_GRAPHEME_BYTES:
                return False
        for i in range(size):
            if not self.step(&node, encoded[i], &value) or value != NONE:
                break
        if value == NONE:
            return False
        self.write(value, 1, out)
        if out.tracing:
            for i in range(first + stop - start, out.length):
                out.origins[i] = 0
            # What is dropped weighs on the last character. At the start there is none, and all offsets shift.
            if out.length:
                out.origins[out.length - 1] += max(0, stop - start - (out.length - first))
        return True

    cdef int write(self, int64_t value, int64_t origin, Output* out) except -1 nogil:
        cdef const uint8_t* byte = self.replacements + value
        cdef uint32_t code
        while byte[0]:
            code = byte[0] & (0x7F if byte[0] < 0x80 else 0x1F if byte[0] < 0xF0 else 0x07)
            byte += 1
            while byte[0] & 0xC0 == 0x80:
                code = code << 6 | byte[0] & 0x3F
                byte += 1
            append(out, code, origin)
        return 0


cdef object damaged(str reason):
    return LoadError(f"the character map of the Precompiled normalizer is damaged: {reason}; fetch the file again")


cdef inline uint32_t offset(uint32_t unit) noexcept nogil:
    return (unit >> 10) << ((unit & 0x200) >> 6)


cdef inline uint32_t label_of(uint32_t unit) noexcept nogil:
    return unit & 0x800000FFU


cdef inline uint32_t value_of(uint32_t unit) noexcept nogil:
    return unit & 0x7FFFFFFFU


cdef inline int to_utf8(uint32_t code, uint8_t* target) noexcept nogil:
    cdef int i, size = 1 if code < 0x80 else 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for i in range(size - 1, 0, -1):
        target[i] = 0x80 | code & 0x3F
        code >>= 6
    target[0] = code if size == 1 else <uint8_t>(0xF00 >> size) | code
    return size
