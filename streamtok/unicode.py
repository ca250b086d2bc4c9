"""The package carries its own Unicode tables, so that ids never change with the version of Python or `regex`.

Each table says what `tokenizers` 0.23.3 does, whichever Unicode version that part of it follows.
`scripts/make_unicode.py` writes them, and each is unpacked on first use.
"""

import sys
import zlib
from array import array
from functools import cache
from pathlib import Path

import msgpack

CODE_POINTS = 0x110000
DATA_FILE = Path(__file__).parent / "data" / "unicode.msgpack"

PUNCTUATION = 0x10
NUMERIC = 0x20
WORD = 0x40
SPACE = 0x80


@cache
def classes() -> bytes:
    """One byte of flags for each code point.

    They are for added tokens and for the splitters that have no pattern, which each have their own idea of punctuation,
    digits, words and white space.
    """
    return byte_table("classes")


def has(char: str, flags: int) -> bool:
    """Whether a character has any of these flags."""
    return bool(classes()[ord(char)] & flags)


def byte_table(name: str) -> bytes:
    """The bytes stored under `name`; a `KeyError` if there are none."""
    return zlib.decompress(_packed()[name])


def table(name: str) -> "array[int]":
    """The 32-bit numbers stored under `name`; a `KeyError` if there are none."""
    numbers = array("I", byte_table(name))
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


def mapping(name: str) -> dict[str, str]:
    """The map from characters to text stored under `name`."""
    return {entry[0]: entry[1:] for entry in byte_table(name).decode().split("\0")}


@cache
def _packed() -> dict[str, bytes]:
    tables: dict[str, bytes] = msgpack.unpackb(DATA_FILE.read_bytes())
    return tables
