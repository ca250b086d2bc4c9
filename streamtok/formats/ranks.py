"""Reads rank files, the format of tiktoken: each line has a token in base64 and its rank, which is also its id.

Such a file states no split pattern and no special tokens, so well-known files are recognised by their hash.
"""

import binascii
import hashlib
import re
import reprlib
from collections.abc import Mapping, Sequence

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_vocab
from streamtok.formats.fields import lines_of
from streamtok.formats.framings import bos_eos_framing
from streamtok.formats.known_ranks import BY_SHA256, KnownRanks
from streamtok.formats.settings.options import Options
from streamtok.formats.settings.read import Settings
from streamtok.formats.vocab_files import byte_level_spec
from streamtok.patterns.tiktoken import splitter_of
from streamtok.spelling import ALPHABET, spell

_LINE = re.compile(r"[ \t]*([A-Za-z0-9+/]*=*)[ \t]+([0-9]{1,9})[ \t]*")
_BYTES_OF_UTF8 = (*range(0xC0), *range(0xC2, 0xF5))


def read_ranks(data: bytes, options: Options, settings: Settings) -> spec.Spec:
    """The spec of a rank file."""
    rows = _rows(data)
    ranks = spelled([token for token, _ in rows], [int(rank) for _, rank in rows])
    tidy = "\n".join(map(" ".join, rows)) + "\n"
    known = BY_SHA256.get(hashlib.sha256(tidy.encode()).hexdigest())
    if known is None:
        if "pattern" not in options:
            raise LoadError(
                f"is a rank file of {len(ranks)} tokens that is not known, or is a known one cut off; "
                "give its split pattern as pattern= and its special tokens as special_tokens={token: id}"
            )
        known = KnownRanks(options["pattern"])

    listed = {token.content: token.id for token in settings.added}
    special = _special_tokens(known, listed, options.get("special_tokens", {}))
    ids = listed | special
    roles = {role: token for role, token in known.roles.items() if token in ids}
    # Of the names that share an id, the last added token is the one that decodes. That should be the first name.
    added = [spec.AddedToken(i, token, special=True) for token, i in reversed(special.items()) if token]
    return byte_level_spec(
        spec.BPE(ranks, ranks=ranks, ignore_merges=True),
        splitter_of(options["pattern"]) if "pattern" in options else known.pattern,
        added_tokens=tuple(added),
        normalizers=known.normalizers,
        framing=bos_eos_framing(ids.get(roles.get("bos_token", "")) if known.adds_bos else None, None),
        config=spec.Config(special_tokens=roles),
    )


def _special_tokens(known: KnownRanks, listed: Mapping[str, int], given: Mapping[str, int]) -> dict[str, int]:
    """The tokens that the caller gives, and the maker's usual ones whose name and id nothing else has claimed."""
    for token, token_id in given.items():  # One by one, because tiktoken lets several names share an id.
        checked_vocab({token: token_id}, "special_tokens")
    usual = known.special
    if listed and known.unnamed:
        usual = {known.unnamed.format(i): i for i in usual.values()}
    taken = {*listed.values(), *given.values()}
    return {token: i for token, i in usual.items() if i not in taken and token not in listed} | dict(given)


def spelled(tokens: Sequence[str], ids: Sequence[int]) -> Mapping[str, int]:
    """The byte-level vocabulary of tokens in base64. It must be able to spell any text."""
    try:
        vocab = dict(zip(map(spell, map(binascii.a2b_base64, tokens)), ids, strict=True))
    except ValueError as error:
        raise LoadError(f"has a token that is not base64: {error}") from None
    if len(vocab) < len(tokens):
        raise LoadError(f"lists a token twice, first with the id {min(set(ids) - set(vocab.values()), default=ids[0])}")
    if missing := [byte for byte in _BYTES_OF_UTF8 if ALPHABET[byte] not in vocab]:
        raise LoadError(f"has no token for the byte 0x{missing[0]:02X}, so some text could not be encoded")
    vocab.pop("", None)
    return checked_vocab(vocab)


def _rows(data: bytes) -> list[tuple[str, ...]]:
    rows = []
    for number, line in enumerate(lines_of(data), 1):
        if match := _LINE.fullmatch(line):
            rows.append(match.groups())
        elif line.strip():
            raise LoadError(f"line {number} is not a token in base64 and its rank: {reprlib.repr(line)}")
    return rows
