"""Rebuild a model's `tokenizer.json` from the file that its maker ships in a wheel, using the oracles alone."""

import base64
import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import AnyStr

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_UPPER, _LOWER = (rf"[{cases}\p{{Lm}}\p{{Lo}}\p{{M}}&&[^\p{{Han}}]]" for cases in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
_WORDS = [rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}{a}{_LOWER}{b}(?i:'s|'t|'re|'ve|'m|'ll|'d)?" for a, b in ("*+", "+*")]
KIMI_PATTERN = "|".join([r"[\p{Han}]+", *_WORDS, LLAMA3_PATTERN[LLAMA3_PATTERN.index(r"\p{N}{1,3}") :]])

CHATML_TEMPLATE = (
    "{% for turn in messages %}{{ '<|im_start|>' + turn.role + '\\n' + turn.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
LLAMA3_TEMPLATE = (
    "{% macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\\n\\n' }}{% endmacro %}"
    "{{ bos_token }}{% for turn in messages %}{{ header(turn.role) + turn.content | trim + '<|eot_id|>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ header('assistant') }}{% endif %}"
)

_QWEN_SPECIAL = (
    "endoftext im_start im_end object_ref_start object_ref_end box_start box_end quad_start quad_end "
    "vision_start vision_end vision_pad image_pad video_pad"
)
_QWEN_PLAIN = (
    "<tool_call> </tool_call> <|fim_prefix|> <|fim_middle|> <|fim_suffix|> <|fim_pad|> <|repo_name|> "
    "<|file_sep|> <tool_response> </tool_response> <think> </think>"
)
_LLAMA3_SPECIAL = (
    "begin_of_text end_of_text reserved_special_token_0 reserved_special_token_1 finetune_right_pad_id "
    "reserved_special_token_2 start_header_id end_header_id eom_id eot_id python_tag"
)

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SPELLING = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(256 + i) for i, byte in enumerate(byte for byte in range(256) if byte not in _PRINTABLE)
}


def qwen2(rank_file: Path, template: str, folder: Path) -> None:
    """Qwen 2, 2.5 and 3 share Qwen-7B's 151,643 tokens."""
    tok = _from_ranks(rank_file, QWEN_PATTERN, every_split=False)
    tok.normalizer = normalizers.NFC()
    tok.add_special_tokens([f"<|{name}|>" for name in _QWEN_SPECIAL.split()])
    tok.add_tokens([AddedToken(text, normalized=False) for text in _QWEN_PLAIN.split()])
    _save(tok, folder, template, tokenizer_class="Qwen2Tokenizer", eos_token="<|im_end|>", pad_token="<|endoftext|>")


def llama3(rank_file: Path, template: str, folder: Path) -> None:
    tok = _from_ranks(rank_file, LLAMA3_PATTERN, every_split=True)
    names = [*_LLAMA3_SPECIAL.split(), *(f"reserved_special_token_{i}" for i in range(3, 248))]
    tok.add_special_tokens([f"<|{name}|>" for name in names])
    bos = "<|begin_of_text|>"
    _start_with(tok, bos)
    _save(tok, folder, template, tokenizer_class="PreTrainedTokenizerFast", bos_token=bos, eos_token="<|eot_id|>")


def kimi(rank_file: Path, folder: Path) -> None:
    folder.mkdir()
    _from_ranks(rank_file, KIMI_PATTERN, every_split=True).save(str(folder / "tokenizer.json"), pretty=False)


def from_sentencepiece(proto: bytes, *, legacy: bool) -> Tokenizer:
    """A SentencePiece BPE model. The legacy layout, Llama 2's, handles spaces in the normalizer."""
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_proto=proto)
    vocab = {model.id_to_piece(i): i for i in range(len(model))}
    best_first = sorted(vocab, key=lambda token: -model.get_score(vocab[token]))
    merges = [pair for token in best_first for pair in _all_splits(token, vocab)]
    tok = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tok.add_special_tokens([token for token, i in vocab.items() if i < vocab["<0x00>"]])
    if legacy:
        tok.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tok.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tok.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    _start_with(tok, "<s>")
    return tok


def _from_ranks(file: Path, pattern: str, *, every_split: bool) -> Tokenizer:
    """A rank file as tokenizer.json: Qwen 2 lists one merge a token, Llama 3 every split."""
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, file.read_bytes().splitlines())}
    long = [token for token in ranks if len(token) > 1]
    if every_split:
        pairs = [pair for token in long for pair in _all_splits(token, ranks)]
    else:
        pairs = [_last_merge(token, ranks) for token in long]
    vocab = {_spell(token): rank for token, rank in ranks.items()}
    tok = Tokenizer(models.BPE(vocab, [(_spell(a), _spell(b)) for a, b in pairs], ignore_merges=every_split))
    tok.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tok.decoder = decoders.ByteLevel()
    return tok


def _spell(token: bytes) -> str:
    return token.decode("latin-1").translate(_SPELLING)


def _last_merge(token: bytes, ranks: Mapping[bytes, int]) -> tuple[bytes, ...]:
    """The parts that BPE leaves of a token when only earlier merges exist."""
    parts = [token[i : i + 1] for i in range(len(token))]
    while len(parts) > 2:
        rank, i = min((ranks.get(a + b, len(ranks)), i) for i, (a, b) in enumerate(pairwise(parts)))
        if rank >= ranks[token]:
            break
        parts[i : i + 2] = [parts[i] + parts[i + 1]]
    return tuple(parts)


def _all_splits(token: AnyStr, ranks: Mapping[AnyStr, int]) -> list[tuple[AnyStr, AnyStr]]:
    splits = [(token[:i], token[i:]) for i in range(1, len(token)) if token[:i] in ranks and token[i:] in ranks]
    return sorted(splits, key=lambda pair: (ranks[pair[0]], ranks[pair[1]]))


def _start_with(tok: Tokenizer, bos: str) -> None:
    tok.post_processor = processors.TemplateProcessing(
        f"{bos} $A", f"{bos} $A {bos}:1 $B:1", [(bos, tok.token_to_id(bos))]
    )


def _save(tok: Tokenizer, folder: Path, template: str, **config: object) -> None:
    config |= {
        "model_max_length": 131072,
        "added_tokens_decoder": {i: token.__getstate__() for i, token in tok.get_added_tokens_decoder().items()},
        "clean_up_tokenization_spaces": False,
        "chat_template": template,
    }
    folder.mkdir()
    tok.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1))
