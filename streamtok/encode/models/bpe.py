"""The tables of a BPE model, and the kernel on them."""

from collections.abc import Mapping, Sequence

from streamtok.encode._trie import build_trie
from streamtok.encode.merges import Merges, number_merges
from streamtok.encode.models import _bpe
from streamtok.encode.models._pairs import PairTable, hash_pairs
from streamtok.encode.models.alphabet import Alphabet
from streamtok.encode.models.shortcuts import find_shortcuts
from streamtok.packing import pack, unpack
from streamtok.spec import BPE, Splitter
from streamtok.tables import Tables


def compile_bpe(model: BPE, splitters: Sequence[Splitter]) -> dict[str, bytes]:
    """The model's sections."""
    alphabet = Alphabet(model, splitters)
    merges, unreached = number_merges(model, alphabet)
    buckets, slots = hash_pairs(merges.lefts, merges.rights)
    shortcuts = find_shortcuts(model.vocab, merges, alphabet) if alphabet.on_bytes else alphabet.shortcuts()
    sections = {
        "bpe.options": pack(alphabet.options()),
        "bpe.buckets": buckets.tobytes(),
        "bpe.slots": slots.tobytes(),
        "bpe.products": merges.products.tobytes(),
        "bpe.priorities": merges.priorities.tobytes(),
        "bpe.byte_ids": alphabet.byte_ids.tobytes(),
        "bpe.shortcuts": shortcuts.tobytes(),
        "bpe.letters": build_trie(alphabet.letters),
    }
    if model.ignore_merges:
        pieces = ((alphabet.to_bytes(token), model.vocab[token]) for token in unreached)
        sections["bpe.unmerged"] = build_trie({piece.decode("latin-1"): number for piece, number in pieces if piece})
    elif not alphabet.on_bytes and alphabet.covers_all and alphabet.spells_all_of(merges.lefts, merges.rights):
        sections["bpe.joins"] = _joins(model.vocab, merges)
    return sections


def open_bpe(tables: Tables) -> _bpe.BPE:
    """The kernel, reading its sections in place."""
    table = PairTable(
        tables["bpe.buckets"].cast("I"),
        tables["bpe.slots"].cast("Q"),
        tables["bpe.products"].cast("I"),
        tables["bpe.priorities"].cast("I"),
    )
    return _bpe.BPE(
        table,
        byte_ids=tables["bpe.byte_ids"].cast("I"),
        shortcuts=tables["bpe.shortcuts"].cast("Q"),
        letters=tables["bpe.letters"],
        unmerged=tables["bpe.unmerged"] if "bpe.unmerged" in tables else None,
        **unpack(tables["bpe.options"]),
    )


def _joins(vocab: Mapping[str, int], merges: Merges) -> bytes:
    """For each two bytes, whether a token can span them. Text without a splitter is split wherever none can."""
    tokens = {number: token.encode() for token, number in vocab.items() if token}
    joins = bytearray(256 * 256)
    for left, right in zip(merges.lefts, merges.rights, strict=True):
        if left in tokens and right in tokens:
            joins[tokens[left][-1] << 8 | tokens[right][0]] = True
    return bytes(joins)
