"""No small chat is dear: not to the event loop, not to the workers, and not to other requests."""

import copy
import json
import os
import signal
import threading

import anyio
import pytest

from streamtok import AsyncTokenizer, ChatTemplateError, InputTooLongError, Tokenizer
from streamtok.chat.learn.prober import Prober
from streamtok.errors import RequestError
from streamtok.pool.queues import Job, JobQueue
from streamtok.pool.stats import Counters
from tests.chat.makers import tok_for
from tests.pool.harness import on_loops, outcome, signal_workers, until

TOK = Tokenizer.builtin()
LONG = "Some words to encode. " * 2_500
# The number in a message says how hard this template works on it, and how much it writes.
DEAR = (
    "{% for message in messages %}{% set n = message.content.split()[0] | int %}"
    "{% for _ in range(n if 'work' in message.content else 0) %}{% for _ in range(n) %}{{ '' }}{% endfor %}{% endfor %}"
    "{% for _ in range(n if 'write' in message.content else 0) %}{{ message.content * 100 }}{% endfor %}"
    "{{ message.content }}{% endfor %}"
)


def body(content: str, **fields) -> bytes:
    return json.dumps({"messages": [{"role": "user", "content": content}], **fields}).encode()


def call_and_result(name: str, call_id: str) -> list[dict]:
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": "ok"}]


def echoed_name(results: int) -> bytes:
    """The template of gpt-oss writes a call's name again with each of its results."""
    call, result = call_and_result("f" * 60_000, "a")
    return body("", messages=[{"role": "user", "content": "Hi"}, call, *[result] * results])


def with_template(source: str) -> Tokenizer:
    tok = copy.copy(TOK)
    tok.chat_template = source
    return tok


def places(pool) -> tuple[int, int]:
    return pool.stats().in_place, pool.stats().in_workers


@on_loops("asyncio", "trio")
async def test_a_short_body_stays_on_the_loop_and_a_long_one_is_read_in_a_worker(monkeypatch):
    bodies = body("Hello " * 1000), body(LONG)
    expected = list(map(TOK.encode_chat_request, bodies))
    async with AsyncTokenizer(TOK, workers=1) as pool:
        assert (await pool.encode_chat_request(bodies[0]), places(pool)) == (expected[0], (1, 0))
        monkeypatch.delattr("streamtok.chat.json_values._decode")
        assert (await pool.encode_chat_request(bodies[1]), places(pool)) == (expected[1], (1, 1))


@on_loops("asyncio")
async def test_bytes_count_as_pending_but_only_their_characters_against_the_limit():
    escaped = body("根" * 20_000)
    async with AsyncTokenizer(TOK, workers=1, max_input_chars=30_000) as pool, anyio.create_task_group() as tasks:
        tasks.start_soon(pool.encode_chat_request, escaped)
        signal_workers(pool, signal.SIGSTOP)
        await until(lambda: pool.stats().pending)
        assert pool.stats().pending_chars == len(escaped) > 120_000
        signal_workers(pool, signal.SIGCONT)


@pytest.mark.parametrize("content", ["600 work", "3000 work", "90 write"])
@on_loops("asyncio")
async def test_a_short_body_that_proves_dear_moves_to_a_worker(content):
    tok = with_template(DEAR)
    async with AsyncTokenizer(tok, workers=1) as pool:
        assert await pool.encode_chat_request(body(content)) == tok.encode_chat_request(body(content))
        assert (*places(pool), pool.stats().restarts) == (0, 1, 0)


@on_loops("asyncio")
async def test_huge_integers_count_by_their_digits():
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"enum": [10**4299] * 70}}}]
    tok, messages = (
        with_template("{{ tools[0].function.name }}{{ messages[0].content }}"),
        [{"role": "user", "content": "Hi"}],
    )
    async with AsyncTokenizer(tok, workers=1) as pool:
        await pool.apply_chat_template(messages, tools=tools)
        assert places(pool) == (0, 1)


@on_loops("asyncio")
async def test_nothing_is_learned_on_the_loop(monkeypatch):
    threads, render = [], Prober.render
    monkeypatch.setattr(Prober, "render", lambda *args: (render(*args), threads.append(threading.current_thread()))[0])
    roles = ["system", "user", "developer", "user", "user"]
    async with AsyncTokenizer(with_template(TOK.chat_template + "{# Nothing is known yet. #}"), workers=1) as pool:
        await pool.encode_chat_request(body("Hi"))
        threads.clear()
        await pool.encode_chat_request({"messages": [{"role": role, "content": "Hi"} for role in roles]})
        assert places(pool) == (2, 0)
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("padding", ["", LONG], ids=["short", "long"])
@on_loops("asyncio")
async def test_a_prompt_is_refused_at_the_limit_while_it_renders(padding):
    async with AsyncTokenizer(with_template(DEAR), workers=1, max_input_chars=200_000) as pool:
        with pytest.raises(InputTooLongError, match="200,000"):
            await pool.encode_chat_request(body(f"90000 write {padding}"))
        assert pool.stats().restarts == 0


