"""Every template at hand renders what `transformers` renders, and fails where it fails."""

import pytest

from benchmarks import templates
from streamtok import ChatTemplateError
from streamtok.chat.template import Template, attributed, trusted
from tests.chat import makers
from tests.chat.template.generated import check_runs, oracle


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": "жfind", "arguments": arguments}}


def result(number, content):
    return said("tool", content, tool_call_id=f"call0000{number}", name="жfind")


ARGUMENTS = {"q": 'ж "x"\n', "Deep": {"a": [1, 2.5, None, True], "b": {}}, "n": 7, "on": False}
PROPERTIES = {
    "q": {"type": "string", "description": " ж <b> & 'c' ", "enum": ["a", "ж"], "default": "a"},
    "Deep": {"type": "object", "properties": {"a": {"type": "array", "items": {"type": ["integer", "null"]}}}},
    "n": {"oneOf": [{"type": "integer", "description": "ж"}, {"type": "string"}], "nullable": True, "minimum": 0.5},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["q"]}
TOOLS = [{"type": "function", "function": {"name": "жfind", "description": "ж 😀", "parameters": SCHEMA}}]
PARTS = [{"type": "text", "text": " ж "}, {"type": "image"}, {"type": "text", "text": "ж"}]
THOUGHT = {"reasoning_content": "ж\n", "reasoning": "ж\n", "thinking": "ж\n"}
CHATS = (
    [said("system", " ж /no_think "), said("user", "\nж < é "), said("assistant", " ж\n"), said("user", "😀ж")],
    [
        said("user", "ж"),
        said("assistant", "<think>\nж\n</think>\n\nж"),
        said("user", ""),
        said("assistant", "ж", **THOUGHT),
    ],
    [said("user", "ж"), said("assistant", "", tool_calls=[call(1, ARGUMENTS)], **THOUGHT), result(1, "ж")],
    [
        said("developer", "ж"),
        said("user", "ж"),
        said("assistant", None, tool_calls=[call(1, '{"q": "ж"}'), call(2, {})]),
        *(result(2, PARTS[:1]), result(1, {"ж": 1}), said("system", "ж")),
    ],
    [said("system", PARTS[:1]), said("user", PARTS), said("assistant", PARTS[:1])],
    [],
)
OPTIONS = (
    {"add_generation_prompt": True, "tools": TOOLS, "enable_thinking": True, "thinking": True},
    {"add_generation_prompt": False, "tools": None, "enable_thinking": False, "documents": [{"text": "ж"}]},
)


def marked(message, origin):
    return {key: trusted(value) if key == "role" else attributed(value, origin) for key, value in message.items()}


@pytest.mark.parametrize("part", range(4))
def test_the_text_is_that_of_transformers_and_data_keeps_its_origin(part):
    rendered_count = 0
    for name in makers.names()[part::4]:
        source = templates.source(name)
        template = Template(source)
        for chat in CHATS:
            for options in OPTIONS:
                variables = {"bos_token": "<s>", "eos_token": "</s>", "strftime_now": str, **options}
                expected = oracle(source, {**variables, "messages": chat})
                given = {key: attributed(value, 99) for key, value in variables.items()}
                given["messages"] = [marked(message, 1 + index) for index, message in enumerate(chat)]
                if expected is None:
                    with pytest.raises(ChatTemplateError):
                        template.render(given)
                    continue
                rendered = template.render(given)
                assert rendered.text == expected, name
                check_runs(rendered)
                for start, stop, origin, is_trusted in spans(rendered):
                    assert (origin and not is_trusted) or "ж" not in rendered.text[start:stop].lower(), name
                rendered_count += 1
    assert rendered_count > 6 * len(makers.names()[part::4])


def spans(rendered):
    return zip([0, *rendered.runs[::3]], rendered.runs[::3], rendered.runs[1::3], rendered.runs[2::3], strict=False)
