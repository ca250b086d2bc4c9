"""This kernel measures how deep JSON is nested, which in Python would take longer than to parse it."""


cpdef list path_past(value, int depth):
    """The keys and indexes that lead to a value more than `depth` levels down, last first, or None if there is none."""
    cdef list path
    cdef Py_ssize_t index
    if type(value) is dict:
        for key, item in (<dict>value).items():
            if (path := below(item, depth)) is not None:
                return path + [key]
    elif type(value) is list or type(value) is tuple:
        for index, item in enumerate(value):
            if (path := below(item, depth)) is not None:
                return path + [index]
    return None


cdef inline list below(item, int depth):
    if depth <= 0:
        return []
    return None if type(item) is str else path_past(item, depth - 1)
