from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t

from streamtok.decode._table cimport Table


cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define FREE_THREADED 1
    #define load_text(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define publish_text(place, text) __sync_bool_compare_and_swap(place, NULL, text)
    #else
    #define FREE_THREADED 0
    #define load_text(place) (*(place))
    #define publish_text(place, text) (*(place) = (text), 1)
    #endif
    """
    const bint FREE_THREADED
    PyObject *load_text(PyObject **place) noexcept
    bint publish_text(PyObject **place, PyObject *text) noexcept  # False if another thread filled the place first.


cdef struct TextState:
    uint8_t pending[3]  # the start of a character
    uint8_t pending_size
    uint8_t errors
    uint8_t unknown  # like `errors`, for ids that are not in the vocabulary
    uint8_t skip_special
    uint8_t started  # the first token is past
    uint8_t steady  # started, with nothing pending or unsettled: a token's text is its own
    int32_t unsettled  # the token whose ending depends on whether another follows, or -1


cdef int open_text(TextState *state, Table table, options) except -1
cdef str assemble(TextState *state, Table table, int64_t token_id)
cdef str drop_pending(TextState *state)
cdef str close_text(TextState *state, Table table)


cdef inline PyObject *known_text(TextState *state, PyObject *table, int64_t token_id) noexcept:
    """What `assemble` would return, if that takes one look-up and changes nothing; otherwise NULL.

    The `Table` is borrowed, because without the GIL threads would contend for its count of references.
    """
    if state.steady and 0 <= token_id < (<Table>table).size:
        return load_text((<Table>table).texts + token_id)
    return NULL
