"""Our tokenizer inside `transformers`, beside the stock one: python -m benchmarks.hosts.

Every run gets texts that neither has seen, and both sides' results are compared.
"""

import os
import time
from functools import partial

import streamtok
from benchmarks import race
from benchmarks.data import corpus_path, model_path

MODELS = ("qwen2", "bert-uncased", "t5")
RUNS = 5
BATCH = 32


def main() -> None:
    corpus_path("english")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    from transformers import AutoTokenizer

    for model in MODELS:
        stock = AutoTokenizer.from_pretrained(model_path(model))
        with streamtok.patch_transformers():
            ours = AutoTokenizer.from_pretrained(model_path(model))
        short, long = _runs(120, 200), _runs(1_000, 2 * BATCH)
        batches = [[texts[:BATCH], texts[BATCH:]] for texts in long]
        rows = [stock(texts, verbose=False)["input_ids"] for texts in _runs(1_200, 50)]
        cases = {
            "a call on 120 characters": (lambda tok, text: tok(text).data, short),
            f"a padded batch of {BATCH} texts of 1,000 characters": (_padded, batches),
            "decoding the ids of 1,200 characters": (lambda tok, ids: tok.decode(ids, skip_special_tokens=True), rows),
        }
        for name, (job, runs) in cases.items():
            (before, expected), (after, got) = (_best(partial(job, tok), runs) for tok in (stock, ours))
            assert repr(got) == repr(expected), f"{model}: {name} gives other results"
            print(f"{model}, {name}: {after * 1e6:,.1f} µs against {before * 1e6:,.1f} µs; {before / after:.1f}x")


def _padded(tok, texts):
    batch = tok(texts, padding=True, truncation=True, max_length=512, return_tensors="np")
    return {name: matrix.tobytes() for name, matrix in batch.items()}


def _runs(size: int, count: int) -> list[list[str]]:
    texts = race.sample("english", size, 2 * size * count * RUNS)[0]
    return [texts[run * count : (run + 1) * count] for run in range(RUNS)]


def _best(job, runs):
    """The seconds an item in the best run, and all results."""
    times, results = [], []
    for items in runs:
        start = time.perf_counter()
        results += map(job, items)
        times.append((time.perf_counter() - start) / len(items))
    return min(times), results


if __name__ == "__main__":
    main()
