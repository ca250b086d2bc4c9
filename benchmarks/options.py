"""What options cost a short `encode`, over the plain call: python -m benchmarks.options."""

import os

from benchmarks import race
from benchmarks.data import corpus_path, model_path
from streamtok import Tokenizer

RUNS = 15


def main() -> None:
    corpus_path("english")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    # The texts repeat, so their pieces are cached and the plain call is at its cheapest.
    encode, texts = Tokenizer.from_pretrained(model_path("qwen2")).encode, race.sample("english", 120, 120_000)[0]
    cases = {
        "no options": lambda text: encode(text),
        "truncation": lambda text: encode(text, truncation=True, max_length=512),
        "truncation that cuts": lambda text: encode(text, truncation=True, max_length=16),
        "split_special_tokens": lambda text: encode(text, split_special_tokens=True),
        "truncation and padding": lambda text: encode(text, truncation=True, max_length=64, padding="max_length"),
    }
    best = dict.fromkeys(cases, float("inf"))
    for _ in range(RUNS):
        for name, call in cases.items():
            best[name] = min(best[name], race.timed(call, texts) * 1e6 / len(texts))
    for name, cost in best.items():
        print(f"120 characters, {name}: {cost:.2f} µs; {cost / best['no options']:.2f}x (target: at most 2)")


if __name__ == "__main__":
    main()
