"""A compiled tokenizer as one flat, read-only image, which the disk cache stores and the workers map.

    magic | CRC-32 of all that follows | directory size | directory | sections, each aligned to a cache line

The kernels read their sections in place. The image also holds the spec, so nothing else is needed to save or edit it.
"""

import mmap
import struct
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from streamtok.spec import BPE, Model, Spec, Unigram
from streamtok.tables.packing import pack, unpack

LAYOUT_VERSION = 3

_MAGIC = b"streamtok%03d" % LAYOUT_VERSION
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
_CHECKED_FROM = len(_MAGIC) + 4
_ALIGNMENT = 64

Sections = Mapping[str, bytes]


class Tables:
    """The named sections of an image. A damaged image is a `ValueError`."""

    def __init__(self, image: bytes | mmap.mmap) -> None:
        self.image = memoryview(image)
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
        directory, parts, size = {}, [], 0
        for name, section in sections.items():
            directory[name] = (size, len(section))
            parts.append(section.ljust(_aligned(len(section)), b"\0"))
            size += len(parts[-1])
        listing = pack(directory)
        body = b"".join([listing.ljust(_aligned(_HEADER.size + len(listing)) - _HEADER.size, b"\0"), *parts])
        checksum = zlib.crc32(body, zlib.crc32(len(listing).to_bytes(4, "little")))
        return cls(_HEADER.pack(_MAGIC, checksum, len(listing)) + body)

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


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _emptied(model: Model) -> Model:
    if isinstance(model, BPE):
        return replace(model, vocab={}, merges=(), ranks=None)
    if isinstance(model, Unigram):
        return replace(model, vocab={}, scores=())
    return replace(model, vocab={})
