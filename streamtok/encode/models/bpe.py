"""This module compiles a BPE model into sections of the tables, and opens the kernel that reads them."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise

from streamtok.encode._trie import build_trie
from streamtok.encode.models import _bpe
from streamtok.encode.models._pairs import PairTable, hash_pairs, is_rising
from streamtok.encode.models._shortcuts import find_shortcuts
from streamtok.encode.models._tokens import PackedVocab
from streamtok.encode.models.alphabet import NO_ID, Alphabet
from streamtok.encode.models.merges import number_merges
from streamtok.spec import BPE, Splitter
from streamtok.tables import Tables
from streamtok.tables.packing import pack, unpack


def compile_bpe(model: BPE, splitters: Sequence[Splitter]) -> dict[str, bytes]:
    """The model's sections."""
    alphabet = Alphabet(model, splitters)
    tokens = PackedVocab(model.vocab, alphabet.on_bytes)
    merges, unreached = number_merges(model, alphabet, tokens)
    # Most vocabularies number their tokens in the order of the merges. Then merging needs no table of products.
    numbers = merges.products if not merges.priorities and is_rising(merges.products) else None
    products = merges.products if numbers is None else array("I")
    buckets, slots = hash_pairs(merges.lefts, merges.rights, numbers)
    if alphabet.on_bytes and not merges.priorities:
        table = PairTable(buckets, slots, products, merges.priorities)
        shortcuts = find_shortcuts(tokens, table, merges.lefts, merges.rights, alphabet.byte_ids, numbers)
    else:
        shortcuts = alphabet.shortcuts()
    sections = {
        "bpe.options": pack(alphabet.options()),
        "bpe.buckets": buckets.tobytes(),
        "bpe.slots": slots.tobytes(),
        "bpe.products": products.tobytes(),
        "bpe.priorities": merges.priorities.tobytes(),
        "bpe.byte_ids": alphabet.byte_ids.tobytes(),
        "bpe.shortcuts": shortcuts.tobytes(),
        "bpe.letters": build_trie(alphabet.letters),
    }
    wholes = {tokens[number]: number for number in unreached} if model.ignore_merges else {}
    if wholes:
        sections["bpe.unmerged"] = build_trie({piece.decode("latin-1"): number for piece, number in wholes.items()})
        sections["bpe.unmerged_filter"] = _bpe.filter_of(wholes)
    if alphabet.covers_all and alphabet.spells_all_of(merges.lefts, merges.rights):
        sections["bpe.joins"] = _keeping_whole(tokens.joins(merges.lefts, merges.rights), wholes, alphabet)
    return sections


def open_bpe(tables: Tables) -> _bpe.BPEKernel:
    """The kernel, reading its sections in place."""
    table = PairTable(
        tables["bpe.buckets"].cast("I"),
        tables["bpe.slots"].cast("Q"),
        tables["bpe.products"].cast("I"),
        tables["bpe.priorities"].cast("I"),
    )
    return _bpe.BPEKernel(
        table,
        byte_ids=tables["bpe.byte_ids"].cast("I"),
        shortcuts=tables["bpe.shortcuts"].cast("Q"),
        letters=tables["bpe.letters"],
        unmerged=tables.get("bpe.unmerged"),
        unmerged_filter=tables.get("bpe.unmerged_filter"),
        **unpack(tables["bpe.options"]),
    )


def _keeping_whole(joins: bytes, wholes: Iterable[bytes], alphabet: Alphabet) -> bytes:
    """Also join within and around these tokens, so that a unit is one of them only if its whole piece is.

    A byte that has no token is joined likewise, because it is dropped and its neighbours then meet.
    """
    table = bytearray(joins)
    if alphabet.on_bytes:
        kept = [*wholes, *(bytes([byte]) for byte, token in enumerate(alphabet.byte_ids) if token == NO_ID)]
    else:
        kept = [token for token in wholes if len(token.decode()) > 1]
    for token in filter(None, kept):
        table[token[0] :: 256] = table[token[-1] << 8 : token[-1] + 1 << 8] = b"\1" * 256
        for left, right in pairwise(token):
            table[left << 8 | right] = True
    return bytes(table)
