"""What becomes of each API's body."""

import json
import pickle
import random

import pytest

from streamtok import RequestError
from tests.chat.apis.exchanges import (
    APIS,
    CALLS,
    body_of,
    check_damaged_body,
    conversation,
    next_body,
    reply_ids,
    respond,
)
from tests.chat.makers import tok_for
from tests.chat.speakers import TOOLS, encode, model, speaking

USER = {"role": "user", "content": "Weather?"}
SWITCHES = speaking("{{ messages[-1].content }} {{ enable_thinking }} {{ reasoning_effort }} {{ tone }}")
IMAGES = speaking(
    "{% for m in messages %}<|turn|>{% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% elif part.type == 'image' %}<|image|>"
    "{% elif part.type == 'audio' %}<|audio|><|audio|>{% endif %}{% endfor %}{% endfor %}"
)
URL = "data:image/png;base64," + "A" * 100_000
DANGLING = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}
IMAGE = {
    "chat": {"type": "image_url", "image_url": {"url": URL}},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": URL[22:]}},
    "responses": {"type": "input_image", "image_url": URL, "detail": "auto"},
}


def prompt(api, body, tok=None):
    tok = tok or model("json")
    return tok.decode(tok.prepare_request(json.dumps(body).encode(), api=api).prompt_ids)


def with_parts(api, *parts):
    kind = "input_text" if api == "responses" else "text"
    content = [{"type": kind, "text": part} if isinstance(part, str) else part for part in parts]
    return {"input" if api == "responses" else "messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "llama3_1", "glm4moe", "gemma4"])
def test_one_conversation_gives_the_same_ids_through_each_api(name):
    tok, rng = tok_for(name), random.Random(name)
    for _ in range(25):
        messages = conversation(rng)
        expected = tok.encode_chat_request(body_of("chat", messages))
        for api in APIS:
            assert tok.prepare_request(body_of(api, messages), api=api).prompt_ids == expected, (api, messages)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("kind", ["json", "named", "tags", "python", "headers"])
def test_an_output_that_is_sent_back_gives_the_prompt_of_the_next_turn(api, kind):
    tok, rng = model(kind), random.Random(kind)
    tools = None if kind == "headers" else TOOLS  # That template has no place for them.
    for _ in range(8):
        calls = rng.sample(CALLS, rng.randrange(3)) if tools else []
        ids = reply_ids(tok, "" if calls and kind == "python" else "So\n é.", rng.choice(("", 'Hm "x"')), calls)
        body = body_of(api, conversation(rng) if tools else [USER], tools)
        request = tok.prepare_request(body, api=api)
        response = respond(request, ids, (1, 3))[1]
        following = tok.prepare_request(next_body(api, body, response), api=api).prompt_ids
        assert tok.decode(following).startswith(tok.decode(request.prompt_ids + ids))


def test_a_strict_tool_gives_the_same_prompt_and_tag_through_each_api():
    bodies = {api: body_of(api, tools=[{"function": dict(TOOLS[0]["function"])}]) for api in APIS}
    for body in bodies.values():
        body["tools"][0].get("function", body["tools"][0])["strict"] = True
    chat, *others = (model("json").prepare_request(body, api=api) for api, body in bodies.items())
    assert chat.structural_tag() is not None
    assert all((one.prompt_ids, one.structural_tag()) == (chat.prompt_ids, chat.structural_tag()) for one in others)


def test_what_claude_code_sends():
    ephemeral = {"cache_control": {"type": "ephemeral"}}
    use = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "is_error": True}
    body = {
        "model": "claude",
        "max_tokens": 32000,
        "metadata": {"user_id": "u"},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1;"},
            {"type": "text", "text": "Be brief.", **ephemeral},
            {"type": "text", "text": "Use tools."},
        ],
        "tools": [{"name": "Bash", "input_schema": {"type": "object"}, "eager_input_streaming": True, **ephemeral}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "List \ud83d"}]},
            {"role": "system", "content": "Skills: none"},
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "opaque"}, use]},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Go"},
                    {**result, "content": [{"type": "text", "text": "denied"}]},
                ],
            },
        ],
    }
    turns = prompt("messages", body).split("<|over|>\n")
    assert turns[1:] == [
        "<|turn|>system\nBe brief.\nUse tools.",
        "<|turn|>user\nList \ufffd",
        "<|turn|>system\nSkills: none",
        '<|turn|>assistant\n<tool_call>\n{"name": "Bash", "arguments": {"command": "ls"}}\n</tool_call>',
        "<|turn|>tool\nError: denied",
        "<|turn|>user\nGo",
        "<|turn|>assistant\n",
    ]


