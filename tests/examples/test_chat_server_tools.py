"""The official SDKs and two agent frameworks against examples/chat_server.py, whose model follows a script.

The SDKs check every response and every event against their types.
"""

import asyncio
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.chat.apis.exchanges import CALLS, body_of, reply_ids
from tests.chat.speakers import QUESTION, TOOLS, encode, model
from tests.servers import serving

pytestmark = pytest.mark.heavy

EXAMPLE = Path(__file__).parents[2] / "examples" / "chat_server.py"
STRICT = {"api_key": "unused", "max_retries": 0, "_strict_response_validation": True}
STREAMED = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Scripted:
    """Plays one reply for each request, and keeps the prompts."""

    def __init__(self, tok):
        self.tok, self.config = tok, SimpleNamespace(max_position_embeddings=8192, vocab_size=len(tok))

    def play(self, *replies):
        self.replies, self.prompts = list(replies), []

    def play_a_tool_loop(self, calls=CALLS):
        self.asking = reply_ids(self.tok, "One moment.", "Look it up", calls)
        self.play(self.asking, encode(self.tok, "Sunny.<|over|>"))

    def check_the_loop(self):
        first, second = map(self.tok.decode, self.prompts)
        assert second.startswith(first + self.tok.decode(self.asking))
        assert "<|turn|>tool\ndry<|over|>" in second

    def generate(self, inputs, *, streamer, max_new_tokens, **_):
        self.prompts.append(inputs[0].tolist())
        streamer.put(inputs)
        for token_id in self.replies.pop(0)[:max_new_tokens]:
            if token_id is None:
                raise OSError("/secret")
            streamer.put([token_id])


@pytest.fixture(scope="module", params=["json", "tags"])
def engine(request):
    engine = Scripted(model(request.param))
    with serving(runpy.run_path(str(EXAMPLE))["create_app"](engine.tok, engine, "m")) as server:
        engine.url = str(server.base_url)
        yield engine


@pytest.fixture
def openai(engine):
    from openai import OpenAI

    with OpenAI(base_url=f"{engine.url}/v1", **STRICT) as client:
        yield client


@pytest.fixture
def anthropic(engine):
    from anthropic import Anthropic

    with Anthropic(base_url=engine.url, **STRICT) as client:
        yield client


def ask(endpoint, streamed, final, **body):
    if not streamed:
        return endpoint.create(**body)
    with endpoint.stream(**body) as stream:
        return getattr(stream, final)()


@STREAMED
def test_a_tool_loop_in_chat_completions(engine, openai, streamed):
    def choice(messages):
        return ask(openai.chat.completions, streamed, "get_final_completion", **body_of("chat", messages)).choices[0]

    engine.play_a_tool_loop()
    first = choice(QUESTION)
    message = first.message
    assert (message.content, message.reasoning_content, first.finish_reason) == (
        "One moment.",
        "Look it up",
        "tool_calls",
    )
    assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS
    results = [{"role": "tool", "tool_call_id": call.id, "content": "dry"} for call in message.tool_calls]
    last = choice([*QUESTION, message, *results])
    assert (last.message.content, last.finish_reason) == ("Sunny.", "stop")
    engine.check_the_loop()


@STREAMED
def test_a_tool_loop_in_messages(engine, anthropic, streamed):
    body = body_of("messages", max_tokens=1000)
    engine.play_a_tool_loop()
    first = ask(anthropic.messages, streamed, "get_final_message", **body)
    thinking, text, *uses = first.content
    assert (thinking.thinking, text.text, first.stop_reason) == ("Look it up", "One moment.", "tool_use")
    assert [(use.name, use.input) for use in uses] == CALLS
    assert (first.usage.input_tokens, first.usage.output_tokens) == (len(engine.prompts[0]), len(engine.asking) - 1)
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "dry"} for use in uses]
    body["messages"] += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    last = ask(anthropic.messages, streamed, "get_final_message", **body)
    assert ([block.text for block in last.content], last.stop_reason) == (["Sunny."], "end_turn")
    engine.check_the_loop()


