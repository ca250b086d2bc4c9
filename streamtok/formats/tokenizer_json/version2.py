"""Restates what is new in version 2.0 of `tokenizer.json`, which `tokenizers` 1.0 writes, in the parts of a spec.

That version takes the `Metaspace` and `ByteLevel` pre-tokenizers apart: a `piece_normalizer` rewrites the text between
added tokens, plain splits divide it, and the model says whether it is `byte_level`. Here they are put together again,
so that a model has the same spec, and the same fast paths, in both versions.
"""

from dataclasses import replace
from typing import get_args

from streamtok import spec
from streamtok.formats.fields import Fields
from streamtok.patterns.known import GPT2

_KEYS = (
    *("version", "truncation", "padding", "added_tokens", "role_to_token", "model"),
    *("normalizer", "piece_normalizer", "pre_tokenizer", "post_processor", "decoder"),
)
_PREFIX_SPACE = spec.Metaspace(" ", "always", split=False)


def with_version_2_parts(whole: spec.Spec, root: Fields) -> spec.Spec:
    """Complete a spec that has the parts which both versions share."""
    if unknown := [key for key in root.values if key not in _KEYS]:
        raise root.error(unknown[0], "is not a part of version 2.0 that streamtok knows")
    if "piece_normalizer" in root:
        whole = _with_piece_normalizer(whole, root.child("piece_normalizer"))
    if isinstance(whole.model, spec.BPE) and root.child("model").get("byte_level", bool, False):
        whole = _on_bytes(whole, whole.model)
    named = root.child("role_to_token")
    added = {token.content for token in whole.added_tokens}
    roles = {role: named.get(role, str) for role in named.values}
    known = {role: token for role, token in roles.items() if token in added or token in whole.model.vocab}
    config = replace(whole.config, special_tokens={**whole.config.special_tokens, **known})
    return replace(whole, config=config, version_2_rules=True)


def _with_piece_normalizer(whole: spec.Spec, part: Fields) -> spec.Spec:
    if part.get("type", str) == "PrefixSpace":
        return replace(whole, splitters=(_PREFIX_SPACE, *whole.splitters))
    if part.get("type", str) != "Metaspace":
        raise part.unsupported()
    marker, scheme = part.character("replacement"), part.choice("prepend", get_args(spec.PrependScheme))
    splits = whole.splitters[:1] == (spec.Split(marker, "MergedWithNext"),)
    splitters = (spec.Metaspace(marker, scheme, splits), *whole.splitters[splits:])
    if part.choice("whitespace_match", ("only_space", "any_unicode")) == "only_space":
        return replace(whole, splitters=splitters)
    if splits and scheme == "always":
        return replace(whole, splitters=(spec.WhitespaceSplit(), *splitters))
    # No splitter joins the words again, so normalizers mark them. Those run before such tokens are looked for.
    if any(token.normalized for token in whole.added_tokens):
        raise part.error(
            "whitespace_match",
            'is "any_unicode", which beside normalized added tokens is supported only with the prepend "always" and a '
            "Split at the replacement",
        )
    marking = spec.Strip(True, True), spec.Replace(spec.Regex(rf"\s+\x{{{ord(marker):X}}}?"), marker)
    return replace(whole, normalizers=(*whole.normalizers, *marking), splitters=splitters)


def _on_bytes(whole: spec.Spec, model: spec.BPE) -> spec.Spec:
    """Such a model has no use for byte fallback, and decodes to its tokens' bytes even if the file has no decoder."""
    splitters = whole.splitters
    if not any(isinstance(part, spec.ByteLevel) for part in splitters):
        use_regex = splitters[-1:] == (spec.Split(spec.Regex(GPT2)),)
        before = splitters[:-1] if use_regex else splitters
        prefixed = before == (_PREFIX_SPACE,)
        splitters = (*(() if prefixed else before), spec.ByteLevel(prefixed, use_regex))
    model = replace(model, byte_fallback=False, unk_token=model.unk_token if model.unk_token in model.vocab else None)
    decoders = whole.decoders
    if not decoders or spec.ByteLevelDecoder() in decoders:
        decoders = (spec.ByteLevelDecoder(),)
    return replace(whole, model=model, splitters=splitters, decoders=decoders)
