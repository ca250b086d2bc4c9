from array import array
from collections.abc import Callable, Iterable, Iterator

from streamtok.encode._parts import Preparer

Portion = str | bytes | tuple[str, bool]

def portions_of(
    texts: Iterable[str], longest: int, divide: Callable[[str], Iterable[Portion]]
) -> Iterator[Portion]: ...
def encode_rows(
    preparer: Preparer, portions: Iterator[Portion], limit: int | None, from_end: bool, threads: int
) -> Iterator[tuple[array[int], array[int]]]: ...
