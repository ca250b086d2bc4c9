"""Opening and closing, from tasks, scripts and signals."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest

import streamtok
from streamtok import AsyncTokenizer, Tokenizer
from tests.pool.harness import (
    FAULTS,
    exists,
    is_running,
    on_every_loop,
    outcome,
    signal_workers,
    start_workers_with,
    until,
    worker_pids,
)

TOK = Tokenizer.builtin()
LONG = "Some words to encode. " * 250

# No `__main__` guard, and streamtok is on the script's own path alone.
SCRIPT = """
import asyncio, os, sys
sys.path.append({root!r})
from streamtok import AsyncTokenizer, Tokenizer

async def main():
    async with AsyncTokenizer(Tokenizer.builtin(), workers=2, worker_timeout=1e6) as pool:
        print(*[link.process.pid for link in pool._scheduler.supervisor.links], flush=True)
        {body}

try:
    asyncio.run(main())
except KeyboardInterrupt:
    pass
"""


def start_script(folder, body, **options):
    (folder / "app").mkdir()
    script = folder / "app" / "script.py"
    script.write_text(SCRIPT.format(root=str(Path(streamtok.__file__).parent.parent), body=body))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-W", "error", script], text=True, **pipes, **options)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@on_every_loop
async def test_opened_in_one_task_and_closed_in_another():
    pool, descriptors = AsyncTokenizer(TOK, workers=1), []
    with pytest.raises(RuntimeError, match="not open yet"):
        await pool.encode("short")
    for _ in range(2):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pool.__aenter__)
        with pytest.raises(RuntimeError, match="already open"):
            await pool.__aenter__()
        pids = worker_pids(pool)
        assert await pool.encode(LONG) == TOK.encode(LONG)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pool.__aexit__, None, None, None)
        assert not any(map(exists, pids))
        with pytest.raises(RuntimeError, match="closed"):
            await pool.encode("short")
        await anyio.sleep(0.01)
        descriptors.append(len(list(Path("/dev/fd").iterdir())))
    assert descriptors[1] <= descriptors[0]


@on_every_loop
async def test_closing_finishes_requests_unless_the_body_failed():
    outcomes = []

    async def run():
        outcomes.append(await outcome(pool.encode, LONG * 50))

    async with anyio.create_task_group() as tasks, AsyncTokenizer(TOK, workers=1, max_pending=1) as pool:
        signal_workers(pool, signal.SIGSTOP)
        tasks.start_soon(run)
        tasks.start_soon(run)
        await until(lambda: pool.stats().waiting)
        signal_workers(pool, signal.SIGCONT)
    assert outcomes == [TOK.encode(LONG * 50)] * 2

    outcomes.clear()
    async with anyio.create_task_group() as tasks:
        with pytest.raises(KeyError):  # Not in a group.
            async with pool:
                pids = signal_workers(pool, signal.SIGSTOP)
                tasks.start_soon(run)
                tasks.start_soon(run)
                await until(lambda: pool.stats().waiting)
                raise KeyError
    assert [issubclass(kind, streamtok.WorkerError) and "closed" in message for kind, message in outcomes] == [True] * 2
    assert not any(map(exists, pids))


@on_every_loop
async def test_closing_waits_for_calls_that_still_read_their_input():
    started, outcomes = set(), {}

    def slowly(name):
        started.add(name)
        for _ in range(600):
            time.sleep(0.00002)
            yield "a b"

    async def run(name, make_input):
        outcomes[name] = await outcome(getattr(pool, name), make_input(name))

    chat = [{"role": "user", "content": "a b"}] * 5000
    calls = {"encode_batch": slowly, "__call__": slowly, "apply_chat_template": lambda name: started.add(name) or chat}
    for name, make_input in calls.items():
        async with anyio.create_task_group() as tasks, AsyncTokenizer(TOK, workers=1) as pool:
            tasks.start_soon(run, name, make_input)
            while name not in started:
                await anyio.lowlevel.checkpoint()
        assert outcomes[name] == getattr(TOK, name)(make_input(name))


@on_every_loop
async def test_cancelled_while_opening(tmp_path, monkeypatch):
    start_workers_with(
        f"import os, time\nopen({str(tmp_path)!r} + f'/{{os.getpid()}}.pid', 'w')\ntime.sleep(99)",
        tmp_path,
        monkeypatch,
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(AsyncTokenizer(TOK, workers=1).__aenter__)
        await until(lambda: list(tmp_path.glob("*.pid")))
        tasks.cancel_scope.cancel()
    assert not exists(int(next(tmp_path.glob("*.pid")).stem))


def test_another_loop_is_refused_and_the_end_of_the_loop_ends_the_workers():
    pool = AsyncTokenizer(TOK, workers=1)
    with asyncio.Runner() as notebook:
        notebook.run(pool.__aenter__())
        pids = worker_pids(pool)
        assert notebook.run(pool.encode(LONG)) == TOK.encode(LONG)
        with pytest.raises(RuntimeError, match="another event loop"):
            anyio.run(pool.encode, LONG, backend="trio")
    assert not any(map(exists, pids))
    with pytest.raises(RuntimeError, match="closed"):
        asyncio.run(pool.encode(LONG))


@pytest.mark.parametrize("runner", ["asyncio", "uvloop"])
def test_the_loop_can_end_while_a_worker_is_being_spawned(runner):
    code = f"""if True:
        import anyio, asyncio, {runner}
        from streamtok import AsyncTokenizer, Tokenizer

        def open_process(*args, real=anyio.open_process, **options):
            spawning.append(True)
            return real(*args, **options)

        async def main():
            asyncio.create_task(AsyncTokenizer(Tokenizer.builtin(), workers=1).__aenter__())
            while not spawning:
                await asyncio.sleep(0)

        anyio.open_process, spawning = open_process, []
        {runner}.run(main())
    """
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=15)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_script_in_a_misleading_folder_and_a_fork(tmp_path):
    for name in ("streamtok.py", "msgpack.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    body = """
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            try:
                await pool.encode("word " * 9000)
            except RuntimeError as error:
                print(error, flush=True)
            await pool.__aexit__(None, None, None)
            os._exit(0)
        os.wait()
        print(await pool.encode("word " * 9000) == pool.tokenizer.encode("word " * 9000), pool.stats().restarts)
    """
    with start_script(tmp_path, body, cwd=tmp_path) as script:
        output, errors = script.communicate(timeout=60)
    assert errors == ""
    assert "before a fork" in output
    assert output.endswith("True 0\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_no_worker_outlives_its_parent_even_in_mid_request(number, tmp_path, monkeypatch):
    start_workers_with(FAULTS, tmp_path, monkeypatch)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    body = "await pool.encode('SPIN' + ' word' * 2000)"
    with start_script(tmp_path, body, start_new_session=True, preexec_fn=_default_interrupt) as script:
        pids = list(map(int, script.stdout.readline().split()))
        assert len(pids) == 2
        wait_for((tmp_path / "spinning").exists)
        os.killpg(script.pid, number)
        _, errors = script.communicate(timeout=60)
    assert errors == ""
    wait_for(lambda: not any(map(is_running, pids)))
    assert not list((tmp_path / "temporary").iterdir())


def _default_interrupt():
    """A test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_worker_does_not_import_the_event_loop():
    code = "import sys, streamtok.pool.worker; print({'anyio', 'asyncio', 'jinja2'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
