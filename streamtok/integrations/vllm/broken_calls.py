"""Keeps vLLM from presenting a broken call as one to run. Its parsers have no way to say that a call is broken."""

import json
from functools import cache
from typing import Any

from vllm.entrypoints.anthropic.serving import AnthropicServingMessages
from vllm.entrypoints.openai.chat_completion import serving, stream_processor
from vllm.entrypoints.serve.utils.tool_calls_utils import resolve_finish_reason
from vllm.renderers import online_derenderer

_ARE_WHOLE = "streamtok_calls_are_whole"


def note_calls(request: Any, are_whole: bool) -> None:
    """Say how a choice has ended. vLLM settles its finish reason before it parses the next choice."""
    request.__pydantic_private__[_ARE_WHOLE] = are_whole


@cache
def report_broken_calls(parser: type) -> None:
    """Under this parser, a broken call gives the finish reason "stop", and is text in a whole reply of Messages."""
    for module in (serving, stream_processor, online_derenderer):
        module.resolve_finish_reason = _finish_reason
    convert = AnthropicServingMessages.messages_full_converter

    def convert_whole_calls(handler: Any, response: Any) -> Any:
        if issubclass(handler.parser_cls or object, parser):
            _turn_broken_calls_into_text(response.choices[0].message)
        return convert(handler, response)

    AnthropicServingMessages.messages_full_converter = convert_whole_calls


def _finish_reason(engine_finish_reason: str | None, request: Any, tool_calls_made: bool) -> Any:
    are_whole = request is None or request.__pydantic_private__.get(_ARE_WHOLE, True)
    return resolve_finish_reason(engine_finish_reason, request, tool_calls_made and are_whole)


def _turn_broken_calls_into_text(message: Any) -> None:
    for call in message.tool_calls.copy():
        try:
            json.loads(call.function.arguments)
        except ValueError:
            message.tool_calls.remove(call)
            message.content = (message.content or "") + call.function.arguments
