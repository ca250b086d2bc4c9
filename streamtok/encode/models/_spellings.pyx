"""This kernel keeps the model's tokens by id in the tables, so that one can be read without unpacking them all.

One section has each token's UTF-8, ended by a byte that UTF-8 never uses. The other says where each id's token starts.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memchr, memcmp

from streamtok.encode._basics cimport Buffer, release
from streamtok.encode._text cimport copy_utf8, count_chars

from array import array

cdef enum:
    END = 0xFF
    MANY = 1 << 13  # From so many ids on, it pays to make each token's string only once.
    NO_TOKEN = 0x7FFFFFFF


def pack_spellings(vocab, uint32_t id_count):
    """The text of the tokens and their starts, as bytes. All ids are below `id_count`."""
    section = array("I", [NO_TOKEN]) * id_count
    cdef uint32_t[::1] starts = section
    cdef Buffer text = Buffer(NULL, 0)
    cdef Py_ssize_t size = 0
    cdef uint32_t token_id
    try:
        for token, token_id in vocab.items():
            if token_id >= id_count or size >= NO_TOKEN:
                raise ValueError("the vocabulary does not fit its table")
            starts[token_id] = size
            size = copy_utf8(<str?>token, &text, size) + 1
            (<uint8_t *>text.data)[size - 1] = END
        return (<char *>text.data)[:size] if size else b"", section.tobytes()
    finally:
        release(&text)


@cython.final
cdef class Spellings:
    """Reads the two sections in place."""

    cdef const uint8_t[::1] text
    cdef const uint32_t[::1] starts

    def __cinit__(self, const uint8_t[::1] text not None, const uint32_t[::1] starts not None):
        self.text, self.starts = text, starts

    def spell(self, const uint32_t[::1] ids not None, dict others not None):
        """The token of each id, or None where the model has none. What `others` says of an id comes first."""
        cdef list known = [None] * (self.starts.shape[0] if ids.shape[0] > MANY else 0), tokens = []
        cdef const uint8_t *token
        cdef Py_ssize_t i, size, token_id
        for i in range(ids.shape[0]):
            token_id = ids[i]
            spelling = known[token_id] if token_id < len(known) else None
            if spelling is None:
                if token_id in others:
                    spelling = others[token_id]
                elif (size := self.find(token_id, &token)) >= 0:
                    spelling = PyUnicode_DecodeUTF8(<const char *>token, size, NULL)
                if token_id < len(known):
                    known[token_id] = spelling
            tokens.append(spelling)
        return tokens

    def widths(self, bint on_bytes, bytes prefix not None, list irregular not None, bint lone_bytes=False):
        """By id, the fewest bytes of text that the token covers, or 0 where only the model can tell; then one more 0.

        With `on_bytes` a character spells a byte. A token's `prefix` covers nothing. A token that holds one of the
        `irregular` strings, such as the unknown token, has no width of its own. With `lone_bytes`, one that is spelled
        like `<0x0A>` may cover one byte.
        """
        cdef bytearray widths = bytearray(self.starts.shape[0] + 1)
        cdef const uint8_t *token
        cdef Py_ssize_t token_id, size
        for token_id in range(self.starts.shape[0]):
            size = self.find(token_id, &token)
            if size <= 0 or holds_any(token, size, irregular):
                widths[token_id] = lone_bytes and size == 6 and not memcmp(token, b"<0x", 3)
                continue
            if on_bytes:
                size = count_chars(token, size)
            elif size >= len(prefix) and not memcmp(token, <char *>prefix, len(prefix)):
                size -= len(prefix)
            widths[token_id] = size if size < 256 else 0
        return bytes(widths)

    cdef Py_ssize_t find(self, size_t token_id, const uint8_t **token) noexcept:
        """Point at a token and return its size, or -1 if there is none."""
        if token_id >= <size_t>self.starts.shape[0] or self.starts[token_id] >= self.text.shape[0]:
            return -1
        token[0] = &self.text[self.starts[token_id]]
        cdef const uint8_t *end = <uint8_t *>memchr(token[0], END, self.text.shape[0] - self.starts[token_id])
        return end - token[0] if end else -1


cdef bint holds_any(const uint8_t *token, Py_ssize_t size, list strings) except -1:
    cdef bytes string
    cdef Py_ssize_t at
    for string in strings:
        for at in range(size - len(string) + 1):
            if not memcmp(token + at, <char *>string, len(string)):
                return True
    return False
