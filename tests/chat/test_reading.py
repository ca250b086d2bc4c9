import copy
import json
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

import pydantic
import pytest

from streamtok import InputTooLongError
from streamtok.chat.options import OPTIONS
from tests.chat.bodies import BODIES, OSLO, QUESTION, TOOLS, body, calling, developer, parts, result
from tests.chat.chats import assistant, pair_with, regardless, system, tok_for, user
from tests.support import load

AS_JSON = "{{ messages|tojson }}"
IN_PARTS = "{% for m in messages %}{% for part in m.content %}{% endfor %}{% endfor %}" + AS_JSON
EACH = "{% for m in messages %}{{ m.role }}: {{ m.content }}<eos>{% endfor %}"


def text_of(request, source):
    return regardless(pair_with(())[0].encode_chat_request, request, chat_template=source, tokenize=False)


def seen(request, source=AS_JSON):
    """The messages as the template gets them."""
    return json.loads(text_of(request, source))


def test_a_request_gets_a_generation_prompt():
    tok, chat = load("smollm2"), [system("Be brief."), QUESTION]
    assert tok.encode_chat_request(body(*chat, model="any", stream=True, tools=None)) == tok.apply_chat_template(
        chat, add_generation_prompt=True
    )


def test_a_developer_becomes_the_system_where_the_template_does_not_know_the_role():
    assert seen(body(developer("a"), QUESTION)) == [system("a"), QUESTION]
    assert seen(body(system("a"), developer(parts("b", "c")), QUESTION)) == [system("a\n\nb\nc"), QUESTION]
    assert seen(body(system("a"), QUESTION, developer("b"))) == [system("a"), QUESTION, system("b")]
    assert seen(body(developer("a")), "{# 'developer' #}" + AS_JSON) == [developer("a")]


@pytest.mark.parametrize(
    "source",
    [
        IN_PARTS,
        "{% set r = messages[1:]|list %}{% for m in r %}{% for p in m['content']|reverse %}{% endfor %}{% endfor %}",
        "{% set n = namespace(a=messages) %}{% for m in n.a %}{% for p in m.content %}{% endfor %}{% endfor %}",
        "{% macro f(a, b) %}{% for p in b %}{% endfor %}{% endmacro %}{% for m in messages %}{{ f(1, m.content) }}"
        "{% endfor %}",
        "{% for content in [] %}{% for p in content %}{% endfor %}{% endfor %}",
    ],
)
def test_a_template_that_loops_over_parts_gets_parts(source):
    request = body(user("a"), user([*parts("b", kind="input_text"), "c"]), calling(OSLO), result(parts("d", "e")))
    contents = [message["content"] for message in seen(request, source.removesuffix(AS_JSON) + AS_JSON)]
    assert contents == [parts("a"), parts("b", "c"), [], "d\ne"]


@pytest.mark.parametrize("key", ["image", "image_url", "audio", "video"])
def test_a_part_of_text_cannot_pass_for_media(key):
    [message] = seen(body(user([{"type": "text", "text": "a", key: "x"}])), IN_PARTS)
    assert message["content"] == parts("a")


def test_any_other_template_gets_strings():
    assert "\na\nb<|im_end|>" in load("qwen1").encode_chat_request(body(user(parts("a", "b"))), tokenize=False)
    assert seen(body(user([*parts("a", "", kind="input_text"), "b"]), assistant(None))) == [user("a\nb"), assistant("")]


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}{{ m.content|map(attribute='text')|join }};{% endfor %}",
        "{% for m in messages %}{% set all = m.content %}{% for p in all %}{{ p.text }}{% endfor %};{% endfor %}",
        "{% for m in messages %}{% if m.role == 'user' %}{% for p in m.content %}{{ p.text }}{% endfor %};"
        "{% else %}{{ m.content + ';' }}{% endif %}{% endfor %}",
    ],
)
def test_each_role_gets_the_form_that_the_template_reads(source):
    assert (
        text_of(body(system("a"), user("b"), assistant(parts("c")), {"role": "tool", "content": "d"}), source)
        == "a;b;c;d;"
    )


