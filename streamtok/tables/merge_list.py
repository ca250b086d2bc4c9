"""Holds a BPE model's merges as one string of bytes, until somebody asks for one of them.

A load hands the merges from the reader to a kernel and into the tables without looking at any. Making a list and two
strings for each would be a third of its time.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any


class MergeList(Sequence[tuple[str, str]]):
    """Pairs of tokens. `flat` has each token in UTF-8, followed by a NUL."""

    def __init__(self, flat: bytes) -> None:
        self.flat = flat
        self._length = flat.count(0) // 2

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._pairs[index]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._pairs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._pairs == tuple(map(tuple, other))

    @cached_property
    def _pairs(self) -> tuple[tuple[str, str], ...]:
        tokens = self.flat.decode().split("\0")
        return tuple(zip(tokens[:-1:2], tokens[1::2], strict=True))
