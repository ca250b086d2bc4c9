"""What stop strings cost a stream, and how `push_all` compares with the peers: python -m benchmarks.streaming.

The text is that of `benchmarks.compare qwen2:stream:english`. Each figure is the best of several runs in turn, each in
a new process on one core, timed on text that follows a warm-up on other text. The peers step one stream at a time,
which is their best case.
"""

import json
import os
import subprocess
import sys
from functools import partial

from benchmarks import race
from benchmarks.data import corpus_path, model_path
from benchmarks.peers import interpreter

MODEL, CORPUS = "qwen2", "english"
STREAMING_PEERS = ("hf0", "hf1", "fastokens")
STOPS = ["\nUser:", "<|im_end|>", "Action Input:", "\n\nHuman:"]
STREAMS = 256
RUNS = 3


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


def measure(job: str) -> None:
    from streamtok import Tokenizer

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    tok = Tokenizer.from_pretrained(model_path(MODEL))
    samples = race.sample(CORPUS, 4_000, 400_000)
    warm, fresh = ([tok.encode(text, add_special_tokens=False) for text in texts] for texts in samples)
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
    measure(sys.argv[1]) if sys.argv[1:] else main()