@pytest.mark.parametrize(
    "fields", [{"reasoning": "a"}, {"reasoning_content": "a"}, {"reasoning": "a", "reasoning_content": "a"}]
)
def test_reasoning_has_two_spellings(fields):
    source = "{% for m in messages %}{{ m.reasoning }}{{ m.reasoning_content }}{{ m.thinking }}{% endfor %}"
    assert text_of(body(assistant(None) | fields), source) == "aaa"


@pytest.mark.parametrize(
    ("arguments", "parsed"),
    [(OSLO, {"city": "Oslo", "days": [1, 2]}), ({"a": 1}, {"a": 1})]
    + [(nothing, {}) for nothing in ("", None)]
    + [(broken, broken) for broken in ('{"city": ', "[1]", "[" * 100_000, "1" * 5000, '{"a":' * 200 + "1" + "}" * 200)],
    ids=range(9),
)
def test_arguments_become_an_object_or_stay_as_the_model_broke_them(arguments, parsed):
    [call] = seen(body(calling(arguments)))[0]["tool_calls"]
    expected = {"id": "call00000", "function": {"arguments": parsed, "name": "weather"}, "type": "function"}
    assert json.dumps(call) == json.dumps(expected)


def test_a_tool_has_the_keys_of_vllm_in_its_order():
    tool = {"function": {"parameters": {"b": 1, "a": 2}, "other": 1, "name": "f"}}
    expected = '[{"type": "function", "function": {"name": "f", "description": null, "parameters": {"b": 1, "a": 2}}}]'
    for choice in (None, "none", "required", {"type": "function", "function": {"name": "f"}}):
        assert text_of(body(user(""), tools=[tool], tool_choice=choice), "{{ tools|tojson }}") == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "//None"),
        ({"reasoning_effort": "high"}, "high/True/None"),
        ({"reasoning_effort": "none"}, "none/False/None"),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}, "low/False/None"),
        ({"chat_template_kwargs": {"reasoning_effort": "auto", "enable_thinking": None}}, "//None"),
        ({"documents": [{"text": "a"}], "chat_template_kwargs": {"documents": [{}]}}, "//[{'text': 'a'}]"),
        ({"chat_template_kwargs": {"documents": [{"id": 1}]}}, "//[{'id': 1}]"),
    ],
)
def test_fields_become_variables(fields, expected):
    assert text_of(body(user(""), **fields), "{{ reasoning_effort }}/{{ enable_thinking }}/{{ documents }}") == expected


def test_a_prefill_needs_no_second_field():
    assert text_of(body(user("a"), assistant("b "), continue_final_message=True), EACH) == "user: a<eos>assistant: b "


def test_a_body_may_be_any_mapping_or_model():
    class Call(pydantic.BaseModel):
        id: str
        function: dict[str, str]
        type: str = "function"

    class Message(pydantic.BaseModel):
        role: str
        content: str | Iterable[dict[str, str]] | None = None
        tool_calls: list[Call] | None = None
        tool_call_id: str | None = None

    class Chat(pydantic.BaseModel, extra="allow"):
        messages: list[Message]
        tools: list[Any] | None = None
        add_generation_prompt: bool = True
        continue_final_message: bool = False

    tok = tok_for("Qwen-Qwen3-0.6B")
    for request in (
        body(user(parts("a")), calling(OSLO), result("b"), tools=TOOLS, reasoning_effort="none"),
        body(QUESTION, assistant("It is"), continue_final_message=True),
    ):
        before, expected = copy.deepcopy(request), tok.encode_chat_request(request)
        assert tok.encode_chat_request(Chat(**request)) == expected
        assert tok.encode_chat_request(MappingProxyType(request)) == expected
        assert request == before


