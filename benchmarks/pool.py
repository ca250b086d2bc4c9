"""What the pool costs and gains: python -m benchmarks.pool [NAME]..., with names from `BENCHMARKS`.

Each figure is a ratio within one run, on the Qwen 2 vocabulary and on uvloop. The peers run in their own environments,
through `benchmarks/pool_peer.py`, on the same texts and the same loop. It needs Linux, and at least two idle cores.
"""

import asyncio
import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import uvloop

import streamtok
from benchmarks import pool_peer, race
from benchmarks.data import corpus_path, model_path
from benchmarks.peers import PEERS, interpreter
from streamtok import AsyncTokenizer, Tokenizer

MODEL = pool_peer.MODEL
RUNS = 5


def load() -> Tokenizer:
    return Tokenizer.from_pretrained(model_path(MODEL))


def peer(name: str, script: str, *arguments: str) -> dict:
    root, loop = Path(race.__file__).parent.parent, Path(uvloop.__file__).parent
    command = [interpreter(name), "-m", f"benchmarks.{script}", name, *arguments]
    environment = {**os.environ, "UVLOOP_FOLDER": str(loop)}
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=root, env=environment).stdout
    return json.loads(output.splitlines()[-1])


def children() -> list[int]:
    lists = Path("/proc/self/task").glob("*/children")
    return [int(pid) for file in lists for pid in file.read_text().split()]


def megabytes(pid: int | str, *fields: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in fields) / 1024


async def stall() -> None:
    async with AsyncTokenizer(load(), workers=2) as pool:
        ours = await pool_peer.stalls(pool.encode)
    theirs = peer("fastokens", "pool_peer", "stall")["stalls"]
    for name, pick in (("longest", max), ("median prompt's longest", statistics.median)):
        print(
            f"{name} stall during {len(ours)} prompts of 4 MB: {pick(ours):.1f} ms, fastokens in a thread "
            f"{pick(theirs):.1f} ms; ratio {pick(ours) / pick(theirs):.2f} (target: at most 0.2)"
        )


async def shapes() -> None:
    """The stalls of results that have many rows or many objects, beside that of one long prompt."""
    text = corpus_path("english").read_text("utf-8")[:4_000_000]
    texts = [text[at : at + 40] for at in range(0, len(text), 40)]
    windows = {"truncation": True, "max_length": 64, "stride": 16, "return_overflowing_tokens": True}

    async def tokens() -> list[str]:
        batch = await pool(text)
        return await asyncio.to_thread(batch.tokens)

    async with AsyncTokenizer(load(), workers=2) as pool:
        cases = {
            "one prompt of 4 MB": lambda: pool.encode(text),
            "its overflowing rows": lambda: pool(text, **windows),
            "its offsets": lambda: pool(text, return_offsets_mapping=True),
            "its tokens, in a thread": tokens,
            "100,000 texts to lists": lambda: pool.encode_batch(texts),
            "100,000 texts to an array": lambda: pool.encode_batch_to_array(texts),
        }
        for name, call in cases.items():
            stalls = [await pool_peer.longest_stall(call()) for _ in range(3)]
            print(f"longest stall for {name}: {statistics.median(stalls):.1f} ms, or at worst {max(stalls):.1f}")


async def batch() -> None:
    warm, fresh = race.sample("multilingual", 4_000, 8_000_000)
    for method in ("encode_batch", "encode_batch_to_array"):
        alone, pooled = [], []
        for _ in range(RUNS):  # New caches each time, so that the timed text has not been seen.
            encode = getattr(load(), method)
            encode(warm, threads=1)
            start = time.perf_counter()
            expected = encode(fresh, threads=1)
            alone.append(time.perf_counter() - start)
            async with AsyncTokenizer(load(), workers=2) as pool:
                await getattr(pool, method)(warm)
                start = time.perf_counter()
                rows = await getattr(pool, method)(fresh)
                pooled.append(time.perf_counter() - start)
            if rows != expected:
                sys.exit("the pool's ids differ")
            del rows, expected
        print(
            f"{method} of {len(fresh):,} multilingual texts: one thread {min(alone) * 1e3:.0f} ms, two workers "
            f"{min(pooled) * 1e3:.0f} ms; {min(alone) / min(pooled):.2f}x (target: at least 1.3 for the array)"
        )


