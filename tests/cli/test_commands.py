import json
import re
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from streamtok import Tokenizer, __version__
from tests.cli.shell import environment, failure, on_terminal, output, start
from tests.support import load, model_path, reference


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=environment())


def test_the_module_runs_and_help_imports_nothing_heavy():
    assert python("-m", "streamtok", "--version").stdout == f"streamtok {__version__}\n"
    result = python("-X", "importtime", "-m", "streamtok", "--help")
    assert "inspect" in result.stdout
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in imported
    assert imported.isdisjoint({"anyio", "fastapi", "huggingface_hub", "jinja2", "numpy", "regex"})


def test_errors_are_one_line(tmp_path):
    assert "--model" in failure("encode", "a", status=2, STREAMTOK_MODEL="")
    assert "see streamtok vocab search --help" in failure("vocab", "search", "--nope", status=2)
    assert str(tmp_path) in failure("encode", "a", "--model", tmp_path)
    assert "no\\x1b[2J: No such file" in failure("encode", "--file", "no\x1b[2J")
    assert f"{tmp_path / 'no' / 'ids'}: No such file" in failure("encode", "a", "-o", tmp_path / "no" / "ids")
    assert "--output" in failure("encode", "a", "--format", "npy")
    assert "not a valid pattern" in failure("vocab", "search", "--regex", "(")


def test_inspect():
    text, model = "a😊 [red]b", model_path("gpt2")
    expected = reference("gpt2").encode(text)
    tokens = json.loads(output("inspect", text, "-m", model, "--json"))["tokens"]
    assert [(token["id"], token["token"], tuple(token["offsets"])) for token in tokens] == list(
        zip(expected.ids, expected.tokens, expected.offsets, strict=True)
    )
    assert b"".join(bytes(token["bytes"]) for token in tokens) == text.encode()
    shown = output("inspect", text, "-m", model).decode()
    assert shown.startswith(text + "\n")
    assert re.search(r'47249 +1-2 +"\\xf0\\x9f\\x98" +ðŁĺ +f0 9f 98\n', shown)


def test_only_our_colours_reach_a_terminal():
    text = "a\x1b]0;x\x07\x9b\u202eb"
    coloured, plain = on_terminal("inspect", text), on_terminal("inspect", text, NO_COLOR="1")
    assert coloured != plain == re.sub(rb"\x1b\[[0-9;]*m", b"", coloured)
    for shown in (plain, on_terminal("vocab", "search", "", NO_COLOR="1"), on_terminal("inspect", text, "--json")):
        assert shown.decode().replace("\r\n", "").isprintable()
    assert plain.startswith(rb"a\x1b]0;x\x07\u009b\u202eb")


def test_search_matches_plain_text():
    found = json.loads(output("vocab", "search", " TOKEN", "-i", "-m", model_path("gpt2"), "--json"))
    expected = sorted(i for token, i in reference("gpt2").get_vocab().items() if token.lower().startswith("ġtoken"))
    assert [token["id"] for token in found["tokens"]] == expected != []


def test_prune(tmp_path):
    tok, folder = load("gpt2"), tmp_path / "pruned"
    arguments = "vocab", "prune", "-m", model_path("gpt2"), "--regex", r"\d{3}", "--token", " play", "-o", folder
    removed = json.loads(output(*arguments, "--compact", "--json"))["removed"]
    assert set(tok.convert_tokens_to_ids(["123", "Ġ2020", "Ġplay", "Ġplaying"])) < set(removed)
    pruned, id_map = Tokenizer.from_pretrained(folder), json.loads((folder / "id_map.json").read_text())
    assert len(pruned) == len(tok) - len(removed)
    assert pruned.encode("Hello world") == [id_map[str(i)] for i in tok.encode("Hello world")]
    assert "not empty" in failure(*arguments)
    assert "not a token" in failure("vocab", "prune", "--token", "Ġthe", "--dry-run")


def test_demo():
    shown = output("demo", STREAMTOK_MODEL="").decode()
    assert "streamed:   Привет 🚀\n" in shown
    assert re.search("each alone: .*\ufffd", shown)
    steps = json.loads(output("demo", "😊", "-m", model_path("gpt2"), "--json"))["tokens"]
    assert [(step["delta"], step["alone"]) for step in steps] == [("", "\ufffd"), ("😊", "\ufffd")]


def test_serve_without_its_extra():
    hidden = "import sys; sys.modules['fastapi'] = None; from streamtok.cli import main; main()"
    result = python("-c", hidden, "serve")
    assert result.returncode == 1
    assert re.fullmatch(r'streamtok: error: .*pip install "\.\[server\]"\n', result.stderr)


def test_serve_listens_on_loopback_with_a_key():
    send = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with start("serve", "--port", 0, "--workers", 1, STREAMTOK_API_KEY="secret") as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline().decode())[0]
            request = urllib.request.Request(
                f"{address}/tokenize", b'{"prompt": "a"}', {"Content-Type": "application/json"}
            )
            with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
                send(request)
            refusal.value.close()
            request.add_header("Authorization", "Bearer secret")
            with send(request) as reply:
                assert json.load(reply)["tokens"] == [97]
        finally:
            process.terminate()
        assert process.wait(60) == 0
