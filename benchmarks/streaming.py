"""What a stream's options cost, and how `push_all` compares with the peers: python -m benchmarks.streaming.

The text is that of `benchmarks.compare qwen2:stream:english`. Each figure is the best of several runs in turn, each in
a new process on one core, timed on text that follows a warm-up on other text. The peers step one stream at a time,
which is their best case. With the argument `ratios`, it runs only the cases that compare streamtok with itself, whose
two sides take turns in one process.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from functools import partial

from benchmarks import race
from benchmarks.data import corpus_path, model_path
from benchmarks.peers import interpreter

MODEL, CORPUS = "qwen2", "english"
STREAMING_PEERS = ("hf0", "hf1", "fastokens")
STOPS = ["\nUser:", "<|im_end|>", "Action Input:", "\n\nHuman:"]
STREAMS = 256
RUNS = 3
CHANNELS = {"reasoning": ("<think>", "</think>")}
TURNS = 15


def one_by_one(tok, texts, **options) -> float:
    streams = [tok.stream(**options) for _ in texts]
    seconds = sum(race.timed(stream.push, ids) for stream, ids in zip(streams, texts, strict=True))
    if any(stream.finish_reason for stream in streams):
        sys.exit("a stop matched, so the later steps were free: choose other stops")
    return seconds / sum(map(len, texts))


def all_at_once(tok, texts) -> float:
    from streamtok import push_all

    ids = [token_id for text in texts for token_id in text]
    length = len(ids) // STREAMS
    steps = [ids[step : length * STREAMS : length] for step in range(length)]
    return race.timed(partial(push_all, [tok.stream() for _ in range(STREAMS)]), steps) / (length * STREAMS)


JOBS = {"plain": one_by_one, "stops": partial(one_by_one, stop=STOPS), "push_all": all_at_once}


def prepare():
    from streamtok import Tokenizer

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    tok = Tokenizer.from_pretrained(model_path(MODEL))
    samples = race.sample(CORPUS, 4_000, 400_000)
    return tok, *([tok.encode(text, add_special_tokens=False) for text in texts] for texts in samples)


def async_step(ids, wrap=lambda source: source) -> float:
    async def source():
        for token_id in ids:
            yield token_id

    async def read():
        start = time.perf_counter()
        async for _ in wrap(source()):
            pass
        return time.perf_counter() - start

    return asyncio.run(read()) / len(ids)


def step_while_holding(open_stream, letter: int, held: int) -> float:
    """Each step adds one letter to a stop string that is nearly matched, and so releases one."""
    stream, steps = open_stream(stop="a" * held + "b"), [letter] * 200_000
    stream.push_many([letter] * held)
    return race.timed(stream.push, steps) / len(steps)


def report(what: str, against: str, first, second) -> None:
    turns = [(first(), second()) for _ in range(TURNS)]
    ours, other = (min(costs) * 1e9 for costs in zip(*turns, strict=True))
    print(f"{what} costs {ours / other:.2f}x {against} ({ours:.0f} and {other:.0f} ns)")


def ratios() -> None:
    tok, _, texts = prepare()
    ids, (letter,) = [token_id for text in texts for token_id in text], tok.encode("a")
    bare = partial(async_step, ids)
    report("aiter_deltas", "a bare async for", partial(bare, tok.aiter_deltas), bare)
    with_options = partial(tok.aiter_deltas, channels=CHANNELS, stop="\nUser:~")
    report("aiter_deltas with a channel and a stop", "a bare async for", partial(bare, with_options), bare)
    for open_stream in tok.stream, tok.delta_stream:
        long, short = (partial(step_while_holding, open_stream, letter, held) for held in (100_000, 10))
        report(f"a step of {open_stream.__name__} that holds 100,000 characters", "one that holds 10", long, short)


def measure(job: str) -> None:
    tok, warm, fresh = prepare()
    JOBS[job](tok, warm)
    print(json.dumps({"cost": JOBS[job](tok, fresh) * 1e9}))


def main() -> None:
    model_path(MODEL)
    corpus_path(CORPUS)
    commands = {job: [sys.executable, "-m", "benchmarks.streaming", job] for job in JOBS}
    commands |= {peer: [interpreter(peer), race.__file__, peer, MODEL, "stream", CORPUS] for peer in STREAMING_PEERS}
    costs = dict.fromkeys(commands, float("inf"))
    for _ in range(RUNS):
        for name, command in commands.items():
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            costs[name] = min(costs[name], json.loads(output.splitlines()[-1])["cost"])
    peer = min(STREAMING_PEERS, key=costs.__getitem__)
    print("[ns/token]", *(f"{name} {cost:.4g}" for name, cost in costs.items()), sep="  ")
    print(f"four stop strings cost {costs['stops'] / costs['plain']:.2f}x the plain step")
    print(f"push is {costs[peer] / costs['plain']:.2f}x as fast as {peer}")
    print(f"push_all over {STREAMS} streams is {costs[peer] / costs['push_all']:.2f}x as fast as {peer}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        main()
    ratios() if sys.argv[1:] in ([], ["ratios"]) else measure(sys.argv[1])
