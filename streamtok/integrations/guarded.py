"""Brings the guard into engines that render a chat to a string, and encode that string in a later step.

A plain string cannot say which control tokens the template wrote. So a chat that we lay out is a `RenderedChat`, which
knows its ids, and one that the engine lays out has the marks of `fence`. A `GuardedTokenizer` encodes both.
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial, wraps
from itertools import count
from typing import Any, Self

from transformers import BatchEncoding, PreTrainedTokenizerBase

from streamtok import ChatTemplateError, LoadError, RequestError, Tokenizer
from streamtok.chat.apis import chat as chat_api
from streamtok.chat.conversation import Media
from streamtok.chat.model import ChatModel
from streamtok.chat.options import OPTIONS
from streamtok.chat.prompt import drafting
from streamtok.chat.prompt.linking import link
from streamtok.chat.reading import EFFORTS
from streamtok.integrations.fence import MARK, Fence
from streamtok.integrations.transformers.building import from_stock
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking")
_ROW_OPTIONS = frozenset({"add_special_tokens", "truncation", "max_length", "return_special_tokens_mask"})
_KEPT = ("native", "fence", "reasoning_markers")
# `GuardedTokenizer` is mixed into the class of an engine's tokenizer, which is not known until run time.
_Mixin: Any = object


@contextmanager
def blaming_the_request() -> Iterator[None]:
    """Turn a template's error into a `RequestError`, since the engines give status 400 only for a `ValueError`."""
    try:
        yield
    except ChatTemplateError as error:
        raise RequestError(str(error), error.param) from error


