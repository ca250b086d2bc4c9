"""Turns a GGUF file's metadata into a spec that gives the ids of the tokenizer that the file was converted from."""

import string
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_merges, checked_vocab, numbered
from streamtok.formats.fields import Fields
from streamtok.formats.gguf.families import FAMILIES, Family
from streamtok.formats.scored_vocab import SPACE, Kind, ScoredVocab, bpe_spec, roles_of, unigram_spec
from streamtok.formats.vocab_files import BERT_ROLES, bert_spec, byte_level_spec
from streamtok.framings import bos_eos_framing, roberta_framing

_ROLE_KEYS = {
    "bos_token": "bos_token_id",
    "eos_token": "eos_token_id",
    "unk_token": "unknown_token_id",
    "sep_token": "seperator_token_id",  # sic
    "pad_token": "padding_token_id",
    "cls_token": "cls_token_id",
    "mask_token": "mask_token_id",
}
_NO_TOKEN = (None, -1, 2**32 - 1)
_LLAMA_IDS = {"unk_token": 0, "bos_token": 1, "eos_token": 2}


def read_gguf(metadata: Fields) -> spec.Spec:
    """The spec of a GGUF file's metadata."""
    ggml = Fields({key.removeprefix("tokenizer.ggml."): v for key, v in metadata.values.items()}, "tokenizer.ggml")
    architecture = metadata.get("general.architecture", str, "")
    model = ggml.get("model", str)
    if model not in ("gpt2", "llama", "t5", "bert"):
        raise ggml.error("model", f"is {model!r}, which is not supported; gpt2, llama, t5 and bert are")
    scored = _scored(ggml, space_prefix=model == "llama" and not architecture.startswith("gemma"))
    if model == "bert":
        scored = replace(scored, tokens=_wordpieces(scored))
    ids = {role: ggml.get(key, int) for role, key in _ROLE_KEYS.items() if ggml.values.get(key) not in _NO_TOKEN}
    match model:
        case "bert":
            whole = _bert(scored, roles_of(scored.tokens, ids))
        case "gpt2":
            family = _family(ggml, architecture)
            whole = _framed(_byte_level(ggml, scored, family), ggml, scored, ids, bos=family.adds_bos)
        case "llama":
            whole = _framed(_llama(ggml, scored, architecture), ggml, scored, _LLAMA_IDS | ids, bos=True)
        case _:
            whole = _framed(unigram_spec(scored), ggml, scored, ids, eos=True)
    length = metadata.optional(f"{architecture}.context_length", int)
    return replace(whole, config=replace(whole.config, chat_templates=_templates(metadata), model_max_length=length))


def _framed(
    whole: spec.Spec, ggml: Fields, scored: ScoredVocab, ids: Mapping[str, int], *, bos: bool = False, eos: bool = False
) -> spec.Spec:
    """`bos` and `eos` say what the family adds if the file is silent."""
    first = ids.get("bos_token") if ggml.get("add_bos_token", bool, bos) else None
    last = ids.get("eos_token") if ggml.get("add_eos_token", bool, eos) else None
    framing = bos_eos_framing(first, last)
    if first is not None and last is not None and ggml.get("add_sep_token", bool, False):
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


def _family(ggml: Fields, architecture: str) -> Family:
    name = ggml.get("pre", str, "gpt-2" if architecture == "gpt2" else "")
    if name not in FAMILIES:
        found = f"is {name!r}, which is not supported" if name else "is missing, so the split is unknown"
        raise ggml.error("pre", f"{found}; load the model's tokenizer.json. Known are {', '.join(sorted(FAMILIES))}")
    return FAMILIES[name]


def _byte_level(ggml: Fields, scored: ScoredVocab, family: Family) -> spec.Spec:
    # Unused entries only pad the list to the rows of the model's embedding.
    vocab = checked_vocab(scored.of_kind(*set(Kind) - {Kind.UNUSED}), "tokenizer.ggml.tokens")
    merges = checked_merges(ggml.get("merges", list), "tokenizer.ggml.merges")
    model = spec.BPE(vocab, merges, ignore_merges=family.ignore_merges)
    return byte_level_spec(model, *family.steps, added_tokens=_added(scored, vocab), normalizers=family.normalizers)


def _llama(ggml: Fields, scored: ScoredVocab, architecture: str) -> spec.Spec:
    """Here the user-defined pieces are the added tokens of the model's `tokenizer.json`, with plain spaces."""
    plain = [Kind.UNUSED if kind == Kind.USER_DEFINED else kind for kind in scored.kinds]
    whole = bpe_spec(replace(scored, kinds=plain) if scored.add_dummy_prefix else scored)
    if len({scored.scores[i] for i in scored.of_kind(Kind.NORMAL).values()}) == 1:
        if "merges" not in ggml:
            raise ggml.error("scores", "are all equal and there are no merges; load the model's tokenizer.json")
        merges = checked_merges(ggml.get("merges", list), "tokenizer.ggml.merges")
        whole = replace(whole, model=replace(cast(spec.BPE, whole.model), ranks=None, merges=merges))
    added = _added(scored, whole.model.vocab) if scored.add_dummy_prefix else whole.added_tokens
    if architecture == "phi3":
        added = tuple(replace(token, rstrip=token.content not in ("<unk>", "<s>", "<|endoftext|>")) for token in added)
    return replace(whole, added_tokens=added)


def _added(scored: ScoredVocab, vocab: Mapping[str, int]) -> tuple[spec.AddedToken, ...]:
    return tuple(
        spec.AddedToken(vocab[token], token, special=scored.kinds[i] != Kind.USER_DEFINED)
        for token, i in scored.of_kind(Kind.CONTROL, Kind.UNKNOWN, Kind.USER_DEFINED).items()
        if token
    )


def _wordpieces(scored: ScoredVocab) -> list[str]:
    """GGUF marks the pieces that start a word, where BERT marks those that continue one."""

    def respelled(token: str, kind: int) -> str:
        if kind == Kind.CONTROL or (token.startswith("[") and token.endswith("]")):
            return token
        return token[1:] if token.startswith(SPACE) else f"##{token}"

    return list(map(respelled, scored.tokens, scored.kinds))


def _bert(scored: ScoredVocab, named: Mapping[str, str]) -> spec.Spec:
    vocab = numbered(scored.tokens)
    roles = BERT_ROLES | {role: token for role, token in named.items() if role in BERT_ROLES}
    for role, stand_in in (("cls_token", "bos_token"), ("sep_token", "eos_token")):
        if role not in named and stand_in in named:
            roles[role] = named[stand_in]
    if roles["unk_token"] not in vocab:
        raise LoadError("has no unknown token")
    # The file does not say whether text is lowered; a vocabulary without capitals shows it.
    return bert_spec(vocab, roles, lowercase=vocab.keys().isdisjoint(string.ascii_uppercase))


def _templates(metadata: Fields) -> dict[str, str]:
    prefix = "tokenizer.chat_template"
    keys = [key for key in metadata.values if key == prefix or key.startswith(f"{prefix}.")]
    return {key[len(prefix) + 1 :] or "default": metadata.get(key, str) for key in keys}
