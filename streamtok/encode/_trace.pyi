from array import array
from collections.abc import Iterable

from streamtok.encode._engine import Chain, Engine
from streamtok.encode._parts import Preparer
from streamtok.encode._veto import Veto
from streamtok.encode.traced import Traced

def trace_parts(
    engine: Engine,
    chain: Chain,
    parts: Iterable[tuple[Traced, int | None]],
    widths: bytes,
    splits_words: bool,
    unspelled: int,
) -> tuple[array[int], array[int], array[int], dict[int, str]]: ...
def place_tokens(
    preparer: Preparer, widths: bytes, veto: Veto, continues: bool, salt: str | None
) -> tuple[array[int], array[int]] | None: ...
def find_tokens(spans: array[int], extents: array[int]) -> array[int]: ...
