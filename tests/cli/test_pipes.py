import json
import signal
import subprocess
import time

import numpy as np
import pytest

from streamtok import Tokenizer
from tests.cli.shell import COMMAND, environment, failure, on_terminal, output, start
from tests.support import corpus_sample, generated_texts, model_path, reference


def spaced(ids):
    return " ".join(map(str, ids)).encode()


def builtin_ids(text):
    return Tokenizer.builtin().encode(text)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Enough JSON Lines for several batches."""
    texts = [*corpus_sample("multilingual", 1500, 600), *generated_texts(300), ""]
    path = tmp_path_factory.mktemp("cli") / "records.jsonl"
    path.write_bytes("".join(json.dumps({"body": text}, ensure_ascii=False) + "\n" for text in texts).encode())
    return path, texts


def test_encode_and_decode_are_inverses_byte_for_byte():
    text = "\ufeffone\r\ntwo\r" + "".join([*generated_texts(200), *corpus_sample("cjk", 1, 300_000)]) + "\n\n"
    model = model_path("gpt2")
    ids = output("encode", "-m", model, stdin=text.encode())
    assert ids == spaced(reference("gpt2").encode(text).ids) + b"\n"
    assert output("decode", "-m", model, stdin=ids) == text.encode()


def test_special_tokens_are_added_only_when_asked():
    model = model_path("bert-uncased")
    assert output("encode", "hello", "-m", model) == b"7592\n"
    assert output("encode", "hello", "-m", model, "--add-special-tokens", "--json") == b'{"ids": [101, 7592, 102]}\n'
    assert output("count", "[SEP]", "-m", model, "--split-special-tokens") == b"3\n"


def test_json_lines_are_encoded_in_order(records, tmp_path):
    path, texts = records
    expected = [encoding.ids for encoding in reference("gpt2").encode_batch(texts)]
    arguments = "-m", model_path("gpt2"), "-f", path, "--field", "body"
    output("encode", *arguments, "-o", tmp_path / "ids.jsonl")
    assert [json.loads(line)["ids"] for line in (tmp_path / "ids.jsonl").read_bytes().splitlines()] == expected
    decoded = output("decode", "-m", model_path("gpt2"), "-f", tmp_path / "ids.jsonl", "--lines", "--json")
    assert [json.loads(line)["text"] for line in decoded.splitlines()] == texts

    output("encode", *arguments, "--eos", "-o", tmp_path / "ids.npy")
    flat = np.load(tmp_path / "ids.npy")
    assert flat.dtype == np.uint32
    assert flat.tolist() == [i for ids in expected for i in (*ids, 50256)]


def test_records_as_windows_saves_them():
    saved = b'\xef\xbb\xbf{"t": "a"}\r\n\r\n{"t": "b"}\r\n\r\n'
    assert output("encode", "--field", "t", stdin=saved) == b"97\n98\n"
    assert output("encode", "--lines", stdin=b"\xef\xbb\xbfa\r\n\r\nb") == b"97\n\n98\n"
    assert output("encode", "--lines", stdin=b"a\rb\r") == b"97\n98\n"
    assert output("decode", stdin=b"\xef\xbb\xbf[97,\r\n 98]\r\n\r\n") == b"ab"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"body": "cut', "not JSON"),
        (b"[", "of an array"),
        (b'{"text": "a"}', "no field 'body', only ['text']"),
        (b'{"body": null}', "is null, not a string"),
        (b'{"body": "\xe9"}', "0xE9 is not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=["cut", "array", "field", "null", "latin-1", "deep"],
)
def test_a_bad_record_is_named_and_leaves_the_output_alone(records, tmp_path, line, message):
    path, texts = records
    bad, kept = tmp_path / "bad.jsonl", tmp_path / "kept.txt"
    bad.write_bytes(path.read_bytes() + line + b"\n")
    kept.write_text("earlier")
    error = failure("encode", "-f", bad, "--field", "body", "-o", kept)
    assert f"{bad}:{len(texts) + 1}: " in error
    assert message in error
    assert sorted(tmp_path.iterdir()) == [bad, kept]
    assert kept.read_text() == "earlier"


def test_the_input_is_never_overwritten(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("a")
    assert "also an input" in failure("encode", "-f", path, "-o", path)


def test_count_of_several_files(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    one.write_text("Hello, world!")
    two.write_text("Hello")
    arguments = "count", "-m", model_path("gpt2"), "-f", one, "-f", two
    assert output(*arguments).decode().splitlines() == [f"4 {one}", f"1 {two}", "5 total"]
    assert json.loads(output(*arguments, "--json"))["count"] == 5


def test_decode_prints_as_ids_arrive_and_ends_at_a_stop():
    with start("decode", "--stop", "END") as process:
        for sent, printed in ((b"97 9", b"a"), (b"8 228 184 ", b"b"), (b"173 69 ", "中".encode())):
            process.stdin.write(sent)
            process.stdin.flush()
            assert process.stdout.read1() == printed
        process.stdin.write(b"78 68 97 ")
        process.stdin.flush()
        assert (process.wait(60), process.stdout.read()) == (0, b"")


def test_bad_ids():
    assert "<stdin>:2: '9.5' is not an id" in failure("decode", stdin=b"97\n98 9.5\n")
    assert "is not an id" in failure("decode", stdin=b"9" * 100_000)
    assert "<argument>:1: " in failure("decode", "97", "999999", "--errors", "strict")
    assert output("decode", "97", "999999") == "a\ufffd".encode()


def test_a_closed_pipe_ends_it_quietly(records):
    with start("encode", "-f", records[0], "--field", "body") as process:
        assert process.stdout.readline() == spaced(builtin_ids(records[1][0])) + b"\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_output(records, tmp_path, number):
    with start("encode", "--field", "body", "-o", tmp_path / "ids.txt") as process:
        process.stdin.write(records[0].read_bytes())
        process.stdin.flush()
        while not any(path.stat().st_size for path in tmp_path.iterdir()):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (128 + number, b"")
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_gets_a_progress_bar_and_no_control_characters(records, tmp_path):
    assert b"MB" in on_terminal("encode", "-f", records[0], "-o", tmp_path / "ids.txt")
    assert on_terminal("decode", *builtin_ids("a\x1b[2J\nb")) == b"a\\x1b[2J\r\nb\r\n"


def test_redirections_and_replaced_files_lose_nothing(tmp_path):
    def shell(arguments):
        command = ["sh", "-c", f'"$0" encode {arguments}', COMMAND]
        return subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True).stderr

    file, ids = tmp_path / "file", output("encode", "hi")
    file.write_bytes(b"old\n")
    file.chmod(0o600)
    assert "is also an input" in shell("-o file < file")
    assert shell("hi -o /dev/stdout >> file") == ""
    assert file.read_bytes() == b"old\n" + ids
    assert shell("hi -o file") == ""
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (ids, 0o600)
    assert shell("hi >&-").startswith("streamtok: error: standard output is closed")
