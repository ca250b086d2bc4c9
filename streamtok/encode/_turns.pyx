"""This cache keeps the ids of the text between added tokens, since a conversation is sent whole with each new turn.

An entry serves only calls with the scope that stored it, which stands for their salt. A fingerprint reads the scope and
a few places of the text, and only finds the entry; a hit is a text that compares equal. The oldest entries leave first,
but one that was used since it last came up gets another round.
"""

cimport cython
from cpython.unicode cimport PyUnicode_FromKindAndData
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

from streamtok.encode._cache cimport mix
from streamtok.encode._engine cimport KNOWN_IDS, TEXT, Chain, Part, Task, ids_before, stands_alone
from streamtok.encode._text cimport Chars, Marks, PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ, kind_of, unit
from streamtok.encode._workspace cimport Known

from collections import OrderedDict

ctypedef fused narrower:
    unsigned char
    unsigned short

cdef enum:
    SHORTEST = 64  # In characters. Less is encoded about as quickly as it is found.
    SAMPLES = 8
    COPY_GAIN = 64  # Known ids are copied about so many times as quickly as they are found.
    ENTRY_BYTES = 400  # What Python's objects take beside the characters and the ids.


@cython.final
@cython.no_gc
cdef class Entry:
    cdef str text
    cdef bytes ids
    cdef Chain chain
    cdef Marks marks
    cdef uint64_t scope
    cdef size_t size
    cdef bint was_used


@cython.final
cdef class TurnCache:
    """Holds up to `capacity` bytes, for any number of threads. If it `serves_all`, calls without a salt share it."""

    def __cinit__(self, size_t capacity, bint serves_all):
        self.capacity, self.serves_all, self.entries = capacity, serves_all, OrderedDict()

    cdef int recall(self, Task *task, list sources, Chain chain, uint64_t scope) except -1:
        """Give each known text of the task its ids, which `sources` keeps alive."""
        cdef Part *part
        cdef Entry entry
        cdef size_t i
        with cython.critical_section(self):
            for i in range(task.count):
                part = <Part *>task.parts.data + i
                if not is_turn(task, i):
                    continue
                entry = (<dict>self.entries).get(fingerprint_of(part.chars, scope))
                if entry is None or entry.scope != scope or entry.chain is not chain:
                    continue
                if not memcmp(&entry.marks, &part.marks, sizeof(Marks)) and spells(entry.text, part.chars):
                    sources.append(entry.ids)
                    part.kind, part.known = KNOWN_IDS, Known(<uint32_t *><char *>entry.ids, len(entry.ids) // 4, 0)
                    task.size -= part.chars.length - part.chars.length // COPY_GAIN
                    entry.was_used = True
                    self.hits += 1
        return 0

    cdef int remember(self, const Task *task, const char *ids, size_t count, Chain chain, uint64_t scope) except -1:
        """Keep the ids of each text that the task has just encoded, unless they would push out half of all else."""
        cdef Chars chars
        cdef Entry entry
        cdef size_t i, start, stop
        for i in range(task.count):
            if not is_turn(task, i):
                continue
            chars = (<Part *>task.parts.data)[i].chars
            start, stop = 4 * ids_before(task, i, count), 4 * ids_before(task, i + 1, count)
            entry = Entry.__new__(Entry)
            entry.marks = (<Part *>task.parts.data)[i].marks
            entry.text = PyUnicode_FromKindAndData(kind_of(chars), chars.data, chars.length)
            entry.size = chars.length * PyUnicode_KIND(entry.text) + stop - start + ENTRY_BYTES
            if entry.size <= self.capacity // 2:
                entry.ids, entry.chain, entry.scope = ids[start:stop], chain, scope
                with cython.critical_section(self):
                    store(self, fingerprint_of(chars, scope), entry)
        return 0


cdef int store(TurnCache cache, key, Entry entry) except -1:
    cdef Entry other = (<dict>cache.entries).get(key)
    cache.entries[key] = entry
    cache.size += entry.size - (0 if other is None else other.size)
    while cache.size > cache.capacity and cache.entries:
        key, other = cache.entries.popitem(False)
        if other.was_used:
            other.was_used = False
            cache.entries[key] = other
        else:
            cache.size -= other.size
    return 0


cdef inline bint is_turn(const Task *task, size_t i) noexcept:
    cdef const Part *part = <Part *>task.parts.data + i
    return part.kind == TEXT and part.chars.length >= SHORTEST and stands_alone(task, i)


cdef uint64_t fingerprint_of(Chars chars, uint64_t scope) noexcept:
    """A hash of the scope, the length, and four characters at each of a few places. It has 60 bits."""
    cdef uint64_t last = chars.length - 4, hashed = mix(scope, last), sample, word, at
    cdef int kind = kind_of(chars), i
    for sample in range(<uint64_t>SAMPLES):
        at, word = last * sample // (SAMPLES - 1), 0
        for i in range(4):
            word = word << 16 ^ <uint32_t>PyUnicode_READ(kind, chars.data, at + i)
        hashed = mix(hashed ^ (hashed >> 32), word)
    return hashed >> 4


cdef bint spells(str text, Chars chars) noexcept:
    """Whether these are the text's characters. They are stored wider if they lie in a prompt that has wider ones."""
    cdef int own = PyUnicode_KIND(text), kind = kind_of(chars)
    cdef const void *data = PyUnicode_DATA(text)
    if len(text) != chars.length or own > kind:
        return False
    if own == kind:
        return not memcmp(data, chars.data, chars.length * kind)
    if kind == 2:
        return are_equal(<unsigned char *>data, <unsigned short *>chars.data, chars.length)
    if own == 1:
        return are_equal(<unsigned char *>data, <unsigned int *>chars.data, chars.length)
    return are_equal(<unsigned short *>data, <unsigned int *>chars.data, chars.length)


cdef inline bint are_equal(narrower *narrow, unit *wide, Py_ssize_t length) noexcept:
    cdef unit differences = 0
    cdef Py_ssize_t i
    for i in range(length):
        differences |= narrow[i] ^ wide[i]
    return not differences
