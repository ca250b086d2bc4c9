"""A vocabulary as the bytes that the BPE kernel sees, packed and indexed, for the passes over all merges at load.

A `dict` of this size misses the processor's cache three times a look-up, which would be most of a first load.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from streamtok.encode._basics cimport NO_ID, PADDING, release, reserve

from array import array

from streamtok.errors import LoadError
from streamtok.spelling import ALPHABET

cdef enum:
    MAX_BYTES = 1 << 30
    EMPTY_HASH = 0x100


cdef inline uint64_t hash_on(uint64_t hashed, uint8_t byte) noexcept:
    return (hashed ^ byte) * 0x9E3779B97F4A7C15ULL


@cython.final
cdef class PackedVocab:
    """The tokens' bytes: those they spell if `on_bytes`, else their UTF-8. A token that spells none has size 0."""

    def __cinit__(self, vocab, bint on_bytes):
        cdef uint32_t token_id, count = max(vocab.values(), default=0) + 1
        cdef Py_ssize_t size
        if count > NO_ID:
            raise LoadError(f"model.vocab: ids must be below {NO_ID:,}")
        self.vocab, self.on_bytes = vocab, on_bytes
        self.starts, self.sizes = array("I", [0]) * count, array("I", [0]) * count
        self.slots = array("I", [NO_ID]) * (2 << len(vocab).bit_length())
        memset(self.bytes_by_letter, -1, sizeof(self.bytes_by_letter))
        for byte, letter in enumerate(ALPHABET):
            self.bytes_by_letter[ord(letter)] = byte
        for token, token_id in vocab.items():
            size = self.stage(token, self.size)
            if size > 0:
                self.starts[token_id], self.sizes[token_id] = self.size, size
                self.slot_for(bytes_of(self, token_id), size)[0] = token_id
                self.size += size

    def __dealloc__(self):
        release(&self.text)

    def __getitem__(self, uint32_t token_id):
        return bytes_of(self, token_id)[:size_of(self, token_id)] if size_of(self, token_id) else b""

    def number_merges(self, merges, str prefix not None):
        """The ids of each merge's left side, right side and product. A token that is missing is a `KeyError`."""
        columns = [array("I", [0]) * len(merges) for _ in range(3)]
        cdef uint32_t[::1] lefts = columns[0], rights = columns[1], products = columns[2]
        cdef Py_ssize_t i, left_size, right_size
        cdef const uint8_t *text
        for i in range(len(merges)):
            left, right = merges[i]
            left_size = self.stage(left, self.size)
            right_size = self.stage(right, self.size + max(left_size, 0))
            products[i] = NO_ID
            if left_size > 0 and right_size > 0 and not prefix:
                text = <uint8_t *>self.text.data + self.size
                lefts[i], rights[i] = self.slot_for(text, left_size)[0], self.slot_for(text + left_size, right_size)[0]
                products[i] = self.slot_for(text, left_size + right_size)[0]
            if <uint32_t>NO_ID in (lefts[i], rights[i], products[i]):
                lefts[i], rights[i] = self.vocab[left], self.vocab[right]
                products[i] = self.vocab[left + right.removeprefix(prefix)]
        return columns

    def number_flat(self, bytes flat not None):
        """As `number_merges` without a prefix, for the bytes of a `MergeList`; `None` if any token is not found."""
        cdef Py_ssize_t count = flat.count(0) // 2, i, left_size, right_size
        columns = [array("I", [0]) * count for _ in range(3)]
        cdef uint32_t[::1] lefts = columns[0], rights = columns[1], products = columns[2]
        cdef const uint8_t *source = flat
        cdef bytearray scratch = bytearray(len(flat) + 1)
        cdef uint8_t *text = scratch
        for i in range(count):
            left_size = take_token(self, &source, text)
            right_size = take_token(self, &source, text + left_size) if left_size else 0
            if not right_size:
                return None
            lefts[i], rights[i] = self.slot_for(text, left_size)[0], self.slot_for(text + left_size, right_size)[0]
            products[i] = self.slot_for(text, left_size + right_size)[0]
            if <uint32_t>NO_ID in (lefts[i], rights[i], products[i]):
                return None
        return columns

    def splits(self, token_ids):
        """Every way to make each of these tokens from two others, as lefts, rights and products."""
        lefts, rights, products = array("I"), array("I"), array("I")
        cdef uint32_t token_id, at, left, right, size
        cdef uint64_t left_hash
        cdef const uint8_t *text
        for token_id in token_ids:
            size, left_hash = size_of(self, token_id), EMPTY_HASH
            for at in range(1, size):
                text = bytes_of(self, token_id)
                left_hash = hash_on(left_hash, text[at - 1])
                left = self.slot_at(left_hash, text, at)[0]
                right = self.slot_for(text + at, size - at)[0] if left != NO_ID else NO_ID
                if right != NO_ID:
                    lefts.append(left)
                    rights.append(right)
                    products.append(token_id)
        return lefts, rights, products

    def joins(self, const uint32_t[::1] lefts not None, const uint32_t[::1] rights not None):
        """For each two bytes, whether one of these merges joins them."""
        cdef bytearray joins = bytearray(256 * 256)
        cdef Py_ssize_t i
        for i in range(min(lefts.shape[0], rights.shape[0])):
            if size_of(self, lefts[i]) and size_of(self, rights[i]):
                joins[bytes_of(self, lefts[i])[size_of(self, lefts[i]) - 1] << 8 | bytes_of(self, rights[i])[0]] = 1
        return bytes(joins)

    cdef Py_ssize_t stage(self, str token, size_t at) except -2:
        """Write a token's bytes at `at`, and return their count, or -1 if it spells none."""
        cdef bytes encoded = None if self.on_bytes else token.encode()
        cdef size_t size = len(token) if self.on_bytes else len(encoded)
        cdef Py_UCS4 letter
        if at + size > MAX_BYTES:
            raise LoadError(f"model.vocab: the tokens hold more than {MAX_BYTES:,} bytes")
        if not reserve(&self.text, at + size + PADDING):
            raise MemoryError
        cdef uint8_t *out = <uint8_t *>self.text.data + at
        if not self.on_bytes:
            memcpy(out, <char *>encoded, size)
            return size
        for letter in token:
            if <uint32_t>letter >= LETTERS or self.bytes_by_letter[<uint32_t>letter] < 0:
                return -1
            out[0] = self.bytes_by_letter[<uint32_t>letter]
            out += 1
        return size

    cdef uint32_t *slot_for(self, const uint8_t *text, size_t size) noexcept:
        """The slot with the id of these bytes, or the empty one where it belongs."""
        cdef uint64_t hashed = EMPTY_HASH
        cdef size_t at
        for at in range(size):
            hashed = hash_on(hashed, text[at])
        return self.slot_at(hashed, text, size)

    cdef uint32_t *slot_at(self, uint64_t hashed, const uint8_t *text, size_t size) noexcept:
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef uint32_t *slot
        hashed >>= 32
        while True:
            slot = &self.slots[hashed & mask]
            if slot[0] == NO_ID or self.sizes[slot[0]] == size and not memcmp(bytes_of(self, slot[0]), text, size):
                return slot
            hashed += 1


cdef Py_ssize_t take_token(PackedVocab tokens, const uint8_t **source, uint8_t *out) noexcept:
    """Write the bytes of the UTF-8 token at `source`, and move past its NUL. Return their count, or else 0."""
    cdef const uint8_t *at = source[0]
    cdef Py_ssize_t size = 0
    cdef uint32_t letter
    while at[0]:
        letter, at = at[0], at + 1
        if tokens.on_bytes:
            if letter >= 0x80:
                if letter >> 5 != 0b110 or not at[0]:
                    return 0
                letter, at = (letter & 0x1F) << 6 | at[0] & 0x3F, at + 1
            if letter >= LETTERS or tokens.bytes_by_letter[letter] < 0:
                return 0
            letter = tokens.bytes_by_letter[letter]
        out[size] = letter
        size += 1
    source[0] = at + 1
    return size
