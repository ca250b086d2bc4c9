"""How one shared tokenizer scales over Python's threads: python -m benchmarks.threads.

`make bench` runs it on Python 3.14 without the GIL. Every thread does the same work on text of its own, and a figure is
the throughput of all the threads over that of one. Each side is the best of several runs in turn.
"""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.data import corpus_path, model_path
from streamtok import Tokenizer
from streamtok.cpus import usable_cpus

MODEL, CORPUS = "qwen2", "english"
SHARE = 1_000_000  # Characters for each thread.
RUNS = 7


def cut(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def jobs_on(tok: Tokenizer, text: str) -> dict[str, Callable[[], object]]:
    short, long = cut(text, 200), cut(text, 20_000)
    rows = [tok.encode(part) for part in long]
    chats = [[{"role": "user", "content": part}] for part in cut(text, 1000)]

    def each(call: Callable, inputs: list) -> None:
        for given in inputs:
            call(given)

    return {
        "encode, 200 characters": lambda: each(tok.encode, short),
        "encode, 20,000 characters": lambda: each(tok.encode, long),
        "apply_chat_template": lambda: each(tok.apply_chat_template, chats),
        "decode": lambda: each(tok.decode, rows * 5),
        "push to a stream": lambda: each(lambda row: each(tok.stream().push, row), rows),
    }


def throughput(threads: ThreadPoolExecutor, jobs: list[Callable[[], object]]) -> float:
    barrier = threading.Barrier(len(jobs))

    def run(job: Callable[[], object]) -> tuple[float, float]:
        barrier.wait()
        start = time.perf_counter()
        for _ in range(3):
            job()
        return start, time.perf_counter()

    starts, ends = zip(*threads.map(run, jobs), strict=True)
    return len(jobs) / (max(ends) - min(starts))


def main() -> None:
    tok, count = Tokenizer.from_pretrained(model_path(MODEL)), min(usable_cpus(), 8)
    with corpus_path(CORPUS).open(encoding="utf-8") as file:
        shares = [jobs_on(tok, file.read(SHARE)) for _ in range(count)]
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    print(f"{count} threads against one, on Python {sys.version.split()[0]} {'with' if has_gil else 'without'} the GIL")
    with ThreadPoolExecutor(count) as threads:
        for name in shares[0]:
            jobs = [share[name] for share in shares]
            runs = [(throughput(threads, jobs[:1]), throughput(threads, jobs)) for _ in range(RUNS)]
            one, many = map(max, zip(*runs, strict=True))
            print(f"{name:28}{many / one:5.2f}x")


if __name__ == "__main__":
    main()
