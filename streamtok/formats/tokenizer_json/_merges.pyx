"""Copies the merges of a `tokenizer.json` from their JSON text into the flat form of a `MergeList`."""

from libc.stdint cimport uint8_t
from libc.string cimport memchr


def flatten_merges(const uint8_t[::1] text not None):
    """The tokens of the JSON list that starts the text, each followed by a NUL, and the size of that list.

    Its items must all be `["left", "right"]`, or all `"left right"`. For anything else, and for an escape by number,
    the result is `None`.
    """
    cdef Py_ssize_t size = text.shape[0], at = 0, done = 0, depth = 0, ends = 0, in_pairs = 0, in_strings = 0
    cdef bytearray flat = bytearray(size + 1)
    cdef uint8_t *out = flat
    cdef uint8_t byte
    cdef bint after_value = False
    while at < size:
        byte = text[at]
        at += 1
        if byte == c"[" and depth < 2 and not after_value:
            depth += 1
        elif byte == c"," and after_value:
            after_value = False
        elif byte == c"]" and after_value and depth == 2 and ends == 2:
            depth, ends = 1, 0
        elif byte == c"]" and after_value and depth == 1:
            if (in_pairs and in_strings) or (in_strings and b"#version" in flat):
                return None
            return out[:done], at
        elif byte == c'"' and depth and not after_value:
            while at < size and text[at] != c'"':
                byte = text[at] if text[at] >= c" " else 0
                if byte == c"\\" and at + 1 < size:
                    at += 1
                    byte = unescaped(text[at])
                if byte == 0:
                    return None
                if byte == c" " and depth == 1:
                    byte, ends = 0, ends + 1
                out[done] = byte
                at, done = at + 1, done + 1
            at, done, ends, after_value = at + 1, done + 1, ends + 1, True
            if depth == 2:
                in_pairs += 1
            elif ends == 2:
                in_strings, ends = in_strings + 1, 0
            else:
                return None
        elif byte not in b" \t\r\n":
            return None
    return None


cdef inline uint8_t unescaped(uint8_t letter) noexcept:
    cdef const char *letters = b'"\\/bfnrt'
    cdef const char *meanings = b'"\\/\b\f\n\r\t'
    cdef const char *found = <const char *>memchr(letters, letter, 8)
    return meanings[found - letters] if found else 0
