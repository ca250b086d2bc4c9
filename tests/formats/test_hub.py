"""Loading by a hub id, against a stand-in for the hub on 127.0.0.1."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest

from streamtok import LoadError, Tokenizer
from streamtok.formats.hub import RETRIES_WITHOUT_CACHE
from tests.formats.samples import BUILTIN, WORDPIECES, builtin_document, gguf_metadata, write_files, write_gguf

REPO = "owner/model"
TOKENIZER = {path.name: path.read_bytes() for path in BUILTIN.glob("*.json")}
FILES = TOKENIZER | {
    "chat_template.jinja": b"from a file",
    "generation_config.json": b'{"eos_token_id": [853]}',
    "special_tokens_map.json": b"{}",
    "vocab.txt": b"[UNK]",
    "model.safetensors": b"weights",
}


class StandInHub(ThreadingHTTPServer):
    """Serves `files` at `commit`. A request whose path has `failing` in it gets `failure`: a status, or "hang"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files, self.commit = dict(FILES), "a" * 40
        self.failing, self.failure = None, 503
        self.refusals = 0
        self.paths, self.closing = [], threading.Event()

    def downloads(self):
        return {path.split(f"/resolve/{self.commit}/")[1] for path in self.paths if "/resolve/" in path}


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.paths.append(path)
        if hub.refusals:
            hub.refusals -= 1
            return self.answer(b"{}", 429, {"Retry-After": 1})
        if hub.failing is not None and hub.failing in path:
            return hub.closing.wait() if hub.failure == "hang" else self.answer(b"{}", hub.failure)
        if "/revision/" in path and not path.endswith(("/main", hub.commit)):
            return self.answer(b"{}", 404, {"X-Error-Code": "RevisionNotFound"})
        if "/resolve/" in path:
            data = hub.files[path.split("/", 5)[5]]
            return self.answer(data, 200, {"X-Repo-Commit": hub.commit, "ETag": hashlib.sha1(data).hexdigest()})
        document = {"id": REPO, "sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
        if "/tree/" in path:
            document = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in hub.files.items()
            ]
        return self.answer(json.dumps(document).encode())

    def do_HEAD(self):
        self.do_GET()

    def answer(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with StandInHub() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("streamtok.formats.hub.RETRIES_WITHOUT_CACHE", 0)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_ENDPOINT", address)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def snapshot(tmp_path):
    return tmp_path / "hub" / "models--owner--model" / "snapshots" / ("a" * 40)


def load(**options):
    return Tokenizer.from_pretrained(REPO, token=False, **options)


def test_only_the_best_vocabulary_and_its_companions_are_fetched_and_only_once(hub):
    assert load().chat_template == "from a file"
    assert hub.downloads() == FILES.keys() - {"vocab.txt", "model.safetensors"}
    hub.paths.clear()
    assert load().eos_token == "<|im_end|>"
    assert len(hub.paths) == 1
    assert load(revision=hub.commit).eos_token == load(local_files_only=True).eos_token == "<|im_end|>"
    assert len(hub.paths) == 1
    load(force_download=True)
    assert "tokenizer.json" in hub.downloads()


def test_a_subfolder_with_a_lesser_format(hub):
    hub.files |= {"bert[1]/vocab.txt": "\n".join(WORDPIECES).encode(), "bert[1]/deeper/tokenizer.json": b"{}"}
    assert load(subfolder="bert[1]").kind == load(subfolder="bert[1]", local_files_only=True).kind == "wordpiece"
    assert hub.downloads() == {"bert[1]/vocab.txt"}


@pytest.mark.parametrize("failure", [401, 429, 503, "hang"])
def test_a_complete_cache_loads_whatever_the_hub_does(failure, hub, monkeypatch):
    load()
    monkeypatch.setattr("streamtok.formats.hub.PATIENCE_WITH_CACHE", 0.2)
    hub.failing, hub.failure = "", failure
    assert load().chat_template == "from a file"


def test_a_cache_that_lacks_only_what_is_not_read_is_complete(hub, snapshot):
    load()
    (snapshot / "special_tokens_map.json").unlink()
    config = json.loads(TOKENIZER["tokenizer_config.json"]) | {"added_tokens_decoder": {}}
    write_files(snapshot, {"tokenizer_config.json": config})
    hub.failing = ""
    assert load().eos_token == "<|im_end|>"


@pytest.mark.parametrize("options", [{}, {"local_files_only": True}])
def test_an_incomplete_cache_never_loads_in_silence(options, hub, snapshot):
    load()
    hub.failing = ""
    for name in ("generation_config.json", "chat_template.jinja", "tokenizer.json"):
        write_files(snapshot, {"vocab.txt": "\n".join(WORDPIECES)})
        (snapshot / name).unlink()
        with pytest.raises(LoadError, match=f"the cache lacks .*{name}"):
            load(**options)
    (snapshot / "tokenizer_config.json").resolve().unlink()
    with pytest.raises(LoadError, match=r"the cache lacks tokenizer_config\.json"):
        load(**options)
    hub.failing = None
    assert load().chat_template == "from a file"


def test_a_cache_that_was_filled_file_by_file(hub):
    huggingface_hub.hf_hub_download(REPO, "tokenizer.json", token=False)
    hub.failing = ""
    with pytest.raises(LoadError, match=r"owner/model: the cache lacks tokenizer_config\.json"):
        load()
    hub.failing = None
    huggingface_hub.hf_hub_download(REPO, "tokenizer_config.json", token=False)
    hub.failing = ""
    assert load().eos_token == "<|im_end|>"


def test_an_update_that_breaks_off_leaves_the_earlier_commit_in_use(hub):
    load()
    hub.commit, hub.files["chat_template.jinja"] = "b" * 40, b"newer"
    hub.failing, hub.failure = "chat_template.jinja", 403
    with pytest.warns(UserWarning, match=f"the cached {'a' * 40} is used"):
        assert load().chat_template == "from a file"
    assert load(local_files_only=True).chat_template == "from a file"
    hub.failing = None
    assert load().chat_template == load(local_files_only=True).chat_template == "newer"


def test_a_first_load_waits_out_a_rate_limit(hub, monkeypatch):
    monkeypatch.setattr("streamtok.formats.hub.RETRIES_WITHOUT_CACHE", RETRIES_WITHOUT_CACHE)
    hub.refusals = 1
    assert load().chat_template == "from a file"


def test_mistrals_pattern_is_fetched_too(hub):
    hub.files["tekken.json"] = b'{"config": {"pattern": "."}}'
    assert load().tokenize("Hello") == list("Hello")


def test_without_a_cache_the_reason_is_given(hub, monkeypatch):
    with pytest.raises(LoadError, match=r"owner/model: is not a local path.*RevisionNotFoundError"):
        load(revision="other")
    monkeypatch.setattr("streamtok.formats.hub.PATIENCE_WITHOUT_CACHE", 0.2)
    hub.failing, hub.failure = "", "hang"
    with pytest.raises(LoadError, match=r"did not answer within 0\.2 seconds|Timeout"):
        load()


def test_a_repository_of_gguf_files_says_which_to_name(hub, tmp_path):
    data = write_gguf(tmp_path / "model.gguf", "qwen2", gguf_metadata(builtin_document(), "qwen2")).read_bytes()
    names = ["q4.gguf", "mmproj-f16.gguf", "q8/m-00001-of-00002.gguf", "q8/m-00002-of-00002.gguf", "config.json"]
    hub.files = dict.fromkeys(names, data)
    with pytest.raises(LoadError, match=r"name one with gguf_file=: q4\.gguf, q8/m-00001-of-00002\.gguf$"):
        load()
    with pytest.raises(LoadError, match=r"has no file q5\.gguf; its GGUF files are q4\.gguf, q8/"):
        load(gguf_file="q5.gguf")
    assert not hub.downloads()
    for name in (names[0], names[2]):
        assert load(gguf_file=name).encode("a") == load(gguf_file=name, local_files_only=True).encode("a") == [97]
    assert hub.downloads() == {names[0], names[2]}


def test_offline_mode(hub, tmp_path):
    load()
    hub.paths.clear()
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    code = f"import streamtok; print(streamtok.Tokenizer.from_pretrained({REPO!r}).eos_token)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "<|im_end|>\n"
    assert not hub.paths
