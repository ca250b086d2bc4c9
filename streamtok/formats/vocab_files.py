"""Reads `vocab.json` with `merges.txt`, and `vocab.txt`. The model's family decides how their text is split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamtok import spec
from streamtok.errors import LoadError
from streamtok.formats.checks import checked_merges, checked_vocab, numbered
from streamtok.formats.fields import Fields, lines_of
from streamtok.formats.framings import bert_framing, roberta_framing
from streamtok.formats.settings.read import Settings
from streamtok.formats.sources import File, blame
from streamtok.formats.tokenizer_json.read import read_bpe, read_pipeline
from streamtok.patterns.known import GPT2, QWEN, QWEN_WITH_MARKS

NFC = (spec.UnicodeForm("NFC"),)

_LIKE_GPT2 = ("gpt2", "gptneo", "gptj", "codegen", "opt", "phi")
_LIKE_ROBERTA = ("roberta", "bart", "longformer", "led", "mvp")
_LIKE_BERT = (
    *("bert", "distilbert", "electra", "mobilebert", "squeezebert", "convbert", "layoutlm", "lxmert", "ernie"),
    *("dprcontextencoder", "dprquestionencoder", "dprreader", "retribert", "realm"),
)
_MAX_UNMADE_TOKENS = 256
_QWEN_LAST_TOKEN = ("â½Ĺ", 151642)
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
BERT_ROLES = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}


def byte_level_spec(model: spec.BPE, *steps: str | spec.Splitter, **parts: Any) -> spec.Spec:
    """A byte-level tokenizer that splits by these steps in turn; a `str` is a pattern whose matches are isolated."""
    splitters = [spec.Split(spec.Regex(step)) if isinstance(step, str) else step for step in steps]
    if steps[-1] == GPT2:
        splitters[-1] = spec.ByteLevel()
    elif not any(isinstance(step, spec.ByteLevel) for step in steps):
        splitters.append(spec.ByteLevel(use_regex=False))
    return spec.Spec(model, splitters=tuple(splitters), decoders=(spec.ByteLevelDecoder(),), **parts)


def bert_spec(vocab: Mapping[str, int], roles: Mapping[str, str], *, lowercase: bool = True) -> spec.Spec:
    """BERT's pipeline, with those of the special tokens that the vocabulary has."""
    present = {role: token for role, token in roles.items() if token in vocab}
    cls, sep = (present.get(role) for role in ("cls_token", "sep_token"))
    return spec.Spec(
        spec.WordPiece(vocab, roles["unk_token"]),
        _special(vocab, *present.values()),
        normalizers=(spec.BertNormalizer(lowercase=lowercase),),
        splitters=(spec.BertSplit(),),
        framing=bert_framing(vocab[cls], vocab[sep]) if cls and sep else spec.Framing(),
        decoders=(spec.WordPieceDecoder(),),
        config=spec.Config(special_tokens=present),
    )


def read_vocab_txt(data: bytes, settings: Settings) -> spec.Spec:
    """The spec of a `vocab.txt`: a token's id is the number of its line."""
    if settings.class_name and settings.family not in _LIKE_BERT:
        raise LoadError(f"belongs to a {settings.class_name}, which does not split text as BERT does")
    vocab = numbered([line.rstrip(" \t") or line for line in lines_of(data)])
    roles = {role: settings.role(role, token) for role, token in BERT_ROLES.items()}
    if roles["unk_token"] not in vocab:
        raise LoadError(
            f"is in no known format, or is a vocab.txt without the unknown token {roles['unk_token']!r}; "
            "if it has another, name that with unk_token="
        )
    return bert_spec(vocab, roles)


def read_vocab_json(root: Fields, merges_file: File | None, settings: Settings) -> spec.Spec:
    """The spec of a `vocab.json` and its merges."""
    vocab = checked_vocab(root.values)
    if merges_file is None:
        raise LoadError("is a vocabulary without merges; put merges.txt beside vocab.json, or pass merges_file=")
    with blame(merges_file.name):
        merges = checked_merges([line.rstrip(" \t") for line in lines_of(merges_file.data)], "the file")
    if "pipeline" in settings.extension:
        if len(merges) != (saved := settings.extension.values.get("merge_count")):
            raise LoadError(f"was saved with {saved} merges, but {merges_file.name} has {len(merges)}; is it cut off?")
        pipeline = settings.extension.child("pipeline")
        with blame("the pipeline in its tokenizer_config.json"):
            return read_pipeline(pipeline, read_bpe(pipeline.child("model"), vocab, merges))
    _check_complete(vocab, merges, merges_file, settings)

    model = spec.BPE(vocab, merges)
    family = settings.family or _family_of(vocab)
    if family.startswith("qwen"):
        pattern = QWEN_WITH_MARKS if family.startswith("qwen35") else QWEN
        return byte_level_spec(model, pattern, normalizers=NFC, added_tokens=_special(vocab, "<|endoftext|>"))
    if family in _LIKE_GPT2:
        return byte_level_spec(model, GPT2, added_tokens=_special(vocab, "<|endoftext|>"))
    if family in _LIKE_ROBERTA and {"<s>", "</s>"} <= vocab.keys():
        added = _special(vocab, "<s>", "</s>", "<unk>", "<pad>", "<mask>")
        return byte_level_spec(
            model,
            GPT2,
            added_tokens=tuple(replace(token, lstrip=token.content == "<mask>") for token in added),
            framing=roberta_framing(vocab["<s>"], vocab["</s>"], trim_offsets=True),
        )
    if family == "clip" and {"<|startoftext|>", "<|endoftext|>"} <= vocab.keys():
        return _clip_spec(model)
    raise LoadError(f"does not say how {family!r} splits text; load the model's tokenizer.json instead")


def _family_of(vocab: Mapping[str, int]) -> str:
    if _QWEN_LAST_TOKEN in vocab.items():
        return "qwen2"
    if "a</w>" in vocab:
        return "clip"
    return "roberta" if {"<s>", "</s>", "<mask>"} <= vocab.keys() else "gpt2"


def _check_complete(vocab: Mapping[str, int], merges: list[list[str]], merges_file: File, settings: Settings) -> None:
    """A file that was cut off at the end of a line looks sound, but leaves ordinary tokens that no merge makes."""
    unmade = vocab.keys() - map("".join, merges) - {token.content for token in settings.added}
    if sum(len(token.removesuffix("</w>")) > 1 and token[0] not in "<[" for token in unmade) > _MAX_UNMADE_TOKENS:
        raise LoadError(f"has {len(vocab)} tokens, but {merges_file.name} only {len(merges)} merges; is it cut off?")


def _clip_spec(model: spec.BPE) -> spec.Spec:
    start, end = "<|startoftext|>", "<|endoftext|>"
    return byte_level_spec(
        replace(model, unk_token=end, end_of_word_suffix="</w>"),
        spec.Split(spec.Regex(_CLIP_PATTERN), "Removed", invert=True),
        GPT2,
        added_tokens=_special(model.vocab, start, end),
        normalizers=(*NFC, spec.Replace(spec.Regex(r"\s+"), " "), spec.Lowercase()),
        framing=roberta_framing(model.vocab[start], model.vocab[end]),
    )


def _special(vocab: Mapping[str, int], *tokens: str) -> tuple[spec.AddedToken, ...]:
    return tuple(
        spec.AddedToken(vocab[token], token, special=True) for token in dict.fromkeys(tokens) if token in vocab
    )