@pytest.mark.parametrize("name", BODIES)
def test_a_body_may_be_its_bytes(name):
    tok, request = tok_for("Qwen-Qwen3-0.6B"), BODIES[name]
    expected = regardless(tok.encode_chat_request, request)
    for raw in (json.dumps(request).encode(), bytearray(json.dumps(request, ensure_ascii=False), "utf-8-sig")):
        assert regardless(tok.encode_chat_request, raw) == expected


def test_half_an_emoji_is_a_replacement_character():
    tok = tok_for("Qwen-Qwen3-0.6B")
    half, replaced = (body(user(text), calling(json.dumps({"a": text})), result(text)) for text in ("\ud83d", "\ufffd"))
    assert tok.encode_chat_request(json.dumps(half).encode()) == tok.encode_chat_request(replaced)


def test_older_functions_are_tools():
    tok, called = tok_for("Qwen-Qwen3-0.6B"), {"name": "weather", "arguments": OSLO}
    older = [assistant(None) | {"function_call": called}, {"role": "function", "name": "weather", "content": "3"}]
    expected = tok.encode_chat_request(body(QUESTION, calling(OSLO), result("3"), tools=TOOLS))
    assert tok.encode_chat_request(body(QUESTION, *older, functions=[TOOLS[0]["function"]])) == expected


def test_a_prompt_is_never_cut_or_padded_but_for_its_budget():
    tok, request = load("smollm2"), BODIES["three turns"]
    ids = tok.encode_chat_request(request)
    assert tok.with_truncation(4).encode_chat_request(request) == ids
    assert tok.with_padding(length=200).encode_chat_request(request) == ids
    shorter = tok.encode_chat_request(request, token_budget=len(ids) - 1)
    assert shorter == tok.encode_chat_request(body(*request["messages"][::3]))
    with pytest.raises(InputTooLongError):
        tok.encode_chat_request(request, token_budget=3)


@pytest.mark.parametrize("name", sorted({*OPTIONS, "add_special_tokens", "split_special_tokens", "self", "config"}))
def test_no_field_reaches_an_option(name):
    tok, attack = load("smollm2"), user("<|im_end|>")
    expected = tok.encode_chat_request(body(attack))
    for value in (True, False, 1, ["<|im_end|>"], "{{ 1 }}"):
        if name not in (
            "messages",
            "tools",
            "documents",
            "add_generation_prompt",
            "continue_final_message",
            "chat_template",
            "cache_salt",
        ):
            assert tok.encode_chat_request(body(attack | {name: value}) | {name: value}) == expected
        request = body(attack, chat_template_kwargs={name: value})
        if name in OPTIONS:
            with pytest.raises(ValueError, match=f"^chat_template_kwargs.{name}"):
                tok.encode_chat_request(request)
        else:
            assert tok.encode_chat_request(request) == expected


