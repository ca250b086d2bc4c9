"""What an unseen split pattern costs, and what a long text adds to a budget: python -m benchmarks.patterns

All tokenizers have Qwen 2's vocabulary, and take turns in one process. Encoding is timed on prompts that none of them
has seen, after a warm-up on other prompts. Each figure is a ratio of two times from this run.
"""

import base64
import json
import random
import time
from dataclasses import replace
from functools import partial

from benchmarks.data import corpus_path, model_path
from streamtok import Tokenizer
from streamtok.loading import compile_spec
from streamtok.patterns import known
from streamtok.spec import ByteLevel, Regex, Split
from tests.patterns.samples import CHAINS

UNSEEN = {
    "qwen with pairs of digits": (Split(Regex(known.QWEN.replace(r"|\p{N}|", r"|\p{N}{1,2}|"))),),
    **{name: CHAINS[name] for name in ("bloom", "clip", "falcon", "deepseek llm", "jais 2", "tiny aya")},
}
PROMPT, PROMPTS = 4000, 250
SMALL, LARGE = 20_000, 1_000_000


def wordless_texts(size: int) -> dict[str, str]:
    rng = random.Random(0)
    rows = range(size // 12 + 1)
    records = [{"id": rng.randrange(10**6), "v": [rng.random()], "ok": True} for _ in range(size // 30)]
    texts = {
        "numbers": "12,345,6789\n" * len(rows),
        "csv": "".join(f"{row},{rng.random():.5f},-{rng.randrange(999)}\r\n" for row in rows),
        "base64": base64.b64encode(rng.randbytes(size)).decode(),
        "minified json": json.dumps(records, separators=(",", ":")),
    }
    return {kind: text[:size] for kind, text in texts.items()}


def with_splitters(tok: Tokenizer, splitters: tuple) -> Tokenizer:
    if not any(isinstance(splitter, ByteLevel) for splitter in splitters):
        splitters = (*splitters, ByteLevel(use_regex=False))
    return Tokenizer(compile_spec(replace(tok._tables.spec(), splitters=splitters)))


def seconds(call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def encoding_times(toks: dict[str, Tokenizer], text: str) -> dict[str, float]:
    starts = random.Random(7).sample(range(0, len(text) - PROMPT, PROMPT), 2 * PROMPTS)
    prompts = [text[start : start + PROMPT] for start in starts]
    times = dict.fromkeys(toks, 0.0)
    for first in range(0, len(prompts), 50):
        for name, tok in toks.items():
            spent = sum(seconds(partial(tok.encode, prompt)) for prompt in prompts[first : first + 50])
            times[name] += spent if first >= PROMPTS else 0
    return times


def budget_ratio(tok: Tokenizer, text: str) -> float:
    calls = [partial(tok.index_by_token_count, text[:size], 100) for size in (SMALL, LARGE)]
    small, large = map(min, zip(*([seconds(call) for call in calls] for _ in range(9)), strict=True))
    return large / small


if __name__ == "__main__":
    qwen = Tokenizer.from_pretrained(model_path("qwen2"))
    toks = {"qwen2": qwen, **{name: with_splitters(qwen, splitters) for name, splitters in UNSEEN.items()}}
    corpora = {kind: corpus_path(kind).read_text(encoding="utf-8") for kind in ("english", "multilingual")}
    for kind, text in corpora.items():
        times = encoding_times(toks, text)
        ratios = ", ".join(f"{name} {times[name] / times['qwen2']:.2f}x" for name in UNSEEN)
        print(f"encode {kind} under an unseen pattern, over qwen2's own: {ratios}")
    for kind, text in {"english": corpora["english"], **wordless_texts(LARGE)}.items():
        ratios = ", ".join(f"{name} {budget_ratio(tok, text):.2f}x" for name, tok in toks.items())
        print(f"index_by_token_count(text, 100) on 1 MB of {kind}, over 20 KB: {ratios}")