def test_what_codex_sends():
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin"'}
    member = {"type": "function", "name": "find", "description": "Finds.", "parameters": {"type": "object"}}
    body = {
        "instructions": "Be brief.",
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "k",
        "client_metadata": {"a": "b"},
        "reasoning": {"summary": "auto"},
        "text": {"verbosity": "low"},
        "tool_choice": "auto",
        "tools": [
            {"type": "custom", "name": "apply_patch", "format": grammar},
            {"type": "namespace", "name": "mcp__docs", "description": "The docs.", "tools": [member]},
        ],
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Fix"}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "content": None},
            {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "So"}],
                "phase": "commentary",
            },
            {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "+x"},
            {"type": "function_call", "call_id": "b", "namespace": "mcp__docs", "name": "find", "arguments": "{}"},
            {"type": "custom_tool_call_output", "call_id": "a", "output": "done"},
            {"type": "function_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "found"}]},
        ],
    }
    tools, *turns = prompt("responses", body).split("<|over|>\n")
    assert all(text in tools for text in ("*** Begin", '"mcp__docs__find"', "The docs.\\nFinds."))
    assert turns == [
        "<|turn|>system\nBe brief.",
        "<|turn|>user\nFix",
        "<|turn|>assistant\n<think>\nHm\n</think>\n\nSo\n"
        '<tool_call>\n{"name": "apply_patch", "arguments": {"input": "+x"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "mcp__docs__find", "arguments": {}}\n</tool_call>',
        "<|turn|>tool\ndone",
        "<|turn|>tool\nfound",
        "<|turn|>assistant\n",
    ]


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_content_on_both_sides_of_a_call_is_joined_as_in_a_chat_completion(api):
    tok = model("json")
    ids = reply_ids(tok, "Before", "Hm", CALLS[1:])[:-2] + encode(tok, "after<|over|>")

    def following(api):
        response = respond(tok.prepare_request(body_of(api), api=api), ids)[1]
        return prompt(api, next_body(api, body_of(api), response))

    assert "Beforeafter" in following("chat") == following(api)


def test_the_items_of_one_reply_each_have_their_own_span():
    tok, call = model("json"), {"id": "a", "function": {"name": "find_events", "arguments": '{"city": "Lima"}'}}
    reply = {"role": "assistant", "content": "So", "reasoning_content": "Hm", "tool_calls": [call]}
    body = body_of("responses", [USER, reply, {"role": "tool", "tool_call_id": "a", "content": "dry"}])
    request = tok.prepare_request(body, api="responses")
    texts = [tok.decode(request.prompt_ids[start:stop]) for start, stop in request.message_spans]
    assert texts == ["Weather?", "Hm", "So", 'find_events", "arguments": {"city": "Lima"}', "dry"]


def test_a_document_and_a_search_result_are_text():
    document = {"type": "document", "title": "T", "source": {"type": "text", "media_type": "text/plain", "data": "D"}}
    found = {"type": "search_result", "title": "U", "source": "S", "content": [{"type": "text", "text": "F"}]}
    assert "user\nT\nD\nU\nS\nF<|over|>" in prompt("messages", with_parts("messages", document, found))


