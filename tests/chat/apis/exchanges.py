"""One conversation as the body of each API, and what a client makes of each API's events."""

import copy
import json
import random

from benchmarks.apis import translated
from streamtok import RequestError
from tests.chat.speakers import QUESTION, TOOLS, encode, message_of, written

APIS = ("chat", "messages", "responses")
CALLS = [("get_weather", {"city": "Zürich 🌶", "zip": "8001", "days": 3}), ("find_events", {"city": "Lima"})]
_WORDS = ("Hi", "a b", "é", "🌶", 'say "x"', "\\n", "x\ny", "<think>x", "<|im_end|>", "{}", "中文", "x\u2028y")


def body_of(api, messages=QUESTION, tools=TOOLS, **fields):
    return translated(api, messages, tools) | fields


def conversation(rng):
    """Messages in the form of chat completions, which end where the assistant is to speak."""

    def text():
        return " ".join(rng.choices(_WORDS, k=rng.randint(1, 3)))

    messages = [{"role": "system", "content": text()}] * rng.randrange(2) + [{"role": "user", "content": text()}]
    for turn in range(rng.randrange(4)):
        functions = [
            {"name": rng.choice(CALLS)[0], "arguments": json.dumps({"city": text(), "days": rng.randrange(9)})}
            for _ in range(rng.choice((0, 1, 1, 2)))
        ]
        calls = [{"id": f"call{turn}{n}abc", "type": "function", "function": f} for n, f in enumerate(functions)]
        reply = {"role": "assistant", "content": text() if not calls or rng.randrange(2) else ""}
        reply |= {"reasoning_content": text()} if rng.randrange(2) else {}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": text()} for call in calls]
        messages += (
            [{**reply, "tool_calls": calls}, *results] if calls else [reply, {"role": "user", "content": text()}]
        )
    return messages


def reply_ids(tok, content="", thought="", calls=()):
    return encode(tok, written(tok, message_of(content, thought, calls))[1])


def events_of(data):
    """The data of each server-sent event. Any character at which some client ends a line would make this fail."""
    events = []
    assert data.endswith(b"\n\n") or not data
    for text in data.decode().split("\n\n")[:-1]:
        *name, line = text.splitlines()
        assert line.startswith("data: ")
        events.append("[DONE]" if line == "data: [DONE]" else json.loads(line.removeprefix("data: ")))
        assert name == ([f"event: {events[-1]['type']}"] if "type" in events[-1] else [])
    return events


def respond(request, ids, sizes=(1,), logprobs=None, **closing):
    """The events and the whole response for these ids, which are pushed in groups of these sizes."""
    writer, rng, data, at = request.writer(seed=1), random.Random(0), b"", 0
    while at < len(ids):
        stop = at + rng.choice(sizes)
        data += writer.push(ids[at:stop], logprobs=logprobs and logprobs[at:stop])
        at = stop
    return events_of(data + writer.finish(**closing)), writer.response()


def streamed_text(api, events):
    """All that the deltas carry, joined: reasoning, content and arguments."""
    if api == "responses":
        return "".join(event["delta"] for event in events if event["type"].endswith(".delta"))
    if api == "messages":
        deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
        return "".join(delta.get(key, "") for delta in deltas for key in ("thinking", "text", "partial_json"))
    deltas = [choice["delta"] for event in events[:-1] for choice in event["choices"]]
    return "".join(
        delta.get("reasoning_content", "")
        + delta.get("content", "")
        + "".join(call["function"]["arguments"] for call in delta.get("tool_calls", ()))
        for delta in deltas
    )


def said(api, response):
    """The content, the reasoning, and the calls as (id, name, arguments)."""
    if api == "chat":
        message = response["choices"][0]["message"]
        calls = [(call["id"], *call["function"].values()) for call in message.get("tool_calls", ())]
        return message["content"] or "", message.get("reasoning_content", ""), calls
    if api == "messages":
        blocks = response["content"]
        calls = [(b["id"], b["name"], json.dumps(b["input"], ensure_ascii=False)) for b in blocks if "input" in b]
        return *("".join(block.get(key, "") for block in blocks) for key in ("text", "thinking")), calls
    items = response["output"]
    texts = ("".join(i["content"][0]["text"] for i in items if i["type"] == kind) for kind in ("message", "reasoning"))
    return *texts, [(item["call_id"], item["name"], item["arguments"]) for item in items if "arguments" in item]


def next_body(api, body, response):
    """What a client sends after this response: its output unchanged, and then the results or a new question."""
    results = [{"role": "tool", "tool_call_id": call[0], "content": "dry"} for call in said(api, response)[2]]
    key = "input" if api == "responses" else "messages"
    if api == "messages":
        output = [{"role": "assistant", "content": response["content"]}]
    else:
        output = response["output"] if api == "responses" else [response["choices"][0]["message"]]
    more = body_of(api, results or [{"role": "user", "content": "And?"}])[key]
    return {**body, key: [*body[key], *output, *more]}


_NOISE = (
    *(None, True, 0, -1, 2**70, 1.5, float("nan"), "", "x", "\ud83d", [], {}, [None], [[]], ["x"], [{}], {"type": "x"}),
    *("user", "assistant", "system", "tool", "text", "image", "document", "custom", "namespace", "required", "any"),
    *("input_image", "image_url", "reasoning", "tool_use", "json_schema", "allowed_tools", "function", "get_weather"),
)
_EXTRAS = {
    "chat": {
        "stream_options": {"include_usage": True},
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}},
        "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
        "stop": ["x"],
        "n": 2,
    },
    "messages": {
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {"type": "object"}}},
        "tool_choice": {"type": "tool", "name": "get_weather"},
        "stop_sequences": ["x"],
        "max_tokens": 40,
    },
    "responses": {
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "schema": {"type": "object"}}},
        "tool_choice": {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "function", "name": "find_events"}],
        },
        "metadata": {"a": "b"},
        "temperature": 1,
    },
}


def check_damaged_body(tok, api, rng):
    """Damage a body at random. It must either be refused in the API's shape, or get a response that can be sent."""
    extras = {name: value for name, value in _EXTRAS[api].items() if rng.randrange(3) == 0}
    body = json.loads(json.dumps(body_of(api, conversation(rng), **extras)))
    for _ in range(rng.choice((1, 1, 2, 5))):
        places = [(body, key) for key in body]
        for holder, key in places:
            if isinstance(inner := holder[key], dict | list) and key not in ("parameters", "input_schema"):
                places += [(inner, name) for name in (inner if isinstance(inner, dict) else range(len(inner)))]
        (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
        if rng.randrange(5):
            holder[key] = copy.deepcopy(rng.choice(_NOISE) if rng.randrange(4) else other[other_key])
        elif len(body) > 1:
            del holder[key]
    try:
        request = tok.prepare_request(json.dumps(body).encode(), api=api, allow_media=bool(rng.randrange(2)))
    except RequestError as error:
        assert error.body["error"]["message"]
        sent = error.body
    else:
        assert all(0 <= start <= stop <= len(request.prompt_ids) for start, stop in request.message_spans)
        sent = [*respond(request, reply_ids(tok, "So.", "Hm", CALLS[:1]), (1, 50)), request.structural_tag()]
    json.dumps(sent, ensure_ascii=False, allow_nan=False).encode()
