"""examples/chat_server.py on the real model, through the official client and a browser."""

import json
import runpy
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.servers import browser_page, launched, serving, wait_until
from tests.support import load

pytestmark = pytest.mark.heavy

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat_server.py"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def server():
    with launched(EXAMPLE, ready="/v1/models") as (_, client):
        yield client


@pytest.fixture(scope="module")
def ask(server):
    from openai import OpenAI

    with OpenAI(base_url=str(server.base_url.join("/v1")), api_key="unused", max_retries=0) as client:
        assert [model.id for model in client.models.list()] == [MODEL]
        defaults = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 24}
        yield lambda **options: client.chat.completions.create(**defaults | options)


@pytest.fixture(scope="module")
def model():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


def test_the_reply_is_that_of_transformers_alone(ask, model):
    from transformers import AutoTokenizer

    oracle = AutoTokenizer.from_pretrained(MODEL)
    inputs = oracle.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=True, return_tensors="pt")
    length = inputs["input_ids"].shape[1]
    ids = model.generate(**inputs, do_sample=False, max_new_tokens=24)[0, length:]
    reply = ask()
    assert reply.choices[0].message.content == oracle.decode(ids, skip_special_tokens=True)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (length, len(ids))
    assert reply.choices[0].finish_reason == ("stop" if ids[-1] == oracle.eos_token_id else "length")


@pytest.mark.parametrize(
    "options",
    [{}, {"stop": ["Pari"]}, {"messages": [{"role": "user", "content": "Repeat: 你好世界 🦜"}]}],
    ids=range(3),
)
def test_the_streamed_text_is_the_whole_reply(ask, options):
    whole = ask(**options)
    *chunks, last = ask(**options, stream=True, stream_options={"include_usage": True})
    assert len(chunks) > 3
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert (chunks[-1].choices[0].finish_reason, last.usage) == (whole.choices[0].finish_reason, whole.usage)


def test_stop_max_tokens_and_temperature(ask):
    (choice,) = ask(stop="Pari").choices
    assert (choice.message.content, choice.finish_reason) == ("The capital of France is ", "stop")
    reply = ask(max_tokens=2)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 2)
    assert len({ask(temperature=2, max_tokens=6).choices[0].message.content for _ in range(3)}) > 1


def test_a_response_format_is_enforced(ask):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Lima"]}}, "required": ["city"]}
    output = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema | {"additionalProperties": False}}}
    assert json.loads(ask(response_format=output).choices[0].message.content) == {"city": "Paris"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"messages": [{"role": "user", "content": "a " * 9000}]}, "> 8191 maximum"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [{"content": "a"}]}, "role"),
        ({"temperature": 3}, "temperature"),
        ({"n": 2}, "one choice"),
    ],
    ids=["too long", "no tokens", "no role", "too hot", "two choices"],
)
def test_a_wrong_request_gets_its_cause(ask, options, cause):
    from openai import BadRequestError

    with pytest.raises(BadRequestError, match=cause):
        ask(**options)


@pytest.mark.parametrize("stream", [True, False])
def test_a_closed_connection_stops_generation(model, stream, monkeypatch):
    steps, ended, generate = [], [], model.generate

    def endless(*arguments, **options):
        try:
            with model.register_forward_hook(lambda *_: steps.append(None)):
                generate(*arguments, **options, min_new_tokens=500)
        finally:
            ended.append(len(steps))

    monkeypatch.setattr(model, "generate", endless)
    app = runpy.run_path(str(EXAMPLE))["create_app"](load("smollm2"), model, MODEL)
    body = json.dumps({"messages": QUESTION, "max_tokens": 500, "temperature": 0, "stream": stream})
    with serving(app) as client:
        with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
            connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            wait_until(lambda: len(steps) >= 3, 120)
        at_closing = len(steps)
        wait_until(lambda: ended, 120)
        assert ended[0] <= at_closing + 5
        monkeypatch.undo()
        assert client.post("/v1/chat/completions", json={"messages": QUESTION, "max_tokens": 1}).is_success


def test_the_page_shows_the_streamed_reply_as_text(server):
    from playwright.sync_api import expect

    question = "<script>window.ran = true</script> What is the capital of France?"

    def greedy(route):
        route.continue_(post_data=route.request.post_data_json | {"temperature": 0, "max_tokens": 12})

    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 12}
    expected = server.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]
    with browser_page() as page:
        page.route("**/completions", greedy)
        page.goto(str(server.base_url))
        page.fill("textarea", question)
        page.click("button")
        expect(page.locator("button")).to_have_text("Send", timeout=120_000)
        assert page.locator("#log p").all_text_contents() == [question, expected]
        assert page.evaluate("window.ran") is None
