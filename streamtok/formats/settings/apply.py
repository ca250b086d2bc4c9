"""Applies settings and options to the spec that was read from a vocabulary's file.

As in `transformers`, every token that the settings name becomes an added token. A role that we only infer adds none.
"""

import json
import reprlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamtok.errors import LoadError
from streamtok.formats.added_tokens import UNNUMBERED, size_of, with_added
from streamtok.formats.framings import bert_framing, bos_eos_framing
from streamtok.formats.settings.mistral import with_mistral_pattern
from streamtok.formats.settings.options import ROLES
from streamtok.formats.settings.read import Settings
from streamtok.spec import (
    MAX_TOKEN_ID,
    AddedToken,
    BertNormalizer,
    BertSplit,
    ByteLevel,
    Framing,
    Metaspace,
    Prepend,
    Spec,
    StripDecoder,
    WhitespaceSplit,
    WordPiece,
    WordPieceDecoder,
)

_USUAL_NAMES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>", "<|startoftext|>", "<｜begin▁of▁sentence｜>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>", "<｜end▁of▁sentence｜>"),
    "unk_token": ("[UNK]", "<unk>"),
    "sep_token": ("[SEP]", "<sep>"),
    "pad_token": ("[PAD]", "<pad>"),
    "cls_token": ("[CLS]", "<cls>"),
    "mask_token": ("[MASK]", "<mask>"),
}
_CONFIG_FIELDS = (
    *("model_max_length", "model_input_names", "split_special_tokens", "padding_side", "truncation_side"),
    *("chat_control_tokens", "response_template", "truncation_length"),
)
_BERT_NORMALIZER_FIELDS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def with_settings(spec: Spec, settings: Settings, *, believe_ids: bool) -> Spec:
    """The spec with the tokens, roles, templates and defaults of the settings."""
    added = _added_tokens(spec, settings, believe_ids)
    unmatched = settings.extension.child("special_tokens")
    roles = {
        **({} if settings.names_its_tokens else _usual_roles(added, settings.family)),
        **spec.config.special_tokens,
        **{role: token and token.content for role, token in settings.roles.items()},
    }
    roles |= {role: unmatched.get(role, str) for role in unmatched.values if not roles.get(role)}
    values = settings.values
    if settings.family == "distilbert":  # It has BERT's tokenizer, but its model takes no type ids.
        values = {"model_input_names": ("input_ids", "attention_mask")} | values
    config = replace(
        spec.config,
        special_tokens={role: token for role, token in roles.items() if token},
        additional_special_tokens=tuple(token.content for token in settings.additional),
        chat_templates=settings.templates or spec.config.chat_templates,
        former_stop_token_ids=tuple(i for i in settings.former_stop_token_ids if 0 <= i <= MAX_TOKEN_ID),
        other_settings=json.dumps(settings.others),
        file_digests=settings.file_digests,
        **{name: values[name] for name in _CONFIG_FIELDS if name in values},
    )
    return _with_stop_ids(replace(spec, added_tokens=added, config=config), settings)


def with_options_alone(spec: Spec, settings: Settings, options: Mapping[str, Any]) -> Spec:
    """The spec of a `tokenizer.json` with the options. Its pipeline wins over the switches of the config.

    A model's own class in `transformers` lets the config win, so there is a warning if that would change the ids.
    """
    spec = with_switches(with_mistral_pattern(spec, settings), {}, options)
    if not settings.family:
        return spec
    names = _BERT_NORMALIZER_FIELDS if isinstance(spec.model, WordPiece) else ("add_prefix_space",)
    for name in names:
        if name in settings.values and name not in options and _would_change(spec, name, settings.values[name]):
            value = settings.values[name]
            spec = spec.with_warning(
                f"contradicts {name}={value} in tokenizer_config.json, and is followed; AutoTokenizer may follow the "
                f"config, as streamtok does if you pass {name}={value}. Pass {name}={not value} to end this warning"
            )
    return spec


