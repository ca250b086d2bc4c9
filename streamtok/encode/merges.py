"""A BPE model's merges as numbers.

Whenever a token is made, in any context, the merges within it happen in the same order as when it stands alone. So
only one merge can ever make a given token: the last one of its own encoding. Keeping just those turns the rule of
tiktoken and SentencePiece into a plain list, and shrinks the lists that name every split of every token.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from streamtok.encode.models.alphabet import Alphabet
from streamtok.encode.models._pairs import PairTable, hash_pairs
from streamtok.errors import LoadError
from streamtok.spec import BPE, MAX_MERGES, Spec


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
    merges, _ = number_merges(spec.model, Alphabet(spec.model, spec.splitters))
    tokens = {token_id: token for token, token_id in spec.model.vocab.items()}
    return [(tokens[left], tokens[right]) for left, right in zip(merges.lefts, merges.rights, strict=True)]


def number_merges(model: BPE, alphabet: Alphabet) -> tuple[Merges, Iterable[str]]:
    """The merges to run and, with `ignore_merges`, the tokens that they might not reach."""
    if model.ranks is not None:
        return _prune(_from_ranks(model.vocab, model.ranks), model.vocab, alphabet)
    merges = _from_list(model)
    if alphabet.spells_all_of(merges.lefts, merges.rights) and (
        model.ignore_merges or len(merges.products) > len(model.vocab)
    ):
        return _prune(merges, model.vocab, alphabet)
    return merges, model.vocab


def _from_list(model: BPE) -> Merges:
    vocab, prefix = model.vocab, model.continuing_subword_prefix
    _check_count(len(model.merges))
    if prefix and not all(right.startswith(prefix) for _, right in model.merges):
        raise LoadError(f"model.merges: the right side of a merge lacks the prefix {prefix!r}")
    try:
        lefts = array("I", [vocab[left] for left, _ in model.merges])
        rights = array("I", [vocab[right] for _, right in model.merges])
        products = array("I", [vocab[left + right.removeprefix(prefix)] for left, right in model.merges])
    except KeyError as missing:
        raise LoadError(f"model.merges: a merge needs the token {missing}, which is not in the vocabulary") from None
    return Merges(lefts, rights, products, array("I"))


def _from_ranks(vocab: Mapping[str, int], ranks: Mapping[str, int]) -> Merges:
    merges = Merges(array("I"), array("I"), array("I"), array("I"))
    priority, last_rank = 0, None
    for token in sorted(ranks, key=lambda token: (ranks[token], -len(token))):
        priority, last_rank = priority + (ranks[token] != last_rank), ranks[token]
        for left, right in _splits(token, vocab):
            merges.lefts.append(left)
            merges.rights.append(right)
            merges.products.append(vocab[token])
            merges.priorities.append(priority)
    _check_count(len(merges.products))
    return merges


def _splits(token: str, vocab: Mapping[str, int]) -> Iterator[tuple[int, int]]:
    for at in range(1, len(token)):
        if (left := token[:at]) in vocab and (right := token[at:]) in vocab:
            yield vocab[left], vocab[right]


def _check_count(count: int) -> None:
    if count > MAX_MERGES:
        raise LoadError(f"model.merges: {count:,} merges is over the limit of {MAX_MERGES:,}")


def _prune(merges: Merges, vocab: Mapping[str, int], alphabet: Alphabet) -> tuple[Merges, list[str]]:
    table = PairTable(*hash_pairs(merges.lefts, merges.rights), merges.products, merges.priorities)
    tokens = [token for token in vocab if len(token) > 1]
    last_merges = alphabet.probe(table).last_merges([alphabet.to_bytes(token) or b"" for token in tokens])
    live, unreached = [], []
    for token, merge in zip(tokens, last_merges, strict=True):
        if merge >= 0 and merges.products[merge] == vocab[token]:
            live.append(merge)
        else:
            unreached.append(token)
    live.sort()
    kept = Merges(*(array("I", map(column.__getitem__, live) if column else ()) for column in merges))
    if not any(earlier == later for earlier, later in pairwise(kept.priorities)):
        del kept.priorities[:]
    return kept, unreached
