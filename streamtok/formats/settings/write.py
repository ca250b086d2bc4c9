"""Writes the names and defaults of a spec as `tokenizer_config.json`, for this library and for `transformers`.

Keys that we do not own are written back as they were read. What the standard keys cannot say goes under a key of ours,
which other libraries pass over.
"""

import json
from collections.abc import Collection
from dataclasses import asdict

from streamtok.formats.fields import EXTENSION
from streamtok.formats.settings.options import ROLES
from streamtok.formats.tokenizer_json.write import Json, truncates_to_limit
from streamtok.spec import Spec

_GENERIC_CLASS = "PreTrainedTokenizerFast"


def config_document(whole: Spec, modules: Collection[str] = ()) -> Json:
    """The content of `tokenizer_config.json`, but for the chat templates. `modules` are the Python files beside it."""
    config = whole.config
    others, set_aside = _parted(json.loads(config.other_settings), modules)
    # `transformers` would turn an ordinary token that has a role into a special one, and so change the ids of text.
    special = {token.content for token in whole.added_tokens if token.special}
    ordinary = {role: token for role, token in config.special_tokens.items() if token not in special}
    roles = {role: token for role, token in config.special_tokens.items() if role not in ordinary}
    document: Json = {
        "tokenizer_class": _GENERIC_CLASS,
        **dict.fromkeys(ROLES),
        **{role: token for role, token in roles.items() if role.endswith("_token")},
        "clean_up_tokenization_spaces": False,
        **others,
        "padding_side": config.padding_side,
        "truncation_side": config.truncation_side,
        "split_special_tokens": config.split_special_tokens,
        "added_tokens_decoder": {
            str(token.id): {key: value for key, value in asdict(token).items() if key != "id"}
            for token in whole.added_tokens
        },
    }
    extension = {
        "special_tokens": ordinary,
        "stop_token_ids": config.stop_token_ids,
        "former_stop_token_ids": config.former_stop_token_ids,
        "set_aside": set_aside,
        "truncation_length": truncates_to_limit(config) and config.truncation_length,
    }
    optional: Json = {
        "additional_special_tokens": config.additional_special_tokens or None,
        "extra_special_tokens": {role: token for role, token in roles.items() if not role.endswith("_token")} or None,
        "model_max_length": config.model_max_length,
        "model_input_names": config.model_input_names,
        "chat_control_tokens": config.chat_control_tokens,
        "response_template": config.response_template and json.loads(config.response_template),
        EXTENSION: {key: value for key, value in extension.items() if value} or None,
    }
    return document | {key: value for key, value in optional.items() if value is not None}


def _parted(others: Json, modules: Collection[str]) -> tuple[Json, Json]:
    """The keys to write as they are, and those to set aside, which would keep `transformers` from reading our files.

    A model's own class rebuilds the pipeline in its own way, and a class that `auto_map` names needs its code.
    """
    set_aside = {}
    if (own_class := others.pop("tokenizer_class", _GENERIC_CLASS)) != _GENERIC_CLASS:
        set_aside["tokenizer_class"] = own_class
    auto_map = others.get("auto_map")
    classes = auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
    names = classes if isinstance(classes, list) else [classes]
    # A name with "--" in it is that of a class in another repository.
    if any(isinstance(name, str) and "--" not in name and name.partition(".")[0] not in modules for name in names):
        set_aside["auto_map"] = others.pop("auto_map")
    return others, set_aside
