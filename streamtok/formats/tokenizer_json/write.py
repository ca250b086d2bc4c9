"""Writes a spec as `tokenizer.json`, in such a way that `tokenizers` gives the same ids from it."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from operator import itemgetter
from typing import Any

from streamtok import spec
from streamtok.formats.added_tokens import UNNUMBERED, size_of, with_added

Json = dict[str, Any]

_TYPE_NAMES: Mapping[type, str] = {
    spec.BertSplit: "BertPreTokenizer",
    spec.ByteLevelDecoder: "ByteLevel",
    spec.WordPieceDecoder: "WordPiece",
    spec.SuffixDecoder: "BPEDecoder",
    spec.StripDecoder: "Strip",
}
_FIELD_NAMES = {"left": "strip_left", "right": "strip_right", "text": "prepend", "individual": "individual_digits"}


def tokenizer_document(whole: spec.Spec) -> Json:
    """The content of `tokenizer.json`, for a spec whose merges, if it has any, are listed."""
    model = whole.model
    vocab = _vocab_that_keeps_ids(whole)
    names = {token_id: token for token, token_id in vocab.items()} | {t.id: t.content for t in whole.added_tokens}
    fields = {"type": type(model).__name__, **vars(model), "vocab": dict(sorted(vocab.items(), key=itemgetter(1)))}
    if isinstance(model, spec.BPE):
        del fields["ranks"]
        fields |= {"dropout": None, "merges": model.merges}
        fields |= {key: fields[key] or None for key in ("continuing_subword_prefix", "end_of_word_suffix")}
    elif isinstance(model, spec.Unigram):
        del fields["scores"], fields["as_sentencepiece"]
        fields["vocab"] = _scored(vocab, model.scores)
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [asdict(token) for token in whole.added_tokens],
        "normalizer": _sequence("normalizers", whole.normalizers, _part),
        "pre_tokenizer": _sequence("pretokenizers", whole.splitters, _part),
        "post_processor": _post_processor(whole.framing, names),
        "decoder": {"type": "Fuse"} if whole.decoders == () else _sequence("decoders", whole.decoders or (), _part),
        "model": fields,
    }


def _vocab_that_keeps_ids(whole: spec.Spec) -> Mapping[str, int]:
    """Where `tokenizers` would renumber the added tokens, they go into the model's own vocabulary."""
    unnumbered = (replace(token, id=UNNUMBERED) for token in whole.added_tokens)
    if set(with_added(whole.model, (), unnumbered, first_id=size_of(whole.model))) == set(whole.added_tokens):
        return whole.model.vocab
    return {**whole.model.vocab, **{token.content: token.id for token in whole.added_tokens}}


def _scored(vocab: Mapping[str, int], scores: Sequence[float]) -> list[tuple[str, float]]:
    """A list has no holes, so they are filled with its last token: of a token's ids, the last one counts."""
    names = {token_id: token for token, token_id in vocab.items()}
    last, lowest = max(names), min(scores)
    return [(names.get(i, names[last]), scores[i] if i < len(scores) else lowest) for i in range(last + 1)]


def _sequence(key: str, parts: Sequence[Any], write: Callable[[Any], Json]) -> Json | None:
    if len(parts) > 1:
        return {"type": "Sequence", key: list(map(write, parts))}
    return write(parts[0]) if parts else None


def _part(part: spec.Normalizer | spec.Splitter | spec.Decoder) -> Json:
    fields = {"type": _TYPE_NAMES.get(type(part), type(part).__name__)}
    match part:
        case spec.UnicodeForm(form):
            return {"type": form}
        case spec.Precompiled(charsmap, longest_match):
            return fields | {
                "precompiled_charsmap": base64.b64encode(charsmap).decode(),
                "longest_match": longest_match,
            }
        case spec.Replace(pattern) | spec.Split(pattern):
            written = {"Regex": pattern.source} if isinstance(pattern, spec.Regex) else {"String": pattern}
            return fields | vars(part) | {"pattern": written}
        case spec.ByteLevel() | spec.ByteLevelDecoder():
            return fields | {"add_prefix_space": True, "trim_offsets": True, "use_regex": True} | vars(part)
    return fields | {_FIELD_NAMES.get(name, name): value for name, value in vars(part).items()}


def _post_processor(framing: spec.Framing, names: Mapping[int, str]) -> Json | None:
    def piece(slot: spec.Slot) -> Json:
        if isinstance(slot.content, str):
            return {"Sequence": {"id": slot.content, "type_id": slot.type_id}}
        return {"SpecialToken": {"id": names[slot.content], "type_id": slot.type_id}}

    ids = sorted({slot.content for slot in framing.single + framing.pair if isinstance(slot.content, int)})
    trimming = {"type": "ByteLevel", "add_prefix_space": framing.add_prefix_space, "trim_offsets": True}
    template = {
        "type": "TemplateProcessing",
        "single": list(map(piece, framing.single)),
        "pair": list(map(piece, framing.pair)),
        "special_tokens": {names[i]: {"id": names[i], "ids": [i], "tokens": [names[i]]} for i in ids},
    }
    return _sequence("processors", [trimming, template] if framing.trim_offsets else [template], dict)
