"""Placement, back-pressure and cancellation. Stopped workers hold the queue still while a test looks at it."""

import asyncio
import signal
import threading

import anyio
import pytest

from streamtok import AsyncTokenizer, InputTooLongError, OverloadedError, Tokenizer
from streamtok.chat import calls
from streamtok.cpus import usable_cpus
from streamtok.pool import protocol, split
from streamtok.pool.connection import WorkerProcess
from tests.pool.harness import on_every_loop, on_loops, outcome, signal_workers, until

TOK = Tokenizer.builtin()
LONG = "Some words to encode. " * 250


@on_every_loop
async def test_each_caller_gets_its_own_result_and_queued_requests_travel_together(monkeypatch):
    sizes, send = [], WorkerProcess.send
    monkeypatch.setattr(WorkerProcess, "send", lambda self, jobs: sizes.append(len(jobs)) or send(self, jobs))

    async def check(text, options):
        assert await pool.encode(text, **options) == TOK.encode(text, **options)

    async with AsyncTokenizer(TOK, workers=2) as pool, anyio.create_task_group() as tasks:
        for number in range(100):
            tasks.start_soon(check, f"{number} {LONG}", {"max_length": 8} if number % 2 else {})
    assert sum(sizes) == 100
    assert len(sizes) < 20


@on_every_loop
async def test_placement_and_stats():
    async with AsyncTokenizer(TOK, workers=2) as pool:
        tokens = len(await pool.encode("short")) + len(await pool.encode(LONG)) + await pool.count_tokens(LONG * 99)
        with anyio.CancelScope() as scope:
            scope.cancel()
            await pool.encode("short")
        assert scope.cancelled_caught
        stats = pool.stats()
    assert (stats.in_place, stats.in_workers, stats.tokens) == (1, 2, tokens)
    assert (stats.workers, stats.live_workers, stats.broken, stats.pending, stats.restarts) == (2, 2, False, 0, 0)
    assert stats.queue_wait > 0
    assert (pool.stats().live_workers, pool.stats().broken) == (0, False)


@on_every_loop
async def test_a_short_request_overtakes_huge_ones():
    finished = []

    async def run(name, text):
        await pool.count_tokens(text)
        finished.append(name)

    async with AsyncTokenizer(TOK, workers=1) as pool, anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(run, "huge", LONG * 500)
        await until(lambda: pool.stats().pending == 3)
        await run("short", LONG)
    assert finished[0] == "short"


@pytest.mark.parametrize("bound", [{"max_pending": 2}, {"max_pending_chars": 2 * len(LONG) + 10}])
@on_loops("asyncio", "trio")
async def test_callers_past_the_bound_wait_in_order(bound):
    finished, scopes = [], [anyio.CancelScope() for _ in range(8)]

    async def run(number):
        with scopes[number]:
            assert await pool.encode(LONG) == TOK.encode(LONG)
            finished.append(number)

    async with AsyncTokenizer(TOK, workers=1, **bound) as pool, anyio.create_task_group() as tasks:
        signal_workers(pool, signal.SIGSTOP)
        for number in range(8):
            tasks.start_soon(run, number)
            await anyio.wait_all_tasks_blocked()
        assert (pool.stats().pending, pool.stats().pending_chars, pool.stats().waiting) == (2, 2 * len(LONG), 6)
        scopes[0].cancel()
        scopes[4].cancel()
        await anyio.wait_all_tasks_blocked()
        assert (pool.stats().pending, pool.stats().waiting) == (2, 4)
        assert await pool.encode("short") == TOK.encode("short")
        scopes[1].cancel()
        await anyio.wait_all_tasks_blocked()
        assert pool.stats().waiting == 3
        signal_workers(pool, signal.SIGCONT)
    assert (sorted(finished[:2]), sorted(finished[2:])) == ([2, 3], [5, 6, 7])
    assert (pool.stats().pending, pool.stats().pending_chars, pool.stats().waiting) == (0, 0, 0)


@on_every_loop
async def test_overload_and_limits():
    outcomes = []

    async def run():
        outcomes.append(await outcome(pool.encode, LONG))

    limits = {"max_pending": 4, "max_pending_chars": 5 * len(LONG), "max_input_chars": 9 * len(LONG)}
    async with AsyncTokenizer(TOK, workers=1, on_overload="raise", **limits) as pool:
        async with anyio.create_task_group() as tasks:
            for _ in range(200):
                tasks.start_soon(run)
        refused = [result for result in outcomes if result != TOK.encode(LONG)]
        assert {kind for kind, _ in refused} == {OverloadedError}
        assert pool.stats().rejected == len(refused) == 196

        fits = LONG * 9  # Over max_pending_chars, but alone.
        assert await pool.encode(fits) == TOK.encode(fits)
        for call, arguments in [
            (pool.encode, (fits, "x")),
            (pool.encode_batch, (["a", fits + "x"],)),
            (pool.count_tokens, (fits + "x",)),
            (pool, (fits + "x",)),
            (pool.apply_chat_template, ([{"role": "user", "content": fits}],)),
        ]:
            with pytest.raises(InputTooLongError, match="max_input_chars is 49,500"):
                await call(*arguments)


@on_loops("asyncio", "uvloop")
async def test_a_request_that_times_out_sends_no_more(monkeypatch):
    sent, send = [], WorkerProcess.send
    monkeypatch.setattr(WorkerProcess, "send", lambda self, jobs: sent.extend(jobs) or send(self, jobs))
    async with AsyncTokenizer(TOK, workers=1) as pool:
        signal_workers(pool, signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.05):
                await pool.encode(LONG * 2_000)
        assert pool.stats().pending == 0
        signal_workers(pool, signal.SIGCONT)
        assert await pool.encode("another " + LONG) == TOK.encode("another " + LONG)
        assert len(sent) <= 3
        assert pool.stats().restarts == 0


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"workers": 0}, ValueError),
        ({"workers": 1.5}, TypeError),
        ({"max_pending": 0}, ValueError),
        ({"on_overload": "drop"}, ValueError),
        ({"worker_timeout": float("nan")}, ValueError),
    ],
)
def test_wrong_settings(options, error):
    with pytest.raises(error, match=next(iter(options))):
        AsyncTokenizer(TOK, **options)


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("3:cpu,cpuacct:/x", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_usable_cpus_follow_the_quota(group, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in {"proc/self/cgroup": group, **{f"sys/fs/cgroup/{name}": v for name, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path) == expected


@pytest.mark.parametrize("place", ["tools", "documents", "extra", "messages"])
def test_a_chat_of_very_many_values_is_not_copied_on_the_loop(place, monkeypatch):
    records, threads = [{"role": "user", "content": [{"text": "a"}] * 2000}], set()
    options = {"messages": [{"role": "user"}], place: records, "chat_template": f"{{{{ {place}|tojson }}}}"}
    expected = TOK.apply_chat_template(**options)

    def watch(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: threads.add(threading.current_thread()) or real(*args))

    async def main():
        async with AsyncTokenizer(TOK, workers=1) as pool:
            return await pool.apply_chat_template(**options)

    watch(calls, "copied")
    watch(split, "measure")
    watch(protocol._Writer, "persistent_id")
    assert anyio.run(main) == expected
    assert threads
    assert threading.current_thread() not in threads
