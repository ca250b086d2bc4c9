"""Data sets of chats: records as bodies, masks, and bad lines."""

import gzip
import json

import numpy as np
import pytest

from streamtok import Tokenizer
from streamtok.cli import reading
from tests.cli.shell import failure, output, run
from tests.support import load, model_path

QUESTION, ANSWER = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
TOK = Tokenizer.builtin()


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def texts(tok, *arguments, stdin):
    lines = output("encode", "--field", "chat", *arguments, stdin=stdin).splitlines()
    return [tok.decode(list(map(int, line.split()))) for line in lines]


def test_a_record_is_read_as_a_body():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": "x"}'}}
    chat = [
        QUESTION,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "7"},
    ]
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    stdin = jsonl({"chat": chat, "tools": tools, "source": "anything"}, {"chat": "plain"})
    tok = load("qwen2")
    first, second = texts(tok, "-m", model_path("qwen2"), stdin=stdin)
    assert '{"name": "f", "arguments": {"a": "x"}}' in first
    body = {"messages": chat, "tools": tools, "add_generation_prompt": False}
    assert (first, second) == (tok.encode_chat_request(body, tokenize=False), "plain")


def test_a_generation_prompt_comes_only_when_asked_for_and_never_after_an_answer():
    stdin = jsonl(
        {"chat": [QUESTION]}, {"chat": [QUESTION, ANSWER]}, {"chat": [QUESTION], "add_generation_prompt": True}
    )
    for flags, expected in ([], [False, False, True]), (["--add-generation-prompt"], [True, False, True]):
        assert [text.endswith("assistant\n") for text in texts(TOK, *flags, stdin=stdin)] == expected


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"chat": [{"from": "human", "value": "Hi"}]}, "chat.0.role"),
        ({"chat": [QUESTION, {"role": "assistant", "content": 7}]}, "chat.1.content"),
        ({"chat": [{"role": "human", "content": "Hi"}]}, "chat.0"),
        ({"chat": [QUESTION], "tools": "[]"}, "tools"),
        ({"chat": []}, "chat"),
    ],
)
def test_an_error_names_the_line_and_the_field(record, field):
    stdin = jsonl({"chat": [QUESTION]}) + b"\n" + jsonl(record)
    assert f"<stdin>:3: {field}" in failure("count", "-m", model_path("qwen2"), "--field", "chat", stdin=stdin)


def test_data_that_the_template_would_drop_is_an_error_without_advice_for_programs():
    stdin = jsonl({"chat": [QUESTION], "documents": [{"text": "Lost"}]})
    line = failure("count", "--field", "chat", stdin=stdin)
    assert "<stdin>:1: documents" in line and "on_dropped" not in line


def test_the_mask_lies_beside_the_ids(tmp_path):
    stdin = jsonl({"chat": [QUESTION, ANSWER]}, {"chat": [QUESTION, ANSWER] * 2})
    flags = "encode", "--field", "chat", "--mask", "--eos"
    rows = [json.loads(line) for line in output(*flags, stdin=stdin).splitlines()]
    ids, mask = (np.concatenate([row[name] for row in rows]) for name in ("ids", "assistant_masks"))
    assert TOK.decode(ids[mask == 1]) == "Hello<|im_end|>" * 3

    output(*flags, "-o", tmp_path / "ids.npy", stdin=stdin)
    assert np.array_equal(np.load(tmp_path / "ids.npy"), ids)
    assert np.array_equal(np.load(tmp_path / "ids.mask.npy"), mask)
    output(*flags, "--format", "bin", "-o", tmp_path / "v1.ids.bin.gz", stdin=stdin)
    assert list(gzip.decompress((tmp_path / "v1.ids.mask.bin.gz").read_bytes())) == mask.tolist()


def test_a_mask_needs_chats_and_a_place(tmp_path):
    assert "--mask needs" in failure("encode", "--mask", "--field", "chat", "-o", tmp_path / "ids.txt", status=2)
    assert "which a mask needs" in failure("encode", "--mask", "--field", "chat", stdin=jsonl({"chat": "plain"}))


def test_bad_lines_are_skipped_and_reported(tmp_path):
    good = jsonl({"chat": [QUESTION, ANSWER]})
    bad = [b'{"chat": [\n', jsonl({"chat": [{"content": "Hi"}]}), b'{"chat": "caf\xe9"}\n', jsonl({"other": 1})]
    stdin = good + b"".join(bad) + b"\n" + good
    result = run("encode", "--field", "chat", "--skip-bad-lines", stdin=stdin)
    assert (result.returncode, result.stdout) == (0, output("encode", "--field", "chat", stdin=good) * 2)
    *each, summary = result.stderr.decode().splitlines()
    assert [line.split(":")[3] for line in each] == ["2", "3", "4", "5"]
    assert summary.endswith("skipped 4 of 6 lines of <stdin>")
    counted = run("count", "--field", "chat", "--skip-bad-lines", "--json", stdin=stdin)
    assert json.loads(counted.stdout)["inputs"][0]["skipped_lines"] == [2, 3, 4, 5]

    result = run("encode", "--field", "wrong", "--skip-bad-lines", "-o", tmp_path / "ids.txt", stdin=good)
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "compressed with gzip" in failure("count", "--lines", "--skip-bad-lines", stdin=gzip.compress(good))


@pytest.mark.parametrize("ending", [b"", b"\nlast"])
def test_an_overlong_line_can_be_skipped(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_LINE_CHARS", 10)
    monkeypatch.setattr(reading, "_CHUNK_BYTES", 4)
    (path := tmp_path / "text").write_bytes(b"first\n" + b"x" * 30 + ending)
    (source,) = reading.sources(None, [path])
    source.skipped = []
    numbered = [pair for first, lines in source.lines() for pair in enumerate(lines, first)]
    assert (numbered, source.skipped) == ([(1, "first"), (3, "last")][: 1 + bool(ending)], [2])
