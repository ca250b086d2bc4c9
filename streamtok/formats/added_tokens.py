"""Gives ids to added tokens as `tokenizers` does.

A token that the model has keeps that id. Any other takes the next id after the *size* of the vocabulary,
whatever id its file states. Only formats that `tokenizers` does not read have their stated ids believed.
"""

from collections.abc import Iterable
from dataclasses import replace

from streamtok.formats.fields import Fields
from streamtok.spec import AddedToken, Model, Unigram

UNNUMBERED = -1


def read_added_token(fields: Fields, token_id: int = UNNUMBERED, *, special: bool = False) -> AddedToken:
    """An added token from its JSON object."""
    special = special or fields.get("special", bool, False)
    return AddedToken(
        token_id,
        fields.get("content", str),
        special=special,
        normalized=fields.get("normalized", bool, not special),
        single_word=fields.get("single_word", bool, False),
        lstrip=fields.get("lstrip", bool, False),
        rstrip=fields.get("rstrip", bool, False),
    )


def size_of(model: Model) -> int:
    """The size of a vocabulary as `tokenizers` counts it."""
    return len(model.scores if isinstance(model, Unigram) else model.vocab)


def with_added(
    model: Model, present: Iterable[AddedToken], new: Iterable[AddedToken], *, first_id: int
) -> tuple[AddedToken, ...]:
    """The tokens that are present, and new ones: each that is `UNNUMBERED` gets the next id from `first_id` up.

    A token that comes again keeps its id and takes the later flags, except that it stays special.
    """
    tokens = {token.content: token for token in present}
    next_id = max([first_id, *(token.id + 1 for token in tokens.values() if token.content not in model.vocab)])
    for token in new:
        if not token.content:
            continue
        if earlier := tokens.get(token.content):
            token = replace(token, id=earlier.id, special=token.special or earlier.special)
        elif token.content in model.vocab:
            token = replace(token, id=model.vocab[token.content])
        else:
            token = replace(token, id=next_id) if token.id == UNNUMBERED else token
            next_id = max(next_id, token.id + 1)
        tokens[token.content] = token
    return tuple(sorted(tokens.values(), key=lambda token: token.id))