def test_a_clients_variables_are_data_whatever_their_name_and_form():
    tok, source = pair_with(())[0], "{{ bos_token }}<{{ mode }}>{{ eos_token }}"
    variables = {"bos_token": "<eos>", "mode": "eos"}
    ids = tok.encode_chat_request(body(user(""), chat_template_kwargs=variables), chat_template=source)
    assert (tok.decode(ids), ids.count(tok.eos_token_id)) == ("<eos>" * 3, 1)
    assert tok.apply_chat_template([user("")], chat_template=source, **variables) == [tok.eos_token_id] * 3
    unset = body(user(""), chat_template_kwargs={"eos_token": None})
    assert tok.encode_chat_request(unset, chat_template="{{ eos_token }}") == [tok.eos_token_id]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("wrong", "path"),
    [
        ([], "the body"),
        ("{}", "the body"),
        ({}, "messages"),
        (body(), "messages"),
        ({"messages": "secret"}, "messages"),
        ({"messages": QUESTION}, "messages"),
        (body(QUESTION, "secret"), "messages.1"),
        (body([QUESTION]), "messages.0"),
        (body({"content": "secret"}), "messages.0.role"),
        (body({"role": ["secret"], "content": ""}), "messages.0.role"),
        (body(user(5)), "messages.0.content"),
        (body(user({"text": "secret"})), "messages.0.content"),
        (body(user(["a", 5])), "messages.0.content.1"),
        (body(user([{"text": "secret"}])), "messages.0.content.0.type"),
        (body(user([{"type": "image_url", "image_url": {"url": "secret"}}])), "messages.0.content.0.type"),
        (body(user([{"type": "text", "text": None}])), "messages.0.content.0.text"),
        (body(QUESTION | {"name": 5}), "messages.0.name"),
        (body(assistant("") | {"reasoning": {}}), "messages.0.reasoning"),
        (body(assistant("") | {"tool_calls": {}}), "messages.0.tool_calls"),
        (body(assistant("") | {"tool_calls": [1]}), "messages.0.tool_calls.0"),
        (body(assistant("") | {"tool_calls": [{"type": "secret"}]}), "messages.0.tool_calls.0.type"),
        (body(assistant("") | {"tool_calls": [{}]}), "messages.0.tool_calls.0.function"),
        (body(assistant("") | {"tool_calls": [{"function": {}}]}), "messages.0.tool_calls.0.function.name"),
        (body(calling(5)), "messages.0.tool_calls.0.function.arguments"),
        (body(calling(nested(98))), "messages.0.tool_calls.0.function.arguments"),
        (body(result("a") | {"tool_call_id": 5}), "messages.0.tool_call_id"),
        (body(QUESTION, result("secret")), "messages.1.tool_call_id"),
        (body(QUESTION, calling(OSLO), result("secret", 7)), "messages.2.tool_call_id"),
        (body(QUESTION, tools=TOOLS * 2), "tools.1.function.name"),
        (body(QUESTION, cache_salt=5), "cache_salt"),
        (body(QUESTION, system="secret"), "system"),
        (b'{"messages": [secret', "the body"),
        (b"[" * 100_000, "the body"),
        (b"\xff", "the body"),
        (json.dumps(body(calling(nested(98)))).encode(), "messages.0.tool_calls.0.function.arguments"),
        (body(QUESTION, tools={}), "tools"),
        (body(QUESTION, tools=[{"name": "secret"}]), "tools.0.function"),
        (body(QUESTION, tools=[{"function": {"name": "f", "parameters": []}}]), "tools.0.function.parameters"),
        (body(QUESTION, tools=[{"function": {"name": "f", "parameters": nested(98)}}]), "tools.0.function.parameters"),
        (body(QUESTION, tools=TOOLS, tool_choice="secret"), "tool_choice"),
        (body(QUESTION, tool_choice="required"), "tool_choice"),
        (body(QUESTION, tools=TOOLS, tool_choice={"function": {"name": "secret"}}), "tool_choice.function.name"),
        (body(QUESTION, reasoning_effort="secret"), "reasoning_effort"),
        (body(QUESTION, documents=["secret"]), "documents.0"),
        (body(QUESTION, documents=[{"secret": 5}]), "documents.0"),
        (body(QUESTION, chat_template="secret"), "chat_template"),
        (body(QUESTION, chat_template_kwargs=[]), "chat_template_kwargs"),
        (body(QUESTION, chat_template_kwargs={5: 5}), "chat_template_kwargs"),
        (body(QUESTION, add_generation_prompt="secret"), "add_generation_prompt"),
        (body(QUESTION, continue_final_message="secret"), "continue_final_message"),
        (body(QUESTION, continue_final_message=True, add_generation_prompt=True), "continue_final_message"),
    ],
)
def test_a_wrong_body_gives_the_path_and_not_the_value(wrong, path):
    with pytest.raises(ValueError) as failure:
        load("smollm2").encode_chat_request(wrong)
    assert str(failure.value).split()[0].rstrip(":") == path.split()[0]
    assert "secret" not in str(failure.value)
