"""Race streamtok against its peers: python -m benchmarks.compare [MODEL:JOB[:CORPUS]...]

Jobs on one core: message (120 characters a call), prompt (4,000), document (200,000), offsets (of a prompt), turns (a
ChatML conversation of 200 messages, sent whole as it grows), decode, stream, deltas (ours with a channel and a stop,
against the peers' plain step), load (import included, with the tables cached on disk) and firstload (with no cache).
Jobs on all cores: batch (256 prompts a call, to lists), flat (the same, to each library's cheapest form) and padded (64
messages a call, to a NumPy matrix, for a model that has a pad token).
Prints each library's best cost over the runs (lower is better), and streamtok's speed-up over the fastest peer.
A '!' marks results that differ from those of tokenizers 0.23, the reference. Data and peers are fetched if need be.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data import CORPORA, DATA, MODELS, UnavailableError, corpus_path, model_path
from benchmarks.peers import PEERS, interpreter
from benchmarks.race import BATCHES, CHUNK, TIKTOKEN_FILES

CHECKOUT = Path(__file__).resolve().parent.parent
JOBS = (*CHUNK, *BATCHES, "turns", "decode", "stream", "deltas", "load", "firstload")
CASES = [
    *(f"qwen2:prompt:{kind}" for kind in CORPORA),
    "qwen2:message:english",
    "qwen2:document:english",
    "gpt2:prompt:english",
    "gpt2:prompt:code",
    "llama3:prompt:english",
    "llama3:prompt:multilingual",
    "deepseek:prompt:english",
    "deepseek:prompt:cjk",
    "kimi:prompt:english",
    "mistral:prompt:english",
    "mistral:prompt:code",
    "bert-uncased:prompt:english",
    "bert-uncased:prompt:multilingual",
    "flan-t5:prompt:english",
    "xlm-roberta:prompt:multilingual",
    "qwen2:batch:english",
    "qwen2:batch:multilingual",
    "qwen2:flat:english",
    "llama3:flat:multilingual",
    "bert-uncased:padded:english",
    "gpt2:offsets:english",
    "bert-uncased:offsets:english",
    "qwen2:turns:english",
    "qwen2:decode:english",
    "qwen2:stream:english",
    "mistral:stream:cjk",
    "qwen2:deltas:english",
    "qwen2:load",
    "qwen2:firstload",
]
HOPELESS = 5
"""A library that takes this many times as long as the best is run only once."""


def fetch(case: str) -> None:
    model, _, kind = [*case.split(":"), "english"][:3]
    model_path(model)
    if model in TIKTOKEN_FILES:
        original, _ = TIKTOKEN_FILES[model]
        model_path(original)
    corpus_path(kind)


def run_once(library: str, python: str | Path | None, case: str, cache: str) -> dict | None:
    """One run in a process of its own; `None` from a peer that cannot do the job. No `python` means the checkout."""
    env = {**os.environ, "STREAMTOK_DATA": str(DATA), "STREAMTOK_CACHE": cache}
    if python is None:
        env["PYTHONPATH"] = str(CHECKOUT)
    command = [python or sys.executable, "-P", CHECKOUT / "benchmarks/race.py", library, *case.split(":")]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if library in ("streamtok", "hf0"):
        sys.exit(f"{case}: {library} failed with status {done.returncode}\n{done.stderr}")
    return None


def race(case: str, pythons: dict[str, str | Path | None], runs: int) -> dict[str, dict]:
    """Each library's best run. One that cannot do the job is left out."""
    job = case.split(":")[1]
    best: dict[str, dict] = {}
    with tempfile.TemporaryDirectory() as scratch:
        if job == "load":
            run_once("streamtok", pythons["streamtok"], case, scratch)
        for run in range(runs):
            cache = tempfile.mkdtemp(dir=scratch) if job == "firstload" else scratch
            for library, python in pythons.items():
                if run and (library not in best or best[library]["cost"] > HOPELESS * min(map(cost, best.values()))):
                    continue
                if result := run_once(library, python, case, cache):
                    best[library] = min(best.get(library, result), result, key=cost)
    return best


def cost(result: dict) -> float:
    return result["cost"]


def summarize(best: dict[str, dict]) -> dict:
    wrong = [name for name, result in best.items() if result.get("check") != best["hf0"].get("check")]
    costs = {name: cost(result) for name, result in best.items()}
    fastest = min(value for name, value in costs.items() if name != "streamtok")
    speedup = 0 if "streamtok" in wrong else fastest / costs["streamtok"]
    return {"unit": best["hf0"]["unit"], "costs": costs, "wrong_ids": wrong, "speedup": speedup}


def checked_case(case: str) -> str:
    match case.split(":"):
        case [model, job, *kind] if model in MODELS and job in JOBS and kind in ([], *([name] for name in CORPORA)):
            return case
    raise argparse.ArgumentTypeError(
        f"{case!r} is not MODEL:JOB[:CORPUS]. Models: {', '.join(MODELS)}. Jobs: {', '.join(JOBS)}. "
        f"Corpora: {', '.join(CORPORA)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", type=checked_case, default=CASES)
    parser.add_argument("--python", help="an interpreter with streamtok installed (default: time this checkout)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--at-least", type=float, help="exit 1 if a speed-up is lower, or streamtok's ids differ")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results to this file")
    options = parser.parse_args()
    try:
        for case in options.cases:
            fetch(case)
    except UnavailableError as error:
        sys.exit(str(error))
    pythons = {library: interpreter(library) for library in PEERS} | {"streamtok": options.python}
    results = {}
    for case in options.cases:
        row = results[case] = summarize(race(case, pythons, options.runs))
        cells = [f"{name} {value:.4g}{'!' * (name in row['wrong_ids'])}" for name, value in row["costs"].items()]
        print(f"{case} [{row['unit']}]", *cells, f"speed-up {row['speedup']:.2f}", sep="  ", flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")
    print(", ".join(f"{case} {row['speedup']:.2f}x" for case, row in results.items()))
    sys.exit(min(row["speedup"] for row in results.values()) < (options.at_least or 0))


if __name__ == "__main__":
    main()
