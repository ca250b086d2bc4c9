"""The short way from an id in the middle of a block to the bytes of its event, on which no Python runs.

Such an event is a fixed head, the id's text as a JSON string, and a fixed tail. No dict is made for it.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from streamtok.decode._ids cimport read_id
from streamtok.decode._markers cimport MarkerStream

from streamtok.chat.parse import events as kinds

cdef str GROW = kinds.GROW, MARKUP = kinds.MARKUP
cdef const char *DIGITS = b"0123456789abcdef"


@cython.final
cdef class Frame:
    """Writes the events by which one block grows. With `numbers`, the next of them and `end` follow the tail."""

    cdef bytes head, tail, end
    cdef object numbers

    def __cinit__(self, bytes head not None, bytes tail not None, bytes end not None=b"", numbers=None):
        self.head, self.tail, self.end, self.numbers = head + b'"', b'"' + tail, end, numbers

    def __call__(self, str text not None):
        return self.write(text)

    cdef bytes write(self, str text):
        cdef Py_ssize_t size
        cdef const uint8_t *data = <const uint8_t *>PyUnicode_AsUTF8AndSize(text, &size)
        cdef char[20] digits
        cdef Py_ssize_t first = 20
        cdef size_t number
        if self.numbers is not None:
            number = next(self.numbers)
            while number or first == 20:
                first -= 1
                digits[first], number = DIGITS[number % 10], number // 10
        cdef Py_ssize_t fixed = len(self.head) + len(self.tail) + 20 - first + len(self.end)
        cdef Py_ssize_t escaped = escape(data, size, NULL)
        cdef bytes event = PyBytes_FromStringAndSize(NULL, fixed + escaped)
        cdef char *out = append(PyBytes_AS_STRING(event), self.head)
        if escaped == size:
            memcpy(out, data, size)
        else:
            escape(data, size, out)
        out = append(out + escaped, self.tail)
        memcpy(out, &digits[0] + first, 20 - first)
        append(out + 20 - first, self.end)
        return event


cdef inline char *append(char *out, bytes data) noexcept:
    memcpy(out, PyBytes_AS_STRING(data), len(data))
    return out + len(data)


cdef inline Py_ssize_t escape(const uint8_t *data, Py_ssize_t size, char *out) noexcept:
    """Write valid UTF-8 as the inside of a JSON string, unless `out` is NULL, and return the size of that."""
    cdef Py_ssize_t at = 0, written = 0, count
    cdef char[6] piece
    cdef unsigned int code
    while at < size:
        code = data[at]
        at += 1
        piece[0], count = c"\\", 2
        if code == c'"' or code == c"\\":
            piece[1] = code
        elif code == c"\n":
            piece[1] = c"n"
        elif code < 0x20:
            count = 6
        # Some clients, httpx among them, also end a line at U+0085, U+2028 and U+2029.
        elif code == 0xC2 and data[at] == 0x85:
            code, count, at = 0x85, 6, at + 1
        elif code == 0xE2 and data[at] == 0x80 and data[at + 1] | 1 == 0xA9:
            code, count, at = 0x2028 | data[at + 1] & 1, 6, at + 2
        else:
            if out != NULL:
                out[written] = code
            written += 1
            continue
        if count == 6:
            piece[1], piece[2], piece[3] = c"u", DIGITS[code >> 12], DIGITS[code >> 8 & 15]
            piece[4], piece[5] = DIGITS[code >> 4 & 15], DIGITS[code & 15]
        if out != NULL:
            memcpy(out + written, piece, count)
        written += count
    return written


@cython.final
cdef class Lane:
    """The stream of one choice. While a block is open, it has that block's `pieces` and the function that writes it."""

    cdef readonly MarkerStream stream
    cdef readonly Py_ssize_t taken  # the ids of that block so far
    cdef list pieces
    cdef object write

    def __cinit__(self, MarkerStream stream not None):
        self.stream = stream

    @cython.critical_section
    def open(self, list pieces not None, write):
        """Start a block."""
        self.pieces, self.write, self.taken = pieces, write, 0

    @cython.critical_section
    def close(self):
        """End the block."""
        self.pieces = self.write = None

    @cython.critical_section
    def grow(self, event):
        """The bytes for an event of the kind `GROW`."""
        return self.take_event(event)

    @cython.critical_section
    cdef take(self, token_id):
        """The bytes for this id, or else the list of its events if they do more than grow a block."""
        cdef str text = None if self.pieces is None else self.stream.grow_by(read_id(token_id))
        if text is not None:
            return self.add(text, 1)
        return self.take_events(token_id)

    cdef take_events(self, token_id):
        cdef list events = self.stream.push(token_id)
        if not events:
            return b""
        return self.take_event(events[0]) if len(events) == 1 and events[0].kind == GROW else events

    cdef take_event(self, event):
        return b"" if event.part == MARKUP else self.add(event.text, len(event.token_ids))

    cdef inline add(self, str text, Py_ssize_t id_count):
        self.taken += id_count
        if not text:
            return b""
        write = self.write
        self.pieces.append(text)
        return (<Frame>write).write(text) if type(write) is Frame else write(text)


cdef class Lanes:
    """The base of `ResponseWriter`, whose `_write` takes the other events, and whose `_push` takes the other calls."""

    cdef readonly dict _direct  # the lanes to which an id can be given with no further check

    def __cinit__(self):
        self._direct = {}

    def push(self, ids, *, index=0, logprobs=None):
        """Take an id or a list of ids for choice `index`, and return the server-sent events that they complete.

        The result is `b""` if there are none. Where the request asks for them, `logprobs` must have a mapping for each
        id, from ids to log probabilities, that includes the sampled id.
        """
        with cython.critical_section(ids):
            step = (<list>ids)[0] if type(ids) is list and len(<list>ids) == 1 else ids
        lane = self._direct.get(index) if type(step) is int else None
        if lane is None:
            return self._push(ids, index, logprobs)
        taken = (<Lane?>lane).take(step)
        return taken if type(taken) is bytes else self._write(index, taken)