@on_loops("asyncio")
async def test_a_name_that_gpt_oss_repeats_is_refused_at_the_limit():
    async with AsyncTokenizer(tok_for("gptoss"), workers=1, max_input_chars=200_000) as pool:
        with pytest.raises(InputTooLongError, match="200,000"):
            await pool.encode_chat_request(echoed_name(1000))


@on_loops("asyncio")
async def test_thousands_of_calls_under_gemma_4_cost_no_worker():
    turns = [message for number in range(3000) for message in call_and_result("f", f"call{number}")]
    async with AsyncTokenizer(tok_for("gemma4_v10"), workers=1) as pool:
        result = await outcome(pool.encode_chat_request, body("", messages=[{"role": "user", "content": "Hi"}, *turns]))
        assert pool.stats().restarts == 0
    if isinstance(result, list):  # A fast machine finishes within the template's two seconds.
        assert pool.tokenizer.decode(result).count("response:f") == 3000
    else:
        assert (issubclass(result[0], ChatTemplateError), "too long" in result[1]) == (True, True)


@on_loops("asyncio")
async def test_a_result_that_names_a_far_call_is_not_extended_on_the_loop():
    tok = tok_for("CohereForAI-c4ai-command-r7b-12-2024-tool_use")
    prompt, results = tok.encode_chat_request(body("Hi")), [{"role": "tool", "tool_call_id": "a", "content": "ok"}]
    async with AsyncTokenizer(tok, workers=1) as pool:
        for number, in_workers in (("1", 0), ("99", 1)):
            reply = tok.encode(f'"tool_call_id": "{number}"')
            assert await pool.extend_chat(prompt, reply, results) == tok.extend_chat(prompt, reply, results)
            assert pool.stats().in_workers == in_workers


@on_loops("asyncio")
async def test_huge_integers_are_not_written_on_the_loop():
    call, result = call_and_result("f", "a")
    call["tool_calls"][0]["function"]["arguments"] = {"a": [10**4299] * 70}
    tok, request = tok_for("qwen3"), body("", messages=[{"role": "user", "content": "Hi"}, call, result])
    async with AsyncTokenizer(tok, workers=1) as pool:
        assert await pool.encode_chat_request(request) == tok.encode_chat_request(request)
        assert pool.stats().in_workers == 1


@on_loops("asyncio")
async def test_a_template_that_runs_too_long_is_one_error_and_others_pass_it():
    finished = []

    async def run(call, argument):
        finished.append(await outcome(call, argument))

    async with AsyncTokenizer(with_template(DEAR), workers=2) as pool:
        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(run, pool.encode_chat_request, body("90000 work"))
            await until(
                lambda: any(
                    job.slow for link in pool._scheduler.supervisor.links for jobs in link.messages for job in jobs
                )
            )
            await run(pool.count_tokens, LONG)
        assert pool.stats().restarts == 0
    assert finished[0] == TOK.count_tokens(LONG)
    assert [issubclass(kind, ChatTemplateError) and "too long" in message for kind, message in finished[1:]] == [
        True
    ] * 2


def test_a_lone_worker_gives_other_jobs_as_long_as_a_slow_one_took(monkeypatch):
    now = 100.0
    monkeypatch.setattr("time.perf_counter", lambda: now)
    queue, (first, second, other) = JobQueue(Counters(), workers=1), (Job([], 1) for _ in range(3))
    first.slow = second.slow = True
    queue.put(first), queue.put(second)
    assert queue.take(idle=True) == [first]
    now = 102.0
    queue.release(first)
    for now in (102.0, 103.9):  # noqa: B007
        queue.put(other)
        assert queue.take(idle=True) == [other]
    queue.put(other)
    now = 104.1
    assert queue.take(idle=True) == [second]


@pytest.mark.parametrize("api", ["chat", "messages"])
@on_loops("asyncio")
async def test_a_request_error_is_the_same_from_a_worker(api):
    wrong = json.dumps({"messages": [{"role": "user", "content": LONG}, {"role": "user", "content": 5}]}).encode()
    with pytest.raises(RequestError) as expected:
        TOK.prepare_request(wrong, api=api)
    async with AsyncTokenizer(TOK, workers=1) as pool:
        with pytest.raises(RequestError) as caught:
            await pool.prepare_request(wrong, api=api)
    assert (str(caught.value), vars(caught.value)) == (str(expected.value), vars(expected.value))
    assert (caught.value.param, "error" in caught.value.body) == ("messages.1.content", True)


@on_loops("asyncio")
async def test_turns_that_come_one_at_a_time_go_to_the_worker_that_has_their_cache():
    async with AsyncTokenizer(TOK, workers=2) as pool:
        other = pool._scheduler.supervisor.links[1].process.pid
        os.kill(other, signal.SIGSTOP)
        for turn in range(4):
            await pool.encode_chat_request(body(f"{LONG} {turn}", cache_salt="a"))
        assert (*places(pool), pool.stats().restarts) == (0, 4, 0)
