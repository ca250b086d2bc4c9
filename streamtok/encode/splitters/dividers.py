"""A divider is a splitter that only divides text, and changes none of it. The most used ones have masks for ASCII."""

import re
from collections.abc import Sequence
from typing import Any

from streamtok import spec
from streamtok.patterns import known

Divider = spec.Split | spec.BertSplit | spec.Whitespace | spec.WhitespaceSplit | spec.Digits | spec.Punctuation

_LITERAL = r"(?:[^\\^$.|?*+()\[\]{}]|\\[\\^$.|?*+()\[\]{}])++"

# The chains of dividers that have masks, with their options for `Scanner`. A `str` stands for an isolating `Split`.
MASKS: dict[tuple[str | Divider, ...], dict[str, Any]] = {
    (known.GPT2,): {"masks": "gpt2"},
    (spec.Digits(individual=True), known.GPT2): {"masks": "gpt2", "max_digits": 1},
    (known.QWEN,): {"masks": "cl100k", "contractions": True, "max_digits": 1},
    (known.QWEN_WITH_MARKS,): {"masks": "cl100k", "contractions": True, "max_digits": 1},
    (known.LLAMA3,): {"masks": "cl100k", "contractions": True, "max_digits": 3},
    (known.CL100K,): {"masks": "cl100k", "contractions": True, "max_digits": 3, "whole_trailing_space": True},
    (known.O200K,): {"masks": "o200k", "contractions": True, "max_digits": 3, "slashes": True},
    (known.KIMI,): {"masks": "o200k", "contractions": True, "max_digits": 3},
    (known.TEKKEN,): {"masks": "o200k", "max_digits": 1, "slashes": True},
    (known.DEEPSEEK_NUMBERS, known.DEEPSEEK_CJK, known.DEEPSEEK): {"masks": "deepseek", "max_digits": 3},
    (spec.BertSplit(),): {"masks": "words", "lone_signs": True},
    (spec.WhitespaceSplit(),): {"masks": "words"},
}


def masks_of(dividers: Sequence[Divider]) -> dict[str, Any]:
    """The options of the masks for these dividers in a row, if they have any."""
    return MASKS.get(name_of(dividers), {})


def name_of(dividers: Sequence[Divider]) -> tuple[str | Divider, ...]:
    """These dividers as the keys of `MASKS` say them. Those that have one name divide text alike."""
    return tuple(map(_name_of_one, dividers))


def _name_of_one(divider: Divider) -> str | Divider:
    if not isinstance(divider, spec.Split) or isinstance(divider.pattern, str):
        return divider
    source = divider.pattern.source.replace("\r", r"\r").replace("\n", r"\n")
    # A pattern that has masks on its own matches all of any text, so keeping its matches keeps everything.
    keeps_all = divider.behavior == "Removed" and divider.invert and (source,) in MASKS
    return source if divider.behavior == "Isolated" or keeps_all else divider


def literals_of(pattern: str | spec.Regex) -> list[str] | None:
    """The texts that a pattern matches, in its order, if it is no more than a list of them."""
    if isinstance(pattern, str):
        return [pattern]
    if re.fullmatch(f"{_LITERAL}(?:\\|{_LITERAL})*", pattern.source):
        return [re.sub(r"\\(.)", r"\1", text) for text in re.findall(_LITERAL, pattern.source)]
    return None
