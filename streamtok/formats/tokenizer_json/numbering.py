"""Lays out a model's vocabulary so that `tokenizers` gives the added tokens the ids that they have.

That library ignores an added token's stated id, and counts on from the size of the vocabulary unless the model lists
the token. Where ids have holes, the added tokens are therefore listed. But a model may give a listed token for plain
text, as WordPiece does for a word. Such *reachable* tokens stay unlisted if placeholders in the holes, which no text
gives, can make the count come out right.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import count, filterfalse, islice

from streamtok.formats.added_tokens import UNNUMBERED, size_of, with_added
from streamtok.spec import Model, Spec, Unigram


def without_second_names(whole: Spec) -> tuple[Spec, dict[str, int]]:
    """The spec with one added token an id, as the file needs, and the ids of the others. The last name decodes."""
    by_id = {token.id: token for token in whole.added_tokens}
    second_names = {token.content: token.id for token in whole.added_tokens if by_id[token.id] is not token}
    return replace(whole, added_tokens=tuple(by_id.values())), second_names


def vocab_that_keeps_ids(whole: Spec, reachable: Collection[str]) -> Mapping[str, int]:
    """The vocabulary to write. It has the model's own tokens, and others only if it must."""
    model = whole.model
    if _keeps_ids(whole, model):
        return model.vocab
    added = {token.content: token.id for token in whole.added_tokens}
    reachable = added.keys() & reachable
    if reachable and not isinstance(model, Unigram):
        listed = {**model.vocab, **{token: i for token, i in added.items() if token not in reachable}}
        missing = max(min(map(added.__getitem__, reachable)) - len(listed), 0)
        holes = islice(filterfalse({*listed.values(), *added.values()}.__contains__, count()), missing)
        filled = listed | {f"<unused {hole}>": hole for hole in holes}
        if _keeps_ids(whole, replace(model, vocab=filled)):
            return filled
    return {**model.vocab, **added}


def _keeps_ids(whole: Spec, model: Model) -> bool:
    unnumbered = (replace(token, id=UNNUMBERED) for token in whole.added_tokens)
    return set(with_added(model, (), unnumbered, first_id=size_of(model))) == set(whole.added_tokens)
