"""States the options of the calls that take messages, and chooses the template that a call uses."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, Self, TypedDict

from msgspec import Struct

from streamtok.arguments import check_count
from streamtok.chat.json_values import wrong
from streamtok.errors import ChatTemplateError
from streamtok.spec import Config

# The loop over parts goes through a variable so that `inspection` does not see it. A client's parts are then joined
# with newlines before the template gets them.
CHATML = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% set parts = message.content %}{% for part in parts %}"
    "{{ part.text if part.text is string else raise_exception('plain ChatML takes only text') }}{% endfor %}{% endif %}"
    "{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


class ChatOptions(TypedDict, total=False):
    """What the caller of any chat call may set, and a request's body never can."""

    chat_template: str | None
    token_budget: int | None
    trusted_tokens: Iterable[str]
    allow_control_tokens: bool
    on_dropped: Literal["raise", "warn"]
    cache_salt: str | None


_DEFAULTS = ChatOptions(
    chat_template=None,
    token_budget=None,
    trusted_tokens=(),
    allow_control_tokens=False,
    on_dropped="raise",
    cache_salt=None,
)
_DEFAULT_ITEMS = _DEFAULTS.items()
CONVERSATION_OPTIONS = ("tools", "documents", "add_generation_prompt", "continue_final_message")
RESULT_OPTIONS = (
    *("tokenize", "padding", "truncation", "max_length", "return_tensors", "return_dict", "tokenizer_kwargs"),
    "return_assistant_tokens_mask",
)
OPTIONS = frozenset({"messages", "sanitize_control_tokens", *_DEFAULTS, *CONVERSATION_OPTIONS, *RESULT_OPTIONS})
"""The keywords of `apply_chat_template`. Any other is a variable of the template."""


class ChatSettings(Struct, frozen=True, cache_hash=True):
    """What a tokenizer's config says about chats. Unlike the config, it can be a key."""

    templates: tuple[tuple[str, str], ...]
    response_template: str | None
    special_tokens: tuple[tuple[str, str], ...]
    additional_special_tokens: tuple[str, ...]
    control_tokens: tuple[str, ...] | None
    stop_token_ids: tuple[int, ...]

    @classmethod
    def of(cls, config: Config) -> Self:
        """The settings in a config."""
        return cls(
            tuple(config.chat_templates.items()),
            config.response_template,
            tuple(config.special_tokens.items()),
            config.additional_special_tokens,
            config.chat_control_tokens,
            tuple(config.stop_token_ids),
        )

    def has(self, template: str) -> bool:
        """Whether this is the name or the source of one of the tokenizer's own templates."""
        return any(template in named for named in self.templates)

    def choose_template(self, chosen: str | None, has_tools: bool, added_tokens: Collection[str]) -> str:
        """The source of the template that a call uses."""
        templates = dict(self.templates)
        if chosen is not None:
            if chosen not in templates and "{" not in chosen and chosen.replace("-", "_").isidentifier():
                names = _names(templates)
                raise ChatTemplateError(f"there is no chat template named {chosen!r}; this tokenizer has {names}")
            return templates.get(chosen, chosen)
        if has_tools and "tool_use" in templates:
            return templates["tool_use"]
        if "default" in templates:
            return templates["default"]
        if templates:
            raise ChatTemplateError(
                f"no chat template is the default; pass one of {_names(templates)} as chat_template="
            )
        if "<|im_start|>" not in added_tokens or "<|im_end|>" not in added_tokens:
            raise ChatTemplateError(
                "this tokenizer has no chat template, as is usual for a base model; pass chat_template=, "
                "or load the model's instruction-tuned variant"
            )
        return CHATML


class PromptOptions(Struct, frozen=True):
    """A call's `ChatOptions`, checked, with the settings of its tokenizer."""

    settings: ChatSettings
    chat_template: str | None = None
    token_budget: int | None = None
    trusted_tokens: frozenset[str] = frozenset()
    guarded: bool = True
    warns: bool = False
    """Data that the template has no place for gives a warning, and not an error."""
    cache_salt: str | None = None
    max_chars: int | None = None
    """The size at which a rendering stops. The pool sets it."""
    max_steps: int | None = None
    """The work after which a rendering gives up, so that the pool can move it off the event loop."""


def check_options(defaults: PromptOptions, added_tokens: Collection[str], given: Mapping[str, Any]) -> PromptOptions:
    """Check the `ChatOptions` among the arguments of a call. It ignores the other arguments."""
    if type(given.get("trusted_tokens")) is tuple and given.items() >= _DEFAULT_ITEMS:
        return defaults
    for name, expected in (("chat_template", "a template or its name"), ("cache_salt", "a string")):
        if not isinstance(given.get(name), str | None):
            raise TypeError(f"{name} must be {expected}, not {type(given[name]).__name__}")
    if (on_dropped := given.get("on_dropped", "raise")) not in ("raise", "warn"):
        raise ValueError(f'on_dropped must be "raise" or "warn", not {on_dropped!r}')
    budget, trusted = given.get("token_budget"), given.get("trusted_tokens")
    return PromptOptions(
        defaults.settings,
        given.get("chat_template"),
        None if budget is None else check_count("token_budget", budget),
        _known_tokens(trusted, added_tokens) if trusted else frozenset(),
        not given.get("allow_control_tokens"),
        on_dropped == "warn",
        given.get("cache_salt"),
    )


def check_client_variables(given: Any) -> dict[str, Any]:
    """A client's `chat_template_kwargs`, without those that it leaves unset, as null and "auto" do in vLLM."""
    if given is None:
        return {}
    if type(given) is not dict:
        raise wrong("chat_template_kwargs", "must be an object")
    for name in given:
        if type(name) is not str:
            raise wrong("chat_template_kwargs", "the name of a variable must be a string")
        if name == "chat_template":
            raise refused_template("chat_template_kwargs.chat_template")
        if name in OPTIONS and name != "documents":
            raise wrong(f"chat_template_kwargs.{name}", f"{name} is not a variable that a request may set")
    return {name: value for name, value in given.items() if value not in (None, "auto")}


def refused_template(path: str) -> ValueError:
    """The error for a template that a client sends."""
    return wrong(path, "a template sent in a request is refused; only the caller may choose one")


def listed(items: Any, name: str) -> list[Any]:
    """The items of an argument that must be a list or the like."""
    if type(items) is not list and (isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable)):
        raise TypeError(f"{name} must be a list, not {type(items).__name__}")
    return list(items)


def _names(templates: Mapping[str, str]) -> str:
    return ", ".join(map(repr, sorted(templates))) or "none"


def _known_tokens(tokens: Any, added_tokens: Collection[str]) -> frozenset[str]:
    tokens = listed(tokens, "trusted_tokens")
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError(f"trusted_tokens must hold strings, not {type(token).__name__}")
        if token not in added_tokens:
            raise ValueError(f"trusted_tokens holds {token!r}, which is not an added token of this vocabulary")
    return frozenset(map(str, tokens))
