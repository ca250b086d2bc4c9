from array import array

from streamtok.encode.models._pairs import PairTable
from streamtok.encode.models._tokens import PackedVocab

def find_shortcuts(
    tokens: PackedVocab,
    table: PairTable,
    lefts: array[int],
    rights: array[int],
    byte_ids: array[int],
    numbers: array[int] | None,
) -> array[int]: ...
