"""Workers that die, hang, talk out of turn or cannot start."""

import os
import random
import signal
import sys
from contextlib import suppress

import anyio
import pytest

from streamtok import AsyncTokenizer, Tokenizer, WorkerError
from tests.pool.harness import (
    FAULTS,
    exists,
    on_every_loop,
    on_loops,
    signal_workers,
    start_workers_with,
    until,
    worker_pids,
)
from tests.support import corpus_sample, load

TOK = Tokenizer.builtin()
LONG = "Some words to encode. " * 250


async def check(pool, text):
    assert await pool.encode(text) == TOK.encode(text)


@on_every_loop
async def test_workers_killed_in_mid_request(caplog):
    async with AsyncTokenizer(TOK, workers=2) as pool, anyio.create_task_group() as tasks:
        signal_workers(pool, signal.SIGSTOP)
        for text in (LONG, "x" + LONG, LONG * 100):
            tasks.start_soon(check, pool, text)
        await until(lambda: all(link.messages for link in pool._scheduler.supervisor.links))
        killed = signal_workers(pool)
    assert pool.stats().restarts == 2
    assert f"replacing worker {killed[0]}, which ended with signal 9" in caplog.text
    assert not any(map(exists, killed))


@on_loops("asyncio")
async def test_a_request_is_not_blamed_for_workers_that_were_dead_already():
    async with AsyncTokenizer(TOK, workers=4) as pool:
        signal_workers(pool)
        await check(pool, LONG)


@on_loops("uvloop", "trio")
async def test_an_input_that_kills_every_worker_fails_alone(tmp_path, monkeypatch):
    start_workers_with(FAULTS + "print('a greeting', flush=True)", tmp_path, monkeypatch)

    async def poison():
        with pytest.raises(WorkerError, match=r"exit status 70; its stderr:\n(?s:.*)last words"):
            await pool.encode("CRASH" + LONG)

    async with AsyncTokenizer(TOK, workers=2) as pool:
        async with anyio.create_task_group() as tasks:
            for number in range(20):
                tasks.start_soon(check, pool, f"NOISE {number} {LONG}")
                if number == 10:
                    tasks.start_soon(poison)
        await check(pool, LONG)
        assert pool.stats().restarts <= 4


@on_every_loop
async def test_a_worker_that_hangs_is_replaced(caplog):
    async with AsyncTokenizer(TOK, workers=1, worker_timeout=0.5) as pool:
        (stopped,) = signal_workers(pool, signal.SIGSTOP)
        await check(pool, LONG)
        assert not exists(stopped)
    assert "no answer in time" in caplog.text


@on_loops("asyncio")
async def test_a_cancelled_job_that_cannot_be_divided_is_ended(tmp_path, monkeypatch):
    start_workers_with(FAULTS, tmp_path, monkeypatch)
    async with AsyncTokenizer(TOK, workers=1, worker_timeout=1e6) as pool:
        (busy,) = worker_pids(pool)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pool.encode, "SPIN" + "l" * 500_000)  # "ll" is a merge, so there is no safe cut.
            await until((tmp_path / "spinning").exists)
            tasks.cancel_scope.cancel()
        await check(pool, LONG)
        assert not exists(busy)


@on_loops("asyncio")
async def test_a_request_outlasts_a_run_of_kills_but_not_an_endless_one(tmp_path, monkeypatch):
    start_workers_with(FAULTS, tmp_path, monkeypatch)
    kills = tmp_path / "kills"
    async with AsyncTokenizer(TOK, workers=1) as pool:
        kills.write_text("5")
        await check(pool, "KILL" + LONG)
        assert pool.stats().restarts == 5
        kills.write_text("99")
        with pytest.raises(WorkerError, match="ended 8 workers in turn, the last with signal 9"):
            await pool.encode("KILL" + LONG)
        await check(pool, LONG)


@on_every_loop
async def test_workers_that_cannot_start(tmp_path, monkeypatch):
    start_workers_with("import os\nos.write(2, b'no luck \\x1b[2J')\nos._exit(3)", tmp_path, monkeypatch)
    with pytest.raises(WorkerError, match=r"exit status 3; its stderr:\nno luck \\x1b\[2J"):
        async with AsyncTokenizer(TOK, workers=2):
            pass
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.raises(WorkerError, match="FileNotFoundError"):
        async with AsyncTokenizer(TOK, workers=1):
            pass


@on_loops("asyncio")
async def test_a_broken_pool_says_so_and_recovers(tmp_path, monkeypatch):
    async with AsyncTokenizer(TOK, workers=1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(tmp_path / "missing"))
            signal_workers(pool)
            with pytest.raises(WorkerError, match="failed to start"):
                await pool.encode(LONG)
            assert (pool.stats().broken, pool.stats().live_workers) == (True, 0)
            await check(pool, "short")
        await until(lambda: pool.stats().live_workers)
        assert not pool.stats().broken
        await check(pool, LONG)


@on_every_loop
async def test_ten_thousand_requests_with_cancellations_and_killed_workers():
    tok, rng = load("gpt2"), random.Random(0)
    source = corpus_sample("multilingual", 1, 400_000)[0]
    numbers, right, cancelled = iter(range(10_000)), [], []

    async def request(number):
        (size,) = rng.choices((60, 2_000, 5_000, 300_000), (700, 100, 199, 1))
        start = rng.randrange(len(source) - size)
        text = f"{number} {source[start : start + size]}"
        method, argument, options = rng.choice(
            [
                ("encode", text, {}),
                ("encode", text, {"max_length": 1 + number % 50}),
                ("encode_batch", [text, str(number)], {}),
                ("count_tokens", text, {}),
            ]
        )
        with anyio.move_on_after(rng.choice((0, 0.001, 0.01)) if rng.random() < 0.15 else None) as scope:
            result = await getattr(pool, method)(argument, **options)
        if scope.cancelled_caught:
            cancelled.append(number)
        else:
            assert result == getattr(tok, method)(argument, **options)
            right.append(number)

    async def client():
        for number in numbers:
            if number % 1_500 == 500:
                await until(lambda: worker_pids(pool))
                with suppress(ProcessLookupError):
                    os.kill(rng.choice(worker_pids(pool)), signal.SIGKILL)
            await request(number)

    async with AsyncTokenizer(tok, workers=2, max_pending=32) as pool, anyio.create_task_group() as tasks:
        for _ in range(64):
            tasks.start_soon(client)
    stats = pool.stats()
    assert len(right) + len(cancelled) == 10_000
    assert 300 < len(cancelled) < 1_700
    assert stats.restarts >= 5
    assert stats.in_workers > 1_000
    assert stats.pending == stats.pending_chars == stats.waiting == 0
