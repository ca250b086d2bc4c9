"""Writes a spec as version 1.0 of `tokenizer.json`, from which every release of `tokenizers` gives the same ids.

What that version cannot say goes under a key of ours in the model, where other libraries pass over it.
"""

import base64
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from streamtok import spec
from streamtok.formats.fields import EXTENSION, MAX_COUNT
from streamtok.formats.tokenizer_json.numbering import vocab_that_keeps_ids, without_second_names

Json = dict[str, Any]

_TYPE_NAMES: Mapping[type, str] = {
    spec.BertSplit: "BertPreTokenizer",
    spec.ByteLevelDecoder: "ByteLevel",
    spec.WordPieceDecoder: "WordPiece",
    spec.SuffixDecoder: "BPEDecoder",
    spec.StripDecoder: "Strip",
}
_FIELD_NAMES = {"left": "strip_left", "right": "strip_right", "text": "prepend", "individual": "individual_digits"}


def tokenizer_document(whole: spec.Spec, reachable: Collection[str] = ()) -> Json:
    """The content of `tokenizer.json`, for a spec whose merges, if it has any, are listed."""
    whole, second_names = without_second_names(whole)
    model = whole.model
    vocab = vocab_that_keeps_ids(whole, reachable)
    names = {token_id: token for token, token_id in vocab.items()} | {t.id: t.content for t in whole.added_tokens}
    fields = {"type": type(model).__name__, **vars(model), "vocab": dict(sorted(vocab.items(), key=itemgetter(1)))}
    if isinstance(model, spec.BPE):
        del fields["ranks"]
        fields |= {"dropout": None, "merges": list(model.merges)}
        fields |= {key: fields[key] or None for key in ("continuing_subword_prefix", "end_of_word_suffix")}
    elif isinstance(model, spec.Unigram):
        del fields["scores"], fields["as_sentencepiece"], fields["exact_scores"]
        fields["vocab"] = _scored(vocab, model.scores)
    else:
        fields["max_input_chars_per_word"] = min(model.max_input_chars_per_word, MAX_COUNT)
    ours = {
        "only_listed": [token for token in vocab if token not in model.vocab],
        "as_sentencepiece": isinstance(model, spec.Unigram) and model.as_sentencepiece,
        "exact_scores": isinstance(model, spec.Unigram) and model.exact_scores,
        "version_2_rules": whole.version_2_rules,
        "second_names": second_names,
    }
    if any(ours.values()):
        fields[EXTENSION] = {key: value for key, value in ours.items() if value}
    return {
        "version": "1.0",
        "truncation": _truncation(whole.config),
        "padding": None,
        "added_tokens": [asdict(token) for token in whole.added_tokens],
        "normalizer": _sequence("normalizers", whole.normalizers, _part),
        "pre_tokenizer": _sequence("pretokenizers", whole.splitters, _part),
        "post_processor": _post_processor(whole.framing, names),
        "decoder": {"type": "Fuse"} if whole.decoders == () else _sequence("decoders", whole.decoders or (), _part),
        "model": fields,
    }


def _truncation(config: spec.Config) -> Json | None:
    if not truncates_to_limit(config):
        return None
    direction = config.truncation_side.title()
    return {"direction": direction, "max_length": config.truncation_length, "strategy": "LongestFirst", "stride": 0}


def truncates_to_limit(config: spec.Config) -> bool:
    """Whether calls truncate to the model's limit unasked. That is saved; any other length is the caller's own."""
    length = config.truncation_length
    return length is not None and length == config.model_max_length and length <= MAX_COUNT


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
