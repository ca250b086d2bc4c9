from libc.stdint cimport uint8_t, uint32_t, uint64_t

from streamtok.encode._basics cimport PADDING, Buffer
from streamtok.encode._cache cimport SHORT_IDS, Bucket, Cache, Key, LongSlot
from streamtok.encode.models._model cimport Job, Model
from streamtok.encode.splitters._rules cimport BATCH, WINDOW, Pieces

cdef enum:
    CHAIN_LENGTH = 8
    ROOM = BATCH + WINDOW
    RECENT_BITS = 11


cdef struct Miss:
    uint32_t piece
    uint32_t position  # Among the ids of the hits.


cdef struct Known:  # Ids that need no encoding. An empty piece stands for them in a batch, and always misses.
    const uint32_t *ids
    uint32_t count
    size_t position  # How many ids came before them, once their batch is resolved.


cdef struct Twin:  # A miss that is the same piece as an earlier one of its batch.
    uint32_t miss
    uint32_t earlier


cdef struct LongMiss:
    Job *job
    LongSlot *slot
    uint32_t owner


cdef struct Passes:  # What the passes over a batch hand on. It would not fit the stack of a small thread.
    Key keys[ROOM]  # By piece.
    Bucket *buckets[ROOM]  # By piece.
    uint32_t counts[ROOM]  # Of ids, by piece.
    uint32_t hits[ROOM * SHORT_IDS + PADDING]
    Miss misses[ROOM]
    Job jobs[ROOM]  # By miss.
    uint32_t *places[ROOM]  # By miss: where its ids went.
    Known *known[ROOM]
    uint32_t known_misses[ROOM]  # By known ids.
    uint32_t short_misses[ROOM]
    LongMiss long_misses[ROOM]
    Twin twins[ROOM]
    uint32_t recent[1 << RECENT_BITS]  # By the hash of a miss: more of that hash, above the number of the miss.
    Job *open_jobs[ROOM]  # Those that are left for the model.


cdef class Workspace:
    cdef Model model
    cdef object memory
    cdef Cache cache
    cdef Pieces pieces  # Scanned, and waiting for their ids.
    cdef Pieces outer[CHAIN_LENGTH]  # By scanner: its pieces, which wait for the next scanner.
    cdef Passes passes
    cdef Buffer parts, text, ids, spans, words, fresh, scratch
    cdef size_t count  # Of ids, and of spans and words if they are traced.
    cdef size_t enough  # The count from which no more text need be scanned.
    cdef size_t known_count, known_ids  # Of the waiting pieces, and the sum of their counts.
    cdef uint64_t scope  # Whose text this is: it stands for a salt, or else for this one call.
    cdef size_t misses  # How many pieces have gone to the model.
    cdef bint busy  # Guarded by the engine.

    cdef const uint8_t *widths  # NULL unless tracing. By id, as `Spellings.widths` gives them.
    cdef uint32_t width_count
    cdef bint splits_words  # If not, each piece is a word.
    cdef uint32_t word

    cdef bint resolve(self) noexcept nogil
    cdef bint add_known(self, Known *known, uint32_t at) noexcept nogil
    cdef bint end_word(self) noexcept nogil
    cdef void trim(self, size_t limit) noexcept
