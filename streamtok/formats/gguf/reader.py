"""Turns a GGUF file's metadata into a spec that gives the ids of the tokenizer that the file was converted from."""

import string
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_merges, numbered
from streamtok.formats.fields import Fields
from streamtok.formats.framings import bos_eos_framing, roberta_framing
from streamtok.formats.gguf.bpe import added_tokens, family_of, merged_spec, prepend_scheme
from streamtok.formats.gguf.control_tokens import end_ids, with_control_tokens
from streamtok.formats.gguf.metadata import tokenizer_keys
from streamtok.formats.scored_vocab import (
    SPACE,
    Kind,
    ScoredVocab,
    bpe_spec,
    roles_of,
    unigram_spec,
    with_first_space_only,
)
from streamtok.formats.vocab_files import BERT_ROLES, NFC, bert_spec

_MODELS = ("gpt2", "gemma4", "whitespace", "llama", "t5", "bert")
_ROLE_KEYS = {
    "bos_token": "bos_token_id",
    "eos_token": "eos_token_id",
    "unk_token": "unknown_token_id",
    "sep_token": "seperator_token_id",  # sic
    "pad_token": "padding_token_id",
    "cls_token": "cls_token_id",
    "mask_token": "mask_token_id",
}
_STOP_KEYS = {"end of turn": "eot_token_id", "end of message": "eom_token_id"}
_NO_TOKEN = (None, -1, 2**32 - 1)
_LLAMA_IDS = {"unk_token": 0, "bos_token": 1, "eos_token": 2}
_MASK_TAKES_SPACE = ("nomic-bert-moe", "jina-bert-v3")


def read_gguf(data: bytes) -> spec.Spec:
    """The spec of a GGUF file's metadata."""
    metadata = Fields(tokenizer_keys(data))
    ggml = Fields({key.removeprefix("tokenizer.ggml."): v for key, v in metadata.values.items()}, "tokenizer.ggml")
    architecture = metadata.get("general.architecture", str, "")
    model = ggml.get("model", str)
    if model not in _MODELS:
        raise ggml.error("model", f"is {model[:80]!r}, which is not supported; {', '.join(_MODELS)} are")
    space_prefix = model == "llama" and not architecture.startswith("gemma") and prepend_scheme(ggml) != "never"
    scored = _scored(ggml, space_prefix=space_prefix)
    ids = _ids(ggml, _ROLE_KEYS)
    if model == "bert":
        scored = replace(scored, tokens=_wordpieces(scored))
    else:
        scored = with_control_tokens(scored, ids.get("eos_token"))
    mask_takes_space = architecture in _MASK_TAKES_SPACE
    match model:
        case "bert":
            whole = _bert(ggml, scored, roles_of(scored.tokens, ids))
        case "llama":
            whole = _framed(_llama(ggml, scored, architecture), ggml, scored, _LLAMA_IDS | ids, bos=True)
        case "t5":
            whole = _framed(unigram_spec(scored), ggml, scored, ids, eos=True)
        case _:
            family = family_of(ggml, architecture)
            whole = merged_spec(ggml, scored, family, roles_of(scored.tokens, ids).get("unk_token"))
            whole = _framed(whole, ggml, scored, ids, bos=family.adds_bos, sep=family.adds_sep)
            mask_takes_space = family.mask_takes_space
    if mask_takes_space:
        masks = (replace(token, lstrip=token.content in ("<mask>", "[MASK]")) for token in whole.added_tokens)
        whole = replace(whole, added_tokens=tuple(masks))
    stops = _ids(ggml, _STOP_KEYS)
    roles_of(scored.tokens, stops)
    config = replace(
        whole.config,
        chat_templates=_templates(metadata),
        model_max_length=metadata.optional(f"{architecture}.context_length", int),
        stop_token_ids=tuple(sorted(end_ids(scored).union(stops.values()))),
    )
    return replace(whole, normalizers=_normalizers(ggml, whole), config=config)


def _ids(ggml: Fields, keys: Mapping[str, str]) -> dict[str, int]:
    return {role: ggml.get(key, int) for role, key in keys.items() if ggml.values.get(key) not in _NO_TOKEN}


def _normalizers(ggml: Fields, whole: spec.Spec) -> tuple[spec.Normalizer, ...]:
    """What the file's keys ask for, and then the family's own steps. BERT's normalizer has its keys already."""
    steps: list[spec.Normalizer] = []
    if ggml.get("normalizer.nfc", bool, NFC[0] in whole.normalizers):
        steps += NFC
    if not isinstance(whole.model, spec.WordPiece):
        if ggml.get("normalizer.strip_accents", bool, False):
            steps += [spec.UnicodeForm("NFD"), spec.StripAccents()]
        if ggml.get("normalizer.lowercase", bool, spec.Lowercase() in whole.normalizers):
            steps.append(spec.Lowercase())
    return (*steps, *(step for step in whole.normalizers if step not in (*NFC, spec.Lowercase())))


