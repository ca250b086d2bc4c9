"""Copies the merges of a `tokenizer.json` from their JSON text into the flat form of a `MergeList`."""

from libc.stdint cimport uint8_t
from libc.string cimport memchr


def flatten_merges(const uint8_t[::1] text not None):
    """The tokens of a valid JSON list, each followed by a NUL.

    Its items must all be `["left", "right"]`, or all `"left right"`. For anything else, and for an escape by number,
    the result is `None`.
    """
    cdef Py_ssize_t size = text.shape[0], at = 0, done = 0, depth = 0, ends = 0, in_pairs = 0, in_strings = 0
    cdef bytearray flat = bytearray(size + 1)
    cdef uint8_t *out = flat
    cdef uint8_t byte
    while at < size:
        byte = text[at]
        at += 1
        if byte == c"[" and depth < 2:
            depth += 1
        elif byte == c"]" and depth:
            if ends != (2 if depth == 2 else 0):
                return None
            depth, ends = depth - 1, 0
        elif byte == c'"' and depth:
            while at < size and text[at] != c'"':
                byte = text[at]
                if byte == c"\\" and at + 1 < size:
                    at += 1
                    byte = unescaped(text[at])
                if byte == 0:
                    return None
                if byte == c" " and depth == 1:
                    byte, ends = 0, ends + 1
                out[done] = byte
                at, done = at + 1, done + 1
            at, done, ends = at + 1, done + 1, ends + 1
            if depth == 2:
                in_pairs += 1
            elif ends == 2:
                in_strings, ends = in_strings + 1, 0
            else:
                return None
        elif byte > c" " and byte != c",":
            return None
    if (in_pairs and in_strings) or (in_strings and b"#version" in flat):
        return None
    return out[:done]


cdef inline uint8_t unescaped(uint8_t letter) noexcept:
    cdef const char *letters = b'"\\/bfnrt'
    cdef const char *meanings = b'"\\/\b\f\n\r\t'
    cdef const char *found = <const char *>memchr(letters, letter, 8)
    return meanings[found - letters] if found else 0
