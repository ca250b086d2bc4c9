"""What holds for every kind of format: a message parses back, and no ids break the stream's rules."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chat.speakers import (
    KINDS,
    QUESTION,
    TOOLS,
    check_damaged,
    encode,
    join_chunks,
    message_of,
    model,
    prompt_of,
    read,
    written,
)

TEXT = st.lists(st.sampled_from([*"ab 7\n\t\"'\\<>/{}[](),:=&é晴🌶\x01", "null", "true", "\\n", "</", "\\u00e9"])).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
ARGUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "city": TEXT,
        "zip": st.sampled_from(["8001", "", "true", "[1]", '"a"']),
        "days": st.integers(),
        "metric": st.booleans(),
        "hours": st.lists(VALUES, max_size=3),
        "at": st.dictionaries(TEXT, VALUES, max_size=3),
    },
)
CALLS = st.lists(st.tuples(st.sampled_from(["get_weather", "find_events"]), ARGUMENTS), max_size=3)
WHOLE = message_of(
    "", "So look it up", [("get_weather", {"city": "Zürich 🌶", "days": 3, "hours": [6], "metric": True})]
)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(content=TEXT, thought=TEXT, calls=CALLS)
def test_a_message_parses_back_exactly(kind, content, thought, calls):
    content = "" if content.isspace() or (calls and kind == "headers") else content
    if kind == "unmarked" and calls:  # A bracket before such a call starts a list of calls.
        content = content.replace("[", "(")
    if kind == "nested tags":  # Its text cannot show the type of an inner value that has no schema.
        calls = [
            (name, {key: value for key, value in given.items() if key not in ("at", "hours")}) for name, given in calls
        ]
    thought = "" if thought.isspace() else thought
    reply = written(model(kind), message_of(content, thought, calls))[1]
    assert read(model(kind), reply) == (content, thought, calls, "tool_calls" if calls else "stop")


@pytest.mark.parametrize("kind", KINDS)
def test_a_parsed_message_renders_back_to_the_same_reply(kind):
    tok = model(kind)
    prompt, reply = written(tok, WHOLE)
    message = tok.parse_reply(encode(tok, reply), prompt_ids=encode(tok, prompt), tools=TOOLS)
    body = {"messages": [*QUESTION, message], "tools": TOOLS, "add_generation_prompt": False}
    assert tok.encode_chat_request(body, tokenize=False).endswith(reply)


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_replies_raise_nothing_and_lose_no_text(kind):
    for seed in range(30):
        check_damaged(kind, random.Random(seed))


@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_inside_a_call_is_length_and_takes_nothing_back(kind):
    tok = model(kind)
    ids, options = encode(tok, written(tok, WHOLE)[1]), {"prompt_ids": prompt_of(tok), "tools": TOOLS}
    whole = tok.parse_reply(ids, **options)["tool_calls"][0]["function"]["arguments"]
    sizes = set()
    for limit in range(len(ids) - 1):
        deltas = tok.reply_stream(max_tokens=limit, **options).push_many(ids)
        assert deltas[-1].finish_reason == "length"
        for call in join_chunks(deltas).get("tool_calls", ()):
            arguments = call["function"]["arguments"]
            sizes.add(len(arguments))
            if whole.startswith(arguments) and arguments != whole:
                assert list(tok.iter_reply(ids[:limit], **options))[-1].finish_reason == "length"
            else:  # Only a value whose type was still open may differ.
                assert arguments == whole or whole.startswith(arguments.rpartition(": ")[0].rstrip("\ufffd"))
    assert len(sizes) > 25


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_starts_in_the_right_state_after_any_prefill(kind):
    tok = model(kind)
    ids, prompt = encode(tok, written(tok, WHOLE)[1]), prompt_of(tok)
    whole = tok.parse_reply(ids, prompt_ids=prompt, tools=TOOLS)
    function, calls_made = whole["tool_calls"][0]["function"], 0
    for split in range(len(ids) - 1):
        rest = tok.parse_reply(ids[split:], prompt_ids=prompt + ids[:split], tools=TOOLS)
        assert not rest["content"], split
        assert whole["reasoning_content"].endswith(rest.get("reasoning_content", ""))
        assert [call["function"] for call in rest.get("tool_calls", ())] in ([function], [])
        calls_made += "tool_calls" in rest
    assert calls_made > len(ids) - 25


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_string_is_given_as_it_is_written(kind):
    tok = model(kind)
    ids = encode(tok, written(tok, message_of(calls=[("get_weather", {"city": "x" * 200, "hours": [1] * 50})]))[1])
    reply, given_so_far, (letter,) = tok.reply_stream(prompt_ids=prompt_of(tok), tools=TOOLS), "", encode(tok, "x")
    pieces = 0
    for at, token_id in enumerate(ids):
        new = [delta.tool_call.arguments for delta in reply.push(token_id) if delta.tool_call]
        given_so_far, pieces = given_so_far + "".join(new), pieces + len(new)
        assert ids[at - 2 : at + 1] != [letter] * 3 or new == ["x"]
    assert json.loads(given_so_far) == {"city": "x" * 200, "hours": [1] * 50}
    assert pieces >= (200 if kind == "nested tags" else 250)
