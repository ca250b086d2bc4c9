"""The keywords of the calls that read replies, as types for callers. `decode.options` checks most of them."""

from collections.abc import Iterable
from typing import Any, Required

from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.json_values import copied
from streamtok.chat.options import listed
from streamtok.chat.reading import read_tool_choice, read_tools
from streamtok.decode.options import DecodingOptions, TokenIds


class ReplyArguments(DecodingOptions, total=False):
    """The keywords of `Tokenizer.reply_stream`."""

    prompt_ids: Required[TokenIds | None]
    tools: Iterable[Any] | None
    tool_choice: Any
    parallel_tool_calls: bool
    seed: int | None
    chat_template: str | None


def read_calls(tools: Iterable[Any] | None, tool_choice: Any, parallel: bool) -> tuple[list[Tool] | None, ToolChoice]:
    """A caller's tools, and which calls of them are allowed. Schemas are only read, so a dict's is not copied."""
    given = None if tools is None else listed(tools, "tools")
    offered = read_tools(given and [tool if _is_plain(tool) else copied(tool, "tools") for tool in given])
    return offered, read_tool_choice(copied(tool_choice, "tool_choice"), offered, parallel is not False)


def _is_plain(tool: Any) -> bool:
    function = tool.get("function", tool) if type(tool) is dict else None
    return type(function) is dict and type(function.get("parameters", {})) is dict
