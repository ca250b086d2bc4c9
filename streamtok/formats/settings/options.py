"""Checks the keyword options of a load. They stay plain data, because they are part of the table cache's key."""

import sys
from collections.abc import Mapping
from typing import Any

# In the order in which `transformers` gives ids to those that are new.
ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
HUB = ("revision", "token", "cache_dir", "force_download", "local_files_only")
BERT = (
    "do_lower_case",
    "strip_accents",
    "tokenize_chinese_chars",
    "do_basic_tokenize",
    "continuing_subword_prefix",
    "max_input_chars_per_word",
)

_WITHOUT_EFFECT = ("trust_remote_code", "resume_download", "use_fast")
_NONE = type(None)
_TYPES: Mapping[str, tuple[type, ...]] = {
    **dict.fromkeys(ROLES, (str, _NONE)),
    "additional_special_tokens": (list, tuple),
    "extra_special_tokens": (list, tuple, dict),
    "model_specific_special_tokens": (dict,),
    "chat_control_tokens": (list, tuple),
    "fix_mistral_regex": (bool,),
    "chat_template": (str, dict),
    "model_max_length": (int, _NONE),
    "model_input_names": (list, tuple),
    "padding_side": (str,),
    "truncation_side": (str,),
    "split_special_tokens": (bool,),
    "add_bos_token": (bool,),
    "add_eos_token": (bool,),
    "add_prefix_space": (bool,),
    "legacy": (bool,),
    "clean_up_tokenization_spaces": (bool,),
    "pattern": (str,),
    "special_tokens": (dict,),
    "do_lower_case": (bool,),
    "strip_accents": (bool, _NONE),
    "tokenize_chinese_chars": (bool,),
    "do_basic_tokenize": (bool,),
    "continuing_subword_prefix": (str,),
    "max_input_chars_per_word": (int,),
}

Options = Mapping[str, Any]


def checked(given: Mapping[str, object]) -> Options:
    """The options that shape the tokenizer, sorted. `None` leaves an option alone unless it is one of its values."""
    options: dict[str, Any] = {}
    for name, value in sorted(given.items()):
        if name in _WITHOUT_EFFECT:
            continue
        if name not in _TYPES:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(sorted(_TYPES))}")
        if isinstance(value, Mapping):
            value = dict(value)
        if type(value) in _TYPES[name]:
            _check_value(name, value)
            options[name] = value
        elif value is not None:
            raise TypeError(f"{name} must be a {_TYPES[name][0].__name__}, not {type(value).__name__}")
    return options


def _check_value(name: str, value: Any) -> None:
    if name.endswith("_side") and value not in ("left", "right"):
        raise ValueError(f'{name} must be "left" or "right", not {value!r}')
    if type(value) is int and value < 1:
        raise ValueError(f"{name} must be positive, not {value}")
    if name == "max_input_chars_per_word" and value > sys.maxsize:
        raise ValueError(f"{name} must be at most {sys.maxsize}, not {value}")
    if name == "clean_up_tokenization_spaces" and value:
        raise ValueError("clean_up_tokenization_spaces=True is an option of decode(), not of the tokenizer")
    if isinstance(value, list | tuple | dict) and not all(isinstance(item, str) for item in value):
        raise TypeError(f"{name} must hold strings")
    if isinstance(value, dict):
        kind = int if name == "special_tokens" else str
        if not all(type(item) is kind for item in value.values()):
            raise TypeError(f"the values of {name} must be of type {kind.__name__}")
