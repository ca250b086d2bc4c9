"""This kernel encodes many texts in one call, on several threads.

The calling thread prepares the texts and posts them as tasks. Helper threads, which never touch a Python object, encode
the tasks. The caller hands on the finished rows in order, and between times encodes tasks too. It checks for signals
every few milliseconds. The helpers start and end within the call, so a later `fork` finds none to lose.
"""

cimport cython
from cpython cimport array
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport SIZE_MAX, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memmove

from streamtok.encode._basics cimport LONG_TEXT, release
from streamtok.encode._engine cimport KNOWN_IDS, MARK, Engine, Part, Task, add_part
from streamtok.encode._parts cimport Preparer
from streamtok.encode._queue cimport (
    OUT_OF_MEMORY, WAITING, Order, Queue, carry_out, claim, close_queue, destroy_queue, open_queue, post,
    pthread_create, pthread_join, pthread_t, state_of,
)
from streamtok.encode._workspace cimport Workspace

from array import array as new_array

cdef enum:
    TASK_SIZE = 16 << 10  # In characters.
    TASKS_A_THREAD = 32  # How far the caller prepares ahead.
    STINT = 16  # The most tasks that the caller encodes before it takes the GIL again.
    PART = 8  # The most tasks whose rows are handed on together, so that their ids stay in the processor's cache.


@cython.final
cdef class RowWriter:
    """Gathers rows end to end, and cuts each to its first or last `limit` ids."""

    cdef array.array ids, bounds
    cdef size_t limit
    cdef bint from_end

    def __cinit__(self, size_t limit, bint from_end):
        self.ids, self.bounds, self.limit, self.from_end = new_array("I"), new_array("Q", [0]), limit, from_end

    cdef int add(self, const uint32_t *ids, size_t count) except -1:
        return array.extend_buffer(self.ids, <char *>ids, count) if count else 0

    cdef int end_row(self) except -1:
        cdef uint64_t start = self.bounds.data.as_ulonglongs[len(self.bounds) - 1], stop = len(self.ids)
        cdef unsigned int *ids = self.ids.data.as_uints
        if stop - start > self.limit:
            if self.from_end:
                memmove(ids + start, ids + stop - self.limit, self.limit * sizeof(uint32_t))
            stop = start + self.limit
            del self.ids[stop:]
        return array.extend_buffer(self.bounds, <char *>&stop, 1)

    cdef tuple take_rows(self):
        """The ids and the bounds of the rows that have ended. The open row stays."""
        cdef array.array ids = self.ids, bounds = self.bounds
        stop = bounds[len(bounds) - 1]
        self.ids, self.bounds = ids[stop:], new_array("Q", [0])
        del ids[stop:]
        return ids, bounds


cdef struct Helper:
    pthread_t thread
    Queue *queue
    void *work


cdef void *help_out(void *argument) noexcept nogil:
    cdef Helper *helper = <Helper *>argument
    cdef Order *order = claim(helper.queue, 0, True)
    while order:
        carry_out(helper.queue, order, <Workspace>helper.work)
        order = claim(helper.queue, 0, True)
    return NULL


