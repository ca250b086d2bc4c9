"""Harmless bodies of chat completion requests, as clients of OpenAI's API send them."""

from tests.chat.chats import assistant, system, user

PARAMETERS = {"properties": {"city": {"description": "Where, 中", "type": "string"}}, "type": "object"}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Looks it up", "parameters": PARAMETERS}}]
QUESTION = user("Weather in Zürich?")


def developer(content):
    return {"role": "developer", "content": content}


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


def calling(*arguments, **fields):
    calls = [
        {"type": "function", "function": {"name": "weather", "arguments": text}, "id": f"call0000{number}"}
        for number, text in enumerate(arguments)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls, **fields}


def result(content, number=0):
    return {"role": "tool", "tool_call_id": f"call0000{number}", "content": content}


def body(*messages, **fields):
    return {"messages": list(messages), **fields}


OSLO = '{"city":"Oslo","days":[1,2]}'
BODIES = {
    "a question": body(QUESTION, model=None, temperature=0.5),
    "three turns": body(system("Be brief."), QUESTION, assistant(" Sunny.\n"), user("Thanks") | {"name": "Ann"}),
    "no generation prompt": body(QUESTION, assistant("Sunny."), add_generation_prompt=False),
    "parts": body(system(parts("Be", "brief.")), user(parts("a", "", "b ")), assistant(parts("c", "d")), QUESTION),
    "other parts": body(
        user([*parts("a", kind="input_text"), "b", {"text": "c", "cache_control": {"type": "x"}, "type": "text"}]),
        assistant([{"type": "thinking", "thinking": "d"}, *parts("e", kind="output_text")]),
        user([{"type": "refusal", "refusal": "f"}]),
    ),
    "empty content": body(system(""), user([]), assistant(None), user("")),
    "a refusal": body(QUESTION, {"role": "assistant", "content": None, "refusal": "I cannot."}, QUESTION),
    "a billing header": body(
        system(parts("x-anthropic-billing-header: 1", "x-anthropic-billing-header\nBe")), QUESTION
    ),
    "developer": body(developer("Be brief."), QUESTION),
    "developer and system": body(system("Be kind."), developer(parts("Be", "brief.")), QUESTION),
    "a late developer": body(QUESTION, assistant("Sunny."), developer("Be brief."), user("Why?")),
    "reasoning": body(QUESTION, assistant("Sunny.") | {"reasoning": "Look out."}, add_generation_prompt=False),
    "foreign fields": body(
        QUESTION, assistant("Sunny.") | {"thinking": "x", "prefix": True, "tool_calls": []}, QUESTION
    ),
    "tools": body(QUESTION, tools=TOOLS),
    "an empty list of tools": body(QUESTION, tools=[]),
    "tools in another order": body(
        QUESTION,
        tools=[{"function": {"strict": True, "parameters": PARAMETERS, "x": 1, "description": "d", "name": "f"}}],
    ),
    "a tool without description": body(QUESTION, tools=[{"function": {"name": "f", "parameters": PARAMETERS}}]),
    "a bare tool": body(QUESTION, tools=[{"defer_loading": True, "type": "function", "function": {"name": "f"}}]),
    "no choice of tool": body(QUESTION, tools=TOOLS, tool_choice="none"),
    "a chosen tool": body(QUESTION, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "weather"}}),
    "a call": body(QUESTION, calling(OSLO, reasoning="Look it up."), result("3 °C"), tools=TOOLS),
    "two calls": body(QUESTION, calling(OSLO, "{}"), result(parts("3", "", "°C")), result("4", 1), tools=TOOLS),
    "a finished round": body(QUESTION, calling(OSLO), result("3"), assistant("Cold."), user("Why?"), tools=TOOLS),
    "arguments that are not JSON": body(QUESTION, calling('{"city": '), result("Error"), tools=TOOLS),
    "arguments that are no object": body(QUESTION, calling("[1]"), result("a"), calling(""), result("b"), tools=TOOLS),
    "much effort": body(QUESTION, reasoning_effort="high"),
    "no effort": body(QUESTION, reasoning_effort="none"),
    "effort against variables": body(
        QUESTION, reasoning_effort="low", chat_template_kwargs={"enable_thinking": False, "reasoning_effort": "high"}
    ),
    "variables": body(QUESTION, chat_template_kwargs={"enable_thinking": False, "date_string": "1 May", "x": [1]}),
    "unset variables": body(QUESTION, chat_template_kwargs={"enable_thinking": None, "reasoning_effort": "auto"}),
    "documents": body(QUESTION, documents=[{"title": "Zürich", "text": "Sunny."}]),
    "documents as a variable": body(QUESTION, chat_template_kwargs={"documents": [{"title": "a", "text": "b"}]}),
    "a prefill": body(QUESTION, assistant("It is "), continue_final_message=True, add_generation_prompt=False),
    "a prefill in parts": body(
        QUESTION, assistant(parts("It", "is")), continue_final_message=True, add_generation_prompt=False
    ),
}
