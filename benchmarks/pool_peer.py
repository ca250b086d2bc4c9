"""The measurements that `benchmarks.pool` takes of the pool and of its peers alike.

As `python -m benchmarks.pool_peer LIBRARY stall|latency`, in a peer's environment, it takes one of that library through
`asyncio.to_thread` and prints JSON.
"""

import asyncio
import gc
import importlib.util
import json
import os
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import race

MODEL = "qwen2"


async def stalls(encode) -> list[float]:
    """For each of several 4 MB prompts, the longest time in ms that a task waited past a sleep of 1 ms."""
    corpus = (race.DATA / "corpus" / "english.txt").read_bytes()
    warm, *prompts = [corpus[at : at + 4_000_000].decode(errors="ignore") for at in range(0, 24_000_000, 4_000_000)]
    await encode(warm)
    return [await longest_stall(encode(prompt)) for prompt in prompts]


async def longest_stall(work) -> float:
    """The longest time in ms that a task waited past a sleep of 1 ms. Freeing the result is not timed."""
    gc.collect()
    task, worst = asyncio.ensure_future(work), 0.0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        worst = max(worst, time.perf_counter() - start - 0.001)
    task.result()
    return worst * 1e3


async def latency(encode) -> float:
    """The mean time in µs of an awaited encode of 120 characters not seen before."""
    for texts in race.sample("english", 120, 600_000):
        start = time.perf_counter()
        for text in texts:
            await encode(text)
    return (time.perf_counter() - start) * 1e6 / len(texts)


def borrow_uvloop():
    """The project's uvloop, without the rest of its environment."""
    spec = importlib.util.spec_from_file_location("uvloop", Path(os.environ["UVLOOP_FOLDER"], "__init__.py"))
    module = sys.modules["uvloop"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    library, job = sys.argv[1:]
    encode = partial(asyncio.to_thread, getattr(race, library)(str(race.model_folder(MODEL)))["encode"])
    name, measure = {"stall": ("stalls", stalls), "latency": ("latency", latency)}[job]
    print(json.dumps({name: borrow_uvloop().run(measure(encode))}))
