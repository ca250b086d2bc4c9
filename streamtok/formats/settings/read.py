"""Reads the files that lie beside a vocabulary, with the precedence that `transformers` gives them.

`special_tokens_map.json` and `added_tokens.json` count only if `tokenizer_config.json` has no `added_tokens_decoder`.
Templates in files of their own replace those in the config. Keys that we do not own are kept, to be saved again.
"""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from streamtok.errors import LoadError
from streamtok.formats.added_tokens import UNNUMBERED, read_added_token
from streamtok.formats.fields import EXTENSION, Fields, kept_as_json, object_of, text_of
from streamtok.formats.file_names import is_setting
from streamtok.formats.settings.options import ROLES, Options
from streamtok.formats.sources import File, blame
from streamtok.spec import AddedToken

_NO_LIMIT = 2**31
_VERSIONED_FILE = re.compile(r"tokenizer\.[0-5](\.[0-9]+)*\.json")
_SWITCHES = (
    "split_special_tokens",
    "add_bos_token",
    "add_eos_token",
    "add_prefix_space",
    "legacy",
    "do_lower_case",
    "strip_accents",
    "tokenize_chinese_chars",
    "do_basic_tokenize",
    "fix_mistral_regex",
)
# Saving writes these anew from the spec, as it does the roles.
_OWN_KEYS = (
    *("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"),
    *("chat_template", "chat_control_tokens", "response_template", "model_input_names", "model_max_length", "max_len"),
    *("padding_side", "truncation_side", "split_special_tokens", EXTENSION),
)
_SHAPES: dict[str, type] = {
    "response_template": dict,
    "model_specific_special_tokens": dict,
    "chat_control_tokens": list,
    "fast_tokenizer_files": list,
}


