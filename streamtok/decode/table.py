"""Builds the table of each id's bytes from a spec. `_table.pyx` describes the layout, and reads it."""

from array import array
from collections.abc import Callable, Iterable
from itertools import accumulate

from streamtok.decode._table import Edge, Row
from streamtok.decode.chains import TokenRules
from streamtok.errors import LoadError
from streamtok.spec import MAX_TOKEN_ID, ByteLevelDecoder, Spec
from streamtok.spelling import spell, unspell

_BLOCK = 512


def compile_decoder(spec: Spec, normalize: Callable[[str], str]) -> dict[str, bytes]:
    """The sections that `Decoder` reads. A chain of decoders that a table cannot express is a `LoadError`."""
    rules = TokenRules(spec.decoders, spec.model.vocab)
    tokens, flags = _tokens_by_id(spec, normalize)
    if spec.decoders == (ByteLevelDecoder(),):
        data, sizes = _unspell_in_blocks(tokens, rules)
    else:
        rows = rules.render(tokens) + (rules.render(tokens, at_edge=True) if rules.edge != Edge.NONE else [])
        data, sizes = b"".join(rows), map(len, rows)
    if len(data) > Row.OFFSET:
        raise LoadError(f"the vocabulary's tokens hold {len(data):,} bytes, over the limit of {Row.OFFSET:,}")
    offsets = array("I", accumulate(sizes, initial=0))
    for token_id, flag in flags.items():
        offsets[token_id] |= flag
    return {
        "decode.offsets": offsets.tobytes(),
        "decode.bytes": data + bytes(Row.PADDING),
        "decode.edge": bytes([rules.edge]),
    }


def _tokens_by_id(spec: Spec, normalize: Callable[[str], str]) -> tuple[list[str], dict[int, int]]:
    """Each id's token, empty for a hole, and the flags of the ids that have any."""
    vocab = spec.model.vocab
    # As in tokenizers, an added token that is matched in normalized text also decodes to its normalized form.
    added = {token.id: normalize(token.content) if token.normalized else token.content for token in spec.added_tokens}
    own_ids = list(vocab.values())
    ids = sorted([*own_ids, *added])  # one pass, as they are nearly always in order
    if ids and not 0 <= ids[0] <= ids[-1] <= MAX_TOKEN_ID:
        raise LoadError(f"the vocabulary's ids must be from 0 to {MAX_TOKEN_ID:,}")
    size = ids[-1] + 1 if ids else 0
    tokens = [""] * size
    if own_ids[-1:] == [len(own_ids) - 1] and own_ids == sorted(own_ids):  # Each token's place is its id.
        tokens[: len(own_ids)] = vocab
    else:
        for token, token_id in vocab.items():
            tokens[token_id] = token
    is_verbatim = spec.version_2_rules and spec.decoders == (ByteLevelDecoder(),)
    for token_id, token in added.items():
        tokens[token_id] = (tokens[token_id] or spell(token.encode())) if is_verbatim else token

    flags: dict[int, int] = {}
    if not all(tokens):
        flags = dict.fromkeys(set(range(size)).difference(ids), Row.MISSING)
    if spec.version_2_rules:
        return tokens, flags | {token.id: Row.SPECIAL for token in spec.added_tokens if token.special}
    # As in tokenizers, it is the spelling that makes an id special.
    special = {token.content for token in spec.added_tokens if token.special}
    for token_id in (*added, *(vocab[token] for token in special if token in vocab)):
        if tokens[token_id] in special:
            flags[token_id] = Row.SPECIAL
    return tokens, flags


def _unspell_in_blocks(tokens: list[str], rules: TokenRules) -> tuple[bytes, Iterable[int]]:
    """Several times faster than token by token: in the byte-level spelling, a token has as many bytes as characters."""
    parts, sizes = [], list(map(len, tokens))
    for start in range(0, len(tokens), _BLOCK):
        block = tokens[start : start + _BLOCK]
        data = unspell("".join(block))
        if data is None:
            rows = rules.render(block)
            data, sizes[start : start + _BLOCK] = b"".join(rows), map(len, rows)
        parts.append(data)
    return b"".join(parts), sizes
