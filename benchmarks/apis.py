"""Compare the cost of one request in each API: python -m benchmarks.apis

The shapes are those of `benchmarks.requests`, under Qwen 3's template. The APIs take turns, each on new text, and
each figure is a median of the CPU time that `prepare_request` takes.
"""

import json
import random
import statistics
import time
from itertools import groupby

from benchmarks import templates
from benchmarks.requests import ROUNDS, WARM_UP, bodies


def translated(api, messages, tools=None):
    """The body in this API for messages and tools in the form of chat completions."""
    functions = [tool["function"] for tool in tools or ()]
    messages = list(map(dict, messages))
    if api == "chat":
        return {"model": "m", "messages": messages, **({"tools": tools} if tools else {})}
    system = messages.pop(0)["content"] if messages[0]["role"] == "system" else None
    if api == "responses":
        items = [item for message in messages for item in _items(message)]
        tools = [{"type": "function", **function} for function in functions]
        return {"model": "m", "instructions": system, "input": items, "tools": tools}
    runs = groupby(messages, lambda message: message["role"] == "tool" or id(message))
    turns = [_turn(list(run)) for _, run in runs]
    tools = [{"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in functions]
    return {"model": "m", **({"system": system} if system else {}), "messages": turns, "tools": tools}


def _items(message):
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    if thought := message.get("reasoning_content"):
        yield {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": thought}]}
    if message["content"]:
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _turn(run):
    message = run[0]
    if message["role"] == "tool":
        results = [{"type": "tool_result", "tool_use_id": m["tool_call_id"], "content": m["content"]} for m in run]
        return {"role": "user", "content": results}
    blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
    if thought := message.get("reasoning_content"):
        blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": "s"})
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"].values()
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": json.loads(arguments)})
    return {"role": message["role"], "content": blocks}


def main() -> None:
    tok, rng = templates.tokenizer(templates.source("qwen3"), "qwen2"), random.Random(0)
    for shape in ("short", "long", "agent"):
        times: dict[str, list[float]] = {"chat": [], "messages": [], "responses": []}
        for _ in range(WARM_UP + ROUNDS[shape]):
            for api in rng.sample(list(times), len(times)):
                chat = json.loads(bodies(shape)[-1])
                body = json.dumps(translated(api, chat["messages"], chat.get("tools"))).encode()
                start = time.thread_time()
                tok.prepare_request(body, api=api)
                times[api].append(time.thread_time() - start)
        costs = {api: statistics.median(seconds[WARM_UP:]) for api, seconds in times.items()}
        figures = (f"{api} {cost * 1e6:.0f} us ({cost / costs['chat']:.2f}x)" for api, cost in costs.items())
        print(f"{shape}: {', '.join(figures)}")


if __name__ == "__main__":
    main()
