"""Builds the specs from which a new vocabulary starts. Both put `[CLS]` and `[SEP]` around a text, as BERT does."""

from dataclasses import replace

from streamtok.arguments import check_count
from streamtok.formats.framings import bert_framing
from streamtok.spec import (
    BPE,
    AddedToken,
    BertNormalizer,
    BertSplit,
    ByteLevel,
    ByteLevelDecoder,
    Config,
    Lowercase,
    Model,
    Spec,
    WordPiece,
    WordPieceDecoder,
)
from streamtok.spelling import ALPHABET

_ROLES = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "pad", "unk", "mask")}


def blank_bpe(lowercase: bool, max_length: int | None) -> Spec:
    """The 256 bytes, each with its value for an id, and then the special tokens."""
    return replace(
        _framed(BPE(_numbered(*ALPHABET, *_ROLES.values())), max_length),
        normalizers=(Lowercase(),) if lowercase else (),
        splitters=(ByteLevel(),),
        decoders=(ByteLevelDecoder(),),
    )


def blank_wordpiece(lowercase: bool, max_length: int | None) -> Spec:
    """The special tokens alone."""
    return replace(
        _framed(WordPiece(_numbered(*_ROLES.values())), max_length),
        normalizers=(BertNormalizer(lowercase=bool(lowercase)),),
        splitters=(BertSplit(),),
        decoders=(WordPieceDecoder(),),
    )


def _numbered(*tokens: str) -> dict[str, int]:
    return {token: token_id for token_id, token in enumerate(tokens)}


def _framed(model: Model, max_length: int | None) -> Spec:
    if max_length is not None:
        max_length = check_count("max_length", max_length, 2)
    return Spec(
        model,
        added_tokens=tuple(AddedToken(model.vocab[token], token, special=True) for token in _ROLES.values()),
        framing=bert_framing(model.vocab["[CLS]"], model.vocab["[SEP]"]),
        config=Config(special_tokens=_ROLES, model_max_length=max_length, truncation_length=max_length),
    )
