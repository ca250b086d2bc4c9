"""Turn after turn with and without `extend_chat`: what a turn costs, and how much of a prompt an engine's cache keeps.

python -m benchmarks.chat [--only extend|cache] [--chars 300] [MODEL[=TEMPLATE.jinja] ...]
"""

import argparse
import re
import statistics
import timeit
from collections.abc import Iterator
from functools import partial
from os.path import commonprefix
from pathlib import Path

from benchmarks import data
from streamtok import Tokenizer

ROUNDS = 15
AGENT_TURNS = 20
DEFAULTS = (
    "smollm2",
    "qwen2=Qwen-Qwen2.5-7B-Instruct.jinja",
    "qwen2=Qwen-Qwen3-0.6B.jinja",
    "o200k=openai-gpt-oss-120b.jinja",
    "llama3=meta-llama-Llama-3.1-8B-Instruct.jinja",
    "deepseek=deepseek-ai-DeepSeek-V3.1.jinja",
)
MARKER = re.compile(r"<\|\w+\|>|</?(?:think|tool_response)>")
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string", "description": "What to find."}}}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Searches.", "parameters": PARAMETERS}}]

Chat = list[dict[str, object]]


def extend(tok: Tokenizer, arguments: argparse.Namespace) -> Iterator[str]:
    """One more turn may cost at most twice a copy of the ids plus `apply_chat_template` of three messages."""
    with data.corpus_path("english").open(encoding="utf-8") as file:
        chat = [{"role": role, "content": file.read(arguments.chars)} for role in ("user", "assistant", "user")]
    first = tok.apply_chat_template(chat[:1], add_generation_prompt=True)
    reply = tok.encode(chat[1]["content"], add_special_tokens=False)
    for length in (1_000, 100_000):
        prompt = (reply * length)[: length - len(first)] + first
        calls = (
            partial(tok.extend_chat, prompt, reply, chat[2:]),
            prompt.copy,
            partial(tok.apply_chat_template, chat, add_generation_prompt=True),
        )
        rounds = [[timeit.timeit(call, number=10) / 10 for call in calls] for _ in range(ROUNDS)]
        ours, copy, three = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
        cost = f"{ours:5.0f} µs, copy {copy:.0f} + chat {three:.0f} µs: {ours / (copy + three):.2f} times the cost"
        yield f"extend_chat of {length:7,} ids {cost}"


def cache(tok: Tokenizer, _: argparse.Namespace) -> Iterator[str]:
    """An agent reasons at each turn, calls a tool three times, answers, and is asked again.

    The cache holds the last prompt and its reply, and keeps the tokens with which the next prompt starts.
    """
    if "tool_calls" not in tok.chat_template or not re.search(r"\btools\b", tok.chat_template):
        return
    options = {"tools": TOOLS, "enable_thinking": True}
    render = partial(tok.apply_chat_template, add_generation_prompt=True, **options)
    with data.corpus_path("english").open(encoding="utf-8") as file:

        def text(chars: int) -> str:
            return " ".join(file.read(chars).split())

        chat: Chat = [{"role": "system", "content": text(1000)}, {"role": "user", "content": text(200)}]
        prompts = dict.fromkeys(("rendered anew", "extend_chat"), render(chat))
        kept, total = dict.fromkeys(prompts, 0), dict.fromkeys(prompts, 0)
        for turn in range(1, AGENT_TURNS + 1):
            message = {"role": "assistant", "content": "" if turn % 4 else text(400), "reasoning_content": text(800)}
            following = {"role": "user", "content": text(200)}
            if turn % 4:
                function = {"name": "search", "arguments": {"query": text(40)}}
                message["tool_calls"] = [{"id": f"call{turn:05}", "type": "function", "function": function}]
                following = {"role": "tool", "tool_call_id": f"call{turn:05}", "content": text(1000)}
            reply = sampled(tok, chat[:2], message, options)
            chat += [message, following]
            extended = tok.extend_chat(prompts["extend_chat"], reply, [following], **options)
            for way, prompt in zip(prompts, (render(chat), extended), strict=True):
                kept[way] += len(commonprefix([prompts[way] + reply, prompt]))  # noqa: RUF071
                total[way] += len(prompt)
                prompts[way] = prompt
    for way in prompts:
        share, computed = kept[way] / total[way], total[way] - kept[way]
        yield f"{way:14}{share:6.1%} of {total[way]:,} prompt tokens kept, {computed:,} computed"


def sampled(tok: Tokenizer, chat: Chat, message: dict[str, object], options: dict[str, object]) -> list[int]:
    """The ids that a model would write for a message: those that follow the generation prompt when it comes last."""
    prompt = tok.apply_chat_template(chat, add_generation_prompt=True, **options)
    ids = tok.apply_chat_template([*chat, message], **options)
    return ids[len(commonprefix([prompt, ids])) :]  # noqa: RUF071


def tokenizer(model: str, template: Path | None) -> Tokenizer:
    """A model's vocabulary. It gets the template, and those of its markers that it lacks."""
    tok = Tokenizer.from_pretrained(data.model_path(model))
    if template is None:
        return tok
    source, editor = template.read_text(encoding="utf-8-sig"), tok.edit()
    if missing := sorted(set(MARKER.findall(source)) - tok.get_added_vocab().keys()):
        for marker in missing:
            editor.add_token(marker, special=True)
        tok = editor.build()
    tok.chat_template = source
    return tok


def main() -> None:
    parts = {part.__name__: part for part in (extend, cache)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULTS, metavar="MODEL[=TEMPLATE]")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--chars", type=int, default=300, help="of each message")
    arguments = parser.parse_args()
    for case in arguments.cases:
        model, _, name = case.partition("=")
        file = Path(name) if Path(name).is_file() else data.SHARED / "chat-templates" / name
        if name and not file.is_file():
            print(f"{case}: skipped, as there is no such template")
            continue
        tok = tokenizer(model, file if name else None)
        print(case)
        for part in [parts[arguments.only]] if arguments.only else parts.values():
            for line in part(tok, arguments):
                print(f"  {line}")


if __name__ == "__main__":
    main()
