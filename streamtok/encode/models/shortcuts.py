"""When byte-level BPE may start from a whole character instead of its two or three bytes.

Until a character is whole, one of its inner merges is always waiting, so no merge that ranks after those can happen.
Starting from the character therefore changes nothing unless an earlier merge uses the whole character, or joins a part
of it to a neighbour: Qwen joins a space to the first byte of a Cyrillic letter, for one. The first rules the shortcut
out. The second depends on the text, so each shortcut has two sets of neighbouring bytes beside which it is not taken.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping

from streamtok.encode.merges import Merges
from streamtok.encode.models._bpe import neighbour_bit
from streamtok.encode.models.alphabet import NO_ID, Alphabet
from streamtok.spelling import ALPHABET, unspell

_BYTES = {letter: byte for byte, letter in enumerate(ALPHABET)}
_CONTINUATIONS = frozenset(ALPHABET[0x80:0xC0])
_CHAR_SIZES = dict.fromkeys(ALPHABET[0xC2:0xE0], 2) | dict.fromkeys(ALPHABET[0xE0:0xF0], 3)
_NEVER = 1 << 32


class _Thieves:
    """For each part of a character, the neighbouring bytes that the merges up to some rank join to it."""

    def __init__(self, dropped_bits: int) -> None:
        # A byte that has no token is dropped, so any byte at all may lie beyond it.
        self._dropped_bits = dropped_bits
        self._ranks: dict[str, list[int]] = defaultdict(list)
        self._bits: dict[str, list[int]] = defaultdict(lambda: [0])

    def add(self, part: str, rank: int, neighbour: str) -> None:
        self._ranks[part].append(rank)
        self._bits[part].append(self._bits[part][-1] | neighbour_bit(_BYTES.get(neighbour, 0)) | self._dropped_bits)

    def until(self, part: str, rank: int) -> int:
        return self._bits[part][bisect_right(self._ranks[part], rank)]


def find_shortcuts(vocab: Mapping[str, int], merges: Merges, alphabet: Alphabet) -> "array[int]":
    """By code point: the character's token, then the bytes it must not follow, then those it must not precede."""
    table = alphabet.shortcuts()
    if merges.priorities:
        return table
    tokens = {number: token for token, number in vocab.items()}
    small = {number for token, number in vocab.items() if _is_char_or_part(token)}
    dropped_bits = sum({neighbour_bit(byte) for byte, token in enumerate(alphabet.byte_ids) if token == NO_ID})
    before, after = _Thieves(dropped_bits), _Thieves(dropped_bits)
    inner: dict[tuple[str, str], int] = {}
    first_use: dict[str, int] = {}
    for rank, (left_id, right_id) in enumerate(zip(merges.lefts, merges.rights, strict=True)):
        if left_id not in small and right_id not in small:
            continue
        left, right = tokens[left_id], tokens[right_id]
        first_use.setdefault(left, rank)
        first_use.setdefault(right, rank)
        if right[:1] in _CONTINUATIONS:
            inner[left, right] = rank
        elif left_id in small and left[0] in _CONTINUATIONS:
            after.add(left, rank, right[:1])
        if right_id in small and len(right) < _CHAR_SIZES.get(right[0], 0):
            before.add(right, rank, left[-1:])

    for number in small:
        token = tokens[number]
        char = (unspell(token) or b"").decode(errors="ignore")
        if len(char) != 1 or len(token) != _CHAR_SIZES.get(token[0]):
            continue
        heads, tails = _parts(token, inner)
        if max(heads.values()) < first_use.get(token, _NEVER):
            not_after = not_before = 0
            for part, rank in heads.items():
                not_after |= before.until(part, rank)
            for part, rank in tails.items():
                not_before |= after.until(part, rank)
            table[ord(char)] = number | not_after << 32 | not_before << 48
    return table


def _is_char_or_part(token: str) -> bool:
    return 0 < len(token) <= _CHAR_SIZES.get(token[0], 2 * (token[0] in _CONTINUATIONS))


def _parts(token: str, inner: Mapping[tuple[str, str], int]) -> tuple[dict[str, int], dict[str, int]]:
    """The parts that are ever at a character's start, and at its end, each with the highest rank that it lives to."""
    first, last = token[0], token[-1]
    front = inner.get((first, token[1]), _NEVER)
    if len(token) == 2:
        return {first: front}, {last: front}
    back = inner.get((token[1], last), _NEVER)
    if front <= back:
        whole = max(front, inner.get((token[:2], last), _NEVER))
        return {first: front, token[:2]: whole}, {last: whole}
    whole = max(back, inner.get((first, token[1:]), _NEVER))
    return {first: whole}, {last: back, token[1:]: whole}
