"""Tool calls through examples/chat_server.py and the official client, from a model that follows a script."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.chat.speakers import QUESTION, TOOLS, encode, message_of, model, written
from tests.servers import serving

pytestmark = pytest.mark.heavy

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat_server.py"
CALLS = [("get_weather", {"city": "Zürich 🌶", "zip": "8001", "days": 3}), ("find_events", {"city": "Lima"})]


class Scripted:
    config = SimpleNamespace(max_position_embeddings=8192)

    def generate(self, inputs, *, streamer, max_new_tokens, **_):
        self.prompt = inputs[0].tolist()
        streamer.put(inputs)
        for token_id in self.script[:max_new_tokens]:
            streamer.put([token_id])
        streamer.end()


@pytest.fixture(scope="module", params=["json", "tags"])
def served(request):
    from openai import OpenAI

    tok, engine = model(request.param), Scripted()
    with (
        serving(runpy.run_path(str(EXAMPLE))["create_app"](tok, engine, "scripted")) as server,
        OpenAI(base_url=str(server.base_url.join("/v1")), api_key="unused", max_retries=0) as client,
    ):
        yield tok, engine, client.chat.completions


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_gets_calls_and_sends_their_results(served, streamed):
    tok, engine, completions = served

    def ask(messages):
        options = {"model": "scripted", "messages": messages, "tools": TOOLS}
        if not streamed:
            return completions.create(**options).choices[0]
        with completions.stream(**options) as stream:
            return stream.get_final_completion().choices[0]

    reply = written(tok, message_of("One moment.", "Look it up", CALLS))[1]
    engine.script = encode(tok, reply)
    choice = ask(QUESTION)
    message = choice.message
    assert (message.content, message.reasoning_content, choice.finish_reason) == (
        "One moment.",
        "Look it up",
        "tool_calls",
    )
    assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS

    first_prompt, engine.script = engine.prompt, encode(tok, "Sunny.<|over|>")
    results = [{"role": "tool", "tool_call_id": call.id, "content": "dry"} for call in message.tool_calls]
    choice = ask([*QUESTION, message, *results])
    assert (choice.message.content, choice.finish_reason) == ("Sunny.", "stop")
    assert tok.decode(engine.prompt).startswith(tok.decode(first_prompt) + reply)


def test_a_limit_inside_a_call_is_length(served):
    tok, engine, completions = served
    engine.script = encode(tok, written(tok, message_of(calls=CALLS[:1]))[1])
    reply = completions.create(model="scripted", messages=QUESTION, tools=TOOLS, max_tokens=len(engine.script) - 30)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", len(engine.script) - 30)