@pytest.mark.parametrize(
    ("content", "end"),
    [("It is", "It is"), ([{"type": "thinking", "thinking": "Hm", "signature": ""}], "<think>\nHm"), ("", "")],
)
def test_an_assistants_last_message_is_a_prefill_in_messages(content, end):
    text = prompt("messages", {"messages": [USER, {"role": "assistant", "content": content}]})
    assert text == f"<|turn|>user\nWeather?<|over|>\n<|turn|>assistant\n{end}"


@pytest.mark.parametrize(
    ("api", "fields", "expected"),
    [
        ("messages", {}, ""),
        ("messages", {"thinking": {"type": "disabled"}}, "False"),
        ("messages", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "True"),
        ("messages", {"output_config": {"effort": "low"}}, "True low"),
        ("messages", {"chat_template_kwargs": {"tone": "dry"}}, "dry"),
        ("responses", {"reasoning": {"effort": "high"}}, "True high"),
        ("responses", {"chat_template_kwargs": {"tone": "dry"}}, "dry"),
    ],
)
def test_switches_reach_the_template(api, fields, expected):
    assert prompt(api, body_of(api, tools=None, **fields), SWITCHES).removeprefix("Weather?").strip() == expected


@pytest.mark.parametrize("api", APIS)
def test_the_template_writes_the_placeholder_of_an_image_and_a_typed_one_stays_text(api):
    body = with_parts(api, "a<|image|>", IMAGE[api], "b", other := {**IMAGE[api], "other": 1})
    request = IMAGES.prepare_request(json.dumps(body).encode(), api=api, allow_media=True)
    places = [at for at, token_id in enumerate(request.prompt_ids) if token_id == IMAGES.get_vocab()["<|image|>"]]
    assert request.media == [(part, at, at + 1) for part, at in zip((IMAGE[api], other), places, strict=True)]
    assert IMAGES.decode(request.prompt_ids) == "<|turn|>a<|image|><|image|>b<|image|>"
    with pytest.raises(RequestError, match="allow_media") as refusal:
        IMAGES.prepare_request(body, api=api)
    assert refusal.value.param.endswith(".0.content.1.type")


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_sound_has_all_the_ids_of_its_placeholder(api):
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    assert IMAGES.prepare_request(with_parts(api, sound), api=api, allow_media=True).media == [(sound, 1, 3)]


@pytest.mark.parametrize("api", APIS)
def test_each_message_of_the_body_has_the_span_of_its_data(api):
    tok = model("json")
    messages = [{"role": "system", "content": "Be brief."}, USER, {"role": "assistant", "content": "Dry."}, USER]
    request = tok.prepare_request(body_of(api, messages), api=api)
    texts = [tok.decode(request.prompt_ids[start:stop]) for start, stop in request.message_spans]
    assert texts == [message["content"] for message in messages[api != "chat" :]]


