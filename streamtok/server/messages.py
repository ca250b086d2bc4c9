"""This module converts OpenAI's messages into those that chat templates expect, as vLLM does."""

import inspect
from typing import Any

from streamtok import Tokenizer
from streamtok.chat.request import Untrusted
from streamtok.server.parsing import ValueCounter, parse_json
from streamtok.server.shapes import Conversation

# These would be taken for options, not for variables.
_RESERVED = inspect.signature(Tokenizer.apply_chat_template).parameters.keys() - {"documents", "variables"}


async def template_arguments(chat: Conversation) -> dict[str, Any]:
    """The arguments of `apply_chat_template` for a request."""
    if reserved := sorted(chat.chat_template_kwargs.keys() & _RESERVED):
        raise ValueError(f"chat_template_kwargs: {reserved[0]} is not a variable that a request may set")
    messages, meter = [], ValueCounter()
    for index, message in enumerate(chat.messages):
        try:
            messages.append(await _converted(message, meter))
        except ValueError as error:
            raise ValueError(f"messages.{index}: {error}") from None
    is_asked = "add_generation_prompt" in chat.model_fields_set
    given = chat.chat_template_kwargs.items()
    return {name: Untrusted(value) if isinstance(value, str) else value for name, value in given} | {
        "messages": messages,
        "tools": chat.tools,
        "add_generation_prompt": chat.add_generation_prompt if is_asked else not chat.continue_final_message,
        "continue_final_message": chat.continue_final_message,
    }


async def _converted(message: dict[str, Any], meter: ValueCounter) -> dict[str, Any]:
    await meter.count(0)
    if not isinstance(message.get("role"), str):
        raise ValueError("a message needs a role, such as 'user'")
    converted = {name: value for name, value in message.items() if value is not None and name != "tool_calls"}
    converted["content"] = _text(converted.get("content", ""))
    if calls := message.get("tool_calls"):
        if not isinstance(calls, list):
            raise ValueError("tool_calls must be a list")
        converted["tool_calls"] = [await _with_parsed_arguments(call, meter) for call in calls]
    return converted


def _text(content: Any) -> str:
    match content:
        case str():
            return content
        case list():
            return "\n".join(map(_text_of_part, content))
    raise ValueError("content must be a string or a list of text parts")


def _text_of_part(part: Any) -> str:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    raise ValueError('a part must be {"type": "text", "text": ...}; only the model can count images and sound')


async def _with_parsed_arguments(call: Any, meter: ValueCounter) -> dict[str, Any]:
    match call:
        case {"function": dict(function)}:
            arguments = function.get("arguments") or {}
            if isinstance(arguments, str):
                try:
                    arguments = await parse_json(arguments, meter)
                except ValueError as error:
                    raise ValueError(f"the arguments of a tool call: {error}") from None
            return {**call, "function": {**function, "arguments": arguments}}
    raise ValueError('a tool call must be an object with a "function"')
