"""A chat of 100 turns, from messages to ids, against `transformers`. Each call gets text that neither has seen.

python -m benchmarks.chat [--turns 100] [--chars 300] [MODEL[=TEMPLATE.jinja] ...]
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from transformers import PreTrainedTokenizerFast

from benchmarks import data
from streamtok import Tokenizer

ROUNDS = 15
DEFAULTS = (
    "smollm2",
    "qwen2=Qwen-Qwen2.5-7B-Instruct.jinja",
    "qwen2=Qwen-Qwen3-0.6B.jinja",
    "llama3=meta-llama-Llama-3.1-8B-Instruct.jinja",
    "deepseek=deepseek-ai-DeepSeek-V3.1.jinja",
)

Chat = list[dict[str, str]]


def chats(kind: str, turns: int, chars: int) -> Iterator[Chat]:
    with data.corpus_path(kind).open(encoding="utf-8") as file:
        while True:
            yield [{"role": ("user", "assistant")[turn % 2], "content": file.read(chars)} for turn in range(turns)]


def timed(call: Callable[[Chat], list[int]], chat: Chat) -> tuple[float, list[int]]:
    start = time.perf_counter()
    ids = call(chat)
    return time.perf_counter() - start, ids


def race(model: str, template: str | None, turns: int, chars: int) -> Iterator[tuple[str, float, float]]:
    """For each kind of text, our median time and theirs."""
    folder = data.model_path(model)
    tok = Tokenizer.from_pretrained(folder)
    peer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    for role, token in tok.special_tokens_map.items():
        setattr(peer, role, token)
    options = {"chat_template": template or tok.chat_template, "add_generation_prompt": True}
    ours = partial(tok.apply_chat_template, **options)
    theirs = partial(peer.apply_chat_template, return_dict=False, **options)
    for kind in ("english", "code"):
        times = []
        for _, chat in zip(range(ROUNDS), chats(kind, turns, chars), strict=False):
            (our_time, ids), (their_time, expected) = timed(ours, chat), timed(theirs, chat)
            if ids != expected:
                raise SystemExit(f"{model}: the ids differ on {kind}")
            times.append((our_time, their_time))
        our_times, their_times = zip(*times, strict=True)
        yield kind, statistics.median(our_times), statistics.median(their_times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULTS, metavar="MODEL[=TEMPLATE]")
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--chars", type=int, default=300, help="of each message")
    arguments = parser.parse_args()
    print(f"{'':52}{'text':9}{'streamtok':>11}{'transformers':>14}{'ratio':>8}")
    for case in arguments.cases:
        model, _, name = case.partition("=")
        file = Path(name) if Path(name).is_file() else data.SHARED / "chat-templates" / name
        if name and not file.is_file():
            print(f"{case:52}skipped: no such template")
            continue
        template = file.read_text(encoding="utf-8-sig") if name else None
        for kind, ours, theirs in race(model, template, arguments.turns, arguments.chars):
            print(f"{case:52}{kind:9}{ours * 1e3:8.2f} ms{theirs * 1e3:11.2f} ms{theirs / ours:7.1f}x")


if __name__ == "__main__":
    main()
