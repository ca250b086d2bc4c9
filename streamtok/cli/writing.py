"""This module writes ids as text, JSON Lines or `.npy`. An output file appears whole or not at all."""

import struct
import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from streamtok.atomic import make_durable, replacing
from streamtok.cli.documents import Document
from streamtok.cli.errors import CommandError

_NPY_MAGIC = b"\x93NUMPY\x01\x00"
_NPY_HEADER_BYTES = 118  # With the magic and this size, 128: the format aligns the data.


class Format(StrEnum):
    """How ids are written."""

    TEXT = "text"
    JSONL = "jsonl"
    NPY = "npy"

    @classmethod
    def of(cls, path: Path | None) -> "Format":
        """The format that a file's name suggests."""
        suffix = path.suffix.lower() if path else ""
        return {".npy": cls.NPY, ".jsonl": cls.JSONL, ".ndjson": cls.JSONL, ".json": cls.JSONL}.get(suffix, cls.TEXT)


@contextmanager
def output_file(path: Path | None) -> Iterator[BinaryIO]:
    """Standard output, or a draft that takes the place of `path` if the block ends well."""
    if path is None:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("wb") as file:
            yield file
    else:
        with replacing(path.resolve()) as file:
            yield file
            make_durable(file)


def write_ids(batches: Iterable[Iterable[Document]], file: BinaryIO, form: Format) -> None:
    """Write documents: one a line, or in `.npy` all end to end."""
    if form is Format.NPY:
        _write_npy(chain.from_iterable(chain.from_iterable(batches)), file)
    elif form is Format.JSONL:
        _write_lines(batches, file, '{"ids": [', ", ", "]}\n")
    else:
        _write_lines(batches, file, "", " ", "\n")


def _write_lines(batches: Iterable[Iterable[Document]], file: BinaryIO, start: str, between: str, end: str) -> None:
    digits = cache(str)
    for batch in batches:
        for document in batch:
            lead, tail = start, start + end
            for ids in filter(None, document):
                file.write((lead + between.join(map(digits, ids))).encode())
                lead, tail = between, end
            file.write(tail.encode())
        file.flush()


def _write_npy(parts: Iterable[list[int]], file: BinaryIO) -> None:
    """The header holds the length, so it is written again at the end."""
    if not file.seekable() or file is sys.stdout.buffer:
        raise CommandError("the npy format needs a file; give one with --output")
    file.write(_npy_header(0))
    count = 0
    for ids in parts:
        file.write(array("I", ids))
        count += len(ids)
    file.seek(0)
    file.write(_npy_header(count))


def _npy_header(count: int) -> bytes:
    fields = {"descr": "<u4" if sys.byteorder == "little" else ">u4", "fortran_order": False, "shape": (count,)}
    return _NPY_MAGIC + struct.pack("<H", _NPY_HEADER_BYTES) + f"{fields!r:<{_NPY_HEADER_BYTES - 1}}\n".encode()