def _would_change(spec: Spec, name: str, value: bool) -> bool:
    if name == "add_prefix_space":
        return any(isinstance(part, ByteLevel) for part in spec.splitters[:1]) and (
            _with_prefix_space(spec, value).splitters != spec.splitters
        )
    bert = next((part for part in spec.normalizers if isinstance(part, BertNormalizer)), None)
    if bert is None:
        return False
    present = getattr(bert, _BERT_NORMALIZER_FIELDS[name])
    return bool(value != (bert.lowercase if present is None else present))


def with_switches(spec: Spec, stated: Mapping[str, Any], options: Mapping[str, Any]) -> Spec:
    """The spec with the switches that change its pipeline: those that its files state, and over them the options."""
    switches = {**stated, **options}
    if isinstance(spec.model, WordPiece):
        return _with_cls_sep(_with_bert_switches(spec, spec.model, switches, options), switches)
    if "add_prefix_space" in switches:
        spec = _with_prefix_space(spec, switches["add_prefix_space"])
    if "add_bos_token" in switches or "add_eos_token" in switches:
        spec = _with_bos_eos(spec, switches)
    return spec


def _with_stop_ids(spec: Spec, settings: Settings) -> Spec:
    stated = {*spec.config.stop_token_ids, *settings.stop_token_ids}
    ids = stated | set(settings.model_stop_token_ids).difference(settings.former_stop_token_ids)
    unknown = ids.difference(token.id for token in spec.added_tokens)
    unknown = unknown and unknown.difference(spec.model.vocab.values())
    if unknown & stated:  # A `config.json` often keeps the default of its class, which is not worth a warning.
        spec = spec.with_warning(
            f"has no token for the ids {reprlib.repr(sorted(unknown))}, at which generation is said to end; "
            "stop_token_ids leaves them out"
        )
    return replace(spec, config=replace(spec.config, stop_token_ids=tuple(sorted(ids - unknown))))


def _added_tokens(spec: Spec, settings: Settings, believe_ids: bool) -> tuple[AddedToken, ...]:
    roles = dict.fromkeys(ROLES) | settings.roles
    named = [token for token in roles.values() if token]
    special = {token.content for token in (*named, *settings.additional)}
    present = {token.content: token for token in spec.added_tokens}
    legacy = [
        replace(token, special=token.content in special, normalized=token.content not in special)
        for token in settings.legacy_added
        if token.content not in present
    ]
    listed = sorted(settings.added + legacy, key=lambda token: token.id)
    if believe_ids:
        first_id = max(size_of(spec.model), max(spec.model.vocab.values()) + 1)
        renamed = {token.id for token in listed if token.content not in present}
        kept = [token for token in spec.added_tokens if token.id not in renamed]
        if Prepend("▁") in spec.normalizers:  # Normalized, they would gain the prefix and match only after a space.
            listed = [replace(token, normalized=False) for token in listed]
    else:
        first_id, kept = size_of(spec.model), list(spec.added_tokens)
        listed = [replace(token, id=UNNUMBERED) for token in listed]
    known = {token.content: token for token in (*kept, *listed)}
    listed += [replace(known.get(token.content, token), special=True) for token in named]
    listed += [token for token in settings.additional if token.content not in known]
    return with_added(spec.model, kept, listed, first_id=first_id)


def _usual_roles(added: tuple[AddedToken, ...], family: str) -> dict[str, str]:
    """The roles that a model's class in `transformers` would supply, known by the names of its special tokens."""
    special = {token.content for token in added if token.special}
    roles = {role: name for role, names in _USUAL_NAMES.items() for name in reversed(names) if name in special}
    if {"<s>", "</s>", "<mask>"} <= special:
        roles = {"cls_token": "<s>", "sep_token": "</s>"} | roles
    if roles.get("eos_token") == "<|endoftext|>" and (len(special) == 1 or family in ("gpt2", "gptneox")):
        roles = {"bos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"} | roles
    return roles


