"""Removes tokens from a draft, and with them those that encoding could give before and can give no longer.

Whether a token can still be made is decided by running the merges that are left on its symbols, since it may have
several. Removing a token that is never made changes no other token's result, so one round finds them all.
"""

from collections.abc import Iterable

from streamtok.editing.draft import Draft


def remove(draft: Draft, ids: Iterable[int]) -> list[int]:
    """Remove those of these tokens that may go; return the ids of all that went, in order."""
    named = _named_ids(draft)
    removed = {token_id for token_id in ids if token_id not in named and not _is_needed(draft, token_id)}
    spellings = {_spelling_of(draft, token_id) for token_id in removed}
    at_risk = [
        token
        for token in draft.rules.descendants(spellings)
        if token in draft.vocab and draft.vocab[token] not in named and draft.rules.makes(token)
    ]
    draft.rules.drop(spellings)
    lost = [token for token in at_risk if not _is_reachable(draft, token)]
    draft.rules.drop(lost)
    removed.update(draft.vocab[token] for token in lost)
    for token_id in removed:
        draft.discard(token_id)
    return sorted(removed)


def _named_ids(draft: Draft) -> set[int | None]:
    """The tokens that the rest of the spec refers to."""
    config, framing = draft.original.config, draft.original.framing
    names = [*config.special_tokens.values(), *config.additional_special_tokens, draft.model.unk_token or ""]
    return {
        *config.stop_token_ids,
        *(draft.added_ids.get(name, draft.vocab.get(name)) for name in names),
        *(slot.content for slot in framing.single + framing.pair if isinstance(slot.content, int)),
    }


def _is_needed(draft: Draft, token_id: int) -> bool:
    if token_id in draft.added and draft.added[token_id].special:
        return True
    return token_id in draft.spellings and draft.notation.is_base(draft.spellings[token_id], draft.vocab)


def _spelling_of(draft: Draft, token_id: int) -> str:
    """What the merges call a token; empty if none can name it."""
    if token_id in draft.spellings:
        return draft.spellings[token_id]
    spelling = draft.notation.spell(draft.added[token_id].content.encode()) or ""
    return "" if spelling in draft.vocab else spelling


def _is_reachable(draft: Draft, token: str) -> bool:
    if draft.vocab[token] in draft.added or draft.rules.makes(token):
        return True
    return draft.looks_up_words and draft.is_one_piece(token)
