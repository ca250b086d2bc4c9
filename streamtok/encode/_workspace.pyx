"""A workspace is the piece cache and the buffers in which one thread turns batches of pieces into ids.

A batch goes through four passes, so that no pass waits for memory or branches on a single piece: ask for each piece's
bucket; copy out the ids of the hits; let the model do all the misses together; splice the two. For offsets, a fifth
pass lays the tokens along their pieces.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from streamtok.encode._basics cimport PADDING, Buffer, Span, prefetch, release, reserve
from streamtok.encode._cache cimport (
    SHORT_BYTES, Bucket, LongSlot, bucket_of, fetch_long, fetch_short, hash_long, hash_short, key_of, long_slot_of,
    open_cache, owner_of, store_long, store_short,
)
from streamtok.encode.models._model cimport Job, Model
from streamtok.encode.splitters._rules cimport BATCH, add_piece

import contextlib
import mmap

cdef enum:
    HUGE_PAGE = 2 << 20


@cython.final
cdef class Workspace:
    """Used by one thread at a time. Half of `cache_bytes`, a power of two, is added for long pieces."""

    def __cinit__(self, Model model not None, size_t cache_bytes):
        cdef size_t alignment = HUGE_PAGE if cache_bytes >= HUGE_PAGE else sizeof(LongSlot)
        self.model = model
        self.memory = mmap.mmap(-1, cache_bytes + cache_bytes // 2 + alignment, flags=mmap.MAP_PRIVATE)
        if alignment == HUGE_PAGE:
            with contextlib.suppress(AttributeError, OSError):  # Only a hint, which spares TLB misses on Linux.
                self.memory.madvise(mmap.MADV_HUGEPAGE)
        cdef uint8_t[::1] memory = self.memory
        cdef uint8_t *start = &memory[0] + -<uintptr_t>&memory[0] % alignment
        open_cache(&self.cache, start, cache_bytes // sizeof(Bucket), cache_bytes // 2 // sizeof(LongSlot))

    def __dealloc__(self):
        self.trim(0)

    cdef void trim(self, size_t limit) noexcept:
        """Give back the buffers that one huge input has grown."""
        cdef Buffer *buffers[7]
        cdef Buffer *buffer
        buffers[:] = [&self.parts, &self.text, &self.ids, &self.spans, &self.words, &self.fresh, &self.scratch]
        for buffer in buffers[:7]:
            if buffer.capacity > limit:
                release(buffer)

    cdef bint resolve(self) noexcept nogil:
        """Append the ids of the waiting pieces. False if memory ran out."""
        cdef const Span *spans = self.pieces.spans
        cdef uint32_t count = self.pieces.count, i, found, miss_count, copied = 0
        cdef Miss *misses = self.passes.misses
        cdef uint32_t *hits = self.passes.hits
        cdef uint32_t *counts = self.passes.counts
        cdef size_t first = self.count
        if not count:
            return True
        self.pieces.count = 0
        cdef size_t room = (spans[count - 1].stop - spans[0].start) * sizeof(uint32_t) + PADDING
        if not reserve(&self.ids, (self.count + self.known_ids) * sizeof(uint32_t) + room):
            return False
        if not reserve(&self.fresh, room + self.known_count * PADDING):
            return False

        miss_count = look_up(self, count, &found)
        cdef const Job *jobs = self.passes.jobs
        cdef uint32_t *out = <uint32_t *>self.ids.data + self.count
        cdef uint32_t **places = self.passes.places
        if miss_count and not settle(self, miss_count):
            return False
        for i in range(miss_count):
            out = append(out, hits + copied, misses[i].position - copied)
            copied, counts[misses[i].piece] = misses[i].position, jobs[i].count
            places[i], out = out, append(out, jobs[i].ids, jobs[i].count)
        self.count = append(out, hits + copied, found - copied) - <uint32_t *>self.ids.data
        for i in range(self.known_count):
            self.passes.known[i].position = places[self.passes.known_misses[i]] - <uint32_t *>self.ids.data
        self.known_count = self.known_ids = 0
        return locate(self, count, first) if self.widths else True

    cdef bint add_known(self, Known *known, uint32_t at) noexcept nogil:
        """Let some ids wait among the pieces, at this place of the text."""
        self.passes.known[self.known_count] = known
        self.known_count += 1
        self.known_ids += known.count
        add_piece(&self.pieces, at, at)
        return self.pieces.count < BATCH or self.resolve()

    cdef bint end_word(self) noexcept nogil:
        """Resolve the waiting pieces, which are the last of one word."""
        cdef bint done = self.resolve()
        self.word += 1
        return done


cdef bint locate(Workspace work, uint32_t count, size_t first) noexcept nogil:
    """Note the bytes and the word of each token of the batch, whose ids start at `first`.

    No token covers fewer bytes than its width. So if the widths add up to a piece, its tokens lie end to end.
    """
    cdef const Span *pieces = work.pieces.spans
    cdef size_t room = work.count + pieces[count - 1].stop - pieces[0].start
    if not reserve(&work.spans, room * sizeof(Span)) or not reserve(&work.words, room * sizeof(uint32_t)):
        return False
    cdef const uint32_t *ids = <uint32_t *>work.ids.data + first
    cdef Span *spans = <Span *>work.spans.data + first
    cdef uint32_t *words = <uint32_t *>work.words.data + first
    cdef const uint8_t *widths = work.widths
    cdef uint32_t i, token, tokens, at, width, last = work.width_count - 1, word = work.word
    cdef bint all_known
    for i in range(count):
        at, tokens, all_known = pieces[i].start, work.passes.counts[i], True
        for token in range(tokens):
            width = widths[min(ids[token], last)]
            spans[token], words[token] = Span(at, at + width), word
            at, all_known = at + width, all_known & (width != 0)
        if (at != pieces[i].stop or not all_known) and not ask_model(work, pieces[i], spans, tokens):
            return False
        ids, spans, words, word = ids + tokens, spans + tokens, words + tokens, word + (not work.splits_words)
    work.word = word
    return True


cdef bint ask_model(Workspace work, Span piece, Span *spans, uint32_t count) noexcept nogil:
    """Encode a piece once more for its spans, as where it has an unknown token."""
    cdef uint32_t token
    cdef Job job = Job(
        <uint8_t *>work.text.data + piece.start, piece.stop - piece.start, 0, <uint32_t *>work.fresh.data, spans
    )
    if not work.model.tokenize(&job, &work.scratch):
        return False
    for token in range(count):
        if token < job.count:  # Only damaged tables give another count.
            spans[token] = Span(piece.start + spans[token].start, piece.start + spans[token].stop)
        else:
            spans[token] = piece
    return True


cdef uint32_t look_up(Workspace work, size_t count, uint32_t *found) noexcept nogil:
    """Copy out the ids of the hits, and leave their number in `found`. Note the misses, and return their number."""
    cdef const uint8_t *text = <uint8_t *>work.text.data
    cdef Bucket *buckets = work.cache.buckets
    cdef uint64_t mask = work.cache.bucket_mask
    cdef Passes *passes = &work.passes
    cdef size_t i, ids, hits = 0, misses = 0
    cdef Span piece
    for i in range(count):
        piece = work.pieces.spans[i]
        passes.keys[i] = key_of(&work.cache, text + piece.start, piece.stop - piece.start)
        passes.buckets[i] = bucket_of(buckets, mask, passes.keys[i])
        prefetch(passes.buckets[i])
    for i in range(count):
        ids = fetch_short(passes.buckets[i], passes.keys[i], passes.hits + hits)
        passes.misses[misses], passes.counts[i] = Miss(i, hits), ids
        misses, hits = misses + (ids == 0), hits + ids
    found[0] = hits
    return misses


cdef inline uint32_t *append(uint32_t *out, const uint32_t *ids, size_t count) noexcept nogil:
    """Copy ids. A few are copied as one block of PADDING bytes, for which both sides have room."""
    if count * sizeof(uint32_t) <= PADDING:
        memcpy(out, ids, PADDING)
    else:
        memcpy(out, ids, count * sizeof(uint32_t))
    return out + count


cdef bint settle(Workspace work, uint32_t count) noexcept nogil:
    """Fill in a job for each miss, and remember the results.

    The model sees a piece once a batch. That saves work, and a client cannot time a miss by repeating it.
    """
    cdef Passes *passes = &work.passes
    cdef uint32_t *ids = <uint32_t *>work.fresh.data
    cdef uint32_t i, piece, earlier, known = 0, twins = 0, shorts = 0, longs = 0, open_count = 0
    cdef uint64_t hashed, owner = 0
    cdef LongMiss *long_miss
    cdef Span span
    cdef Job *job
    for i in range(count):
        span, job = work.pieces.spans[passes.misses[i].piece], passes.jobs + i
        job[0] = Job(<uint8_t *>work.text.data + span.start, span.stop - span.start, 0, ids, NULL)
        if not job.size:
            ids += take_known(job, passes.known[known])
            passes.known_misses[known] = i
            known += 1
            continue
        if job.size > SHORT_BYTES:
            owner = owner_of(job.text, job.size, work.scope)
            hashed = hash_long(job.text, job.size, owner)
        else:
            hashed = hash_short(passes.keys[passes.misses[i].piece], work.scope)
        earlier = find_twin(passes, i, hashed)
        if earlier < i:
            passes.twins[twins] = Twin(i, earlier)
            twins += 1
        elif job.size > SHORT_BYTES:
            passes.long_misses[longs] = LongMiss(job, long_slot_of(&work.cache, hashed), owner >> 32)
            prefetch(passes.long_misses[longs].slot)
            prefetch(&passes.long_misses[longs].slot.size)
            ids, longs = ids + job.size, longs + 1
        else:
            passes.short_misses[shorts], passes.open_jobs[shorts] = i, job
            ids, shorts = ids + job.size, shorts + 1

    open_count = shorts
    for i in range(longs):  # Those that miss again move to the front.
        long_miss, job = passes.long_misses + i, passes.long_misses[i].job
        job.count = fetch_long(long_miss.slot, long_miss.owner, job.text, job.size, job.ids)
        passes.long_misses[open_count - shorts], passes.open_jobs[open_count] = long_miss[0], job
        open_count += job.count == 0
    work.misses += open_count
    if not work.model.tokenize_all(passes.open_jobs, open_count, &work.scratch):
        return False

    for i in range(shorts):
        job, piece = passes.jobs + passes.short_misses[i], passes.misses[passes.short_misses[i]].piece
        store_short(passes.buckets[piece], passes.keys[piece], job.ids, job.count)
    for i in range(open_count - shorts):
        long_miss, job = passes.long_misses + i, passes.long_misses[i].job
        store_long(long_miss.slot, long_miss.owner, job.text, job.size, job.ids, job.count)
    for i in range(twins):
        passes.jobs[passes.twins[i].miss] = passes.jobs[passes.twins[i].earlier]
    return True


cdef inline uint32_t take_known(Job *job, const Known *known) noexcept nogil:
    """Give a job these ids, and return how many were copied to its own room. `append` would read past a few."""
    cdef uint32_t i
    job.count = known.count
    if known.count * sizeof(uint32_t) > PADDING:
        job.ids = <uint32_t *>known.ids
        return 0
    for i in range(known.count):
        job.ids[i] = known.ids[i]
    return known.count


cdef inline uint32_t find_twin(Passes *passes, uint32_t miss, uint64_t hashed) noexcept nogil:
    """The number of an earlier miss that is the same piece, or else `miss` itself."""
    cdef uint32_t *recent = passes.recent + (hashed >> (64 - RECENT_BITS))
    cdef uint32_t tag = <uint32_t>(hashed >> 20) & 0xFFFF0000U, earlier = recent[0] ^ tag
    cdef const Job *job = passes.jobs + miss
    if earlier < miss and passes.jobs[earlier].size == job.size:
        if not memcmp(passes.jobs[earlier].text, job.text, job.size):
            return earlier
    recent[0] = tag | miss
    return miss
