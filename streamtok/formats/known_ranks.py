"""The rank files that makers have published, with the pattern and the special tokens that their own code supplies.

A file is recognised by the SHA-256 of its rows, so its name and its line ends do not matter.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from streamtok import spec
from streamtok.formats.vocab_files import NFC
from streamtok.patterns.known import CL100K, GPT2, LLAMA3, O200K, QWEN
from streamtok.patterns.tiktoken import KIMI


@dataclass(frozen=True)
class KnownRanks:
    """What a rank file does not state.

    If the maker's code takes the names of special tokens from `tokenizer_config.json`, then `unnamed` is what it calls
    each id that the config leaves out, and `special` holds the names for a file that comes without a config.
    """

    pattern: str
    special: Mapping[str, int] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=lambda: {"eos_token": "<|endoftext|>"})
    normalizers: tuple[spec.Normalizer, ...] = ()
    unnamed: str = ""
    adds_bos: bool = True


def _named(first_id: int, names: Iterable[str]) -> dict[str, int]:
    return {f"<|{name}|>": token_id for token_id, name in enumerate(names, first_id)}


def _reserved(start: int, stop: int, prefix: str = "") -> list[str]:
    return [f"{prefix}reserved_special_token_{i}" for i in range(start, stop)]


_LLAMA_ROLES = {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"}
_LLAMA3_NAMES = (
    *("begin_of_text", "end_of_text", *_reserved(0, 2), "finetune_right_pad_id", *_reserved(2, 3)),
    *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", *_reserved(3, 248)),
)
_LLAMA4_NAMES = (
    *("begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"),
    *("header_start", "header_end", "eom", "eot", "step", *_reserved(0, 6, "text_post_train_")),
    *("python_start", "python_end", "finetune_right_pad", *_reserved(8, 69, "text_post_train_")),
    *("image_start", "image_end", *_reserved(0, 2, "vision_"), "tile_x_separator", "tile_y_separator"),
    *(*_reserved(2, 6, "vision_"), "image", *_reserved(6, 7, "vision_"), "patch", *_reserved(7, 1048, "vision_")),
    *(*_reserved(0, 8, "reasoning_"), "reasoning_thinking_start", "reasoning_thinking_end", *_reserved(0, 904)),
)
_KIMI_UNNAMED = "<|reserved_token_{}|>"
_KIMI_NAMES = {
    "[BOS]": 163584,
    "[EOS]": 163585,
    "[EOT]": 163593,
    "[UNK]": 163838,
    "[PAD]": 163839,
    **_named(163586, ["im_end", "im_user", "im_assistant"]),
    **_named(163590, ["start_header_id", "end_header_id"]),
    **_named(163594, ["im_system", "tool_calls_section_begin", "tool_calls_section_end", "tool_call_begin"]),
    **_named(163598, ["tool_call_argument_begin", "tool_call_end"]),
    **_named(163601, ["im_middle"]),
}

_QWEN = KnownRanks(
    QWEN, _named(151643, ["endoftext", "im_start", "im_end", *(f"extra_{i}" for i in range(205))]), normalizers=NFC
)
_LLAMA3 = KnownRanks(LLAMA3, _named(128000, _LLAMA3_NAMES), _LLAMA_ROLES)
_LLAMA4 = KnownRanks(O200K, _named(200000, _LLAMA4_NAMES), _LLAMA_ROLES | {"pad_token": "<|finetune_right_pad|>"})
_KIMI = KnownRanks(
    KIMI,
    {_KIMI_UNNAMED.format(i): i for i in range(163584, 163840) if i not in _KIMI_NAMES.values()} | _KIMI_NAMES,
    {f"{role}_token": f"[{role.upper()}]" for role in ("bos", "eos", "unk", "pad")},
    unnamed=_KIMI_UNNAMED,
    adds_bos=False,
)
_CL100K = KnownRanks(
    CL100K, _named(100257, ["endoftext", "fim_prefix", "fim_middle", "fim_suffix"]) | {"<|endofprompt|>": 100276}
)
_O200K = KnownRanks(O200K, {"<|endoftext|>": 199999, "<|endofprompt|>": 200018})
_R50K = _P50K = KnownRanks(GPT2, {"<|endoftext|>": 50256})

BY_SHA256 = {
    "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186": _QWEN,
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _LLAMA3,
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": _LLAMA4,
    "b6c497a7469b33ced9c38afb1ad6e47f03f5e5dc05f15930799210ec050c5103": _KIMI,
    "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7": _CL100K,
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d": _O200K,
    "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930": _R50K,
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069": _P50K,
}
