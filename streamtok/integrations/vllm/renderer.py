"""Guards the renderer that vLLM chose. Under a Jinja template we lay chats out; vLLM's own layouts go behind the fence.

vLLM still picks the template, fetches media, checks the length of the text before anything is encoded, and truncates.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from vllm.logger import init_logger
from vllm.model_executor.model_loader import get_model_cls
from vllm.renderers.base import BaseRenderer
from vllm.renderers.chat_utils import PROMPT_EMBEDS_PLACEHOLDER_TOKEN
from vllm.renderers.hf import HfRenderer

from streamtok.integrations.fence import MARK, Fence
from streamtok.integrations.guarded import GuardedTokenizer, RenderedChat, has_media, salt_for
from streamtok.integrations.vllm.detokenizer import stream_with

_CHAT = "streamtok_chat"
_SALT = "streamtok_salt"
_BODY_FIELDS = ("tools", "documents", "add_generation_prompt", "continue_final_message", "reasoning_effort")
_NO_VARIABLES = frozenset({*_BODY_FIELDS, _SALT, "chat_template", "tokenize", "return_dict"})
_logger = init_logger("vllm.streamtok")

Rendering = tuple[Any, dict[str, Any]]
Steps = tuple[Any, Any, Callable[[Any, dict[str, Any]], Rendering]]


class VllmTokenizer(GuardedTokenizer):
    """The tokenizer of a guarded renderer, which vLLM also hands to our parser."""

    logger = _logger
    server_template: str | None = None
    """The value of `--chat-template`."""


class GuardedRenderer(BaseRenderer):  # type: ignore[misc]
    """Stands in front of the class of vLLM's renderer."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        super().__init__(config, tokenizer)
        tokenizer = self.tokenizer
        if isinstance(tokenizer, GuardedTokenizer):
            placeholders = "".join(self._placeholders())
            tokenizer.trusted_tokens = tuple(filter(placeholders.__contains__, tokenizer.get_added_vocab()))
            tokenizer.lowers_case = self.default_chat_tok_params.do_lower_case
        self._fence = tokenizer.fence if isinstance(tokenizer, GuardedTokenizer) else Fence(tokenizer)

    def warmup(self, chat_params: Any = None) -> None:
        """vLLM calls this once it has read `--chat-template`, which 0.35 tells a renderer in no other way."""
        self.tokenizer.server_template = (chat_params or self.chat_template_config).chat_template
        super().warmup(chat_params)

    def render_chat(self, conversations: Any, chat_params: Any, *args: Any, **options: Any) -> Any:
        """The conversations and the engine's inputs."""
        return super().render_chat(conversations, _salted(chat_params, options), *args, **options)

    async def render_chat_async(self, conversations: Any, chat_params: Any, *args: Any, **options: Any) -> Any:
        """Like `render_chat`, off the event loop."""
        return await super().render_chat_async(conversations, _salted(chat_params, options), *args, **options)

    def render_messages(self, messages: Any, params: Any) -> Rendering:
        """One conversation and its prompt."""
        messages, params, finish = self._steps(messages, params)
        return finish(*super().render_messages(messages, params))

    async def render_messages_async(self, messages: Any, params: Any) -> Rendering:
        """Like `render_messages`, off the event loop."""
        messages, params, finish = self._steps(messages, params)
        return finish(*await super().render_messages_async(messages, params))

    def _steps(self, messages: Any, params: Any) -> Steps:
        """Return the arguments for vLLM's own method, and a function that turns its result into ours."""
        messages = list(messages)
        rich = [index for index, one in enumerate(messages) if len(one) != 2 or type(one.get("content")) is not str]
        for index in rich:
            messages[index] = _listed(messages[index])
        variables = dict(params.chat_template_kwargs)
        salt = salt_for(self.config.cache_config.enable_prefix_caching, variables.pop(_SALT, None))
        params = replace(params, chat_template_kwargs=variables)
        if HfRenderer not in type(self).__mro__:
            return self._behind_the_fence(messages, params)
        with_media = [index for index in rich if has_media(messages[index])]
        # vLLM rewrites the text of such a prompt, and only the fence's marks survive that.
        if not self.tokenizer.lays_out_chats or (with_media and self.use_unified_vision_chunk):
            return messages, params, lambda conversation, prompt: (conversation, prompt)
        return self._laid_out_by_us(messages, with_media, params, salt)

    def _laid_out_by_us(self, messages: list[Any], with_media: list[int], params: Any, salt: str | None) -> Steps:
        """The steps for a chat that we render.

        vLLM gets only the content that has media, to put placeholders in. So it cannot drop or change anything else.
        """
        given = params.chat_template_kwargs
        body = {name: given[name] for name in _BODY_FIELDS if given.get(name) is not None}
        body.setdefault("add_generation_prompt", False)
        body["chat_template_kwargs"] = {name: value for name, value in given.items() if name not in _NO_VARIABLES}
        if params.tool_choice == "none":
            body["tool_choice"] = "none"

        def lay_out(parsed: list[Any], template: str) -> RenderedChat:
            filled = messages.copy()
            for index, message in zip(with_media, parsed, strict=True):
                filled[index] = messages[index] | {"content": message["content"]}
            chat: RenderedChat = self.tokenizer.render(body | {"messages": filled}, template, salt)
            return chat

        def finish(_: Any, prompt: dict[str, Any]) -> Rendering:
            """Keep the guarded chat under a key of its own, since vLLM may replace the prompt by a part of it."""
            text = prompt.get("prompt")
            return messages, prompt if text is None else prompt | {"prompt": str(text), _CHAT: text}

        contents = [{"role": "user", "content": messages[index]["content"]} for index in with_media]
        return contents, replace(params, chat_template_kwargs=given | {"streamtok_layout": lay_out}), finish

    def _behind_the_fence(self, messages: list[Any], params: Any) -> Steps:
        names = "chat_template_kwargs", "tool_choice", "response_format"
        given = [messages, {name: getattr(params, name) for name in names}]
        protected = self._fence.protect(given)

        def finish(conversation: Any, prompt: dict[str, Any]) -> Rendering:
            if "prompt" in prompt:
                prompt["prompt"] = self._fence.settle(prompt["prompt"])
            if protected is not given and "prompt_token_ids" in prompt:
                prompt["prompt_token_ids"] = self._fence.mend(prompt["prompt_token_ids"])
                prompt.pop("prompt", None)
            return conversation if protected is given else messages, prompt

        return protected[0], replace(params, **protected[1]), finish  # type: ignore[arg-type]

    def _prepare_tokenizer(self, tokenizer: Any) -> None:
        super()._prepare_tokenizer(tokenizer)
        if VllmTokenizer.take_over(tokenizer).is_on_our_kernels:
            stream_with(tokenizer)

    def _tokenize_prompt(self, prompt: dict[str, Any], params: Any) -> Any:
        prompt = dict(prompt)
        text = prompt["prompt"]
        plain = text if _CHAT in prompt else text.replace(MARK, "")
        prompt["prompt"] = prompt.pop(_CHAT, text)
        return super()._tokenize_prompt(prompt, params) | {"prompt": plain}

    def _placeholders(self) -> list[str]:
        """What vLLM writes into a message in the place of an image, a sound, a video or embeddings."""
        placeholders = [PROMPT_EMBEDS_PLACEHOLDER_TOKEN] if self.model_config.enable_prompt_embeds else []
        if self.mm_processor is not None:
            write = get_model_cls(self.model_config).get_placeholder_str
            for modality, limit in self.mm_processor.info.allowed_mm_limits.items():
                kinds = ("image", "video") if modality == "vision_chunk" else (modality,)
                placeholders += [write(kind, number + 1) or "" for kind in kinds for number in range(limit)]
        return placeholders


def guarded_renderer(stock: type, config: Any, tokenizer: Any) -> GuardedRenderer:
    """A renderer of vLLM's class `stock`, under the guard."""
    renderer: GuardedRenderer = type(stock.__name__, (GuardedRenderer, stock), {"__module__": __name__})(
        config, tokenizer
    )
    _logger.info("streamtok guards the chats of %s.", config.model_config.model)
    return renderer


def _salted(params: Any, options: dict[str, Any]) -> Any:
    """vLLM adds a request's salt to its prompt only after the encoding, for which we need it."""
    salt = (options.get("prompt_extras") or {}).get("cache_salt")
    return replace(params, chat_template_kwargs=params.chat_template_kwargs | {_SALT: salt})


def _listed(message: Any) -> Any:
    """Pydantic leaves iterators in a message, which can be read only once."""
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in message.items()}
