"""The routes that count a request's tokens, as the official SDKs of Anthropic and OpenAI call them."""

import copy

import pytest

from streamtok.server import create_app
from tests.server.test_streaming import TOOL_TEMPLATE
from tests.servers import serving
from tests.support import load, reference

pytestmark = pytest.mark.heavy
each_length = pytest.mark.parametrize(
    "question", ["Hi", "Hi " * 20_000, "Hi " * 50_000], ids=["short", "pooled", "long"]
)
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.fixture(scope="module")
def server():
    tok = copy.copy(load("qwen2"))
    tok.chat_template = TOOL_TEMPLATE
    with serving(create_app(tok, workers=1, api_key="secret", max_body_bytes=2**20)) as client:
        client.headers["authorization"] = "Bearer secret"
        yield client


@pytest.fixture
def claude(server):
    import anthropic

    with anthropic.Anthropic(base_url=str(server.base_url), api_key="secret", max_retries=0) as client:
        yield client


@pytest.fixture
def gpt(server):
    import openai

    with openai.OpenAI(base_url=str(server.base_url.join("/v1")), api_key="secret", max_retries=0) as client:
        yield client


@each_length
def test_both_apis_count_the_prompt(claude, gpt, question):
    prompt = f"<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    expected, messages = len(reference("qwen2").encode(prompt).ids), [{"role": "user", "content": question}]
    for api in (claude.messages, claude.beta.messages):
        assert api.count_tokens(model="any", system="Be brief.", messages=messages).input_tokens == expected
    for given in (question, messages):
        count = gpt.responses.input_tokens.count(model="any", instructions="Be brief.", input=given)
        assert (count.object, count.input_tokens) == ("response.input_tokens", expected)


def test_tools_and_their_calls_count_as_in_a_chat(server, claude, gpt):
    ask, function = (
        {"role": "user", "content": "Weather?"},
        {"name": "f", "description": "Tells.", "parameters": SCHEMA},
    )
    call = {"name": "f", "arguments": '{"city": "Oslo"}'}
    chat = [
        ask,
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "a", "content": "Rain."},
    ]
    body = {"messages": chat, "tools": [{"type": "function", "function": function}]}
    expected = server.post("/tokenize", json=body).json()["count"]
    messages = [
        ask,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {"city": "Oslo"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Rain."}]},
    ]
    tools = [{"name": "f", "description": "Tells.", "input_schema": SCHEMA}]
    assert claude.messages.count_tokens(model="any", messages=messages, tools=tools).input_tokens == expected
    items = [
        ask,
        {"type": "function_call", "call_id": "a", **call},
        {"type": "function_call_output", "call_id": "a", "output": "Rain."},
    ]
    count = gpt.responses.input_tokens.count(input=items, tools=[{"type": "function", **function}])
    assert count.input_tokens == expected


@each_length
def test_a_wrong_body_gets_the_error_of_its_api(claude, gpt, question):
    import anthropic
    import openai

    with pytest.raises(anthropic.BadRequestError, match=r"messages\.1\.content") as caught:
        claude.messages.count_tokens(
            model="any", messages=[{"role": "user", "content": text} for text in (question, 5)]
        )
    assert (caught.value.body["type"], caught.value.body["error"]["type"]) == ("error", "invalid_request_error")
    with pytest.raises(openai.BadRequestError) as caught:
        gpt.responses.input_tokens.count(input=question, previous_response_id="resp_1")
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", "previous_response_id")


@pytest.mark.parametrize(
    ("key", "messages", "status", "kind"),
    [
        ("wrong", [{"role": "user", "content": "Hi"}], 401, "authentication_error"),
        ("secret", [{"role": "user", "content": "a" * 2**20}], 413, "request_too_large"),
        ("secret", [{"role": "user", "content": "a"}] * 10_001, 400, "invalid_request_error"),
    ],
    ids=["key", "size", "messages"],
)
def test_the_key_and_the_limits_hold(claude, gpt, key, messages, status, kind):
    import anthropic
    import openai

    with pytest.raises(anthropic.APIStatusError) as caught:
        claude.with_options(api_key=key).messages.count_tokens(model="any", messages=messages)
    assert (caught.value.status_code, caught.value.body["error"]["type"]) == (status, kind)
    with pytest.raises(openai.APIStatusError) as caught:
        gpt.with_options(api_key=key).responses.input_tokens.count(input=messages)
    assert (caught.value.status_code, caught.value.type) == (status, "invalid_request_error")
