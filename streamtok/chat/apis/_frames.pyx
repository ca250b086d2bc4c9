"""The short way from an id in the middle of a block to the bytes of its event, on which no Python runs.

Such an event is a fixed head, the id's text as a JSON string, and a fixed tail. No dict is made for it.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from streamtok.decode._ids cimport read_id
from streamtok.decode._markers cimport MarkerStream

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
        cdef bytes event = PyBytes_FromStringAndSize(NULL, fixed + escape(data, size, NULL))
        cdef char *out = append(PyBytes_AS_STRING(event), self.head)
        out = append(out + escape(data, size, out), self.tail)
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
    cdef readonly Py_ssize_t taken  # the ids of that block which took the short way
    cdef list pieces
    cdef object write

    def __cinit__(self, MarkerStream stream not None):
        self.stream = stream

    @cython.critical_section
    def open(self, list pieces not None, write):
        """Let the ids of a new block take the short way."""
        self.pieces, self.write, self.taken = pieces, write, 0

    @cython.critical_section
    def close(self):
        """Let no id take the short way."""
        self.pieces = self.write = None

    @cython.critical_section
    cdef take(self, int64_t token_id):
        """The event for this id; or None if it cannot take the short way, and then nothing has changed."""
        pieces, write = self.pieces, self.write
        if pieces is None:
            return None
        cdef str text
        with cython.critical_section(self.stream):
            text = self.stream.grow_by(token_id)
        if text is None:
            return None
        self.taken += 1
        if not text:
            return b""
        pieces.append(text)
        return (<Frame>write).write(text) if type(write) is Frame else write(text)


cdef class Lanes:
    """The base of `ResponseWriter`, whose `_push` takes all that the short way does not."""

    cdef readonly dict _lanes

    def __cinit__(self):
        self._lanes = {}

    def push(self, ids, *, index=0, logprobs=None):
        """Take an id or a list of ids for choice `index`, and return the server-sent events that they complete.

        The result is `b""` if there are none. Where the request asks for them, `logprobs` must have a mapping for each
        id, from ids to log probabilities, that includes the sampled id.
        """
        with cython.critical_section(ids):
            step = (<list>ids)[0] if type(ids) is list and len(<list>ids) == 1 else ids
        if type(step) is int:
            lane = self._lanes.get(index)
            if lane is not None:
                event = (<Lane?>lane).take(read_id(step))
                if event is not None:
                    return event
        return self._push(ids, index, logprobs)
