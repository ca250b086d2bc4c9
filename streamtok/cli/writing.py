"""This module writes ids as text, JSON Lines, `.npy` or raw integers. An output file appears whole or not at all.

A file's name decides its format, and a name that ends in `.gz` is compressed. The name of a format that is not ours is
refused, and any other name gets text.
"""

import gzip
import json
import struct
import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, cast

from streamtok.atomic import make_durable, replacing
from streamtok.cli.documents import Stretch
from streamtok.cli.errors import CommandError, note

_COMPRESSION_LEVEL = 6  # That of the gzip command. Python's default, 9, is several times slower.
_NPY_MAGIC = b"\x93NUMPY\x01\x00"
_NPY_HEADER_BYTES = 118  # With the magic and this size, 128: the format aligns the data.


class Format(StrEnum):
    """How ids are written."""

    TEXT = "text"
    JSONL = "jsonl"
    NPY = "npy"
    BIN = "bin"

    @classmethod
    def of(cls, path: Path | None) -> "Format":
        """Choose the format that a file's name suggests."""
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
        if suffix == ".bin":
            note(f"{path} gets each id as a little-endian uint32; pass --format bin to say that you expect this")
        elif suffix not in _SUFFIXES:
            problem = f"{suffix} is no format of streamtok; it writes .txt, .jsonl, .npy and .bin"
            if suffix in _FOREIGN_SUFFIXES:
                raise CommandError(f"{problem}, so choose one of those names, or pass --format")
            note(f"{path} gets plain text, as {problem}")
        return _SUFFIXES.get(suffix, cls.TEXT)


_SUFFIXES = {
    **dict.fromkeys(("", ".txt", ".text", ".ids"), Format.TEXT),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSONL),
    ".npy": Format.NPY,
    ".bin": Format.BIN,
}
_FOREIGN_SUFFIXES = {
    *(".npz", ".pt", ".pth", ".safetensors", ".pkl", ".pickle", ".h5", ".parquet", ".arrow", ".tfrecord"),
    *(".csv", ".tsv", ".xlsx", ".zst", ".xz", ".bz2", ".zip"),
}


@contextmanager
def output_file(path: Path | None) -> Iterator[BinaryIO]:
    """Open standard output, or a draft that takes the place of `path` if the block ends well."""
    if path is None:
        yield sys.stdout.buffer
        return
    is_regular = path.is_file() or not path.exists()  # A pipe or a device must not be replaced.
    with replacing(path.resolve()) if is_regular else path.open("wb") as file:
        is_compressed = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", _COMPRESSION_LEVEL, file, 0) if is_compressed else nullcontext(file) as target:
            yield cast(BinaryIO, target)
        if is_regular:
            make_durable(file)


def write_ids(stretches: Iterable[Stretch], file: BinaryIO, form: Format) -> None:
    """Write documents, each on a line of its own, or in the binary formats all end to end."""
    if form is Format.NPY:
        with _npy(file, "<u4", 4):
            file.writelines(stretch.ids for stretch in stretches)
    elif form is Format.BIN:
        file.writelines(stretch.ids for stretch in stretches)
    elif form is Format.JSONL:
        _write_lines(stretches, file, '{"ids": [', ", ", "]}\n")
    else:
        _write_lines(stretches, file, "", " ", "\n")


def write_masked_records(stretches: Iterable[Stretch], file: BinaryIO) -> None:
    """Write JSON Lines that have each document's mask beside its ids."""
    for ids, _, mask in stretches:
        file.write(json.dumps({"ids": ids.tolist(), "assistant_masks": list(mask or b"")}).encode() + b"\n")
        file.flush()


def mask_path(output: Path) -> Path:
    """Where the mask of a binary file of ids goes: `ids.mask.npy` for `ids.npy`."""
    suffixes = "".join(output.suffixes[-2:] if output.suffix.lower() == ".gz" else output.suffixes[-1:])
    return output.with_name(f"{output.name.removesuffix(suffixes)}.mask{suffixes}")


def with_mask_written(stretches: Iterable[Stretch], file: BinaryIO, form: Format) -> Iterator[Stretch]:
    """Pass stretches on, and write their masks end to end, with one byte for each id."""
    with _npy(file, "|u1", 1) if form is Format.NPY else nullcontext():
        for stretch in stretches:
            file.write(stretch.mask or b"")
            yield stretch


def with_bounds_written(stretches: Iterable[Stretch], file: BinaryIO) -> Iterator[Stretch]:
    """Pass stretches on, and write a `.npy` file that has 0 and then where each document ends among all the ids."""
    with _npy(file, "<u8", 8):
        file.write(array("Q", [before := 0]))
        for stretch in stretches:
            file.write(array("Q", [before + end for end in stretch.ends]))
            before += len(stretch.ids)
            yield stretch


def _write_lines(stretches: Iterable[Stretch], file: BinaryIO, opening: str, between: str, closing: str) -> None:
    digits, is_open = cache(str), False
    for ids, ends, _ in stretches:
        parts = []
        for count, (start, stop) in enumerate(pairwise([0, *ends, len(ids)])):
            if start < stop:
                parts += [between if is_open else opening, between.join(map(digits, ids[start:stop]))]
                is_open = True
            if count < len(ends):
                parts.append(closing if is_open else opening + closing)
                is_open = False
        file.write("".join(parts).encode())
        file.flush()


@contextmanager
def _npy(file: BinaryIO, item: str, item_bytes: int) -> Iterator[None]:
    """Make an array of what the block writes. The header holds its length, so that is written last."""
    if isinstance(file, gzip.GzipFile) or not file.seekable() or file is sys.stdout.buffer:
        raise CommandError("the npy format needs a file that is not compressed; give one with --output")
    start = file.write(_npy_header(item, 0))
    yield
    count = (file.tell() - start) // item_bytes
    file.seek(0)
    file.write(_npy_header(item, count))


def _npy_header(item: str, count: int) -> bytes:
    fields = {"descr": item, "fortran_order": False, "shape": (count,)}
    return _NPY_MAGIC + struct.pack("<H", _NPY_HEADER_BYTES) + f"{fields!r:<{_NPY_HEADER_BYTES - 1}}\n".encode()
