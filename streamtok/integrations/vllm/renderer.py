"""vLLM's renderer for Jinja templates, with the ids of a chat made from its messages and not from its text.

vLLM still reads the messages, picks the template, checks the length of the text before anything is encoded, and
truncates. The chat travels beside its text, under a key of its own, since vLLM may replace the text by a part of it.
"""

from typing import Any

from vllm.logger import init_logger
from vllm.model_executor.model_loader import get_model_cls
from vllm.renderers.chat_utils import PROMPT_EMBEDS_PLACEHOLDER_TOKEN
from vllm.renderers.hf import HfRenderer

from streamtok.integrations.guarded import RenderedChat
from streamtok.integrations.vllm.detokenizer import StreamingTokenizer, install_detokenizer

_CHAT = "streamtok_chat"
_logger = init_logger("vllm.streamtok")


class GuardedRenderer(HfRenderer):  # type: ignore[misc]
    """Makes the prompts of `--tokenizer-mode streamtok`."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        super().__init__(config, tokenizer)
        placeholders = "".join(self._placeholders())
        self.tokenizer.trusted_tokens = tuple(filter(placeholders.__contains__, self.tokenizer.get_added_vocab()))
        _ = self.tokenizer.irregular_ids  # It reads the whole vocabulary, which no request should wait for.
        install_detokenizer()

    def render_messages(self, messages: Any, params: Any) -> tuple[Any, dict[str, Any]]:
        """The conversation as the template saw it, and its prompt."""
        conversation, prompt = super().render_messages(messages, params)
        return conversation, _with_chat(prompt)

    async def render_messages_async(self, messages: Any, params: Any) -> tuple[Any, dict[str, Any]]:
        """Like `render_messages`, off the event loop."""
        conversation, prompt = await super().render_messages_async(messages, params)
        return conversation, _with_chat(prompt)

    def _prepare_tokenizer(self, tokenizer: Any) -> None:
        super()._prepare_tokenizer(tokenizer)
        StreamingTokenizer.take_over(tokenizer)

    def _tokenize_prompt(self, prompt: dict[str, Any], params: Any) -> Any:
        prompt = dict(prompt)
        chat = prompt.pop(_CHAT, None)
        if chat is None or params.do_lower_case:
            return super()._tokenize_prompt(prompt, params)
        ids = chat.ids(**params.get_encode_kwargs())
        if params.return_token_offsets or params.needs_detokenization:
            # Offsets and masks come from the text. They hold for our ids wherever the guard had nothing to do.
            detailed = super()._tokenize_prompt(prompt, params)
            if detailed["prompt_token_ids"] == ids:
                return detailed
        return prompt | {"prompt_token_ids": ids}

    def _placeholders(self) -> list[str]:
        """What vLLM writes into a message in the place of an image, a sound, a video or embeddings."""
        placeholders = [PROMPT_EMBEDS_PLACEHOLDER_TOKEN] if self.model_config.enable_prompt_embeds else []
        if self.mm_processor is not None:
            write = get_model_cls(self.model_config).get_placeholder_str
            for modality, limit in self.mm_processor.info.allowed_mm_limits.items():
                kinds = ("image", "video") if modality == "vision_chunk" else (modality,)
                placeholders += [write(kind, number + 1) or "" for kind in kinds for number in range(limit)]
        return placeholders


def _with_chat(prompt: dict[str, Any]) -> dict[str, Any]:
    text = prompt.get("prompt")
    if isinstance(text, RenderedChat):
        return prompt | {"prompt": str(text), _CHAT: text}
    if text is not None:
        _logger.warning_once("vLLM rewrites this model's prompts with videos, so streamtok's guard is off for those.")
    return prompt
