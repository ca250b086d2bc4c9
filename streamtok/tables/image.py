"""A compiled tokenizer as one flat, read-only image, which the disk cache stores and the workers map.

    magic | CRC-32 of all that follows | directory size | directory | sections, each aligned to a cache line

The kernels read their sections in place. The image also holds the spec, so nothing else is needed to save or edit it.
"""

import mmap
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from streamtok.spec import BPE, Model, Spec, Unigram
from streamtok.tables.packing import pack, unpack

LAYOUT_VERSION = 8

_MAGIC = b"streamtok%03d" % LAYOUT_VERSION
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
HEADER_BYTES = _HEADER.size
_CHECKED_FROM = len(_MAGIC) + 4
_ALIGNMENT = 64

Sections = Mapping[str, bytes]


class Tables:
    """The named sections of an image. A damaged image is a `ValueError`."""

    def __init__(self, image: bytes | memoryview | mmap.mmap) -> None:
        self.image = memoryview(image).toreadonly()
        if len(self.image) < _HEADER.size:
            raise ValueError("the tables are cut off")
        magic, checksum, directory_size = _HEADER.unpack_from(self.image)
        if magic != _MAGIC or checksum != zlib.crc32(self.image[_CHECKED_FROM:]):
            raise ValueError("the tables are damaged, or of another version")
        self._directory: dict[str, tuple[int, int]] = unpack(self.image[_HEADER.size :][:directory_size])
        self._sections = self.image[_aligned(_HEADER.size + directory_size) :]
        self.outline: Spec = unpack(self["outline"])
        """The spec without the model's vocabulary, merges and scores: all that encoding needs beside the sections."""

    @classmethod
    def assemble(cls, spec: Spec, sections: Sections) -> "Tables":
        """Lay out a spec and its compiled sections as an image."""
        outline = replace(spec, model=_emptied(spec.model))
        sections = {**sections, "outline": pack(outline), "model": pack(spec.model)}
        directory, size = {}, 0
        for name, section in sections.items():
            directory[name] = (size, len(section))
            size += _aligned(len(section))
        listing = pack(directory)
        first = _aligned(_HEADER.size + len(listing))
        image = new_image(first + size)
        image[: _HEADER.size + len(listing)] = _HEADER.pack(_MAGIC, 0, len(listing)) + listing
        for name, (start, size) in directory.items():
            image[first + start : first + start + size] = sections[name]
        _HEADER.pack_into(image, 0, _MAGIC, zlib.crc32(image[_CHECKED_FROM:]), len(listing))
        return cls(image)

    def __getitem__(self, name: str) -> memoryview:
        start, size = self._directory[name]
        return self._sections[start : start + size]

    def get(self, name: str) -> memoryview | None:
        """A section that only some tokenizers have."""
        return self[name] if name in self._directory else None

    def spec(self) -> Spec:
        """The whole spec, unpacked anew: slow for a large vocabulary."""
        return replace(self.outline, model=unpack(self["model"]))

    @cached_property
    def vocab(self) -> Mapping[str, int]:
        """The model's own vocabulary, without the added tokens. Unpacked on first use."""
        return self.spec().model.vocab


def new_image(size: int) -> memoryview:
    """Zeroed memory of this process alone. It lies in huge pages where it can, which are quicker to fill and search."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _emptied(model: Model) -> Model:
    if isinstance(model, BPE):
        return replace(model, vocab={}, merges=(), ranks=None)
    if isinstance(model, Unigram):
        return replace(model, vocab={}, scores=())
    return replace(model, vocab={})
