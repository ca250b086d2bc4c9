"""Reads SentencePiece's `.model` files. Only the fields that bear on tokenizing are declared to protobuf."""

from dataclasses import replace
from functools import cache
from typing import Any

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.framings import bos_eos_framing
from streamtok.formats.scored_vocab import Kind, ScoredVocab, bpe_spec, roles_of, unigram_spec, with_first_space_only
from streamtok.formats.settings.read import Settings

_UNIGRAM, _BPE = 1, 2
_MESSAGES = {
    "Piece": [("piece", 1, "bytes", ""), ("score", 2, "float", "0"), ("type", 3, "int32", "1")],
    "Trainer": [
        ("model_type", 3, "int32", "1"),
        ("treat_whitespace_as_suffix", 24, "bool", "false"),
        ("bos_piece", 46, "bytes", "<s>"),
        ("eos_piece", 47, "bytes", "</s>"),
        ("pad_piece", 48, "bytes", "<pad>"),
    ],
    "Normalizer": [
        ("name", 1, "bytes", ""),
        ("precompiled_charsmap", 2, "bytes", ""),
        ("add_dummy_prefix", 3, "bool", "true"),
        ("remove_extra_whitespaces", 4, "bool", "true"),
        ("escape_whitespaces", 5, "bool", "true"),
    ],
    "Model": [
        ("pieces", 1, "Piece", ""),
        ("trainer", 2, "Trainer", ""),
        ("normalizer", 3, "Normalizer", ""),
        ("denormalizer", 5, "Normalizer", ""),
    ],
}
# Their classes in `transformers` shift the ids, or prepare the text in code of their own.
_NOT_PLAIN = (
    *("xlmroberta", "camembert", "mbart", "mbart50", "nllb", "m2m100", "marian", "pegasus", "xglm", "barthez"),
    *("bartpho", "plbart", "albert", "xlnet", "rembert", "fnet", "bigbird", "debertav2", "siglip", "seamlessm4t"),
)


def read_sentencepiece(data: bytes, settings: Settings) -> spec.Spec:
    """The spec of a SentencePiece model."""
    if settings.family in _NOT_PLAIN:
        raise LoadError(
            f"belongs to {settings.family!r}, whose ids are not those of its SentencePiece model; load its "
            "tokenizer.json, or pass the open file to from_file for SentencePiece's own ids"
        )
    model = _parsed(data)
    trainer, normalizer = model.trainer, model.normalizer
    if trainer.model_type not in (_UNIGRAM, _BPE):
        raise LoadError("is a SentencePiece model of words or characters; only BPE and Unigram are supported")
    if trainer.treat_whitespace_as_suffix or not normalizer.escape_whitespaces:
        raise LoadError("sets treat_whitespace_as_suffix or clears escape_whitespaces, which is not supported")
    if model.denormalizer.precompiled_charsmap:
        raise LoadError("has a denormalizer, which rewrites decoded text; that is not supported")
    try:
        tokens = [piece.piece.decode() for piece in model.pieces]
    except UnicodeDecodeError:
        raise LoadError("has a piece that is not UTF-8") from None
    scored = ScoredVocab(
        tokens,
        [piece.score for piece in model.pieces],
        [piece.type for piece in model.pieces],
        normalizer.precompiled_charsmap,
        normalizer.add_dummy_prefix and settings.values.get("add_prefix_space", True),
        normalizer.remove_extra_whitespaces,
        normalizer.name.decode(errors="replace"),
    )
    if trainer.model_type == _BPE and Kind.UNUSED in scored.kinds:
        raise LoadError("is a BPE model with unused pieces, which SentencePiece splits up again; that is not supported")
    whole = bpe_spec(scored) if trainer.model_type == _BPE else unigram_spec(scored)

    control = {token.encode(): i for token, i in scored.of_kind(Kind.CONTROL).items()}
    ids = {f"{role}_token": control.get(getattr(trainer, f"{role}_piece")) for role in ("bos", "eos", "pad")}
    ids["unk_token"] = next(iter(scored.of_kind(Kind.UNKNOWN).values()), None)
    # The file does not say what a model adds. Those with a BOS start with it, as Llama does; the rest end as T5 does.
    framing = bos_eos_framing(ids["bos_token"], ids["eos_token"] if ids["bos_token"] is None else None)
    whole = replace(whole, framing=framing, config=spec.Config(special_tokens=roles_of(tokens, ids)))
    if settings.family == "t5" and "<extra_id_0>" not in tokens and not settings.added:
        sentinels = [spec.AddedToken(len(tokens) + i, f"<extra_id_{99 - i}>", special=True) for i in range(100)]
        whole = replace(whole, added_tokens=(*whole.added_tokens, *sentinels))
    return with_first_space_only(whole) if settings.values.get("legacy") is False else whole


def _parsed(data: bytes) -> Any:
    try:
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
    except ImportError as error:
        raise LoadError("is a SentencePiece model, which needs protobuf: pip install protobuf") from error
    try:
        model = _model_class().FromString(data)
    except DecodeError:
        raise LoadError("is not a whole SentencePiece model; it is damaged or cut off") from None
    if not model.HasField("normalizer"):
        raise LoadError("is a SentencePiece model without its normalizer; it may be cut off")
    return model


@cache
def _model_class() -> Any:
    from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
        descriptor_pb2,
        descriptor_pool,
        message_factory,
    )

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="model.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind, default in fields:
            label = kinds.LABEL_REPEATED if name == "pieces" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type, field.default_value = getattr(kinds, f"TYPE_{kind.upper()}"), default
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