@cython.final
cdef class Batch:
    """The state of one call of `encode_rows`."""

    cdef Queue queue
    cdef Helper *helpers
    cdef size_t helper_count, collected
    cdef list workspaces
    cdef list sources  # By order of the ring: the Python objects that its task reads.

    def __cinit__(self, size_t threads):
        self.queue.room, self.workspaces = TASKS_A_THREAD * threads, []
        open_queue(&self.queue)
        self.queue.orders = <Order *>calloc(self.queue.room, sizeof(Order))
        self.helpers = <Helper *>calloc(threads, sizeof(Helper))
        if not self.queue.orders or not self.helpers:
            raise MemoryError
        self.sources = [None] * <Py_ssize_t>self.queue.room

    def __dealloc__(self):
        cdef size_t i
        for i in range(self.queue.room if self.queue.orders else 0):
            release(&self.queue.orders[i].task.parts)
            release(&self.queue.orders[i].ids)
        free(self.queue.orders)
        free(self.helpers)
        destroy_queue(&self.queue)

    cdef int start(self, Engine engine, size_t threads) except -1:
        """Take the workspaces and start the helpers. If the system refuses a thread, the others do its share."""
        cdef Helper *helper
        self.workspaces.append(engine.take())
        while self.helper_count + 1 < threads:
            work = engine.take()
            self.workspaces.append(work)
            helper = self.helpers + self.helper_count
            helper.queue, helper.work = &self.queue, <void *>work
            if pthread_create(&helper.thread, NULL, help_out, helper):
                break
            self.helper_count += 1
        return 0

    cdef int stop(self, Engine engine) except -1:
        cdef size_t i
        if self.helper_count:
            close_queue(&self.queue)
            with nogil:
                for i in range(self.helper_count):
                    pthread_join(self.helpers[i].thread, NULL)
        for work in self.workspaces:
            engine.give_back(work)
        return 0

    cdef int fill(self, Preparer preparer, portions) except -1:
        """Post tasks until the ring is full or the portions run out."""
        cdef Order *order
        cdef list sources
        while self.queue.posted - self.collected < self.queue.room:
            order = self.queue.orders + self.queue.posted % self.queue.room
            order.task.count = order.task.size = 0
            sources = self.sources[self.queue.posted % self.queue.room] = []
            while order.task.size < TASK_SIZE and (portion := next(portions, None)) is not None:
                add_portion(&order.task, sources, preparer, portion)
            if not order.task.count:
                break
            post(&self.queue)
            PyErr_CheckSignals()
        return 0

    cdef void take_a_turn(self, Workspace work) noexcept nogil:
        """Encode some tasks, or else wait for one. The more rows there are to make, the more tasks go to others."""
        cdef Order *order
        cdef size_t done = 0
        while done < STINT:
            order = claim(&self.queue, done * self.helper_count, False)
            if not order:
                break
            carry_out(&self.queue, order, work)
            done += 1
        if not done:
            state_of(&self.queue, self.oldest(), True)

    cdef inline Order *oldest(self) noexcept nogil:
        return self.queue.orders + self.collected % self.queue.room

    cdef int collect(self, RowWriter writer) except -1:
        """Write the rows of a few of the oldest tasks, as far as they are finished, and return how many that was."""
        cdef const Order *order
        cdef const Part *part
        cdef size_t i, start, first = self.collected
        while self.collected < min(self.queue.posted, first + PART) and self.is_ready():
            order, start = self.oldest(), 0
            if order.state == OUT_OF_MEMORY:
                raise MemoryError
            for i in range(order.task.count):
                part = <Part *>order.task.parts.data + i
                if part.kind == MARK:
                    writer.add(<uint32_t *>order.ids.data + start, part.known.position - start)
                    writer.end_row()
                    start = part.known.position
            writer.add(<uint32_t *>order.ids.data + start, order.count - start)
            self.collected += 1
        return self.collected - first

    cdef inline bint is_ready(self) noexcept:
        return state_of(&self.queue, self.oldest(), False) != WAITING


cdef int add_portion(Task *task, list sources, Preparer preparer, portion) except -1:
    cdef Part *part
    if isinstance(portion, tuple):
        return preparer.add(task, sources, portion[0], portion[1], None)
    if isinstance(portion, bytes):
        sources.append(portion)
        part = add_part(task, KNOWN_IDS)
        part.known.ids, part.known.count = <uint32_t *><char *>portion, len(<bytes>portion) // 4
        task.size += part.known.count // 8
    else:
        preparer.add(task, sources, portion, False, None)
        add_part(task, MARK)
    return 0


def portions_of(texts, Py_ssize_t longest, divide):
    """Yield the portions to encode. A portion that is a `str` ends its row.

    A text of over `longest` characters is replaced by what `divide` gives, and then by an empty text to end the row.
    `divide` gives the bytes of ready ids, or spans, each with whether it continues the one before.
    """
    for text in texts:
        if len(text) > longest:
            yield from divide(text)
            text = ""
        yield text


def encode_rows(Preparer preparer not None, portions, limit, bint from_end, size_t threads):
    """Yield `(ids, bounds)` for a few rows at a time, while the helpers go on. Closing the generator ends them."""
    cdef RowWriter writer = RowWriter(SIZE_MAX if limit is None else min(limit, SIZE_MAX), from_end)
    cdef Batch batch = Batch(threads or 1)
    cdef Engine engine = preparer.engine
    cdef Workspace work
    batch.queue.chain, batch.queue.limit = <void *>preparer.chain, SIZE_MAX if from_end else writer.limit
    try:
        batch.start(engine, threads)
        work = batch.workspaces[0]
        batch.fill(preparer, portions)
        while batch.collected < batch.queue.posted:
            if batch.queue.posted == 1 and not batch.helper_count and batch.oldest().task.size < LONG_TEXT:
                batch.take_a_turn(work)
            else:
                with nogil:
                    batch.take_a_turn(work)
            PyErr_CheckSignals()
            while batch.collect(writer):
                batch.fill(preparer, portions)
                if len(writer.bounds) > 1:
                    yield writer.take_rows()
    finally:
        batch.stop(engine)