@dataclass
class Settings:
    """What the companions and the caller say, checked. A role that is None is stated to have no token."""

    family: str = ""
    class_name: str = ""
    model_type: str = ""
    tekken_pattern: str = ""
    roles: dict[str, AddedToken | None] = field(default_factory=dict)
    additional: list[AddedToken] = field(default_factory=list)
    added: list[AddedToken] = field(default_factory=list)
    legacy_added: list[AddedToken] = field(default_factory=list)
    templates: dict[str, str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    extension: Fields = field(default_factory=lambda: Fields({}))
    names_its_tokens: bool = False
    stop_token_ids: list[int] = field(default_factory=list)
    former_stop_token_ids: list[int] = field(default_factory=list)
    model_stop_token_ids: list[int] = field(default_factory=list)
    file_digests: tuple[str, ...] = ()
    others: dict[str, Any] = field(default_factory=dict)

    def role(self, name: str, default: str) -> str:
        """The token that is named for a role, or else the default."""
        token = self.roles.get(name)
        return token.content if token else default

    def switches(self) -> dict[str, Any]:
        """What may change a pipeline, under the names of the options."""
        if "pipeline" in self.extension:  # We saved it, with every switch applied.
            return {}
        return self.values | {role: token.content for role, token in self.roles.items() if token}


def read_settings(companions: Mapping[str, File], options: Options) -> Settings:
    """The settings of the companions, and over them the options."""
    settings = Settings(file_digests=tuple(file.digest() for name, file in companions.items() if is_setting(name)))
    is_legacy = True
    if file := companions.get("config.json"):
        with blame(file.name):
            model = object_of(file.data)
            settings.model_type = stated if isinstance(stated := model.values.get("model_type"), str) else ""
            settings.family = _family(model) or _plain(settings.model_type)
            text_model = model.child("text_config") if isinstance(model.values.get("text_config"), dict) else model
            settings.model_stop_token_ids = _end_ids(model) or _end_ids(text_model)
    if file := companions.get("tekken.json"):
        with blame(file.name):
            settings.tekken_pattern = object_of(file.data).get("pattern", str)
    if file := companions.get("tokenizer_config.json"):
        with blame(file.name):
            config, foreign = _parted_by_shape(object_of(file.data))
            _check_file_is_the_one(config)
            _take_config(settings, _without_shadowed_roles(config))
            _take_others(settings, config, foreign)
            is_legacy = "added_tokens_decoder" not in config
    if file := companions.get("generation_config.json"):
        with blame(file.name):
            stated_ids = _end_ids(object_of(file.data))
        settings.stop_token_ids += [each for each in stated_ids if each not in settings.former_stop_token_ids]
        if stated_ids:  # As in `transformers`, they replace those of `config.json`.
            settings.model_stop_token_ids = []
    if is_legacy and (file := companions.get("special_tokens_map.json")):
        with blame(file.name):
            _take_special_tokens_map(settings, object_of(file.data))
    if is_legacy and (file := companions.get("added_tokens.json")):
        with blame(file.name):
            ids = object_of(file.data)
            settings.legacy_added = [AddedToken(ids.get(text, int), text, normalized=True) for text in ids.values]
    settings.templates = _template_files(companions) or settings.templates or _processor_templates(companions)
    settings.names_its_tokens = not settings.roles.keys().isdisjoint(("bos_token", "eos_token", "cls_token"))

    given = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
    _take_config(settings, Fields(given))
    settings.others |= {key: given[key] for key in _SWITCHES if key in given and key in settings.others}
    if given.get("fix_mistral_regex") is False:  # The saved files would otherwise load with the fix.
        settings.others["fix_mistral_regex"] = False
    return settings


def _parted_by_shape(config: Fields) -> tuple[Fields, dict[str, Any]]:
    """Take out what has the name of a setting but not its shape, such as a trainer's `response_template`."""
    foreign = {
        key: config.values[key] for key, kind in _SHAPES.items() if type(config.values.get(key, kind())) is not kind
    }
    return Fields({key: value for key, value in config.values.items() if key not in foreign}), foreign


def _check_file_is_the_one(config: Fields) -> None:
    versioned = [name for name in config.list_of("fast_tokenizer_files", str) if _VERSIONED_FILE.search(name)]
    if versioned:
        raise config.error(
            "fast_tokenizer_files",
            f"has transformers read {reprlib.repr(versioned[-1])} in place of tokenizer.json; rename the file that you "
            "want to tokenizer.json, and remove the key",
        )


def _without_shadowed_roles(config: Fields) -> Fields:
    """`transformers` reads `model_specific_special_tokens` only if no other key names a role of the model's own."""
    values = config.values
    own_roles = (key for key, value in values.items() if key.endswith("_token") and isinstance(value, str))
    extra = values.get("extra_special_tokens")
    if any(role not in ROLES for role in own_roles) or (extra and isinstance(extra, dict)):
        return Fields({**values, "model_specific_special_tokens": None})
    return config


def _take_config(settings: Settings, config: Fields) -> None:
    if family := _family(config):
        settings.family, settings.class_name = family, config.get("tokenizer_class", str)
    settings.templates = _templates(config) or settings.templates
    if EXTENSION in config:
        settings.extension = config.child(EXTENSION)
        settings.stop_token_ids += settings.extension.list_of("stop_token_ids", int)
        settings.former_stop_token_ids += settings.extension.list_of("former_stop_token_ids", int)
        if length := settings.extension.get("truncation_length", int, 0):
            settings.values["truncation_length"] = length
    _take_special_tokens(settings, config)
    decoder = config.child("added_tokens_decoder")
    for key in decoder.values:
        if not (key.isascii() and key.isdigit() and len(key) < 10):
            raise config.error("added_tokens_decoder", f"has the key {key[:20]!r}, which is not an id")
        settings.added.append(read_added_token(decoder.child(key), int(key)))

    values = settings.values
    values |= {key: config.get(key, bool) for key in _SWITCHES if key in config}
    values |= {
        key: config.choice(key, ("left", "right")) for key in ("padding_side", "truncation_side") if key in config
    }
    values |= {
        key: tuple(config.list_of(key, str)) for key in ("model_input_names", "chat_control_tokens") if key in config
    }
    if "response_template" in config:
        values["response_template"] = kept_as_json(config.get("response_template", dict))
    for key in ("max_len", "model_max_length"):
        if key in config.values:
            length = config.values[key]
            if length is not None and type(length) not in (int, float):
                raise config.error(key, "must be a number")
            values["model_max_length"] = int(length) if length and 0 < length < _NO_LIMIT else None


def _take_others(settings: Settings, config: Fields, foreign: dict[str, Any]) -> None:
    others = {key: value for key, value in config.values.items() if key not in _OWN_KEYS and key not in settings.roles}
    settings.others = others | foreign | dict(settings.extension.child("set_aside").values)
    kept_as_json(settings.others)


def _end_ids(config: Fields) -> list[int]:
    """A negative id is the usual way to say that there is none."""
    stated = config.values.get("eos_token_id")
    ids = stated if isinstance(stated, list) else [stated]
    if not all(each is None or type(each) is int for each in ids):
        raise config.error("eos_token_id", "must be an id or a list of ids")
    return [each for each in ids if each is not None and each >= 0]


def _take_special_tokens(settings: Settings, config: Fields, mark: str = "__type") -> None:
    """An object under a role that is not a standard one is a token only if it has the key `mark`."""
    for key, value in config.values.items():
        is_token = isinstance(value, str) or (isinstance(value, dict) and mark in value)
        if key in ROLES or (key.endswith("_token") and is_token):
            settings.roles[key] = None if value in (None, "") else _special_token(value, key)
    config.optional("model_specific_special_tokens", dict)
    for key in ("additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"):
        if isinstance(named := config.values.get(key), dict):
            stated = {role: value for role, value in named.items() if value is not None}
            settings.roles |= {role: _special_token(value, f"{key}.{role}") for role, value in stated.items()}
        elif listed := config.get(key, list, []):
            settings.additional = [_special_token(value, f"{key}[{i}]") for i, value in enumerate(listed)]


def _take_special_tokens_map(settings: Settings, tokens: Fields) -> None:
    """Apply `special_tokens_map.json`, whose roles replace those of the config.

    If both files list further special tokens, this file's are added only if it calls them `extra_special_tokens`.
    """
    of_config = settings.additional
    _take_special_tokens(settings, tokens, mark="content")
    if of_config and settings.additional is not of_config:
        known = {token.content for token in of_config}
        more = settings.additional if "extra_special_tokens" in tokens else []
        settings.additional = of_config + [token for token in more if token.content not in known]


def _special_token(value: object, place: str) -> AddedToken:
    if isinstance(value, str):
        return AddedToken(UNNUMBERED, value, special=True)
    return read_added_token(Fields(value, place), special=True)


def _family(config: Fields) -> str:
    """`"xlmroberta"` for the class `XLMRobertaTokenizerFast`, as for the model type `xlm-roberta`."""
    family = _plain(config.get("tokenizer_class", str, "")).removesuffix("fast").removesuffix("tokenizer")
    return "" if family in ("pretrained", "tokenizersbackend") else family


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def _templates(config: Fields) -> dict[str, str]:
    value = config.values.get("chat_template")
    if isinstance(value, list):
        return {each.get("name", str): each.get("template", str) for each in config.children("chat_template")}
    if isinstance(value, dict):
        return {name: config.child("chat_template").get(name, str) for name in value}
    return {"default": config.get("chat_template", str)} if value else {}


def _template_files(companions: Mapping[str, File]) -> dict[str, str]:
    templates = {}
    for name, file in companions.items():
        if name.endswith(".jinja"):
            with blame(file.name):
                key = "default" if name == "chat_template.jinja" else PurePosixPath(name).stem
                templates[key] = text_of(file.data).replace("\r\n", "\n")
                if not templates[key].strip():
                    raise LoadError("is empty; restore it, or remove it if the model has no template")
    return templates


def _processor_templates(companions: Mapping[str, File]) -> dict[str, str]:
    if file := companions.get("chat_template.json"):
        with blame(file.name):
            return _templates(object_of(file.data))
    return {}
