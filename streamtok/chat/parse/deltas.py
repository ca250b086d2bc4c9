"""The pieces in which a reply is streamed, and the message that they join to. Both have OpenAI's form."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from streamtok.chat.parse.events import ReplyFinishReason


@dataclass(slots=True)
class ToolCallDelta:
    """A piece of the reply's call number `index`. The first piece alone has `id` and `name`."""

    index: int
    arguments: str
    id: str | None = None
    name: str | None = None


@dataclass(slots=True)
class ReplyDelta:
    """A final piece of a reply: some `content`, `reasoning` or `tool_call`, and the ids read since the last piece.

    The last delta alone has a `finish_reason` and a `matched_stop`, and it alone may have none of the three parts.
    """

    token_ids: list[int]
    content: str | None = None
    reasoning: str | None = None
    tool_call: ToolCallDelta | None = None
    finish_reason: ReplyFinishReason | None = None
    matched_stop: str | int | None = None

    def to_openai(self) -> dict[str, Any]:
        """The `delta` of a chat completion chunk."""
        if self.content is not None:
            return {"content": self.content}
        if self.reasoning is not None:
            return {"reasoning_content": self.reasoning}
        if (call := self.tool_call) is None:
            return {}
        if call.name is None:
            return {"tool_calls": [{"index": call.index, "function": {"arguments": call.arguments}}]}
        function = {"name": call.name, "arguments": call.arguments}
        return {"tool_calls": [{"index": call.index, "id": call.id, "type": "function", "function": function}]}


def merge(deltas: Iterable[ReplyDelta]) -> list[ReplyDelta]:
    """The same reply, with neighbours of the same part made into one delta. The given deltas are used up."""
    runs: list[list[ReplyDelta]] = []
    part = None
    for delta in deltas:
        previous, part = (
            part,
            delta.tool_call.index if delta.tool_call else "reasoning" if delta.reasoning else "content",
        )
        if part == previous or (runs and not (delta.content or delta.reasoning or delta.tool_call)):
            runs[-1].append(delta)
        else:
            runs.append([delta])
    return [run[0] if len(run) == 1 else _joined(run) for run in runs]


def to_message(deltas: Iterable[ReplyDelta]) -> dict[str, Any]:
    """The assistant's message. Its `content` is None where it has calls and no content."""
    merged = merge(deltas)
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for delta in merged
        if (call := delta.tool_call)
    ]
    content = "".join(delta.content or "" for delta in merged)
    message: dict[str, Any] = {"role": "assistant", "content": content or (None if calls else "")}
    if reasoning := "".join(delta.reasoning or "" for delta in merged):
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = calls
    return message


def _joined(run: list[ReplyDelta]) -> ReplyDelta:
    first, last = run[0], run[-1]
    first.token_ids = [token_id for delta in run for token_id in delta.token_ids]
    first.finish_reason, first.matched_stop = last.finish_reason, last.matched_stop
    if first.tool_call:
        first.tool_call.arguments = "".join([delta.tool_call.arguments for delta in run if delta.tool_call])
    elif first.reasoning:
        first.reasoning = "".join([delta.reasoning or "" for delta in run])
    else:
        first.content = "".join([delta.content or "" for delta in run])
    return first
