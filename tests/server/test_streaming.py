"""The WebSocket route over loopback."""

import json

import msgpack
import pytest
from websockets.sync.client import connect

from streamtok import Tokenizer
from streamtok.server import create_app
from tests.servers import serving, wait_until
from tests.support import corpus_sample, reference


def open_stream(client, **options):
    return connect(str(client.base_url.copy_with(scheme="ws", path="/stream")), proxy=None, **options)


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
        for options in ({}, {"api_key": "wrong"}, {"api_key": 1}):
            assert talk(client, options)[0][0]["error"]["code"] == 401
        assert talk(client, {"api_key": "secret"}, None)[1] == 1000
        assert talk(client, {}, None, additional_headers={"Authorization": "Bearer secret"})[1] == 1000
        assert talk(client, {"api_key": "secret"}, [1] * 100)[0][0]["error"]["code"] == 413
