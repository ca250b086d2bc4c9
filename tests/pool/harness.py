"""Run async tests on each event loop, and look at the pool's processes."""

import functools
import inspect
import os
import signal
import subprocess
from pathlib import Path

import anyio
import pytest

import streamtok

LOOPS = {"asyncio": ("asyncio", {}), "uvloop": ("asyncio", {"use_uvloop": True}), "trio": ("trio", {})}
DEADLINE = 120

# Python that a worker runs as it starts, through `sitecustomize`: it gets a fault on the texts that name one.
FAULTS = """
import os, pathlib
from streamtok.encode.encoder import Encoder
from streamtok.inputs import samples
encode, encode_texts = Encoder.encode, samples.encode_texts
def fault(text):
    if text.startswith("CRASH"):
        os.write(2, b"last words")
        os._exit(70)
    if text.startswith("KILL"):
        kills = pathlib.Path(__file__).with_name("kills")
        if left := int(kills.read_text()):
            kills.write_text(str(left - 1))
            os.kill(os.getpid(), 9)
    if text.startswith("SPIN"):
        open(os.environ["SPINNING"], "w").close()
        while True:
            pass
    if text.startswith("NOISE"):
        print("noise", flush=True)
def faulty(self, text, *args, **kwargs):
    fault(text)
    return encode(self, text, *args, **kwargs)
def faulty_batch(encoder, texts, *args):
    for text in texts:
        fault(text)
    return encode_texts(encoder, texts, *args)
Encoder.encode, samples.encode_texts = faulty, faulty_batch
"""


def on_loops(*names):
    def decorate(test):
        @functools.wraps(test)
        def run(*, loop, **arguments):
            async def bounded():
                with anyio.fail_after(DEADLINE):
                    await test(**arguments)

            backend, options = LOOPS[loop]
            anyio.run(bounded, backend=backend, backend_options=options)

        parameters = [*inspect.signature(test).parameters, "loop"]
        run.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in parameters]
        )
        return pytest.mark.parametrize("loop", names)(run)

    return decorate


on_every_loop = on_loops(*LOOPS)


def start_workers_with(source, folder, monkeypatch):
    (folder / "sitecustomize.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(streamtok.__file__).parent.parent)]))
    monkeypatch.setenv("SPINNING", str(folder / "spinning"))


def worker_pids(pool):
    return [link.process.pid for link in pool._scheduler.supervisor.links]


def signal_workers(pool, number=signal.SIGKILL):
    pids = worker_pids(pool)
    for pid in pids:
        os.kill(pid, number)
    return pids


def exists(pid):
    """Whether there is such a process, even one that is dead but not reaped."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def until(condition):
    while not condition():
        await anyio.sleep(0.005)


async def outcome(call, *arguments, **options):
    """What a call, synchronous or not, returns or raises."""
    try:
        result = call(*arguments, **options)
        return await result if inspect.isawaitable(result) else result
    except Exception as error:
        return type(error), str(error)
