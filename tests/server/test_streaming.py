"""The WebSocket route over loopback."""

import copy
import json

import msgpack
import pytest

from streamtok import Tokenizer
from streamtok.server import create_app
from tests.server.clients import open_stream
from tests.servers import serving, wait_until
from tests.support import corpus_sample, load, reference

TOOL_TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}{{ message.content }}"
    "{% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def talk(client, *messages, **options):
    """All that the server sends, and the code with which it closes."""
    with open_stream(client, **options) as socket:
        for message in messages:
            socket.send(json.dumps(message))
        replies = [json.loads(socket.recv(30))]
        while not (replies[-1].get("finish_reason") or replies[-1].get("error")):
            replies.append(json.loads(socket.recv(30)))
        wait_until(lambda: socket.close_code)
        return replies, socket.close_code


def test_text_is_sent_as_soon_as_it_is_certain(qwen):
    with open_stream(qwen) as socket:
        socket.send("{}")
        socket.send("51461")
        assert json.loads(socket.recv(30))["text"] == " "
        socket.send("[117]")
        delta = {"channel": "content", "segment": 0, "finish_reason": None, "matched_stop": None}
        assert json.loads(socket.recv(30)) == {"text": "根", "token_ids": [51461, 117], **delta}
        socket.send("null")
        assert json.loads(socket.recv(30))["finish_reason"] == "end"


def test_stops_and_channels(qwen):
    ids = reference("qwen2").encode("Q: hm</think>42 Q: more").ids
    options = {"stop": "Q:", "channels": {"reasoning": ["<think>", "</think>"]}, "start_channel": "reasoning"}
    deltas, code = talk(qwen, options, ids)
    assert [(delta["channel"], delta["text"]) for delta in deltas] == [("reasoning", "Q: hm"), ("content", "42 ")]
    assert (deltas[-1]["finish_reason"], deltas[-1]["matched_stop"], code) == ("stop", "Q:", 1000)


def test_many_ids_after_a_prompt(qwen):
    ids = reference("qwen2").encode(corpus_sample("cjk", 1, 5000)[0]).ids
    deltas, _ = talk(qwen, {"prompt_ids": [51461]}, [117, *ids], [], None)
    assert "".join(delta["text"] for delta in deltas) == "根" + reference("qwen2").decode(ids)
    assert [token_id for delta in deltas for token_id in delta["token_ids"]] == [117, *ids]


def test_long_frames(qwen):
    ids = reference("qwen2").encode(corpus_sample("cjk", 1, 30_000)[0]).ids
    deltas, code = talk(qwen, {"prompt_ids": [*ids, 51461], "stop": "never"}, [117, *ids, -1], None)
    assert "".join(delta["text"] for delta in deltas) == "根" + reference("qwen2").decode(ids) + "\ufffd"
    assert ([token_id for delta in deltas for token_id in delta["token_ids"]], code) == ([117, *ids, -1], 1000)


def test_an_id_beyond_64_bits_is_an_error_where_msgpack_must_carry_it(qwen):
    assert talk(qwen, {}, [2**70], None)[0][0]["token_ids"] == [2**70]
    with open_stream(qwen) as socket:
        socket.send(msgpack.packb({}))
        socket.send(json.dumps([2**70]))
        error = msgpack.unpackb(socket.recv(30))["error"]
    assert (error["code"], "64 bits" in error["message"]) == (400, True)


@pytest.mark.parametrize("options", [{}, {"reply": True}], ids=["deltas", "reply"])
def test_unknown_ids_may_be_skipped(qwen, options):
    messages, _ = talk(qwen, options | {"unknown_ids": "skip"}, [9707, 151900], None)
    assert (
        "".join(message.get("text") or message.get("delta", {}).get("content", "") for message in messages) == "Hello"
    )