def _with_bert_switches(spec: Spec, model: WordPiece, switches: Mapping[str, Any], options: Mapping[str, Any]) -> Spec:
    normalizers, splitters, wanted = spec.normalizers, spec.splitters, switches
    if switches.get("do_basic_tokenize") is False:  # BERT then normalizes nothing, so only the caller can ask for it.
        normalizers, splitters, wanted = (), (WhitespaceSplit(),), options
    elif switches.get("do_basic_tokenize") and splitters == (WhitespaceSplit(),):
        normalizers, splitters = normalizers or (BertNormalizer(),), (BertSplit(),)
    changes = {field: wanted[name] for name, field in _BERT_NORMALIZER_FIELDS.items() if name in wanted}
    if changes:
        if not any(isinstance(part, BertNormalizer) for part in normalizers):
            normalizers = (*normalizers, BertNormalizer(False, False, None, False))
        normalizers = tuple(replace(p, **changes) if isinstance(p, BertNormalizer) else p for p in normalizers)

    names = ("unk_token", "continuing_subword_prefix", "max_input_chars_per_word")
    model = replace(model, **{name: switches[name] for name in names if switches.get(name) is not None})
    if model.unk_token not in model.vocab:
        raise LoadError(f"the unknown token {model.unk_token!r} is not in the vocabulary; name it with unk_token=")
    decoders = spec.decoders
    if decoders and "continuing_subword_prefix" in switches:
        prefix = model.continuing_subword_prefix
        decoders = tuple(replace(p, prefix=prefix) if isinstance(p, WordPieceDecoder) else p for p in decoders)
    return replace(spec, model=model, normalizers=normalizers, splitters=splitters, decoders=decoders)


def _with_cls_sep(spec: Spec, switches: Mapping[str, Any]) -> Spec:
    """Frame texts with the tokens that are named, which may be new to the vocabulary."""
    framing, slots = spec.framing, spec.framing.single
    both = ("cls_token", "sep_token")
    if framing == Framing() and any(map(switches.get, both)) and all(map(spec.config.special_tokens.get, both)):
        framing = bert_framing(_id_of(spec, "cls_token"), _id_of(spec, "sep_token"))
    elif len(slots) == 3 and slots[1].content == "A":
        roles = {slots[0].content: "cls_token", slots[2].content: "sep_token"}
        ids = {old: _id_of(spec, role) for old, role in roles.items() if switches.get(role)}
        single, pair = (
            tuple(replace(slot, content=ids.get(slot.content, slot.content)) for slot in each)
            for each in (framing.single, framing.pair)
        )
        framing = replace(framing, single=single, pair=pair)
    return replace(spec, framing=framing)


def _with_prefix_space(spec: Spec, wanted: bool) -> Spec:
    def switched(part: Any) -> Any:
        if isinstance(part, ByteLevel) and (part.use_regex or len(spec.splitters) == 1):
            return replace(part, add_prefix_space=wanted)
        if isinstance(part, Metaspace) and wanted == (part.prepend_scheme == "never"):
            return replace(part, prepend_scheme="always" if wanted else "never")
        return part

    def kept(parts: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(switched(part) for part in parts if wanted or part not in (Prepend("▁"), StripDecoder(" ", 1, 0)))

    framing = replace(spec.framing, add_prefix_space=wanted) if spec.framing.trim_offsets else spec.framing
    decoders = spec.decoders and kept(spec.decoders)
    return replace(
        spec, normalizers=kept(spec.normalizers), splitters=kept(spec.splitters), decoders=decoders, framing=framing
    )


def _with_bos_eos(spec: Spec, switches: Mapping[str, Any]) -> Spec:
    """The switch that is not given stays as the file has it."""
    ends = (spec.framing.single[0].content, spec.framing.single[-1].content)
    present = [end if isinstance(end, int) else None for end in ends]
    wanted = [
        end if f"add_{role}" not in switches else _id_of(spec, role) if switches[f"add_{role}"] else None
        for role, end in zip(("bos_token", "eos_token"), present, strict=True)
    ]
    if wanted == present:
        return spec
    framing = bos_eos_framing(*wanted)
    return replace(spec, framing=replace(spec.framing, single=framing.single, pair=framing.pair))


def _id_of(spec: Spec, role: str) -> int:
    content = spec.config.special_tokens.get(role, "")
    token_id = next((token.id for token in spec.added_tokens if token.content == content), None)
    if token_id is None:
        raise LoadError(f"there is no {role} to add; name one with {role}=")
    return token_id
