"""A BPE model's merges as numbers.

Whenever a token is made, in any context, the merges within it happen in the same order as when it stands alone. So
only one merge can ever make a given token: the last one of its own encoding. Keeping just those turns the rule of
tiktoken and SentencePiece into a plain list, and shrinks the lists that name every split of every token.
"""

from array import array
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from streamtok.encode.models._pairs import PairTable, hash_pairs
from streamtok.encode.models._tokens import PackedVocab
from streamtok.encode.models.alphabet import Alphabet
from streamtok.errors import LoadError
from streamtok.spec import BPE, MAX_MERGES, Spec
from streamtok.tables.merge_list import MergeList


class Merges(NamedTuple):
    """Parallel arrays, the best merge first. `priorities` is empty unless some merges tie."""

    lefts: "array[int]"
    rights: "array[int]"
    products: "array[int]"
    priorities: "array[int]"


def listed_merges(spec: Spec) -> list[tuple[str, str]]:
    """The merges of a BPE spec as pairs of tokens, the best first. Among ranks that tie, longer tokens come first."""
    if not isinstance(spec.model, BPE):
        return []
    if spec.model.ranks is None:
        return [(left, right) for left, right in spec.model.merges]
    alphabet = Alphabet(spec.model, spec.splitters)
    merges, _ = number_merges(spec.model, alphabet, PackedVocab(spec.model.vocab, alphabet.on_bytes))
    tokens = {token_id: token for token, token_id in spec.model.vocab.items()}
    return [(tokens[left], tokens[right]) for left, right in zip(merges.lefts, merges.rights, strict=True)]


def with_listed_merges(spec: Spec) -> Spec:
    """The spec with merges in place of ranks, as `tokenizer.json` needs them."""
    if not isinstance(spec.model, BPE) or spec.model.ranks is None:
        return spec
    return replace(spec, model=replace(spec.model, merges=listed_merges(spec), ranks=None))


def number_merges(model: BPE, alphabet: Alphabet, tokens: PackedVocab) -> tuple[Merges, Iterable[int]]:
    """The merges to run, and the tokens that they might not reach."""
    merges = _from_list(model, tokens) if model.ranks is None else _from_ranks(model.vocab, model.ranks, tokens)
    if len(merges.products) > MAX_MERGES:
        raise LoadError(f"model.merges: {len(merges.products):,} merges is over the limit of {MAX_MERGES:,}")
    is_worth_pruning = model.ranks is not None or model.ignore_merges or len(merges.products) > len(model.vocab)
    if not is_worth_pruning or not alphabet.spells_all_of(merges.lefts, merges.rights):
        return merges, model.vocab.values()

    table = PairTable(*hash_pairs(merges.lefts, merges.rights), merges.products, merges.priorities)
    last_merges = alphabet.probe(table).last_merges(tokens)
    live = sorted(merge for merge in last_merges if merge >= 0)
    kept = Merges(*(array("I", map(column.__getitem__, live) if column else ()) for column in merges))
    if not any(earlier == later for earlier, later in pairwise(kept.priorities)):
        del kept.priorities[:]
    return kept, [token for token, merge in enumerate(last_merges) if merge < 0]


def _from_list(model: BPE, tokens: PackedVocab) -> Merges:
    prefix = model.continuing_subword_prefix
    if prefix and not all(right.startswith(prefix) for _, right in model.merges):
        raise LoadError(f"model.merges: the right side of a merge lacks the prefix {prefix!r}")
    if isinstance(model.merges, MergeList) and not prefix and (columns := tokens.number_flat(model.merges.flat)):
        return Merges(*columns, array("I"))
    try:
        lefts, rights, products = tokens.number_merges(model.merges, prefix)
    except KeyError as missing:
        raise LoadError(f"model.merges: a merge needs the token {missing}, which is not in the vocabulary") from None
    return Merges(lefts, rights, products, array("I"))


def _from_ranks(vocab: Mapping[str, int], ranks: Mapping[str, int], tokens: PackedVocab) -> Merges:
    best_first = sorted(ranks, key=len, reverse=True)
    best_first.sort(key=ranks.__getitem__)
    priority_of = {rank: priority for priority, rank in enumerate(sorted(set(ranks.values())))}
    priorities = {vocab[token]: priority_of[ranks[token]] for token in best_first}
    lefts, rights, products = tokens.splits(priorities)
    return Merges(lefts, rights, products, array("I", map(priorities.__getitem__, products)))
