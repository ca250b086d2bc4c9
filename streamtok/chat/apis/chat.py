"""Speaks OpenAI's API for chat completions, with the fields that vLLM adds to it."""

from typing import Any

from streamtok.chat.conversation import Conversation, Tool, ToolChoice
from streamtok.chat.json_values import wrong
from streamtok.chat.options import check_client_variables, refused_template
from streamtok.chat.reading import (
    EFFORTS,
    ReadMedia,
    field,
    read_documents,
    read_messages,
    read_tool_choice,
    read_tools,
)

_OF_THE_PROMPT = frozenset(
    {
        *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "documents", "reasoning_effort"),
        *("add_generation_prompt", "continue_final_message", "chat_template", "chat_template_kwargs", "cache_salt"),
    }
)


def read(body: dict[str, Any], read_media: ReadMedia | None = None) -> Conversation:
    """The conversation in a body that `parse_body` gave."""
    messages = read_messages(body.get("messages"), from_body=True, read_media=read_media)
    conversation = Conversation(messages, from_body=True)
    if _OF_THE_PROMPT.isdisjoint(body):
        return conversation
    if body.get("chat_template") is not None:
        raise refused_template("chat_template")
    conversation.tools, conversation.tool_choice = _tools(body)
    variables = conversation.client_variables = check_client_variables(body.get("chat_template_kwargs"))
    conversation.documents = read_documents(variables.pop("documents", None), "chat_template_kwargs.documents")
    if body.get("documents") is not None:
        conversation.documents = read_documents(body["documents"], "documents", only_text=True)
    if (effort := field(body, "reasoning_effort", str, "")) is not None:
        if effort not in EFFORTS:
            raise wrong("reasoning_effort", f"must be one of {', '.join(EFFORTS)}")
        conversation.reasoning_effort, conversation.thinking = effort, effort != "none"
    continues, opens = field(body, "continue_final_message", bool, ""), field(body, "add_generation_prompt", bool, "")
    if continues and opens:
        raise wrong("continue_final_message", "goes on with a message and add_generation_prompt opens one; set one")
    conversation.continued = "content" if continues else None
    conversation.add_generation_prompt = not continues if opens is None else opens
    conversation.cache_salt = field(body, "cache_salt", str, "")
    return conversation


def _tools(body: dict[str, Any]) -> tuple[list[Tool] | None, ToolChoice]:
    """The tools and the choice among them, which older clients call `functions` and `function_call`."""
    tools, choice = read_tools(body.get("tools"), from_body=True), body.get("tool_choice")
    if functions := field(body, "functions", list, ""):
        older = read_tools([{"function": function} for function in functions], from_body=True, path="functions")
        tools = [*(tools or ()), *(older or ())]
    if choice is None and (choice := body.get("function_call")) is not None and type(choice) is not str:
        choice = {"function": choice}
    return tools, read_tool_choice(choice, tools, field(body, "parallel_tool_calls", bool, "") is not False)
