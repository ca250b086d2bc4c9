"""How time and memory grow with the input, and what a loaded Qwen 2 holds: python -m benchmarks.scaling

Each figure comes from a process of its own, on Linux.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import CORPORA, corpus_path, model_path

RUNS = {"a": "a", "space": " ", "newline": "\n", "^": "^", "中": "中", "combining marks": "\u0301\u0323"}
SMALL, LARGE = 1_000_000, 10_000_000


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def footprint() -> float:
    before = megabytes("VmRSS")
    from streamtok import Tokenizer

    tok = Tokenizer.from_pretrained(model_path("qwen2"))
    for kind in CORPORA:
        with corpus_path(kind).open(encoding="utf-8") as file:
            while text := file.read(4000):
                tok.encode(text)
    return megabytes("VmRSS") - before


def growth(name: str, size: int) -> tuple[float, float]:
    from streamtok import Tokenizer

    tok = Tokenizer.from_pretrained(model_path("qwen2"))
    tok.encode("Warm up: e\u0301")
    text = (RUNS[name] * size)[:size]
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, seconds = megabytes("VmRSS"), []
    for _ in range(3):
        start = time.perf_counter()
        tok.encode(text)
        seconds.append(time.perf_counter() - start)
    return min(seconds), megabytes("VmHWM") - before


def apart(call: str):
    program = f"import json; from benchmarks.scaling import *; print(json.dumps({call}))"
    return json.loads(subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STREAMTOK_CACHE"] = cache
        for load in ("first", "cached"):
            print(f"qwen2 after all four corpora, {load} load: {apart('footprint()'):.0f} MB")
        for name in RUNS:
            (small_time, small_memory), (time_, memory) = (apart(f"growth({name!r}, {n})") for n in (SMALL, LARGE))
            print(
                f"{name}: {time_ * 1e9 / LARGE:.0f} ns a character; ten times the input takes "
                f"{time_ / small_time:.1f}x the time and {memory / max(small_memory, 0.1):.1f}x the memory"
            )
