from libc.stdint cimport uint8_t, uint32_t

from streamtok.encode._basics cimport PADDING, Buffer
from streamtok.encode._cache cimport SHORT_IDS, Bucket, Cache, Key, LongSlot
from streamtok.encode.models._model cimport Job, Model
from streamtok.encode.splitters._rules cimport BATCH, WINDOW, Pieces

cdef enum:
    CHAIN_LENGTH = 8
    ROOM = BATCH + WINDOW


cdef struct Probe:
    Key key
    Bucket *bucket


cdef struct Miss:
    uint32_t piece
    uint32_t position  # Among the ids of the hits.


cdef struct Passes:  # What the passes over a batch hand on. It would not fit the stack of a small thread.
    Probe probes[ROOM]  # By piece.
    uint32_t counts[ROOM]  # Of ids, by piece.
    uint32_t hits[ROOM * SHORT_IDS + PADDING]
    Miss misses[ROOM]
    Job jobs[ROOM]  # By miss.
    LongSlot *long_slots[ROOM]  # By miss; NULL for a short piece.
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
    cdef bint busy  # Guarded by the engine.

    cdef const uint8_t *widths  # NULL unless tracing. By id, as `Spellings.widths` gives them.
    cdef uint32_t width_count
    cdef bint splits_words  # If not, each piece is a word.
    cdef uint32_t word

    cdef bint resolve(self) noexcept nogil
    cdef bint add_ids(self, const uint32_t *ids, size_t count) noexcept nogil
    cdef bint end_word(self) noexcept nogil
    cdef void trim(self, size_t limit) noexcept
