"""The package carries its own Unicode tables, so that ids never change with the version of Python or `regex`.

Each table says what `tokenizers` 0.23.3 does, whichever Unicode version that part of it follows. Release 1.0 knows more
characters, so some tables have a second edition, which `version_2` selects for the files that only that release reads.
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

SECOND_EDITION = ", version 2"

TOUCHES_WORD = 0x08  # A `single_word` token does not match beside such a character.
PUNCTUATION = 0x10
NUMERIC = 0x20
WORD = 0x40
SPACE = 0x80


@cache
def classes(version_2: bool = False) -> bytes:
    """One byte of flags for each code point.

    They are for added tokens and for the splitters that have no pattern, which each have their own idea of punctuation,
    digits, words and white space.
    """
    return byte_table("classes", version_2)


def has(char: str, flags: int, version_2: bool = False) -> bool:
    """Whether a character has any of these flags."""
    return bool(classes(version_2)[ord(char)] & flags)


def byte_table(name: str, version_2: bool = False) -> bytes:
    """The bytes stored under `name`; a `KeyError` if there are none."""
    tables = _packed()
    return zlib.decompress(tables.get(name + SECOND_EDITION, tables[name]) if version_2 else tables[name])


def table(name: str, version_2: bool = False) -> "array[int]":
    """The 32-bit numbers stored under `name`; a `KeyError` if there are none."""
    numbers = array("I", byte_table(name, version_2))
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


def mapping(name: str, version_2: bool = False) -> dict[str, str]:
    """The map from characters to text stored under `name`."""
    return {entry[0]: entry[1:] for entry in byte_table(name, version_2).decode().split("\0")}


@cache
def _packed() -> dict[str, bytes]:
    tables: dict[str, bytes] = msgpack.unpackb(DATA_FILE.read_bytes())
    return tables