async def short() -> None:
    async with AsyncTokenizer(load(), workers=2) as pool:
        ours = await pool_peer.latency(pool.encode)
    theirs = {name: peer(name, "pool_peer", "latency")["latency"] for name in PEERS}
    fastest = min(theirs, key=theirs.__getitem__)
    print(
        f"an awaited encode of 120 characters: {ours:.1f} µs, {fastest} through to_thread {theirs[fastest]:.1f} µs; "
        f"{theirs[fastest] / ours:.1f}x (target: at least 3)"
    )


async def workers() -> None:
    compileall.compile_dir(Path(streamtok.__file__).parent, quiet=1)  # As installing does.
    tok, ready = load(), []
    for _ in range(RUNS):
        start = time.perf_counter()
        async with AsyncTokenizer(tok, workers=1) as pool:
            await pool.encode("Hello " * 1000)
            ready.append((time.perf_counter() - start) * 1e3)
    theirs = min(peer("hf0", "race", MODEL, "load")["cost"] for _ in range(RUNS))
    print(
        f"a worker has answered after {min(ready):.0f} ms, tokenizers has loaded after {theirs:.0f} ms; "
        f"ratio {min(ready) / theirs:.2f} (target: at most 0.25)"
    )
    async with AsyncTokenizer(tok, workers=2) as pool:
        await pool.encode_batch(race.sample("multilingual", 4_000, 8_000_000)[0])
        own = max(megabytes(pid, "Private_Clean", "Private_Dirty") for pid in children())
    print(f"a worker's own memory after a large batch: {own:.1f} MB (target: under 40)")


async def memory() -> None:
    """A million requests from 50 tasks; one in 20 goes to a worker, and one in 10 of those is cancelled."""
    messages, prompts = race.sample("english", 120, 1_000_000)[0], race.sample("english", 4_200, 1_000_000)[0]

    async def client(pool: AsyncTokenizer, first: int) -> None:
        for i in range(first, first + 2_000):
            if i % 200 == 0:
                doomed = asyncio.create_task(pool.encode(prompts[i % len(prompts)]))
                await asyncio.sleep(0)
                doomed.cancel()
            else:
                await pool.encode(messages[i % len(messages)] if i % 20 else prompts[i // 20 % len(prompts)])

    sizes = []
    async with AsyncTokenizer(load(), workers=2) as pool:
        for _ in range(10):
            await asyncio.gather(*(client(pool, 2_000 * task) for task in range(50)))
            sizes.append(sum(megabytes(pid, "Anonymous") for pid in ("self", *children())))
    print("MB in the parent and workers after each 100,000 requests:", *(f"{size:.1f}" for size in sizes))
    print(f"growth from the first to the last: {sizes[-1] / sizes[0]:.3f}x (target: flat)")


async def limit() -> None:
    text = corpus_path("english").read_text("utf-8")[:27_000_000]
    async with AsyncTokenizer(load(), workers=2) as pool:
        start_of_text = text[: pool.tokenizer.index_by_token_count(text, 8192)[0]]
        times: dict[int, list[float]] = {len(text): [], len(start_of_text): []}
        for sample in [text, start_of_text] * 20:
            start = time.perf_counter()
            await pool.count_tokens(sample, limit=8192)
            times[len(sample)].append((time.perf_counter() - start) * 1e3)
    whole, part = map(statistics.median, times.values())
    print(f"27 MB with limit=8192: {whole:.2f} ms, its first 8,192 tokens alone {part:.2f} ms; {whole / part:.2f}x")


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (stall, shapes, batch, short, workers, memory, limit)}


def main() -> None:
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(BENCHMARKS)}")
    corpus_path("english")
    corpus_path("multilingual")
    for name in sys.argv[1:] or BENCHMARKS:
        uvloop.run(BENCHMARKS[name]())


if __name__ == "__main__":
    main()