def _framed(
    whole: spec.Spec,
    ggml: Fields,
    scored: ScoredVocab,
    ids: Mapping[str, int],
    *,
    bos: bool = False,
    eos: bool = False,
    sep: bool = False,
) -> spec.Spec:
    """`bos`, `eos` and `sep` say what the family adds if the file is silent."""
    first = ids.get("bos_token") if ggml.get("add_bos_token", bool, bos) else None
    last = ids.get("eos_token") if ggml.get("add_eos_token", bool, eos) else None
    framing = bos_eos_framing(first, last)
    if first is not None and last is not None and ggml.get("add_sep_token", bool, sep):
        framing = roberta_framing(first, last)
    return replace(whole, framing=framing, config=spec.Config(special_tokens=roles_of(scored.tokens, ids)))


def _scored(ggml: Fields, *, space_prefix: bool) -> ScoredVocab:
    """`space_prefix` says what the family does if the file is silent."""
    tokens = ggml.list_of("tokens", str)
    scores = ggml.get("scores", list, [0.0] * len(tokens))
    kinds = ggml.list_of("token_type", int) or [Kind.NORMAL] * len(tokens)
    if not len(tokens) == len(scores) == len(kinds):
        raise ggml.error(
            "tokens", f"has {len(tokens)} items, but there are {len(scores)} scores and {len(kinds)} types"
        )
    return ScoredVocab(
        tokens,
        scores,
        kinds,
        bytes(byte & 0xFF for byte in ggml.list_of("precompiled_charsmap", int)),
        ggml.get("add_space_prefix", bool, space_prefix),
        ggml.get("remove_extra_whitespaces", bool, False),
    )


def _llama(ggml: Fields, scored: ScoredVocab, architecture: str) -> spec.Spec:
    """Here the user-defined pieces are the added tokens of the model's `tokenizer.json`, with plain spaces."""
    plain = [Kind.UNUSED if kind == Kind.USER_DEFINED else kind for kind in scored.kinds]
    whole = bpe_spec(replace(scored, kinds=plain) if scored.add_dummy_prefix else scored)
    if len({scored.scores[i] for i in scored.of_kind(Kind.NORMAL).values()}) == 1:
        if "merges" not in ggml:
            raise ggml.error("scores", "are all equal and there are no merges; load the model's tokenizer.json")
        merges = checked_merges(ggml.get("merges", list), "tokenizer.ggml.merges")
        whole = replace(whole, model=replace(cast(spec.BPE, whole.model), ranks=None, merges=merges))
    added = added_tokens(scored, whole.model.vocab) if scored.add_dummy_prefix else whole.added_tokens
    if architecture == "phi3":
        added = tuple(replace(token, rstrip=token.content not in ("<unk>", "<s>", "<|endoftext|>")) for token in added)
    whole = replace(whole, added_tokens=added)
    return with_first_space_only(whole) if prepend_scheme(ggml) == "first" else whole


def _wordpieces(scored: ScoredVocab) -> list[str]:
    """GGUF marks the pieces that start a word, where BERT marks those that continue one."""

    def respelled(token: str, kind: int) -> str:
        if kind == Kind.CONTROL or (token.startswith("[") and token.endswith("]")):
            return token
        return token[1:] if token.startswith(SPACE) else f"##{token}"

    return list(map(respelled, scored.tokens, scored.kinds))


def _bert(ggml: Fields, scored: ScoredVocab, named: Mapping[str, str]) -> spec.Spec:
    vocab = numbered(scored.tokens)
    roles = BERT_ROLES | {role: token for role, token in named.items() if role in BERT_ROLES}
    for role, stand_in in (("cls_token", "bos_token"), ("sep_token", "eos_token")):
        if role not in named and stand_in in named:
            roles[role] = named[stand_in]
    if roles["unk_token"] not in vocab:
        raise LoadError("has no unknown token")
    # Where the file does not say whether text is lowered, a vocabulary without capitals shows it.
    normalizer = spec.BertNormalizer(
        strip_accents=ggml.optional("normalizer.strip_accents", bool),
        lowercase=ggml.get("normalizer.lowercase", bool, vocab.keys().isdisjoint(string.ascii_uppercase)),
    )
    return replace(bert_spec(vocab, roles), normalizers=(normalizer,))


def _templates(metadata: Fields) -> dict[str, str]:
    prefix = "tokenizer.chat_template"
    keys = [key for key in metadata.values if key == prefix or key.startswith(f"{prefix}.")]
    return {key[len(prefix) + 1 :] or "default": metadata.get(key, str) for key in keys}
