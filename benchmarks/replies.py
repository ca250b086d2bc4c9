"""What a step of a reply costs, against `delta_stream` and `transformers`' parser: python -m benchmarks.replies.

Each case is one long reply on Qwen's vocabulary, pushed id by id with its deltas dropped. The sides take turns in one
process, and each figure is the best of its turns. The parser of `transformers` gets the same ids and a response
template for the same format. It gives arguments only once the call has ended, while streamtok gives JSON at each step.
"""

import json
import sys
from functools import partial

from benchmarks import race
from benchmarks.data import corpus_path, model_path

TURNS, PEER_TURNS = 9, 2
CHANNELS = {"reasoning": ("<think>", "</think>")}
FIELDS = {"path": {"type": "string"}, "text": {"type": "string"}, "rows": {"type": "array"}}
TOOLS = [{"type": "function", "function": {"name": "write", "parameters": {"type": "object", "properties": FIELDS}}}]
LAYOUTS = {
    "JSON": (
        '<tool_call>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>',
        {"open": "<tool_call>", "close": "</tool_call>", "content": "json", "transform": {"function": "{content}"}},
    ),
    "tags": (
        "<tool_call>\n<function={{ f.name }}>\n{% for key, value in f.arguments.items() %}<parameter={{ key }}>\n"
        "{{ value if value is string else value | tojson }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
        {
            "open_pattern": r"<tool_call>\s*<function=(?P<name>[^>\n]+)>",
            "close_pattern": r"</function>\s*</tool_call>",
            "content": "xml-inline",
            "content_args": {"tag_pattern": r"<parameter=(?P<key>[^>\n]+)>\s*(?P<value>.*?)\s*</parameter>"},
            "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
        },
    ),
}


def chat_template(call: str) -> str:
    return (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.thinking %}<think>\n{{ m.thinking }}\n</think>\n\n"
        "{% endif %}{{ m.content }}{% for c in m.tool_calls %}{% set f = c.function %}{{ '\\n' if m.content }}"
        f"{call}{{% endfor %}}<|im_end|>\n{{% endfor %}}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def response_template(calls: dict) -> dict:
    fields = {"thinking": {"open": "<think>", "close": "</think>"}, "tool_calls": calls | {"repeats": True}}
    return {"start_anchor": "<|im_start|>assistant\n", "fields": fields | {"content": {"close": "<|im_end|>"}}}


def cases():
    """A name, a layout and a message for each case."""
    prose, code = ("".join(race.sample(corpus, 4_000, 20_000)[1]) for corpus in ("english", "code"))
    rows = [{"id": 17 * index, "name": word, "done": index % 2 == 0} for index, word in enumerate(prose.split()[:300])]
    yield "content", "JSON", {"content": prose}
    yield "reasoning", "JSON", {"content": "Done.", "thinking": prose}
    for layout in LAYOUTS:
        for name, arguments in ("a file", {"path": "main.py", "text": code}), ("records", {"rows": rows}):
            call = {"type": "function", "function": {"name": "write", "arguments": arguments}}
            yield f"arguments, {name} in {layout}", layout, {"content": "", "tool_calls": [call]}


def step_cost(push, ids) -> float:
    return race.timed(push, ids) / len(ids) * 1e9


def main() -> None:
    from transformers import PreTrainedTokenizerFast

    from streamtok import Tokenizer

    for corpus in ("english", "code"):
        corpus_path(corpus)
    tok = Tokenizer.from_pretrained(model_path("qwen2"))
    peer = PreTrainedTokenizerFast(tokenizer_file=str(model_path("qwen2") / "tokenizer.json"))
    for name, layout, message in cases():
        template, declared = chat_template(LAYOUTS[layout][0]), response_template(LAYOUTS[layout][1])
        chat, write = [{"role": "user", "content": "Go"}], partial(tok.apply_chat_template, chat_template=template)
        prompt = write(chat, add_generation_prompt=True)
        whole = write([*chat, {"role": "assistant", **message}], tokenize=False)
        ids = tok.encode(whole.removeprefix(tok.decode(prompt)).rstrip())
        options = {"prompt_ids": prompt, "tools": TOOLS, "chat_template": template}
        calls = tok.parse_reply(ids, **options).get("tool_calls", ())
        wanted = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        if [json.loads(call["function"]["arguments"]) for call in calls] != wanted:
            sys.exit(f"{name}: the reply does not parse back")
        reply = partial(tok.reply_stream, **options)
        deltas = partial(tok.delta_stream, prompt_ids=prompt, channels=CHANNELS)
        parser = partial(peer.get_response_parser, declared, prefix=prompt, tools=TOOLS, token_ids=True)
        turns = [[step_cost(side().push, ids) for side in (reply, deltas)] for _ in range(TURNS)]
        ours, plain = map(min, zip(*turns, strict=True))
        theirs = min(step_cost(parser().feed, [[token_id] for token_id in ids]) for _ in range(PEER_TURNS))
        print(
            f"{name}: {ours:.0f} ns a token, {ours / plain:.2f}x a step of delta_stream, "
            f"{theirs / ours:.1f}x as fast as transformers"
        )


if __name__ == "__main__":
    main()
