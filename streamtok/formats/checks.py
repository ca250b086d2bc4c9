"""Checks what must hold of any vocabulary, whichever file it came from. Only a faulty one is walked in Python."""

import math
import operator
import reprlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any

from streamtok.errors import LoadError
from streamtok.spec import MAX_MERGES, MAX_SOUGHT_CHARS, MAX_TOKEN_CHARS, MAX_TOKEN_ID, Spec, Unigram


def checked_vocab(vocab: Mapping[str, Any], part: str = "the vocabulary") -> Mapping[str, int]:
    """The vocabulary, if its ids are distinct and in range and its tokens not too long."""
    ids = vocab.values()
    if not vocab:
        raise LoadError(f"{part} is empty")
    are_ints = set(map(type, ids)) == {int}
    are_in_order = are_ints and len(vocab) <= MAX_TOKEN_ID and all(map(operator.eq, ids, count()))
    if not are_in_order and (not are_ints or min(ids) < 0 or max(ids) > MAX_TOKEN_ID):
        token = next(token for token, i in vocab.items() if type(i) is not int or not 0 <= i <= MAX_TOKEN_ID)
        found = f"{reprlib.repr(token)} the id {reprlib.repr(vocab[token])}"
        raise LoadError(f"{part} gives {found}; ids are whole numbers from 0 to {MAX_TOKEN_ID}")
    if not are_in_order and len(set(ids)) < len(vocab):
        [(shared, _)] = Counter(ids).most_common(1)
        first, second, *_ = (reprlib.repr(token) for token, i in vocab.items() if i == shared)
        raise LoadError(f"{part} gives the id {shared} to both {first} and {second}")
    if max(map(len, vocab)) > MAX_TOKEN_CHARS:
        raise LoadError(f"{part} has a token of more than {MAX_TOKEN_CHARS} characters")
    return vocab


def numbered(tokens: Sequence[str], part: str = "the vocabulary") -> Mapping[str, int]:
    """The vocabulary of tokens listed by id. A token that is listed twice has its last id, as in every peer."""
    return checked_vocab(dict(zip(tokens, range(len(tokens)), strict=True)), part)


def checked_merges(merges: list[Any], part: str) -> list[list[str]]:
    """Pairs, from pairs or from strings with one space in them."""
    if len(merges) > MAX_MERGES:
        raise LoadError(f"{part} has more than {MAX_MERGES} merges")
    kinds = set(map(type, merges))
    if kinds == {str}:
        merges = [merge.split(" ") for merge in merges if not merge.startswith("#version")]
        if set(map(len, merges)) <= {2}:
            return merges
    elif kinds <= {list} and set(map(len, merges)) <= {2} and set(map(type, chain.from_iterable(merges))) <= {str}:
        return merges
    index = next(i for i, merge in enumerate(merges) if type(merge) is not list or list(map(type, merge)) != [str, str])
    raise LoadError(f"{part}: merge {index + 1} is not a pair of tokens: {reprlib.repr(merges[index])}")


def checked_scores(scores: Sequence[Any], part: str) -> Sequence[float]:
    """The scores, if they are all numbers that sums can be made of."""
    if not set(map(type, scores)) <= {int, float} or any(not -math.inf < score < 1e300 for score in scores):
        raise LoadError(f"{part} has a score that is not a finite number")
    return [float(max(score, -1e300)) for score in scores]


def check_added_tokens(spec: Spec) -> None:
    """Refuse added tokens that clash with the vocabulary, and framing with ids that no token has."""
    vocab = spec.model.vocab
    slots = [slot.content for slot in (*spec.framing.single, *spec.framing.pair) if isinstance(slot.content, int)]
    taken = {*slots, *(token.id for token in spec.added_tokens)}.intersection(vocab.values())
    special = {token.id: token for token in spec.added_tokens if token.special}  # These may have several names.
    if distinct := [*special.values(), *(token for token in spec.added_tokens if not token.special)]:
        checked_vocab({token.content: token.id for token in distinct}, "the list of added tokens")
    for token in spec.added_tokens:
        if token.id in taken and vocab.get(token.content) != token.id:
            owner = next(other for other, i in vocab.items() if i == token.id)
            raise LoadError(
                f"the added token {reprlib.repr(token.content)} gets the id {token.id}, which belongs to "
                f"{reprlib.repr(owner)}; list it in the model's vocabulary under an id of its own"
            )
    taken.update(token.id for token in spec.added_tokens)
    for token_id in slots:
        if token_id not in taken:
            raise LoadError(f"the post_processor adds the id {token_id}, which no token has")


def check_sought_tokens(spec: Spec) -> None:
    """Refuse tokens so long that looking for them at every position could make encoding slow."""
    if any(len(token.content) > MAX_SOUGHT_CHARS for token in spec.added_tokens):
        raise LoadError(f"the list of added tokens has one of more than {MAX_SOUGHT_CHARS} characters")
    if isinstance(spec.model, Unigram) and max(map(len, spec.model.vocab)) > MAX_SOUGHT_CHARS:
        raise LoadError(f"the Unigram vocabulary has a token of more than {MAX_SOUGHT_CHARS} characters")
