"""Reads rank files, the format of tiktoken: each line has a token in base64 and its rank, which is also its id.

Such a file states no split pattern and no special tokens, so well-known files are recognised by their hash.
"""

import binascii
import hashlib
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_vocab
from streamtok.formats.fields import lines_of
from streamtok.formats.settings.options import Options
from streamtok.formats.vocab_files import NFC, byte_level_spec
from streamtok.framings import bos_eos_framing
from streamtok.patterns.known import CL100K, GPT2, LLAMA3, O200K, QWEN
from streamtok.patterns.tiktoken import splitter_of
from streamtok.spelling import ALPHABET, spell

_LINE = re.compile(r"[ \t]*([A-Za-z0-9+/]*=*)[ \t]+([0-9]{1,9})[ \t]*")
_BYTES_OF_UTF8 = (*range(0xC0), *range(0xC2, 0xF5))


@dataclass(frozen=True)
class _KnownRanks:
    pattern: str
    special: Mapping[str, int] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=lambda: {"eos_token": "<|endoftext|>"})
    normalizers: tuple[spec.Normalizer, ...] = ()


def _named(first_id: int, names: Iterable[str]) -> dict[str, int]:
    return {f"<|{name}|>": token_id for token_id, name in enumerate(names, first_id)}


_RESERVED = [f"reserved_special_token_{i}" for i in range(248)]
_LLAMA3_NAMES = (
    *("begin_of_text", "end_of_text", *_RESERVED[:2], "finetune_right_pad_id", _RESERVED[2]),
    *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", *_RESERVED[3:]),
)
_QWEN = _KnownRanks(
    QWEN, _named(151643, ["endoftext", "im_start", "im_end", *(f"extra_{i}" for i in range(205))]), normalizers=NFC
)
_LLAMA3 = _KnownRanks(
    LLAMA3, _named(128000, _LLAMA3_NAMES), {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"}
)
_CL100K = _KnownRanks(
    CL100K, _named(100257, ["endoftext", "fim_prefix", "fim_middle", "fim_suffix"]) | {"<|endofprompt|>": 100276}
)
_O200K = _KnownRanks(O200K, {"<|endoftext|>": 199999, "<|endofprompt|>": 200018})
_R50K = _P50K = _KnownRanks(GPT2, {"<|endoftext|>": 50256})

_BY_SHA256 = {
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": _QWEN,
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _LLAMA3,
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": _CL100K,
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": _O200K,
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": _R50K,
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": _P50K,
}


def read_ranks(data: bytes, options: Options) -> spec.Spec:
    """The spec of a rank file."""
    rows = _rows(data)
    ranks = spelled([token for token, _ in rows], [int(rank) for _, rank in rows])
    tidy = "\n".join(map(" ".join, rows)) + "\n"
    encoding = _BY_SHA256.get(hashlib.sha256(tidy.encode()).hexdigest())
    if encoding is None:
        if "pattern" not in options:
            raise LoadError(
                f"is a rank file of {len(ranks)} tokens that is not known, or is a known one cut off; "
                "give its split pattern as pattern= and its special tokens as special_tokens={token: id}"
            )
        encoding = _KnownRanks(options["pattern"])

    given = options.get("special_tokens", {})
    if given:
        checked_vocab(given, "special_tokens")
    special = {token: i for token, i in encoding.special.items() if i not in given.values()} | given
    roles = {role: token for role, token in encoding.roles.items() if token in special}
    return byte_level_spec(
        spec.BPE(ranks, ranks=ranks, ignore_merges=True),
        splitter_of(options["pattern"]) if "pattern" in options else encoding.pattern,
        added_tokens=tuple(spec.AddedToken(i, token, special=True) for token, i in special.items() if token),
        normalizers=encoding.normalizers,
        framing=bos_eos_framing(special.get(roles.get("bos_token", "")), None),
        config=spec.Config(special_tokens=roles),
    )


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
