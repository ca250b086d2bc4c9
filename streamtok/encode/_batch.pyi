from array import array
from collections.abc import Callable, Iterable, Iterator

from streamtok.encode._engine import Chain, Engine, Parts

def portions_of(
    texts: Iterable[str], prepare: Callable[[str], Parts], longest: int, divide: Callable[[str], Iterable[Parts]]
) -> Iterator[Parts]: ...
def encode_rows(
    engine: Engine, chain: Chain, portions: Iterator[Parts], limit: int | None, from_end: bool, threads: int
) -> Iterator[tuple[array[int], array[int]]]: ...
