"""Writes the names and defaults of a spec as `tokenizer_config.json`, for this library and for `transformers`.

Keys that we do not own are written back as they were read. What the standard keys cannot say goes under a key of ours,
which other libraries pass over.
"""

import json
from dataclasses import asdict

from streamtok.formats.settings.options import ROLES
from streamtok.formats.settings.read import EXTENSION
from streamtok.formats.tokenizer_json.write import Json
from streamtok.spec import Spec

_GENERIC_CLASS = "PreTrainedTokenizerFast"


def config_document(whole: Spec) -> Json:
    """The content of `tokenizer_config.json`, but for the chat templates."""
    config = whole.config
    others = json.loads(config.other_settings)
    # A model's own class in `transformers` rebuilds the pipeline, and may so give other ids than `tokenizer.json`.
    own_class = others.pop("tokenizer_class", _GENERIC_CLASS)
    # `transformers` would turn an ordinary token that has a role into a special one, and so change the ids of text.
    special = {token.content for token in whole.added_tokens if token.special}
    ordinary = {role: token for role, token in config.special_tokens.items() if token not in special}
    document: Json = {
        "tokenizer_class": _GENERIC_CLASS,
        **dict.fromkeys(ROLES),
        **{role: token for role, token in config.special_tokens.items() if role not in ordinary},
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
        "set_aside": own_class != _GENERIC_CLASS and {"tokenizer_class": own_class},
    }
    optional: Json = {
        "additional_special_tokens": config.additional_special_tokens or None,
        "model_max_length": config.model_max_length,
        "model_input_names": config.model_input_names,
        "chat_control_tokens": config.chat_control_tokens,
        "response_template": config.response_template and json.loads(config.response_template),
        EXTENSION: {key: value for key, value in extension.items() if value} or None,
    }
    return document | {key: value for key, value in optional.items() if value is not None}
