"""Makes a `TransformersTokenizer` from a streamtok tokenizer, or from a stock one.

A model's class in `transformers` may build another pipeline than its `tokenizer.json` states. So we never read the
files a second time: we compile the pipeline that the stock tokenizer ended up with, and keep its class and settings.
"""

import copy
from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedTokenizerBase, TokenizersBackend

from streamtok import LoadError, Tokenizer
from streamtok.integrations.transformers.backend import Backend
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer, on_our_kernels

# These say how to build a tokenizer, and ours is built already.
_SPENT_SETTINGS = ("tokenizer_class", "auto_map", "added_tokens_decoder", "add_bos_token", "add_eos_token", "streamtok")


def from_streamtok(tok: Tokenizer, settings: Mapping[str, Any]) -> TransformersTokenizer:
    """What `PreTrainedTokenizerFast` would be on the saved files of `tok`, whose config has these `settings`."""
    added = {int(token_id): flags for token_id, flags in settings["added_tokens_decoder"].items()}
    options = {name: value for name, value in settings.items() if name not in _SPENT_SETTINGS}
    roles = tok.special_tokens_map
    options |= {role: roles.pop(role, None) for role in TokenizersBackend.SPECIAL_TOKENS_ATTRIBUTES}
    options = {name: value for name, value in options.items() if name not in roles}
    options |= {
        "extra_special_tokens": list(options.pop("additional_special_tokens", ())),
        "model_specific_special_tokens": roles,
        "model_input_names": tok.model_input_names,
        "chat_template": tok.chat_template,
        "backend": "tokenizers",
    }
    result = object.__new__(on_our_kernels(TokenizersBackend))
    result._streamtok_backend = Backend(copy.copy(tok), dict(sorted(added.items())))
    PreTrainedTokenizerBase.__init__(result, **options)
    result.add_prefix_space = options.get("add_prefix_space", False)
    return result


def from_stock(stock: Any) -> TransformersTokenizer:
    """A tokenizer that takes the place of a stock one, with the same results; a `LoadError` if we cannot give those."""
    if isinstance(stock, TransformersTokenizer):
        return stock
    cls: Any = type(stock)
    if not isinstance(stock, TokenizersBackend):
        raise LoadError(f"{cls.__name__} is not described by a tokenizer.json")
    if cls._encode_plus is not TokenizersBackend._encode_plus or cls._auto_class is not None:
        raise LoadError(f"{cls.__name__} has code of its own for encoding")
    result = object.__new__(on_our_kernels(cls))
    result.__dict__.update(vars(stock))
    result._streamtok_backend = Backend(result.__dict__.pop("_tokenizer"))
    result._streamtok_backend.compiled()
    return result
