# This is the queue through which the threads of one batch share its tasks. One thread posts the tasks and collects
# their ids in order; any thread may claim a task and carry it out. The lock guards the counts and each task's state.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from streamtok.encode._basics cimport Buffer, reserve
from streamtok.encode._engine cimport Chain, Task, run_task
from streamtok.encode._workspace cimport Workspace


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t *thread, void *attributes, void *(*start)(void *) noexcept nogil, void *argument)
    int pthread_join(pthread_t thread, void **result)
    int pthread_mutex_init(pthread_mutex_t *mutex, void *attributes)
    int pthread_mutex_destroy(pthread_mutex_t *mutex)
    int pthread_mutex_lock(pthread_mutex_t *mutex)
    int pthread_mutex_unlock(pthread_mutex_t *mutex)
    int pthread_cond_init(pthread_cond_t *condition, void *attributes)
    int pthread_cond_destroy(pthread_cond_t *condition)
    int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
    int pthread_cond_signal(pthread_cond_t *condition)
    int pthread_cond_broadcast(pthread_cond_t *condition)

cdef enum State:
    WAITING, DONE, OUT_OF_MEMORY


cdef struct Order:
    Task task
    Buffer ids
    size_t count
    State state


cdef struct Queue:
    pthread_mutex_t lock
    pthread_cond_t has_task, has_result
    Order *orders  # A ring.
    size_t room, posted, claimed
    bint closed
    void *chain
    size_t limit


cdef inline void open_queue(Queue *queue) noexcept nogil:
    pthread_mutex_init(&queue.lock, NULL)
    pthread_cond_init(&queue.has_task, NULL)
    pthread_cond_init(&queue.has_result, NULL)


cdef inline void close_queue(Queue *queue) noexcept nogil:
    """Let no further task be claimed."""
    pthread_mutex_lock(&queue.lock)
    queue.closed = True
    pthread_cond_broadcast(&queue.has_task)
    pthread_mutex_unlock(&queue.lock)


cdef inline void destroy_queue(Queue *queue) noexcept nogil:
    pthread_cond_destroy(&queue.has_result)
    pthread_cond_destroy(&queue.has_task)
    pthread_mutex_destroy(&queue.lock)


cdef inline void post(Queue *queue) noexcept nogil:
    """Offer the next order of the ring, whose task is filled in."""
    pthread_mutex_lock(&queue.lock)
    queue.orders[queue.posted % queue.room].state = WAITING
    queue.posted += 1
    pthread_cond_signal(&queue.has_task)
    pthread_mutex_unlock(&queue.lock)


cdef inline Order *claim(Queue *queue, size_t spared, bint waits) noexcept nogil:
    """The next order, if that leaves `spared` for the other threads; or NULL."""
    cdef Order *order = NULL
    pthread_mutex_lock(&queue.lock)
    while waits and not queue.closed and queue.claimed + spared >= queue.posted:
        pthread_cond_wait(&queue.has_task, &queue.lock)
    if not queue.closed and queue.claimed + spared < queue.posted:
        order = queue.orders + queue.claimed % queue.room
        queue.claimed += 1
    pthread_mutex_unlock(&queue.lock)
    return order


cdef inline void carry_out(Queue *queue, Order *order, Workspace work) noexcept nogil:
    cdef bint done = run_task(work, <Chain>queue.chain, &order.task, queue.limit)
    done = done and reserve(&order.ids, (work.count + 1) * sizeof(uint32_t))
    if done:
        memcpy(order.ids.data, work.ids.data, work.count * sizeof(uint32_t))
        order.count = work.count
    pthread_mutex_lock(&queue.lock)
    order.state = DONE if done else OUT_OF_MEMORY
    pthread_cond_signal(&queue.has_result)
    pthread_mutex_unlock(&queue.lock)


cdef inline State state_of(Queue *queue, const Order *order, bint waits) noexcept nogil:
    cdef State state
    pthread_mutex_lock(&queue.lock)
    while waits and order.state == WAITING:
        pthread_cond_wait(&queue.has_result, &queue.lock)
    state = order.state
    pthread_mutex_unlock(&queue.lock)
    return state