@pytest.mark.parametrize(
    ("api", "fields", "param", "reason"),
    [
        ("chat", {"max_tokens": 0}, "max_tokens", ">= 1"),
        ("chat", {"max_completion_tokens": "9"}, "max_completion_tokens", "int"),
        ("chat", {"model": "m" * 1025}, "model", "1024"),
        ("chat", {"n": 129}, "n", "128"),
        ("chat", {"stream": "yes"}, "stream", "bool"),
        ("chat", {"stop": ["a", ""]}, "stop.1", "length"),
        ("chat", {"stop": ["a"] * 65}, "stop", "64"),
        ("chat", {"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
        ("chat", {"logprobs": True, "top_logprobs": 21}, "top_logprobs", "20"),
        ("chat", {"response_format": {"type": "json_schema"}}, "response_format.json_schema", "missing"),
        ("chat", {"response_format": {"type": "yaml"}}, "response_format.type", "yaml"),
        ("chat", {"modalities": ["text", "audio"]}, "modalities", "only in text"),
        ("chat", {"web_search_options": {}}, "web_search_options", "hosted tool"),
        ("messages", {"messages": []}, "messages", "empty"),
        ("messages", {"messages": [{"role": "Secret", "content": ""}]}, "messages.0.role", "none of the values"),
        ("messages", {"messages": [{"role": "user"}]}, "messages.0.content", "missing"),
        ("messages", with_parts("messages", {"type": "thinking", "thinking": ""}), "messages.0.content.0.type", "role"),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "w"}]}, "tools.0.type", "hosted tool"),
        ("messages", {"mcp_servers": [{"url": "x"}]}, "mcp_servers", "hosted tool"),
        ("messages", {"tool_choice": {"type": "tool", "name": "Secret"}}, "tool_choice.name", "not the name"),
        ("messages", {"tools": [], "tool_choice": {"type": "any"}}, "tool_choice", "no tools"),
        (
            "messages",
            {"context_management": {"edits": [{"type": "compact"}]}},
            "context_management.edits.0.type",
            "state",
        ),
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id", "state"),
        ("responses", {"conversation": {"id": "c"}}, "conversation", "state"),
        ("responses", {"background": True}, "background", "state"),
        ("responses", {"input": [{"id": "msg_1"}]}, "input.0.type", "item_reference .* state"),
        ("responses", {"input": [{"type": "function_call_output", "output": ""}]}, "input.0.call_id", "no call"),
        ("responses", {"tools": [{"type": "custom", "name": "a"}] * 2}, "tools.1.name", "earlier tool"),
        ("responses", {"input": []}, "input", "empty"),
        ("chat", {"system": "Secret"}, "system", "Messages"),
        ("chat", {"stream": "\ud83d"}, "stream", "bool"),
        ("chat", {"function_call": {"name": "Secret"}}, "function_call.name", "not the name"),
        (
            "chat",
            {"functions": [{"name": "f", "parameters": DANGLING}], "function_call": {"name": "f"}},
            "functions.0.parameters",
            "^functions.0",
        ),
        ("messages", {"output_format": {"type": "json_schema", "schema": DANGLING}}, "output_format", "^output_format"),
        (
            "messages",
            with_parts("messages", {"type": "document", "source": {"type": "text", "text": "Secret"}}),
            "messages.0.content.0.source.data",
            "missing",
        ),
        (
            "messages",
            with_parts("messages", {"type": "document", "source": {"type": "content"}}),
            "messages.0.content.0.source.content",
            "missing",
        ),
        (
            "responses",
            {"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "a"}] * 2}]},
            "tools.0.tools.1.name",
            "earlier tool",
        ),
        (
            "responses",
            {
                "input": [
                    {"role": "user", "content": "Hi"},
                    {"type": "additional_tools", "tools": [{"type": "custom", "name": "get_weather"}]},
                ]
            },
            "input.1.tools.0.name",
            "earlier tool",
        ),
        ("responses", {"tools": [{"type": "web_search"}]}, "tools.0.type", "web_search .* hosted tool"),
        ("responses", {"tool_choice": {"type": "function", "name": "Secret"}}, "tool_choice.name", "not the name"),
        ("responses", {"reasoning": {"effort": "Secret"}}, "reasoning.effort", "one of"),
        ("responses", {"text": {"format": {"type": "json_schema"}}}, "text.format.schema", "missing"),
        ("responses", {"chat_template": "Secret"}, "chat_template", "refused"),
    ],
)
def test_a_wrong_field_is_named_in_the_error_of_its_api(api, fields, param, reason):
    with pytest.raises(RequestError, match=reason) as refusal:
        model("json").prepare_request(body_of(api) | fields, api=api)
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.status, error.param) == (400, param)
    assert "Secret" not in str(error)
    inner = {"type": "invalid_request_error", "message": str(error)}
    openai = {"error": {**inner, "param": param, "code": None}}
    assert error.body == ({"type": "error", "error": inner} if api == "messages" else openai)


@pytest.mark.parametrize("api", APIS)
def test_a_damaged_body_is_refused_or_answered(api):
    rng = random.Random(api)
    for _ in range(300):
        check_damaged_body(model("json"), api, rng)
