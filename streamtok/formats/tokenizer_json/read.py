"""Reads `tokenizer.json` as `tokenizers` does: version 1.0 as its release 0.23, and version 2.0 as its release 1.0.

Sequences are flattened, and a part that we lack is refused by name. In a file that we saved, the model may have a key
of ours, with what the standard ones cannot say.
"""

import base64
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_args

from streamtok import spec
from streamtok.formats.added_tokens import read_added_token, size_of, with_added
from streamtok.formats.checks import checked_merges, checked_scores, checked_vocab, numbered
from streamtok.formats.fields import EXTENSION, MAX_COUNT, Fields
from streamtok.formats.framings import bert_framing, roberta_framing
from streamtok.formats.tokenizer_json.contradictions import reconciled
from streamtok.formats.tokenizer_json.version2 import with_version_2_parts
from streamtok.patterns.tiktoken import translated
from streamtok.tables.merge_list import MergeList

_Part = TypeVar("_Part")
_SIDES = ("Left", "Right")


def read_tokenizer_json(root: Fields) -> spec.Spec:
    """The spec of a `tokenizer.json`."""
    version = root.values.get("version")
    if version not in (None, "1.0", "2.0"):
        raise root.error("version", f'is {reprlib.repr(version)}, and this streamtok reads only "1.0" and "2.0"')
    if "model" not in root:
        raise root.error("model", "is missing")
    whole = read_pipeline(root, _model(root.child("model")))
    if version == "2.0":
        whole = with_version_2_parts(whole, root)
    elif "piece_normalizer" in root:
        raise root.error("piece_normalizer", 'is a part of version "2.0", which the file does not state')
    return reconciled(whole)


def read_pipeline(root: Fields, model: spec.Model) -> spec.Spec:
    """The spec of a model and of all else in a `tokenizer.json`."""
    added = with_added(model, (), map(read_added_token, root.children("added_tokens")), first_id=size_of(model))
    padding = root.child("padding")
    pad_token = padding.optional("pad_token", str)
    has_pad = pad_token in model.vocab or any(token.content == pad_token for token in added)
    ours = root.child("model").child(EXTENSION)
    second = ours.child("second_names")
    second_names = [spec.AddedToken(second.get(name, int), name, special=True) for name in second.values]
    return spec.Spec(
        _as_it_was_saved(model, ours),
        (*second_names, *added),
        normalizers=_parts(root, "normalizer", "normalizers", _normalizer),
        splitters=_parts(root, "pre_tokenizer", "pretokenizers", _splitter),
        framing=_framing(root),
        decoders=_parts(root, "decoder", "decoders", _decoder) if "decoder" in root else None,
        config=spec.Config(
            special_tokens={"pad_token": pad_token} if pad_token and has_pad else {},
            padding_side=padding.choice("direction", _SIDES, "Right").lower(),
            truncation_side=root.child("truncation").choice("direction", _SIDES, "Right").lower(),
        ),
        version_2_rules=ours.get("version_2_rules", bool, False),
    )


def read_bpe(model: Fields, vocab: Mapping[str, int], merges: Sequence[Sequence[str]]) -> spec.BPE:
    """A BPE model with the options of this object."""
    if model.values.get("dropout"):
        raise model.error("dropout", "makes the ids random, which is for training; set it to null")
    return spec.BPE(
        vocab,
        merges,
        ignore_merges=model.get("ignore_merges", bool, False),
        byte_fallback=model.get("byte_fallback", bool, False),
        unk_token=model.optional("unk_token", str),
        fuse_unk=model.get("fuse_unk", bool, False),
        continuing_subword_prefix=model.get("continuing_subword_prefix", str, ""),
        end_of_word_suffix=model.get("end_of_word_suffix", str, ""),
    )


def _as_it_was_saved(model: spec.Model, ours: Fields) -> spec.Model:
    """The model without the tokens that it lists only to keep other libraries from renumbering the added ones."""
    if listed := set(ours.list_of("only_listed", str)):
        vocab = checked_vocab({token: i for token, i in model.vocab.items() if token not in listed}, "model.vocab")
        model = replace(model, vocab=vocab)
        if isinstance(model, spec.Unigram):
            model = replace(model, scores=model.scores[: max(vocab.values()) + 1])
    if isinstance(model, spec.Unigram):
        as_sentencepiece, exact_scores = (ours.get(key, bool, False) for key in ("as_sentencepiece", "exact_scores"))
        return replace(model, as_sentencepiece=as_sentencepiece, exact_scores=exact_scores)
    return model


