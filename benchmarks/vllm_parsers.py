"""Our parser beside vLLM's own, inside vLLM: the score on the suite `canitoolcall`, and the cost of a token.

python -m benchmarks.vllm_parsers [--release 0.36]

Both sides get the same prompt, ids and vocabulary, through vLLM's `Parser`. vLLM's parsers are those that the suite
names for each model, and get the text of vLLM's detokenizer, which is not timed. A call whose arguments are not JSON
counts as not made. The cases of gpt-oss are left out, as vLLM's parser for them downloads a vocabulary of its own.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from functools import cache
from types import SimpleNamespace

ROUNDS = 3
SIDES = ("vLLM", "streamtok")


@cache
def tokenizer_for(family: str, repository: str):
    """A tokenizer as vLLM keeps it, with the model's template and markers, and its usual generation prompt."""
    from transformers import PreTrainedTokenizerFast
    from vllm.tokenizers.hf import get_cached_tokenizer

    from benchmarks import conformance

    tok, usual, end = conformance.model(family, repository)
    backend = tok.as_transformers().backend_tokenizer
    stock = PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=tok.chat_template, bos_token="<s>", eos_token=end
    )
    return get_cached_tokenizer(stock), usual


def prepare(case: dict, side: str):
    """A function that makes a parser, the request, the prompt's ids and the reply's."""
    from canitoolcall.adapters.vllm import chat_template_kwargs_for, resolve_parsers
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.parser.parser_manager import ParserManager

    tokenizer, usual = tokenizer_for(case["family"], case["models"][0])
    own = resolve_parsers(case["family"], case["models"][0]).choice
    names = (own.tool_parser, own.reasoning_parser) if side == "vLLM" else (side, side)
    cls, variables = ParserManager.get_parser(*names, True), chat_template_kwargs_for(case.get("thinking"))
    messages = [{"role": "user", "content": "Go"}]
    request = ChatCompletionRequest(messages=messages, tools=case["tools"] or None, chat_template_kwargs=variables)
    text = tokenizer.apply_chat_template(messages, tokenize=False) + (case.get("generation_prompt") or usual)
    prompt, ids = (tokenizer.encode(one, add_special_tokens=False) for one in (text, case["raw_output"]))

    def make():
        parser = cls(tokenizer, request.tools, chat_template_kwargs=variables)
        parser.set_prompt_token_ids(prompt)
        return parser

    request = make().adjust_request(request)
    ends = "truncated" not in case["tags"]

    def steps(size):
        """The ids of each step with the text that the engine makes of them, which lacks the token that stopped it."""
        from vllm.v1.engine.detokenizer import IncrementalDetokenizer

        params = request.to_sampling_params(4096, {})
        asked = SimpleNamespace(request_id="", sampling_params=params, prompt_token_ids=prompt, prompt_embeds=None)
        detokenizer, left = (
            IncrementalDetokenizer.from_new_request(tokenizer, asked),
            ids + [tokenizer.eos_token_id] * ends,
        )
        while left:
            step, left = left[: (count := size())], left[count:]
            detokenizer.update(step, ends and not left)
            yield detokenizer.get_next_output_text(not left, True), step, not left

    return make, request, prompt, steps


def observe(case: dict, side: str):
    from canitoolcall.results import Observation, ParsedToolCall, ParseResult

    from benchmarks.conformance import is_json

    make, request, prompt, steps = prepare(case, side)

    def whole():
        ((text, ids, _),) = steps(lambda: sys.maxsize)
        reasoning, content, calls = make().parse(text, request, enable_auto_tools=True, model_output_token_ids=ids)
        return reasoning, content, [(call.name, call.arguments) for call in calls or ()]

    def streamed(size):
        parser, calls = make(), defaultdict(lambda: ["", ""])
        deltas = [parser.parse_delta(text, ids, request, prompt, finished=last) for text, ids, last in steps(size)]
        deltas = list(filter(None, deltas))
        for call in (call for delta in deltas for call in delta.tool_calls if call.function):
            calls[call.index][0] += call.function.name or ""
            calls[call.index][1] += call.function.arguments or ""
        texts = ("".join(getattr(delta, part) or "" for delta in deltas) for part in ("reasoning", "content"))
        return *texts, calls.values()

    def result(parse, *arguments):
        try:
            reasoning, content, calls = parse(*arguments)
        except Exception as error:
            return ParseResult(exception=repr(error))
        return ParseResult(
            content or None, reasoning or None, tuple(ParsedToolCall(*c) for c in calls if is_json(c[1]))
        )

    draw = random.Random(1)
    sizes = {"token": lambda: 1, "rand:1:8": lambda: draw.randint(1, 8)}
    return Observation(result(whole), {name: result(streamed, size) for name, size in sizes.items()})


def cost(case: dict) -> tuple[dict[str, float], int]:
    """The least seconds in which each side streams a reply, with the making of its parser; and the reply's length."""
    prepared = {side: prepare(case, side) for side in SIDES}
    given = {side: list(steps(lambda: 1)) for side, (*_, steps) in prepared.items()}
    seconds = dict.fromkeys(SIDES, float("inf"))
    for side in SIDES * ROUNDS:
        make, request, prompt, _ = prepared[side]
        start, parser = time.thread_time(), make()
        for text, ids, last in given[side]:
            parser.parse_delta(text, ids, request, prompt, finished=last)
        seconds[side] = min(seconds[side], time.thread_time() - start)
    return seconds, len(given[side])


def report() -> None:
    from canitoolcall.adapters.vllm import resolve_parsers
    from canitoolcall.checks import case_status, run_checks
    from canitoolcall.fixtures import load_families
    from vllm.plugins import load_general_plugins

    from benchmarks import conformance

    load_general_plugins()
    families, rows = load_families(), defaultdict(Counter)
    for fixture, case in conformance.cases():
        rule = resolve_parsers(case["family"], case["models"][0])
        if case["family"] == "gpt-oss" or not (rule and rule.choice):
            continue
        seen = {side: observe(case, side) for side in SIDES}
        held = {
            side: case_status(run_checks(fixture, families[case["family"]], seen[side])).value != "fail"
            for side in SIDES
        }
        tally = Counter({"cases": 1, **held})
        if all(held.values()):
            seconds, tally["tokens"] = cost(case)
            tally.update({f"{side} seconds": seconds[side] for side in SIDES})
        for name in (case["family"], "all"):
            rows[name].update(tally)
    for name, row in sorted(rows.items(), key=lambda item: item[0] == "all"):
        stock, ours = (1e6 * row[f"{side} seconds"] / row["tokens"] for side in SIDES)
        scores = ", ".join(f"{side} {row[side]:3}" for side in SIDES)
        costs = f"vLLM {stock:5.1f} µs, streamtok {ours:5.1f} µs, ratio {ours / stock:.2f} (target 0.5)"
        print(f"{name:13} of {row['cases']:3} cases hold: {scores}; a token: {costs}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="0.36")
    release = parser.parse_args().release
    from tests.vllm_cpu.host import RELEASES, install, overlay, plugged_in, vllm_python

    install("canitoolcall==0.1.1")
    with plugged_in(*overlay(f"vllm-{release}", *RELEASES[release])) as settings:
        command = [vllm_python(), "-c", "from benchmarks.vllm_parsers import report; report()"]
        subprocess.run(command, env=os.environ | settings | {"VLLM_LOGGING_LEVEL": "CRITICAL"}, check=True)


if __name__ == "__main__":
    main()
