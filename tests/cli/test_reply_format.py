"""`streamtok inspect --reply-format`."""

import json

from tests.chat.speakers import model
from tests.cli.shell import failure, output


def test_it_shows_what_was_learned(tmp_path):
    model("tags").save_pretrained(tmp_path)
    described = json.loads(output("inspect", "--reply-format", "--json", "-m", tmp_path))
    assert (described["ends_at"], described["reasoning"]) == (
        ["<|over|>"],
        {"open": ["<think>"], "close": ["</think>"]},
    )
    assert described["tool_calls"]["argument"] == "<parameter={key}>{value}</parameter>"
    lines = output("inspect", "--reply-format", "-m", tmp_path).decode().splitlines()
    assert 'tool calls open       ["<tool_call>\\n<function={name}>"]' in lines
    assert "takes no text" in failure("inspect", "--reply-format", "hi", status=2)