def _model(model: Fields) -> spec.Model:
    match model.optional("type", str) or _type_of_old(model):
        case "BPE":
            vocab = checked_vocab(model.get("vocab", dict), "model.vocab")
            if isinstance(merges := model.values.get("merges"), MergeList):
                return read_bpe(model, vocab, merges)
            return read_bpe(model, vocab, checked_merges(model.get("merges", list), "model.merges"))
        case "WordPiece":
            return spec.WordPiece(
                checked_vocab(model.get("vocab", dict), "model.vocab"),
                model.get("unk_token", str),
                model.get("continuing_subword_prefix", str),
                model.get("max_input_chars_per_word", int, MAX_COUNT),
            )
        case "Unigram":
            return _unigram(model)
        case other:
            raise model.error("type", f"is {other!r}, which is not supported; BPE, WordPiece and Unigram are")


def _type_of_old(model: Fields) -> str:
    if "merges" in model:
        return "BPE"
    if isinstance(model.values.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _unigram(model: Fields) -> spec.Unigram:
    entries = model.list_of("vocab", list)
    if set(map(len, entries)) != {2} or {type(token) for token, _ in entries} != {str}:
        raise model.error("vocab", "must be a list of [token, score] pairs")
    unk_id = model.optional("unk_id", int)
    if unk_id is not None and unk_id >= len(entries):
        raise model.error("unk_id", f"is {unk_id}, which is not in the vocabulary")
    return spec.Unigram(
        numbered([token for token, _ in entries], "model.vocab"),
        checked_scores([score for _, score in entries], "model.vocab"),
        unk_id,
        model.get("byte_fallback", bool, False),
    )


def _parts(root: Fields, key: str, list_key: str, read: Callable[[Fields], _Part | None]) -> tuple[_Part, ...]:
    def flattened(part: Fields) -> Iterator[Fields]:
        if part.get("type", str) != "Sequence":
            yield part
            return
        for inner in part.children(list_key):
            yield from flattened(inner)

    parts = map(read, flattened(root.child(key))) if key in root else ()
    return tuple(part for part in parts if part is not None)


def _normalizer(part: Fields) -> spec.Normalizer | None:
    match part.get("type", str):
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return spec.UnicodeForm(part.values["type"])
        case "Lowercase":
            return spec.Lowercase()
        case "StripAccents":
            return spec.StripAccents()
        case "Nmt":
            return spec.Nmt()
        case "BertNormalizer":
            return spec.BertNormalizer(
                part.get("clean_text", bool),
                part.get("handle_chinese_chars", bool),
                part.optional("strip_accents", bool),
                part.get("lowercase", bool),
            )
        case "Strip":
            return spec.Strip(part.get("strip_left", bool), part.get("strip_right", bool))
        case "Prepend":
            return spec.Prepend(part.get("prepend", str))
        case "Replace":
            return spec.Replace(_pattern(part), part.get("content", str))
        case "Precompiled":
            try:
                charsmap = base64.b64decode(part.get("precompiled_charsmap", str, ""), validate=True)
            except ValueError:
                raise part.error("precompiled_charsmap", "is not base64") from None
            return spec.Precompiled(charsmap, part.get("longest_match", bool, False)) if charsmap else None
    raise part.unsupported()


def _splitter(part: Fields) -> spec.Splitter:
    match part.get("type", str):
        case "Split":
            behavior = part.choice("behavior", get_args(spec.Behavior), "Isolated")
            return spec.Split(_pattern(part), behavior, part.get("invert", bool, False))
        case "CharDelimiterSplit":
            return spec.Split(part.character("delimiter"), "Removed")
        case "ByteLevel":
            return spec.ByteLevel(part.get("add_prefix_space", bool), part.get("use_regex", bool, True))
        case "Metaspace":
            return _metaspace(part)
        case "FixedLength" if length := part.get("length", int, 5):
            return spec.Split(spec.Regex(rf"[\s\S]{{1,{length}}}"))
        case "BertPreTokenizer":
            return spec.BertSplit()
        case "Whitespace":
            return spec.Whitespace()
        case "WhitespaceSplit":
            return spec.WhitespaceSplit()
        case "Digits":
            return spec.Digits(part.get("individual_digits", bool, False))
        case "Punctuation":
            return spec.Punctuation(part.choice("behavior", get_args(spec.Behavior), "Isolated"))
    raise part.unsupported()


def _decoder(part: Fields) -> spec.Decoder:
    match part.get("type", str):
        case "ByteLevel":
            return spec.ByteLevelDecoder()
        case "WordPiece":
            return spec.WordPieceDecoder(part.get("prefix", str), part.get("cleanup", bool))
        case "BPEDecoder":
            return spec.SuffixDecoder(part.get("suffix", str))
        case "ByteFallback":
            return spec.ByteFallback()
        case "Fuse":
            return spec.Fuse()
        case "Strip":
            return spec.StripDecoder(part.character("content"), part.get("start", int), part.get("stop", int))
        case "Replace":
            return spec.Replace(_pattern(part), part.get("content", str))
        case "Metaspace":
            return _metaspace(part)
    raise part.unsupported()


def _pattern(part: Fields) -> str | spec.Regex:
    pattern = part.child("pattern")
    if "Regex" not in pattern:
        return pattern.get("String", str)
    if isinstance(pattern.values["Regex"], str):
        return spec.Regex(pattern.get("Regex", str))
    regex = pattern.child("Regex")
    source, syntax = regex.get("pattern", str), regex.choice("syntax", ("oniguruma", "fancy_regex"))
    return spec.Regex(translated(source, oniguruma_mode=syntax == "oniguruma"))


def _metaspace(part: Fields) -> spec.Metaspace:
    usual = "always" if part.get("add_prefix_space", bool, True) else "never"
    scheme = part.choice("prepend_scheme", get_args(spec.PrependScheme), usual)
    if usual == "never" != scheme:
        raise part.error("add_prefix_space", f"is false, which contradicts the prepend_scheme {scheme!r}")
    return spec.Metaspace(part.character("replacement"), scheme, part.get("split", bool, True))


def _framing(root: Fields) -> spec.Framing:
    plain = spec.Framing()
    steps = _parts(root, "post_processor", "processors", _post_processor)
    adding = [step for step in steps if (step.single, step.pair) != (plain.single, plain.pair)]
    if len(adding) > 1:
        raise root.error("post_processor", "has more than one step that adds tokens, which is not supported")
    trimming = next((step for step in steps if step.trim_offsets), plain)
    framing = adding[0] if adding else plain
    return replace(framing, trim_offsets=trimming.trim_offsets, add_prefix_space=trimming.add_prefix_space)


def _post_processor(part: Fields) -> spec.Framing:
    trimming = {key: part.get(key, bool, True) for key in ("trim_offsets", "add_prefix_space")}
    match part.get("type", str):
        case "ByteLevel":
            return spec.Framing(trim_offsets=trimming["trim_offsets"], add_prefix_space=trimming["add_prefix_space"])
        case "BertProcessing":
            return bert_framing(_id_in_pair(part, "cls"), _id_in_pair(part, "sep"))
        case "RobertaProcessing":
            return roberta_framing(_id_in_pair(part, "cls"), _id_in_pair(part, "sep"), **trimming)
        case "TemplateProcessing":
            return spec.Framing(_template(part, "single", ["A"]), _template(part, "pair", ["A", "B"]))
    raise part.unsupported()


def _id_in_pair(part: Fields, key: str) -> int:
    pair: list[Any] = part.get(key, list)
    if list(map(type, pair)) != [str, int]:
        raise part.error(key, "must be a [token, id] pair")
    return int(pair[1])


def _template(part: Fields, key: str, texts: list[str]) -> tuple[spec.Slot, ...]:
    slots = []
    for piece in part.children(key):
        if "seq" in piece:
            slots.append(spec.Slot(piece.choice("seq", texts), piece.get("type_id", int, 0)))
        elif "ids" in piece:
            slots += [spec.Slot(i, piece.get("type_id", int, 0)) for i in piece.list_of("ids", int)]
        elif "Sequence" in piece:
            text = piece.child("Sequence")
            slots.append(spec.Slot(text.choice("id", texts), text.get("type_id", int)))
        else:
            token, tokens = piece.child("SpecialToken"), part.child("special_tokens")
            name = token.get("id", str)
            if name not in tokens:
                raise tokens.error(name, "is missing")
            slots += [spec.Slot(i, token.get("type_id", int)) for i in tokens.child(name).list_of("ids", int)]
    if spec.Slot("A").content not in (slot.content for slot in slots):
        raise part.error(key, "leaves out the text")
    return tuple(slots)
