from array import array
from collections.abc import Iterable

from streamtok.encode.models._model import Model
from streamtok.encode.models._pairs import Numbers, PairTable
from streamtok.encode.models._tokens import PackedVocab

class BPEKernel(Model):
    """Its tables.

    - `byte_ids`: each byte's token if `on_bytes`, else the token that it falls back to.
    - `shortcuts`: by code point of the basic plane, the token of that character (see `_shortcuts.pyx`).
    - `letters`: a trie of the characters' tokens by their place in a piece (see `alphabet.py`).
    - `unmerged`: a trie of the pieces, byte by byte, that are a token without any merging.
    - `unmerged_filter`: what `filter_of` makes of those pieces.
    """

    def __init__(
        self,
        table: PairTable,
        *,
        byte_ids: Numbers,
        shortcuts: Numbers,
        letters: bytes | memoryview,
        unmerged: memoryview | None,
        on_bytes: int,
        has_affixes: int,
        unknown: int,
        fuse_unknown: int,
        unmerged_filter: memoryview | None = None,
    ) -> None: ...
    def last_merges(self, tokens: PackedVocab) -> array[int]: ...

def filter_of(pieces: Iterable[bytes]) -> bytes: ...
