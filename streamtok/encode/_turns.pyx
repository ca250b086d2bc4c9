"""This cache keeps the ids of the text between added tokens, since a conversation is sent whole with each new turn.

A string is only kept when it comes for the second time, so text that is seen once pays for a fingerprint and no more.
The fingerprint reads a few places of the string and only finds the entry; a hit is a string that compares equal. The
entries that were used least recently leave first, so the cache never holds more than its bytes.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from streamtok.encode._cache cimport load, mix
from streamtok.encode._text cimport PyUnicode_DATA, PyUnicode_KIND

from collections import OrderedDict

cdef enum:
    SHORTEST = 128  # In characters. Less is encoded about as quickly as it is found.
    SAMPLES = 8
    ENTRY_BYTES = 400  # What Python's objects take beside the characters and the ids.
    FILTER_WORDS = 1 << 12
    FILTER_ROOM = 1 << 13  # Up to so many fingerprints, under one new string in a hundred passes for a known one.


@cython.final
cdef class TurnCache:
    """Holds up to `capacity` bytes, for any number of threads."""

    cdef readonly size_t capacity, size, hits
    cdef object entries  # By fingerprint: the string, the chain that split it, and the bytes of its ids.
    cdef uint64_t seen[FILTER_WORDS]  # A Bloom filter of fingerprints.
    cdef size_t seen_count

    def __cinit__(self, size_t capacity):
        self.capacity, self.entries = capacity, OrderedDict()

    def recall(self, list parts not None, chain):
        """The parts, with its ids in the place of each known string, and marks around each that should be kept."""
        cdef list recalled = []
        cdef Py_ssize_t at, copied = 0
        cdef uint64_t fingerprint
        with cython.critical_section(self):
            for at in range(len(parts)):
                part = parts[at]
                if not isinstance(part, str) or len(<str>part) < SHORTEST:
                    continue
                fingerprint = fingerprint_of(<str>part)
                if not self.note(fingerprint):
                    self.forget_if_crowded()
                    continue
                ids = self.find(fingerprint, <str>part, chain)
                recalled += parts[copied:at]
                recalled += (None, part, None) if ids is None else (ids,)
                copied = at + 1
        return recalled + parts[copied:] if copied else parts

    def remember(self, str text not None, chain, bytes ids not None):
        """Keep the ids of a string that `recall` marked, unless they would push out half of all else."""
        cdef tuple entry = (text, chain, ids)
        if len(text) < SHORTEST or size_of(entry) > self.capacity // 2:
            return
        with cython.critical_section(self):
            self.store(fingerprint_of(text), entry)

    cdef int store(self, key, tuple entry) except -1:
        replaced = self.entries.pop(key, None)
        self.entries[key] = entry
        self.size += size_of(entry) - size_of(replaced)
        while self.size > self.capacity and self.entries:
            oldest = self.entries.popitem(False)[1]
            self.size -= size_of(oldest)
        return 0

    cdef bytes find(self, key, str text, chain):
        cdef tuple entry = self.entries.get(key)
        if entry is None or entry[1] is not chain or <str>entry[0] != text:
            return None
        self.entries.move_to_end(key)
        self.hits += 1
        return entry[2]

    cdef bint note(self, uint64_t fingerprint) noexcept:
        """Add a fingerprint to the filter, and tell whether it was there."""
        cdef uint64_t *word = &self.seen[fingerprint >> 48 & (FILTER_WORDS - 1)]
        cdef uint64_t bits = 1ULL << (fingerprint >> 42 & 63) | 1ULL << (fingerprint >> 36 & 63)
        cdef bint was_there = word[0] & bits == bits
        word[0] |= bits
        self.seen_count += not was_there
        return was_there

    cdef int forget_if_crowded(self) except -1:
        """Start the filter afresh, with only the strings that are kept."""
        if self.seen_count > FILTER_ROOM:
            memset(self.seen, 0, sizeof(self.seen))
            for fingerprint in list(self.entries):
                self.note(fingerprint)
            self.seen_count = 0
        return 0


cdef size_t size_of(tuple entry) noexcept:
    if entry is None:
        return 0
    return len(<str>entry[0]) * PyUnicode_KIND(entry[0]) + len(<bytes>entry[2]) + ENTRY_BYTES


cdef uint64_t fingerprint_of(str text) noexcept:
    """A hash of the length, and of eight bytes at each of a few places from the start to the end. It has 60 bits."""
    cdef const uint8_t *data = <uint8_t *>PyUnicode_DATA(text)
    cdef uint64_t last = len(text) * PyUnicode_KIND(text) - 8, hashed = last, sample
    for sample in range(<uint64_t>SAMPLES):
        hashed = mix(hashed ^ (hashed >> 32), load(data + last * sample // (SAMPLES - 1)))
    return hashed >> 4
