"""Makes the checks that hold for a conversation under any template, and links each result to its call."""

from collections import deque

from streamtok.chat.conversation import Conversation, Message, ToolCall
from streamtok.chat.json_values import wrong
from streamtok.chat.prompt._usual import link_in_order


def link(conversation: Conversation) -> None:
    """Set `answers` in each result. A result without a call, and two tools of one name, are a `RequestError`."""
    if (tools := conversation.tools) and len({tool.name for tool in tools}) < len(tools):
        names: set[str] = set()
        for index, tool in enumerate(tools):
            if tool.name and tool.name in names:
                raise wrong(f"tools.{index}.function.name", "is also the name of an earlier tool")
            names.add(tool.name)
    if not link_in_order(conversation.messages):
        _link_by_id(conversation)


def _link_by_id(conversation: Conversation) -> None:
    by_id: dict[object, deque[ToolCall]] = {}
    has_spoken = False
    for message in conversation.messages:
        if message.role == "assistant":
            has_spoken = True
            if message.calls:
                _expect(message, by_id)
        elif message.role == "tool":
            key = message.call_id or (message.name and ("name", message.name)) or None
            if calls := by_id.get(key) or by_id.get("") or (not message.call_id and by_id.get(None)):
                message.answers = calls.popleft() if len(calls) > 1 else calls[0]
            elif message.call_id or not has_spoken:  # Without ids, the assistant may have written its call as text.
                path = conversation.path(message.source, "tool_call_id")
                raise wrong(path, "this result answers no call of an earlier message")


def _expect(caller: Message, by_id: dict[object, deque[ToolCall]]) -> None:
    """List the calls by id, or under "" if they have none. For results without an id, also by name and under None."""
    own: dict[object, deque[ToolCall]] = {None: deque(caller.calls), "": deque()}
    for call in caller.calls:
        own.setdefault(call.id or "", deque()).append(call)
        own.setdefault(("name", call.name), deque()).append(call)
    by_id.update(own)
