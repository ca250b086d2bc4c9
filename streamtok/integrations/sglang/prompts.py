"""Guards each way in which SGLang makes a prompt of messages.

Under a Jinja template we lay a chat out. All of SGLang's own layouts go behind the fence.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from sglang.srt.entrypoints.openai.protocol import MessageProcessingResult
from sglang.srt.parser.jinja_template_utils import process_content_for_template_format
from sglang.srt.parser.python_chat_template import may_replace_jinja_template

from streamtok.integrations.fence import MARK, Fence
from streamtok.integrations.guarded import GuardedTokenizer, has_media, salt_for

served: ContextVar[Any] = ContextVar("served", default=None)
"""The request of another API that SGLang is serving, while it works on the chat request that it made of that."""

_fence: ContextVar[Fence | None] = ContextVar("fence", default=None)


def template_of(handler: Any, request: Any, tools: Any) -> str:
    """The Jinja template under which a chat request is rendered."""
    named = (request.chat_template_kwargs or {}).get("chat_template")
    return str(handler.tokenizer_manager.tokenizer.get_chat_template(named, tools))


def _apply_jinja_template(
    stock: Callable[..., Any], handler: Any, request: Any, tools: Any, is_multimodal: bool
) -> Any:
    tokenizer = handler.tokenizer_manager.tokenizer
    if not isinstance(tokenizer, GuardedTokenizer):
        return stock(handler, request, tools, is_multimodal)
    # One of SGLang's layouts in Python is only a faster copy of the model's template.
    is_jinja = not handler.template_manager.python_chat_template or may_replace_jinja_template(tokenizer.chat_template)
    if tokenizer.lays_out_chats and is_jinja and handler.chat_encoding_spec is None:
        return _checked(tokenizer, _lay_out(handler, request, is_multimodal))
    return _behind_the_fence(stock, handler, request, tokenizer.fence.protect(tools), is_multimodal)


def _lay_out(handler: Any, request: Any, is_multimodal: bool) -> Any:
    manager = handler.tokenizer_manager
    body = request.model_dump(include={"messages", "tools", "tool_choice", "reasoning_effort"}, exclude_unset=True)
    variables = {name: value for name, value in (request.chat_template_kwargs or {}).items() if name != "chat_template"}
    messages = body["messages"]
    if is_multimodal and manager.mm_processor:
        messages = manager.mm_processor.normalize_chat_messages(messages, variables) or messages
    media: tuple[list[Any], ...] = [], [], [], []
    form = handler.template_manager.jinja_template_content_format
    messages = [process_content_for_template_format(one, form, *media) if has_media(one) else one for one in messages]
    if request.tool_choice == "none":  # SGLang does not show such tools.
        body.pop("tools", None)
    continues = bool(request.continue_final_message and messages and messages[-1]["role"] == "assistant")
    if continues:
        request._continuation_prefix = request.continuation_prefix()
    body |= {
        "messages": messages,
        "chat_template_kwargs": variables,
        "continue_final_message": continues,
        "add_generation_prompt": not continues and request._format_add_generation_prompt is not False,
    }
    origin = served.get() or request
    salt = salt_for(not manager.config_value("disable_radix_cache"), origin.cache_salt, origin.extra_key)
    chat = manager.tokenizer.render(body, template_of(handler, request, body.get("tools")), salt)
    images, videos, sounds, modalities = media
    return MessageProcessingResult(
        prompt=str(chat) if is_multimodal else "",
        prompt_ids=manager.tokenizer.encode(chat, add_special_tokens=bool(request._format_add_special_tokens)),
        image_data=images or None,
        video_data=videos or None,
        audio_data=sounds or None,
        modalities=modalities,
        stop=request.stop,
    )


def _behind_the_fence(stock: Callable[..., Any], handler: Any, request: Any, *args: Any) -> Any:
    tokenizer = handler.tokenizer_manager.tokenizer
    if not isinstance(tokenizer, GuardedTokenizer):
        return stock(handler, request, *args)
    variables = dict(request.chat_template_kwargs or {})
    template = {"chat_template": variables.pop("chat_template")} if "chat_template" in variables else {}
    given = {name: getattr(request, name) for name in ("messages", "tools", "response_format")}
    given["chat_template_kwargs"] = variables
    protected = tokenizer.fence.protect(given)
    if protected is given:
        return _checked(tokenizer, stock(handler, request, *args))
    twin = request.model_copy(update=protected | {"chat_template_kwargs": protected["chat_template_kwargs"] | template})
    twin.__pydantic_private__ = request.__pydantic_private__  # SGLang notes there what its parsers need.
    result = stock(handler, twin, *args)
    result.prompt_ids = tokenizer.fence.mend(result.prompt_ids)
    return _checked(tokenizer, result)


def _checked(tokenizer: GuardedTokenizer, result: Any) -> Any:
    """A multimodal model's processor encodes the text anew, with no guard. So it gets no text that needs one."""
    if not result.prompt:
        return result
    text, controls = tokenizer.fence.settle(result.prompt), tokenizer.fence.controls
    result.prompt = text.replace(MARK, "")
    guarded = result.prompt_ids or tokenizer.encode(text, add_special_tokens=False)
    if MARK in text or len(controls(tokenizer.encode(result.prompt, add_special_tokens=False))) > len(
        controls(guarded)
    ):
        if result.image_data or result.video_data or result.audio_data:
            raise ValueError("a message holds a control token, which SGLang cannot keep as text in a chat with media")
        result.prompt, result.prompt_ids = "", result.prompt_ids or tokenizer.encode(text)
    return result


