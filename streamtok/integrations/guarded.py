"""Brings the guard into engines that render a chat to a string, and encode that string in a later step.

A plain string cannot say which control tokens the template wrote. So the string that such an engine gets is a
`RenderedChat`, which remembers its messages, and the engine's integration asks it for the ids.
"""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

from transformers import PreTrainedTokenizerBase

from streamtok import LoadError, Tokenizer
from streamtok.integrations.transformers.building import from_stock
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer

# An engine mixes a client's `chat_template_kwargs` with its own keywords, so none of them may reach these options.
_OPTIONS = frozenset(inspect.signature(Tokenizer.apply_chat_template).parameters) | {"return_assistant_tokens_mask"}


class RenderedChat(str):
    """The text of a chat. Whatever is made of it by slicing, joining or copying is a plain string, with no guard."""

    _tok: Tokenizer
    _encode: Callable[[], list[int]]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def ids(self, *, add_special_tokens: bool, truncation: bool = False, max_length: int | None = None) -> list[int]:
        """The ids under the guard. The options are those of `encode`."""
        ids = self._encode()
        before, after = _surroundings(self._tok) if add_special_tokens else ([], [])
        if truncation and max_length is not None:
            excess = max(len(before) + len(ids) + len(after) - max_length, 0)
            del ids[slice(excess) if self._tok.truncation_side == "left" else slice(max(len(ids) - excess, 0), None)]
        return before + ids + after if before or after else ids


class GuardedTokenizer(TransformersTokenizer):
    """Lays out chats with streamtok's template engine. Each integration has a subclass for what its engine needs."""

    trusted_tokens: tuple[str, ...] = ()
    """The placeholders that the engine itself writes into messages."""

    @classmethod
    def take_over(cls, tokenizer: TransformersTokenizer) -> Self:
        """Put this class in front of a tokenizer's own, in place."""
        own = type(tokenizer)
        tokenizer.__class__ = type(own.__name__, (cls, own), {"__module__": cls.__module__})
        assert isinstance(tokenizer, cls)
        return tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        guarded, own = type(self).__bases__
        plain: Any = object.__new__(own)
        vars(plain).update(vars(self))
        vars(plain).pop("native", None)
        return guarded.take_over, (plain,)  # type: ignore[attr-defined]

    @cached_property
    def native(self) -> Tokenizer:
        """The streamtok tokenizer that renders chats and opens streams."""
        return self.as_streamtok()

    def _add_tokens(self, *args: Any, **options: Any) -> int:
        self.__dict__.pop("native", None)
        return int(super()._add_tokens(*args, **options))

    def apply_chat_template(
        self,
        conversation: Any,
        tools: Any = None,
        documents: Any = None,
        chat_template: str | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        tokenize: bool = True,
        return_dict: bool = True,
        **others: Any,
    ) -> Any:
        """The guarded ids of one conversation, or its `RenderedChat`. Batches and dicts are left to `transformers`."""
        options = {
            "tools": tools,
            "documents": documents,
            "chat_template": self.get_chat_template(chat_template, tools),
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
        }
        if (tokenize and return_dict) or not conversation or isinstance(conversation[0], list | tuple):
            return super().apply_chat_template(
                conversation, tokenize=tokenize, return_dict=return_dict, **options, **others
            )
        apply = partial(self.native.apply_chat_template, conversation, **options, **self._variables(others))
        encode: Callable[..., Any] = partial(apply, trusted_tokens=self.trusted_tokens, truncation=False, padding=False)
        if tokenize:
            return encode()
        chat = RenderedChat(apply(tokenize=False, allow_control_tokens=True))  # Text has no use for the guard's marks.
        chat._tok, chat._encode = self.native, encode
        return chat

    def _variables(self, given: dict[str, Any]) -> dict[str, Any]:
        """The template's variables. The guard trusts those that name a token, so a client may not put markup there."""
        own = self.special_tokens_map
        for name, value in given.items():
            is_markup = isinstance(value, str) and value.strip() and not value.isalnum()
            if name.endswith("_token") and is_markup and value != own.get(name):
                raise ValueError("a variable in chat_template_kwargs whose name ends in _token may hold only a word")
        unknown = {name: own[name] for name in own.keys() - self.native.special_tokens_map.keys()}
        return unknown | {name: value for name, value in given.items() if name not in _OPTIONS}


def for_serving(stock: Any) -> TransformersTokenizer:
    """What takes the place of an engine's stock tokenizer; a `LoadError` if its ids or its chats would differ."""
    tokenizer = from_stock(stock)
    if type(stock).apply_chat_template is not PreTrainedTokenizerBase.apply_chat_template:
        raise LoadError(f"{type(stock).__name__} has code of its own for chats")
    return tokenizer


def _surroundings(tok: Tokenizer) -> tuple[list[int], list[int]]:
    """The special tokens that `encode` puts before a text, and after it."""
    if not tok.num_special_tokens_to_add():
        return [], []
    probe = tok("a", return_special_tokens_mask=True, truncation=False, padding=False)
    ids, mask = probe["input_ids"], probe["special_tokens_mask"]
    return ids[: mask.index(0)], ids[len(ids) - mask[::-1].index(0) :]
