"""This kernel recognises the usual cases, in which a conversation needs no linking by id, arranging or report."""

from cpython cimport array
from cpython.mem cimport PyMem_Calloc, PyMem_Free


def link_in_order(list messages not None):
    """Link each result to the next call of the last message that made any. False if that is not its call."""
    cdef Py_ssize_t answered = 0
    calls = ()
    for message in messages:
        if message.calls:
            calls, answered = message.calls, 0
        elif message.role == "tool":
            if answered == len(calls) or calls[answered].id != message.call_id:
                return False
            if message.name and not message.call_id:
                return False
            message.answers = calls[answered]
            answered += 1
    return True


cpdef str last_role(list messages):
    """Some templates write the first instruction into the last message, and only if that is a user's."""
    role = messages[len(messages) - 1].role
    return role if role == "tool" or role == "assistant" else "user"


def is_arranged(list messages not None, forms, bint has_tools):
    """Whether turns alternate, with each call alone and right before its result, after at most one system message."""
    cdef Py_ssize_t start = len(messages) > 1 and messages[0].role == "system" and messages[1].role == "user"
    if start and forms["instruction", "", "system", "user", has_tools, last_role(messages)] != "keep":
        return False
    expected, call = "user", None
    for message in messages[start:]:
        if message.role != expected or message.answers is not call:
            return False
        if expected != "assistant":
            if call is not None and type(message.content) is list:
                return False
            expected, call = "assistant", None
        elif not message.calls:
            expected = "user"
        elif len(message.calls) > 1 or (message.content and forms["remark", bool(message.reasoning)] != "keep"):
            return False
        else:
            expected, call = "tool", message.calls[0]
    return True


def holds_all(array.array runs not None, list least not None):
    """Whether the runs of a rendering have at `least` so many characters of each origin."""
    cdef Py_ssize_t at, start = 0, count = len(least)
    cdef unsigned int *run = runs.data.as_uints
    cdef Py_ssize_t *sizes = <Py_ssize_t *>PyMem_Calloc(count + 1, sizeof(Py_ssize_t))
    if sizes == NULL:
        raise MemoryError
    try:
        for at in range(0, len(runs) - 2, 3):
            sizes[min(<Py_ssize_t>run[at + 1], count)] += run[at] - start
            start = run[at]
        for at in range(count):
            if sizes[at] < <Py_ssize_t>least[at]:
                return False
        return True
    finally:
        PyMem_Free(sizes)
