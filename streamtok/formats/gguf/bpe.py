"""Builds the spec of a GGUF vocabulary that lists merges. Its family says how text is split and spelled."""

from collections.abc import Mapping
from dataclasses import replace

from streamtok import spec
from streamtok.formats.checks import checked_merges, checked_vocab
from streamtok.formats.fields import Fields
from streamtok.formats.gguf.families import FAMILIES, Family
from streamtok.formats.scored_vocab import SPACE, Kind, ScoredVocab, space_decoders
from streamtok.formats.vocab_files import byte_level_spec


def family_of(ggml: Fields, architecture: str) -> Family:
    """The family that the file names."""
    model = ggml.get("model", str)
    name = ggml.get("pre", str, "gpt-2" if architecture == "gpt2" else "") if model == "gpt2" else model
    if name in FAMILIES:
        return FAMILIES[name]
    if name in ("", "default"):
        problem = f"is {repr(name) if name else 'missing'}, so the file does not say how text is split"
    else:
        problem = f"is {name[:80]!r}, which is not a known family"
    raise ggml.error("pre", f"{problem}; load the model's tokenizer.json")


def merged_spec(ggml: Fields, scored: ScoredVocab, family: Family, unk_token: str | None) -> spec.Spec:
    """The spec of the file's tokens and merges, without framing."""
    if family.spelling == "spaces":
        return _with_spelled_spaces(ggml, scored, family, unk_token)
    model = _model(ggml, scored, family)
    added = added_tokens(scored, model.vocab)
    if family.spelling == "bytes":
        return byte_level_spec(model, *family.steps, added_tokens=added, normalizers=family.normalizers)
    splitters = tuple(spec.Split(spec.Regex(step)) if isinstance(step, str) else step for step in family.steps)
    if spec.WhitespaceSplit() in splitters:  # Spaces and unknown characters are dropped, as in llama.cpp.
        return spec.Spec(model, added, family.normalizers, splitters)
    return spec.Spec(replace(model, unk_token=unk_token), added, family.normalizers, splitters, decoders=(spec.Fuse(),))


def added_tokens(scored: ScoredVocab, vocab: Mapping[str, int]) -> tuple[spec.AddedToken, ...]:
    """The tokens that are matched in the text. All but the user-defined ones are special."""
    return tuple(
        spec.AddedToken(vocab[token], token, special=scored.kinds[i] != Kind.USER_DEFINED)
        for token, i in scored.of_kind(Kind.CONTROL, Kind.UNKNOWN, Kind.USER_DEFINED).items()
        if token
    )


def _model(ggml: Fields, scored: ScoredVocab, family: Family) -> spec.BPE:
    # Unused entries only pad the list to the rows of the model's embedding.
    vocab = checked_vocab(scored.of_kind(*set(Kind) - {Kind.UNUSED}), "tokenizer.ggml.tokens")
    if "merges" not in ggml and family is FAMILIES["kimi-k2"]:  # It comes from a rank file, so its ids are ranks.
        return spec.BPE(vocab, ranks=scored.of_kind(Kind.NORMAL), ignore_merges=True)
    merges = checked_merges(ggml.get("merges", list), "tokenizer.ggml.merges")
    return spec.BPE(vocab, merges, ignore_merges=family.ignore_merges)


def _with_spelled_spaces(ggml: Fields, scored: ScoredVocab, family: Family, unk_token: str | None) -> spec.Spec:
    """The converter writes the `▁` of user-defined tokens as spaces. They get it back, since the merges name them."""
    respelled = {token: token.replace(" ", SPACE) for token in scored.of_kind(Kind.USER_DEFINED) if " " in token}
    if respelled:
        scored = replace(scored, tokens=[respelled.get(token, token) for token in scored.tokens])
    model = replace(_model(ggml, scored, family), byte_fallback=True, unk_token=unk_token, fuse_unk=True)
    spaced = set(respelled.values())
    added = tuple(replace(token, normalized=token.content in spaced) for token in added_tokens(scored, model.vocab))
    splitters = tuple(step for step in family.steps if isinstance(step, spec.Metaspace))
    if not splitters and (scheme := prepend_scheme(ggml)) in ("first", "always"):
        splitters = (spec.Metaspace(prepend_scheme=scheme, split=False),)
    normalizers = (spec.Replace(" ", SPACE),) if spaced or not splitters else ()
    return spec.Spec(model, added, normalizers, splitters, decoders=space_decoders(bool(splitters)))


def prepend_scheme(ggml: Fields) -> spec.PrependScheme | None:
    """Which texts gain a first space, if the file says so."""
    key = "metaspace.prepend_scheme"
    return ggml.choice(key, ("always", "first", "never")) if key in ggml else None