def _engine_prompt(stock: Callable[..., Any], handler: Any, result: Any, is_multimodal: bool) -> Any:
    return stock(handler, result, is_multimodal and bool(result.prompt))


async def _make_request(stock: Callable[..., Any], handler: Any, request: Any, *args: Any, **options: Any) -> Any:
    token = served.set(request)
    try:
        return await stock(handler, request, *args, **options)
    finally:
        served.reset(token)


async def _handle_request(stock: Callable[..., Any], handler: Any, *args: Any, **options: Any) -> Any:
    """Embedding and reranking lay out their texts in plain functions, which know no tokenizer."""
    tokenizer = handler.tokenizer_manager.tokenizer
    token = _fence.set(tokenizer.fence if isinstance(tokenizer, GuardedTokenizer) else None)
    try:
        return await stock(handler, *args, **options)
    finally:
        _fence.reset(token)


def _render_pair(stock: Callable[..., str], template: str, **data: Any) -> str:
    fence = _fence.get()
    return fence.settle(stock(template, **fence.protect(data)), template) if fence else stock(template, **data)


def _make_conversations(stock: Callable[..., Any], data: Any, *args: Any, **options: Any) -> Any:
    fence = _fence.get()
    return stock(fence.protect(data) if fence else data, *args, **options)


def _render_segments(stock: Callable[..., Any], tokenizer: Any, template: Any, *data: Any) -> Any:
    return stock(
        tokenizer, template, *(tokenizer.fence.protect(data) if isinstance(tokenizer, GuardedTokenizer) else data)
    )


HOOKS: dict[str, Callable[..., Any]] = {
    "entrypoints.openai.serving_chat.OpenAIServingChat._apply_jinja_template": _apply_jinja_template,
    "entrypoints.openai.serving_chat.OpenAIServingChat._apply_conversation_template": _behind_the_fence,
    "entrypoints.openai.serving_chat.OpenAIServingChat._engine_prompt": _engine_prompt,
    "entrypoints.openai.serving_responses.OpenAIServingResponses._make_request": _make_request,
    "entrypoints.openai.serving_base.OpenAIServingBase.handle_request": _handle_request,
    "entrypoints.openai.serving_rerank._render_jinja_chat_template": _render_pair,
    "entrypoints.openai.serving_rerank._render_vl_jinja_template": _render_pair,
    "parser.conversation.generate_chat_conv": _make_conversations,
    "parser.conversation.generate_embedding_convs": _make_conversations,
    "parser.python_chat_template._render_segments": _render_segments,
}