@pytest.mark.parametrize("question", ["Weather?", "Weather? " * 20_000], ids=["short prompt", "long prompt"])
def test_a_reply_has_reasoning_content_and_tool_calls(question):
    tok = copy.copy(load("qwen2"))
    tok.chat_template = TOOL_TEMPLATE
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": question}], "tools": tools})
    ids = tok.encode(
        '<think>Hm.</think>One moment.<tool_call>{"name": "weather", "arguments": {"city": "根"}}</tool_call>'
    )
    with serving(create_app(tok, workers=1)) as client:
        messages, code = talk(client, {"prompt_ids": prompt, "tools": tools}, *ids, tok.im_end_id)
    deltas = [message["delta"] for message in messages]
    parts = ["".join(delta.get(part, "") for delta in deltas) for part in ("reasoning_content", "content")]
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    assert (parts, calls[0]["name"]) == (["Hm.", "One moment."], "weather")
    assert json.loads("".join(call["arguments"] for call in calls)) == {"city": "根"}
    assert [token_id for message in messages for token_id in message["token_ids"]] == [*ids, tok.im_end_id]
    assert (messages[-1]["finish_reason"], code) == ("tool_calls", 1000)


def test_a_reply_makes_only_the_calls_that_are_allowed_and_a_seed_fixes_their_ids():
    tok = copy.copy(load("qwen2"))
    tok.chat_template = TOOL_TEMPLATE
    text = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
    tools = [{"type": "function", "function": {"name": name}} for name in "fg"]

    def reply(**options):
        deltas = [message["delta"] for message in talk(client, options, [*tok.encode(text), tok.im_end_id])[0]]
        ids = [call["id"] for delta in deltas for call in delta.get("tool_calls", ()) if "id" in call]
        return "".join(delta.get("content", "") for delta in deltas), ids

    with serving(create_app(tok, workers=1)) as client:
        assert reply(reply=True) == (text, [])
        assert reply(tools=tools, tool_choice="none") == (text, [])
        assert reply(tools=tools, tool_choice=tools[1]) == (text, [])
        ids = [reply(tools=tools, tool_choice=tools[0], seed=seed)[1][0] for seed in (7, 7, 8, None, None)]
    assert (ids[0], len(set(ids))) == (ids[1], 4)


def test_binary_frames_are_msgpack(qwen):
    with open_stream(qwen) as socket:
        socket.send(msgpack.packb({"max_tokens": 1}))
        socket.send(msgpack.packb([9707, 11]))
        delta = msgpack.unpackb(socket.recv(30))
    assert (delta["text"], delta["finish_reason"]) == ("Hello", "length")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([[1]], "first message must be an object"),
        ([{"stops": ["a"]}], "no option 'stops'"),
        ([{"stop": ["a", ""]}], "stop.1: "),
        ([{"start_channel": "x"}], "start_channel must be one of"),
        ([{"stop": "a" * 2**20}], "options are too large"),
        ([{}, [2**70] * 9000], "64 bits"),
        ([{"skip_special_tokens": True}, [151643] * 270_000], "262,144 ids in a row"),
        ([{"reply": True, "start_channel": "x"}], "a reply takes no channels"),
        ([{"reply": False, "tools": []}], "tools are for a reply"),
        ([{"seed": 1}], "are for a reply"),
        ([{"reply": True, "tool_choice": "sometimes"}], "tool_choice"),
        ([{}, "a"], "send an id"),
        ([{}, [1.5]], "valid integer"),
        ([{"errors": "strict"}, 151900], "151900"),
    ],
)
def test_a_wrong_message_gets_its_cause(qwen, messages, cause):
    replies, code = talk(qwen, *messages)
    assert cause in replies[-1]["error"]["message"]
    assert code == 1008


def test_a_client_that_leaves_is_forgotten(qwen):
    with open_stream(qwen) as socket:
        socket.send("{}")
        wait_until(lambda: "streamtok_open_streams 1.0" in qwen.get("/metrics").text)
    wait_until(lambda: "streamtok_open_streams 0.0" in qwen.get("/metrics").text)


def test_the_key_comes_in_a_header_or_with_the_options():
    with serving(create_app(Tokenizer.builtin(), workers=1, api_key="secret", max_body_bytes=100)) as client:
        for options in ({}, {"stops": 1}, {"api_key": "wrong"}, {"api_key": 1}):
            assert talk(client, options)[0][0]["error"]["code"] == 401
        assert talk(client, {"api_key": "secret"}, None)[1] == 1000
        assert talk(client, {}, None, additional_headers={"Authorization": "Bearer secret"})[1] == 1000
        assert talk(client, {"api_key": "secret"}, [1] * 100)[0][0]["error"]["code"] == 413