@STREAMED
def test_a_tool_loop_in_responses(engine, openai, streamed):
    body = body_of("responses")
    body["tools"].append({"type": "custom", "name": "patch"})
    engine.play_a_tool_loop([*CALLS, ("patch", {"input": "+ a"})])
    first = ask(openai.responses, streamed, "get_final_response", **body)
    reasoning, _, *calls, custom = first.output
    assert (reasoning.content[0].text, first.output_text, custom.input) == ("Look it up", "One moment.", "+ a")
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    results = [{"type": f"{call.type}_output", "call_id": call.call_id, "output": "dry"} for call in [*calls, custom]]
    body["input"] += [*first.output, *results]
    last = ask(openai.responses, streamed, "get_final_response", **body)
    assert (last.output_text, last.status) == ("Sunny.", "completed")
    engine.check_the_loop()


@STREAMED
def test_a_limit_inside_a_call_makes_no_whole_call(engine, openai, anthropic, streamed):
    ids = reply_ids(engine.tok, calls=CALLS[:1])
    limit = len(ids) - 30
    engine.play(ids, ids, ids)
    completion = openai.chat.completions.create(model="m", messages=QUESTION, tools=TOOLS, max_tokens=limit)
    assert (completion.choices[0].finish_reason, completion.usage.completion_tokens) == ("length", limit)
    message = ask(anthropic.messages, streamed, "get_final_message", **body_of("messages", max_tokens=limit))
    assert ([block.type for block in message.content], message.stop_reason) == (["text"], "max_tokens")
    response = openai.responses.create(**body_of("responses", max_output_tokens=limit), stream=streamed)
    response = list(response)[-1].response if streamed else response
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")


def test_errors_reach_the_sdks_as_errors(engine, openai, anthropic):
    from anthropic import APIStatusError
    from openai import APIError, BadRequestError

    failing = [*encode(engine.tok, "Hel"), None]
    engine.play(failing, failing, failing)
    with pytest.raises(APIError, match="failed while"):
        list(openai.chat.completions.create(**body_of("chat"), stream=True))
    with pytest.raises(APIStatusError, match="failed while"):
        list(anthropic.messages.create(**body_of("messages", max_tokens=9), stream=True))
    *_, error, failed = openai.responses.create(**body_of("responses"), stream=True)
    assert (error.type, failed.response.error.message) == ("error", error.message)
    with pytest.raises(BadRequestError) as refusal:
        openai.responses.create(model="m", input="a " * 9000)
    assert (refusal.value.code, refusal.value.param) == ("context_length_exceeded", "input")
    with pytest.raises(APIStatusError, match="hosted tool"):
        anthropic.messages.create(**body_of("messages", max_tokens=9), extra_body={"container": "c"})


def get_weather(city: str) -> str:
    """Gives the weather."""
    return "dry" if city == "Lima" else "unknown"


@STREAMED
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_openai_agents_sdk_goes_round_a_tool_loop(engine, api, streamed):
    import agents
    from openai import AsyncOpenAI

    agents.set_trace_processors([])
    agents.set_tracing_disabled(True)

    async def run():
        async with AsyncOpenAI(base_url=f"{engine.url}/v1", **STRICT) as client:
            kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
            tools = [agents.function_tool(get_weather)]
            agent = agents.Agent("a", instructions="Be brief.", tools=tools, model=kind("m", client))
            if not streamed:
                return (await agents.Runner.run(agent, "Weather?")).final_output
            result = agents.Runner.run_streamed(agent, "Weather?")
            async for _ in result.stream_events():
                pass
            return result.final_output

    engine.play_a_tool_loop([("get_weather", {"city": "Lima"})])
    if api == "chat":  # It sends `reasoning_content` back only to models that it knows by name.
        engine.asking = engine.replies[0] = reply_ids(
            engine.tok, "One moment.", "", [("get_weather", {"city": "Lima"})]
        )
    assert asyncio.run(run()) == "Sunny."
    engine.check_the_loop()


@STREAMED
@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
def test_pydantic_ai_goes_round_a_tool_loop(engine, api, streamed):
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ignore(context, events):
        async for _ in events:
            pass

    async def run():
        if api == "messages":
            client = AsyncAnthropic(base_url=engine.url, **STRICT)
            served = AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client))
        else:
            client = AsyncOpenAI(base_url=f"{engine.url}/v1", **STRICT)
            kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
            served = kind("m", provider=OpenAIProvider(openai_client=client))
        agent = Agent(served, instructions="Be brief.", tools=[get_weather], model_settings={"max_tokens": 1000})
        async with client:
            return (await agent.run("Weather?", event_stream_handler=ignore if streamed else None)).output

    engine.play_a_tool_loop([("get_weather", {"city": "Lima"})])
    assert asyncio.run(run()) == "Sunny."
    engine.check_the_loop()