class RenderedChat(str):
    """The text of a chat. Whatever is made of it by slicing, joining or copying is a plain string, with no guard."""

    ids: Callable[[], list[int]]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class GuardedTokenizer(_Mixin):  # type: ignore[misc]
    """Stands in front of the class of an engine's tokenizer. An integration may add what its engine needs."""

    logger = logging.getLogger("streamtok")
    trusted_tokens: tuple[str, ...] = ()
    """The placeholders that the engine itself writes into messages."""
    lowers_case = False
    """Whether the engine turns a prompt into lower case before it is encoded."""

    _front_class: Any
    _engine_class: Any
    _has_own_layout = False

    @classmethod
    def take_over(cls, tokenizer: Any) -> Self:
        """Guard a tokenizer in place, and put it on our kernels if they can follow it exactly."""
        stock = type(tokenizer)
        try:
            ours = from_stock(tokenizer)
        except LoadError as error:
            cls.logger.info("streamtok guards chats, but leaves encoding and decoding to the engine: %s", error)
            ours = tokenizer
        members = {"__module__": cls.__module__, "_front_class": cls, "_engine_class": stock}
        if stock.apply_chat_template is not PreTrainedTokenizerBase.apply_chat_template:
            members["_has_own_layout"] = True
            # vLLM chooses the keywords that it passes by the method's signature.
            guarded = wraps(stock.apply_chat_template)(lambda *args, **kw: cls.apply_chat_template(*args, **kw))
            members["apply_chat_template"] = guarded
        tokenizer.__class__, tokenizer.__dict__ = type(stock.__name__, (cls, type(ours)), members), vars(ours)
        assert isinstance(tokenizer, cls)
        return tokenizer

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        stock = object.__new__(self._engine_class)
        ours = (*_KEPT, "_streamtok_backend")
        vars(stock).update({name: value for name, value in vars(self).items() if name not in ours})
        if self.is_on_our_kernels:
            stock._tokenizer = self._tokenizer
        return self._front_class.take_over, (stock,)

    @property
    def is_on_our_kernels(self) -> bool:
        """Whether streamtok encodes and decodes."""
        return isinstance(self, TransformersTokenizer)

    @property
    def lays_out_chats(self) -> bool:
        """Whether `render` serves this tokenizer, which it does unless the tokenizer has code of its own."""
        return self.is_on_our_kernels and not (self._has_own_layout or self.lowers_case)

    @cached_property
    def native(self) -> Tokenizer:
        """The streamtok tokenizer that renders chats and reads replies; a `LoadError` if there is none."""
        if self.is_on_our_kernels:
            tok: Tokenizer = self.as_streamtok()
            return tok
        tok = Tokenizer.from_pretrained(self.name_or_path)
        vocabulary = tok.get_added_vocab()
        if any(vocabulary.get(token) != token_id for token, token_id in self.get_added_vocab().items()):
            raise LoadError(f"the code of {type(self).__name__} adds tokens that its files do not name")
        return tok

    @cached_property
    def reasoning_markers(self) -> tuple[str, str]:
        """The texts that open and close reasoning under the tokenizer's own template; empty if there are none."""
        with suppress(ChatTemplateError):
            form = self.chat_model(None).reply_format
            if form.reasoning_openers and form.reasoning_closers:
                return form.symbols.spell(form.reasoning_openers[0]), form.symbols.spell(form.reasoning_closers[0])
        return "", ""

    @cached_property
    def fence(self) -> Fence:
        """The guard for what the engine lays out itself."""
        fold: Any = str.lower if self.lowers_case else None
        if any(token.normalized for token in self.added_tokens_decoder.values()) and self.is_on_our_kernels:
            normalize = self.native._pipeline.runner.encoder.normalize
            fold = (lambda text: normalize(text.lower())) if self.lowers_case else normalize
        return Fence(self, self.trusted_tokens, fold)

    def _add_tokens(self, *args: Any, **options: Any) -> int:
        for name in _KEPT:
            self.__dict__.pop(name, None)
        return int(super()._add_tokens(*args, **options))

    def chat_model(self, template: str | None) -> ChatModel:
        """A template of the engine's choice, on this vocabulary."""
        pipeline = self.native._pipeline
        return pipeline.runner.chat_model(pipeline.chat_options({"chat_template": template}), False)

    @blaming_the_request()
    def render(self, body: dict[str, Any], template: str, salt: str | None) -> RenderedChat:
        """Lay out the body of a chat completion request as `encode_chat_request` does, and encode it on demand.

        Its media must be the placeholders that the engine has made of them.
        """
        pipeline, model, given = (
            self.native._pipeline,
            self.chat_model(template),
            body.get("chat_template_kwargs") or {},
        )
        on_dropped = given.get("on_dropped", "raise")
        options = pipeline.chat_options({"trusted_tokens": self.trusted_tokens, "on_dropped": on_dropped})
        variables = {name: value for name, value in given.items() if name not in OPTIONS or name == "documents"}
        if (effort := body.get("reasoning_effort")) not in (None, *EFFORTS):  # Only the template knows this one.
            body, variables = body | {"reasoning_effort": None}, {"reasoning_effort": effort} | variables
        conversation = chat_api.read(body | {"chat_template_kwargs": variables}, partial(_media, count()))
        known = model.special_tokens.keys() | variables.keys()
        conversation.variables = {name: text for name, text in self.special_tokens_map.items() if name not in known}
        link(conversation)
        drafted = drafting.draft(model, conversation, options)
        for warning in drafting.report(conversation, drafted.losses, options) if drafted.losses else ():
            self.logger.warning(warning)
        chat = RenderedChat(drafted.rendered.text)
        chat.ids = partial(model.guard.encode_to_list, drafted.rendered, pipeline.mode("render", {}), salt=salt)
        return chat

    def apply_chat_template(
        self, *args: Any, streamtok_layout: Callable[..., RenderedChat] | None = None, **options: Any
    ) -> Any:
        """The result of the tokenizer's own method, behind the fence; or that of a layout which calls `render`."""
        if streamtok_layout:
            chat = streamtok_layout(options["conversation"], options["chat_template"])
            return chat.ids() if options["tokenize"] else chat
        template = {"chat_template": options.pop("chat_template")} if "chat_template" in options else {}
        given = args, options
        args, options = protected = self.fence.protect(given)
        if self._has_own_layout:
            result = super().apply_chat_template(*args, **options, **template)
            if protected is not given and isinstance(result, list) and isinstance(result[0], int):
                return self.fence.mend(result)
            return self.fence.settle(result) if isinstance(result, str) else result
        wants_ids = options.get("tokenize", True) and not options.get("return_dict", True)
        result = super().apply_chat_template(
            *args, **options | {"tokenize": False} if wants_ids else options, **template
        )
        if isinstance(result, str):
            result = self.fence.settle(result, self.get_chat_template(**template, tools=options.get("tools")))
        return self(result, add_special_tokens=False)["input_ids"] if wants_ids else result

    def encode(self, text: Any, *args: Any, **options: Any) -> Any:
        """The ids of a text, as in `transformers`."""
        return self(text, *args, **options)["input_ids"] if _is_chat(text) else super().encode(text, *args, **options)

    def __call__(self, text: Any = None, *args: Any, **options: Any) -> Any:
        """The encoding of a text or of several, as in `transformers`."""
        texts = text if isinstance(text, list) else [text]
        if not any(map(_is_chat, texts)):
            return super().__call__(text, *args, **options)
        own_encode = partial(super().encode, add_special_tokens=False)
        rows = [one.ids() if isinstance(one, RenderedChat) else self.fence.mend(own_encode(one)) for one in texts]
        if args or any(value for name, value in options.items() if name not in _ROW_OPTIONS):
            # Offsets, pairs and padding need the plain text, which is safe only if the guard changed no id.
            plain = [str(one).replace(MARK, "") for one in texts]
            if rows != list(map(own_encode, plain)):
                raise ValueError(
                    "a message holds a control token, which cannot be kept as text in this kind of request"
                )
            return super().__call__(plain if isinstance(text, list) else plain[0], *args, **options)
        framed = [self._framed(ids, options) for ids in rows]
        return BatchEncoding(
            {name: [row[name] for row in framed] for name in framed[0]} if texts is text else framed[0]
        )

    def _framed(self, ids: list[int], options: Mapping[str, Any]) -> dict[str, list[int]]:
        before, after = self._surroundings() if options.get("add_special_tokens", True) else ([], [])
        if options.get("truncation") and options.get("max_length") is not None:
            excess = max(len(before) + len(ids) + len(after) - options["max_length"], 0)
            del ids[slice(excess) if self.truncation_side == "left" else slice(max(len(ids) - excess, 0), None)]
        row = {"input_ids": before + ids + after if before or after else ids}
        for name, value in (("attention_mask", 1), ("token_type_ids", 0)):
            if name in self.model_input_names:
                row[name] = [value] * len(row["input_ids"])
        if options.get("return_special_tokens_mask"):
            row["special_tokens_mask"] = [1] * len(before) + [0] * len(ids) + [1] * len(after)
        return row

    def _surroundings(self) -> tuple[list[int], list[int]]:
        """The special tokens that `encode` puts before a text, and after it."""
        probe = super().__call__("a", return_special_tokens_mask=True)
        ids, mask = probe["input_ids"], probe["special_tokens_mask"]
        return ids[: mask.index(0)], ids[len(ids) - mask[::-1].index(0) :]


def has_media(message: Mapping[str, Any]) -> bool:
    """Whether a message has a part that the engine must fetch or decode."""
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(part, dict) and part.get("type") not in _TEXT_PARTS for part in content
    )


def salt_for(is_caching: bool, *keys: str | None) -> str | None:
    """The salt under which kept text is shared just as far as an engine's prefix cache, which has these keys."""
    return json.dumps([key or None for key in keys]) if is_caching else None


def _media(numbers: Iterator[int], part: dict[str, Any], path: str) -> Any:
    """A part with further fields is one that only the template understands."""
    return (
        Media(part["type"], next(numbers)) if len(part) == 1 and part["type"] in ("image", "audio", "video") else part
    )


def _is_chat(text: Any) -> bool:
    return isinstance(text, RenderedChat) or (isinstance(text, str) and MARK in text)
