"""Writes the names and defaults of a spec as `tokenizer_config.json`, for this library and for `transformers`."""

from dataclasses import asdict

from streamtok.formats.settings.options import ROLES
from streamtok.formats.settings.read import EXTENSION
from streamtok.formats.tokenizer_json.write import Json
from streamtok.spec import Spec


def config_document(whole: Spec) -> Json:
    """The content of `tokenizer_config.json`, but for the chat templates."""
    config = whole.config
    # `transformers` would turn an ordinary token that has a role into a special one, and so change the ids of text.
    special = {token.content for token in whole.added_tokens if token.special}
    ordinary = {role: token for role, token in config.special_tokens.items() if token not in special}
    document: Json = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **dict.fromkeys(ROLES),
        **{role: token for role, token in config.special_tokens.items() if role not in ordinary},
        "clean_up_tokenization_spaces": False,
        "padding_side": config.padding_side,
        "truncation_side": config.truncation_side,
        "split_special_tokens": config.split_special_tokens,
        "added_tokens_decoder": {
            str(token.id): {key: value for key, value in asdict(token).items() if key != "id"}
            for token in whole.added_tokens
        },
    }
    optional: Json = {
        "additional_special_tokens": config.additional_special_tokens,
        "model_max_length": config.model_max_length,
        "model_input_names": config.model_input_names,
        EXTENSION: ordinary and {"special_tokens": ordinary},
    }
    return document | {key: value for key, value in optional.items() if value}
