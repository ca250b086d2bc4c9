"""Byte-pair encoding turns a piece into symbols and merges them: in rounds if they are few, else with a heap."""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from streamtok.encode._basics cimport NO_ID, Buffer, Span, lowest_bit, read_char, release, reserve
from streamtok.encode._trie cimport ROOT, Edge, Trie, follow, open_trie
from streamtok.encode.models._heap cimport Merged, merge_in_windows
from streamtok.encode.models._model cimport Job, Model, add_token
from streamtok.encode.models._pairs cimport NO_MERGE, Pairs, PairTable, find_merge
from streamtok.encode.models._rounds cimport GROUP, MAX_SYMBOLS, NARROW, WIDE, Word, key_for, merge_in_rounds, open_word
from streamtok.encode.models._shortcuts cimport BASIC_PLANE, Shortcut, is_among
from streamtok.encode.models._tokens cimport PackedVocab, bytes_of, size_of

from array import array

cdef enum:
    FILTER_BITS = 15
    FILTER_BYTES = 1 << (FILTER_BITS - 3)


cdef struct Group:
    uint32_t count
    Word *room
    Job *jobs[GROUP]
    Word *words[GROUP]


@cython.final
cdef class BPEKernel(Model):
    """The BPE model. The stub explains its tables."""

    cdef tuple sections
    cdef Pairs pairs
    cdef const uint32_t *byte_ids
    cdef const Shortcut *shortcuts
    cdef uint32_t ascii_merges[128][128]  # The first look-ups of most pieces, without hashing.
    cdef Trie letters
    cdef Trie unmerged
    # A Bloom filter for `unmerged`. It rules out nearly all pieces, which then need no walk through that trie.
    cdef uint8_t unmerged_filter[FILTER_BYTES]
    cdef bint on_bytes, takes_ascii, has_affixes, has_unmerged, fuse_unknown
    cdef uint32_t unknown

    def __cinit__(
        self, PairTable table not None, *, const uint32_t[::1] byte_ids not None,
        const uint64_t[::1] shortcuts not None, letters, unmerged, bint on_bytes, bint has_affixes, uint32_t unknown,
        bint fuse_unknown, const uint8_t[::1] unmerged_filter=None,
    ):
        if byte_ids.shape[0] != 256 or shortcuts.shape[0] != BASIC_PLANE:
            raise ValueError("the table of first symbols is damaged")
        if unmerged is not None and (unmerged_filter is None or unmerged_filter.shape[0] != FILTER_BYTES):
            raise ValueError("the filter of unmerged tokens is damaged")
        self.sections = (table, byte_ids, shortcuts, letters, unmerged)
        self.pairs, self.byte_ids, self.shortcuts = table.pairs, &byte_ids[0], <const Shortcut *>&shortcuts[0]
        self.on_bytes, self.has_affixes, self.has_unmerged = on_bytes, has_affixes, unmerged is not None
        self.unknown, self.fuse_unknown = unknown, fuse_unknown
        self.takes_ascii = on_bytes and not self.pairs.priorities
        cdef uint32_t left, right
        for left in range(128):
            for right in range(128):
                self.ascii_merges[left][right] = find_merge(&self.pairs, byte_ids[left], byte_ids[right])
        open_trie(&self.letters, letters)
        if self.has_unmerged:
            open_trie(&self.unmerged, unmerged)
            memcpy(self.unmerged_filter, &unmerged_filter[0], FILTER_BYTES)

    def last_merges(self, PackedVocab tokens not None):
        """By id, the merge that ends the token's own encoding, or -1 if that does not give the token by merging."""
        cdef Buffer scratch = Buffer(NULL, 0), ids = Buffer(NULL, 0)
        cdef uint32_t last = NO_MERGE, token
        cdef Job job
        result = array("i", [-1]) * tokens.sizes.shape[0]
        try:
            for token in range(tokens.sizes.shape[0]):
                if not reserve(&ids, (size_of(tokens, token) + 1) * sizeof(uint32_t)):
                    raise MemoryError
                job = Job(bytes_of(tokens, token), size_of(tokens, token), 0, <uint32_t *>ids.data, NULL)
                self.first_symbols(&job)
                if not self.merge_long(&job, &scratch, &last):
                    raise MemoryError
                if job.count == 1 and job.ids[0] == token and last != NO_MERGE:
                    result[token] = last
        finally:
            release(&scratch)
            release(&ids)
        return result

    cdef bint tokenize(self, Job *job, Buffer *scratch) noexcept nogil:
        cdef uint32_t last
        if self.take_whole(job):
            return True
        self.first_symbols(job)
        return self.merge_long(job, scratch, &last)

    cdef bint tokenize_all(self, Job **jobs, uint32_t count, Buffer *scratch) noexcept nogil:
        """The short pieces go first, in groups. The long ones gather at the front, and then get the scratch space."""
        if not reserve(scratch, 2 * GROUP * sizeof(Word)):
            return False
        cdef Group narrow, wide
        cdef uint32_t i, last, long_count = 0
        cdef Job *job
        narrow.count, narrow.room, wide.count, wide.room = 0, <Word *>scratch.data, 0, <Word *>scratch.data + GROUP
        for i in range(count):
            if narrow.count == GROUP or wide.count == GROUP:
                merge_groups(&self.pairs, &narrow, &wide)
            job = jobs[i]
            if self.take_whole(job):
                continue
            if self.takes_ascii and job.size < NARROW and self.start_ascii(job, narrow.room + narrow.count):
                add_word(&narrow, job)
                continue
            self.first_symbols(job)
            if job.count < 2:
                continue
            if job.count > MAX_SYMBOLS or self.pairs.priorities:
                jobs[i], jobs[long_count] = jobs[long_count], job
                long_count += 1
            elif job.count < NARROW:
                start_word(job, narrow.room + narrow.count, NARROW)
                add_word(&narrow, job)
            else:
                start_word(job, wide.room + wide.count, WIDE)
                add_word(&wide, job)
        merge_groups(&self.pairs, &narrow, &wide)
        for i in range(long_count):
            if not self.merge_long(jobs[i], scratch, &last):
                return False
        return True

    cdef inline bint start_ascii(self, const Job *job, Word *word) noexcept nogil:
        """Set a word up with its first merges known. False if a byte is not ASCII or has no token."""
        cdef const uint8_t *text = job.text
        cdef uint32_t at, size = job.size
        open_word(word, size, NARROW)
        for at in range(size):
            word.tokens[at + 1] = self.byte_ids[text[at]]
            if text[at] >= 0x80 or word.tokens[at + 1] >= NO_ID:
                return False
            word.keys[at + 1] = key_for(self.ascii_merges[text[at]][text[at + 1] & 0x7F], at + 1)
        word.keys[size], word.has_keys = key_for(NO_MERGE, 0), True
        return True

    cdef inline bint take_whole(self, Job *job) noexcept nogil:
        """With `ignore_merges`, a piece that is a token is that token. Only those that merging misses are listed."""
        cdef uint32_t node = ROOT, at
        cdef const Edge *edge = NULL
        job.count = 0
        if not self.has_unmerged:
            return False
        cdef uint32_t bit = filter_bit(job.text, job.size)
        if not self.unmerged_filter[bit // 8] >> bit % 8 & 1:
            return False
        for at in range(job.size):
            edge = follow(&self.unmerged, node, job.text[at])
            if not edge:
                return False
            node = edge.node
        if edge.value != NO_ID:
            add_token(job, edge.value, 0, job.size)
        return job.count

    cdef inline void first_symbols(self, Job *job) noexcept nogil:
        if self.on_bytes:
            self.first_bytes(job)
        else:
            self.first_letters(job)

    cdef inline void first_bytes(self, Job *job) noexcept nogil:
        """Bytes, or whole characters where a shortcut allows. A byte without a token is dropped, as in `tokenizers`."""
        cdef const uint8_t *text = job.text
        cdef uint32_t *ids = job.ids
        cdef uint32_t size = job.size, at = 0, count = 0, after, code
        cdef const Shortcut *shortcut
        while at < size:
            if 0xC2 <= text[at] < 0xF0 and at + 1 + (text[at] >= 0xE0) < size and not job.spans:
                after = at
                code = read_char(text, &after)
                shortcut = &self.shortcuts[code]
                if shortcut.token < NO_ID and not (
                    (at and is_among(text[at - 1], shortcut.not_after))
                    or (shortcut.not_before and after < size and is_among(text[after], shortcut.not_before))
                ):
                    ids[count] = shortcut.token
                    at, count = after, count + 1
                    continue
            ids[count] = self.byte_ids[text[at]]
            count += ids[count] < NO_ID
            at += 1
        job.count = count
        if job.spans:
            self.lay_bytes(job)

    cdef void lay_bytes(self, Job *job) noexcept nogil:
        """Each byte's span. `tokenizers` lays the spelled bytes end to end, so after a dropped one they slip back."""
        cdef uint32_t at, count = 0, under = 0
        cdef int overhang = 0  # How far the laid bytes reach into the spelling of the byte `under` them.
        for at in range(job.size):
            if self.byte_ids[job.text[at]] < NO_ID:
                job.spans[count].start = under
                overhang += spelled_size(job.text[at])
                while overhang > 0 and overhang >= spelled_size(job.text[under]):
                    overhang, under = overhang - spelled_size(job.text[under]), under + 1
                job.spans[count].stop = under + (overhang > 0)
                count += 1

    cdef void first_letters(self, Job *job) noexcept nogil:
        """Characters; for one that has no token, its bytes, or the unknown token, or nothing.

        As in `tokenizers`, an unknown token is added only when a known character or the end follows, and spans are
        laid end to end whatever was dropped.
        """
        cdef uint32_t at = 0, start, code, token, laid = 0, waiting = 0, i
        while at < job.size:
            start = at
            code = read_char(job.text, &at)
            token = self.letter_token(code, start > 0, at == job.size)
            if token >= NO_ID and self.has_bytes(job.text, start, at):
                for i in range(start, at):
                    laid = lay(job, self.byte_ids[job.text[i]], laid, 1)
                continue
            if waiting and (token < NO_ID or not self.fuse_unknown):
                laid, waiting = lay(job, self.unknown, laid, waiting), 0
            if token < NO_ID:
                laid = lay(job, token, laid, at - start)
            elif self.unknown < NO_ID:
                waiting += at - start
        if waiting:
            lay(job, self.unknown, laid, waiting)

    cdef inline uint32_t letter_token(self, uint32_t code, bint is_inner, bint is_last) noexcept nogil:
        if code < BASIC_PLANE and not self.has_affixes:
            return self.shortcuts[code].token
        cdef const Edge *edge = follow(&self.letters, ROOT, c"0" + is_inner + 2 * is_last)
        edge = follow(&self.letters, edge.node, code) if edge else NULL
        return edge.value if edge else NO_ID

    cdef inline bint has_bytes(self, const uint8_t *text, uint32_t start, uint32_t stop) noexcept nogil:
        while start < stop and self.byte_ids[text[start]] < NO_ID:
            start += 1
        return start == stop

    cdef bint merge_long(self, Job *job, Buffer *scratch, uint32_t *last_merge) noexcept nogil:
        cdef Py_ssize_t count = merge_in_windows(&self.pairs, job.ids, job.count, scratch, last_merge), i
        cdef const Merged *merged = <Merged *>scratch.data
        cdef uint32_t start = 0
        for i in range(count):
            job.ids[i] = merged[i].token
            if job.spans:
                job.spans[i] = Span(job.spans[start].start, job.spans[merged[i].stop - 1].stop)
                start = merged[i].stop
        job.count = count
        return count >= 0


def filter_of(pieces):
    """The section of a Bloom filter that holds these bytes."""
    cdef bytearray section = bytearray(FILTER_BYTES)
    cdef bytes piece
    cdef uint32_t bit
    for piece in filter(None, pieces):
        bit = filter_bit(piece, len(piece))
        section[bit // 8] |= 1 << bit % 8
    return bytes(section)


cdef inline uint32_t filter_bit(const uint8_t *text, uint32_t size) noexcept nogil:
    cdef uint64_t sample = <uint64_t>size << 32 | <uint64_t>text[size // 4] << 24 | text[size // 2] << 16
    return (sample | text[size * 3 // 4] << 8 | text[size - 1]) * 0x9E3779B97F4A7C15ULL >> (64 - FILTER_BITS)


cdef inline int spelled_size(uint8_t byte) noexcept nogil:
    return 1 if c"!" <= byte <= c"~" else 2


cdef inline uint32_t lay(Job *job, uint32_t token, uint32_t start, uint32_t size) noexcept nogil:
    add_token(job, token, start, start + size)
    return start + size


cdef inline void start_word(const Job *job, Word *word, int lanes) noexcept nogil:
    memcpy(word.tokens + 1, job.ids, (NARROW if lanes == NARROW else job.count) * sizeof(uint32_t))
    open_word(word, job.count, lanes)


cdef inline void add_word(Group *group, Job *job) noexcept nogil:
    group.jobs[group.count], group.words[group.count] = job, group.room + group.count
    group.count += 1


cdef void merge_groups(const Pairs *pairs, Group *narrow, Group *wide) noexcept nogil:
    merge_in_rounds(pairs, narrow.words, narrow.count, wide.words, wide.count)
    empty_group(narrow)
    empty_group(wide)


cdef inline void empty_group(Group *group) noexcept nogil:
    """Give each job the tokens that are left of its word."""
    cdef const Word *words = group.room
    cdef uint64_t alive
    cdef uint32_t i, count
    cdef uint32_t *ids
    for i in range(group.count):
        alive, ids, count = words[i].alive & ((2ULL << words[i].count) - 2), group.jobs[i].ids, 0
        while alive:
            ids[count] = words[i].tokens[lowest_bit(alive)]
            alive, count = alive & (alive - 1), count + 1
        group.jobs[i].count = count
    group.count = 0
