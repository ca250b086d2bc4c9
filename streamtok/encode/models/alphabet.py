"""BPE starts from single symbols. This module works out whether they are bytes or characters, and their ids."""

from array import array
from collections.abc import Mapping, Sequence

from streamtok.encode._trie import build_trie
from streamtok.encode.models import _bpe
from streamtok.encode.models._pairs import PairTable
from streamtok.errors import LoadError
from streamtok.spec import BPE, MAX_TOKEN_ID, ByteLevel, Splitter
from streamtok.spelling import ALPHABET, byte_token

NO_ID = MAX_TOKEN_ID + 1
BASIC_PLANE = 0x10000


def fallback_ids(vocab: Mapping[str, int], byte_fallback: bool) -> "array[int]":
    """The token that each byte falls back to, or NO_ID."""
    return array("I", [vocab.get(byte_token(byte), NO_ID) if byte_fallback else NO_ID for byte in range(256)])


class Alphabet:
    """A model's first symbols. If `on_bytes`, the kernel reads the text's own bytes, and nothing is ever spelled."""

    def __init__(self, model: BPE, splitters: Sequence[Splitter]) -> None:
        vocab = model.vocab
        self.has_affixes = bool(model.continuing_subword_prefix or model.end_of_word_suffix)
        if self.has_affixes and (model.byte_fallback or model.ranks is not None):
            raise LoadError("model: a subword prefix or suffix works with neither byte_fallback nor ranks")
        spelled_ids = array("I", [vocab.get(letter, NO_ID) for letter in ALPHABET])
        self.on_bytes = (
            bool(splitters and isinstance(splitters[-1], ByteLevel))
            and not self.has_affixes
            and (NO_ID not in spelled_ids or not (model.unk_token or model.byte_fallback))
        )
        self.byte_ids = spelled_ids if self.on_bytes else fallback_ids(vocab, model.byte_fallback)
        self.unknown = vocab.get(model.unk_token, NO_ID) if model.unk_token is not None else NO_ID
        self.fuse_unknown = model.fuse_unk
        self.letters = {} if self.on_bytes else _letters(model)
        self.covers_all = self.on_bytes or all(
            token != NO_ID or (byte < 0x80 and f"0{byte:c}" in self.letters) for byte, token in enumerate(self.byte_ids)
        )
        if model.unk_token is not None and self.unknown == NO_ID and not self.covers_all:
            raise LoadError(f"model.unk_token: {model.unk_token!r} is not in the vocabulary")

    def spells_all_of(self, *operands: "array[int]") -> bool:
        """Whether each of these tokens stands for just the text that it spells."""
        stand_ins = set() if self.on_bytes else {*self.byte_ids, self.unknown}
        return not self.has_affixes and (not stand_ins or all(map(stand_ins.isdisjoint, operands)))

    def shortcuts(self) -> "array[int]":
        """The kernel's table by character, filled in for the letters."""
        table = array("Q", [NO_ID]) * BASIC_PLANE
        for key, token in self.letters.items():
            if key[0] == "0" and ord(key[1]) < BASIC_PLANE:
                table[ord(key[1])] = token
        return table

    def probe(self, table: PairTable) -> _bpe.BPEKernel:
        """A model that merges by this table and takes no shortcut."""
        return _bpe.BPEKernel(
            table,
            byte_ids=self.byte_ids,
            shortcuts=self.shortcuts(),
            letters=build_trie(self.letters),
            unmerged=None,
            unmerged_filter=None,
            **self.options(),
        )

    def options(self) -> dict[str, int]:
        """The kernel's options that are not tables."""
        names = ("on_bytes", "has_affixes", "unknown", "fuse_unknown")
        return {name: getattr(self, name) for name in names}


def _letters(model: BPE) -> dict[str, int]:
    """Each character's token, after a digit for its place: plus 1 if it is not first in its piece, plus 2 if last."""
    prefix, suffix = model.continuing_subword_prefix, model.end_of_word_suffix
    short = {token: number for token, number in model.vocab.items() if len(token) <= len(prefix + suffix) + 1}
    return {
        f"{place}{token[len(before)]}": number
        for place, (before, after) in enumerate([("", ""), (prefix, ""), ("", suffix), (prefix, suffix)])
        for token, number in short.items()
        if len(token) == len(before + after) + 1 and token.startswith(before) and token.endswith(after)
    }
