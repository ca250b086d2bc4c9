"""examples/vllm_frontend.py in front of the real vLLM, which runs a small model under Qwen 2.5's template."""

import copy
import json
import runpy
from pathlib import Path

import pytest

from tests.chat.apis.exchanges import APIS, body_of, said
from tests.chat.makers import source
from tests.servers import serving
from tests.support import load
from tests.vllm_cpu.host import vllm_server

pytestmark = pytest.mark.heavy

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "vllm_frontend.py"))
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
FIELDS = {"city": {"type": "string", "enum": ["Paris", "Lima"]}, "metric": {"type": "boolean"}}
PARAMETERS = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "description": "Weather.", "parameters": PARAMETERS}}]


@pytest.fixture(scope="module")
def server():
    tok = copy.copy(load("smollm2"))
    tok.chat_template = source("qwen2_5")
    with (
        vllm_server("--enable-scale-out", "--enable-prompt-tokens-details") as vllm,
        serving(EXAMPLE["create_app"](tok, str(vllm.base_url))) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def completions(server):
    from openai import OpenAI

    url = str(server.base_url.join("/v1"))
    with OpenAI(base_url=url, api_key="unused", max_retries=0, _strict_response_validation=True) as client:
        yield client.chat.completions


@pytest.mark.parametrize("api", APIS)
def test_a_call_is_forced_from_a_model_that_would_not_make_one(server, api):
    limit = {"max_output_tokens" if api == "responses" else "max_tokens": 64}
    forced = {"tool_choice": "required", "parallel_tool_calls": False}
    if api == "messages":
        forced = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
    if api == "chat":
        free = server.post(EXAMPLE["APIS"][api], json=body_of(api, QUESTION, TOOLS, max_tokens=12))
        assert said(api, free.json())[2] == []
    answer = server.post(EXAMPLE["APIS"][api], json=body_of(api, QUESTION, TOOLS, **limit, **forced))
    ((_, name, arguments),) = said(api, answer.json())[2]
    city, metric = json.loads(arguments).values()
    assert (name, city in FIELDS["city"]["enum"], type(metric)) == ("get_weather", True, bool)


def test_choices_logprobs_and_cached_tokens_are_the_same_streamed_and_not(completions):
    body = body_of("chat", QUESTION, None, n=2, logprobs=True, top_logprobs=2, max_tokens=6)
    whole = completions.create(**body)
    with completions.stream(**body, stream_options={"include_usage": True}) as stream:
        streamed = stream.until_done().current_completion_snapshot
    assert (len(whole.choices), whole.usage.completion_tokens) == (2, 12)
    assert streamed.usage.prompt_tokens_details.cached_tokens > 0
    for one, other in zip(whole.choices, streamed.choices, strict=True):
        assert "".join(entry.token for entry in one.logprobs.content) == one.message.content == other.message.content
        assert [len(entry.top_logprobs) for entry in other.logprobs.content] == [2] * 6


def test_a_stop_string_and_a_wrong_temperature(completions):
    from openai import BadRequestError

    (choice,) = completions.create(**body_of("chat", QUESTION, None, stop="Pari")).choices
    assert (choice.message.content, choice.finish_reason) == ("The capital of France is ", "stop")
    with pytest.raises(BadRequestError, match="sampling"):
        completions.create(**body_of("chat", QUESTION, None, temperature=-1))
