"""The service as its operator meets it: the key, limits, load, lost workers, mounting and signals."""

import copy
import json
import os
import signal
import socket
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest
from fastapi import FastAPI

from streamtok import LoadError, Tokenizer
from streamtok.server import create_app, limits
from streamtok.server.running import serve
from tests.server.clients import begin_post, metric
from tests.servers import launched, serving, wait_until
from tests.support import model_path, reference

COMMAND = Path(sysconfig.get_path("scripts"), "streamtok")
TOK = Tokenizer.builtin()
POOLED = {"prompt": "Hello, world! " * 2_000}
LONG = {"prompt": "Hello, world! " * 20_000}
POOL, BODY = r"launch\.py [0-9]+ [0-9]+$", "streamtok.server.worker"
each_queue = pytest.mark.parametrize(("kind", "fields"), [(POOL, POOLED), (BODY, LONG)], ids=["pool", "body worker"])


def workers_of(parent: int, kind: str = f"{POOL}|{BODY}") -> set[int]:
    found = subprocess.run(["pgrep", "-P", str(parent), "-f", kind], capture_output=True, text=True)
    return set(map(int, found.stdout.split()))


@contextmanager
def running(app):
    """A client of the app, and a function that lists the app's own live workers."""
    others = workers_of(os.getpid())
    with serving(app) as client:
        yield client, lambda kind=POOL: workers_of(os.getpid(), kind) - others
    wait_until(lambda: not workers_of(os.getpid()) - others)


@contextmanager
def paused(pid: int):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_wrong_arguments_are_refused_at_once(tmp_path):
    for options in ({"workers": 0}, {"api_key": ""}, {"api_key": "key\n"}, {"max_body_bytes": 0}):
        with pytest.raises(ValueError):
            create_app(TOK, **options)
    with pytest.raises(LoadError):
        create_app(tmp_path)


def test_the_key_guards_all_but_health_and_the_pages():
    with serving(create_app(TOK, workers=1, api_key="secret")) as client:
        schema = client.get("/openapi.json").json()
        assert schema["security"] == [{"key": []}]
        guarded = [(method, path) for path, item in schema["paths"].items() for method in item if "health" not in path]
        assert len(guarded) == 9
        for method, path in guarded:
            for key in (b"", b"Bearer wrong", b"Bearer s\xe9cret", b"secret"):
                assert client.request(method, path, headers={"authorization": key}).status_code == 401
            assert client.request(method, path, headers={"authorization": "Bearer secret"}).status_code in (200, 400)
        for path in ("/health", "/v1/health", "/", "/docs", "/playground/playground.js"):
            assert client.get(path).status_code == 200


def test_a_body_over_the_limit_is_refused_before_it_is_read():
    with serving(create_app(TOK, workers=1, max_body_bytes=1000)) as client:
        assert client.post("/tokenize", content=b'{"prompt": "a"}'.ljust(1000)).status_code == 200
        with begin_post(client, 1001, b"") as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"
        response = client.post("/tokenize", content=iter([b" " * 600] * 2))
        assert (response.status_code, "1,000 bytes" in response.text) == (413, True)


def test_a_body_that_never_ends_times_out(qwen, monkeypatch):
    monkeypatch.setattr(limits, "READ_SECONDS", 0.05)
    with begin_post(qwen, 10, b"{") as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_full_pool_says_retry_and_a_client_that_leaves_frees_its_place():
    body = json.dumps(POOLED).encode()
    with running(create_app(TOK, workers=1, max_pending=1)) as (client, workers):
        with paused(*workers()):
            with begin_post(client, len(body), body):
                wait_until(lambda: client.get("/health").json()["pending"] == 1)
                response = client.post("/tokenize", json=POOLED)
                assert (response.status_code, response.headers["retry-after"]) == (503, "1")
                assert client.post("/tokenize", json={"prompt": "a"}).status_code == 200
            wait_until(lambda: client.get("/health").json()["pending"] == 0, 5)
        assert client.post("/tokenize", json=LONG).json()["tokens"] == TOK.encode(LONG["prompt"])
        for status, count in (("200", 2), ("499", 1), ("503", 1)):
            assert metric(client, "streamtok_requests_total", route="/tokenize", status=status) == count
        assert metric(client, "streamtok_encoded_tokens_total") == 1 + len(TOK.encode(LONG["prompt"]))


def test_long_requests_queue_up_to_the_limit_and_one_whose_client_leaves_is_dropped():
    body = json.dumps(LONG).encode()
    with running(create_app(TOK, workers=1, max_pending=2)) as (client, workers), ThreadPoolExecutor(1) as thread:
        with paused(*workers(BODY)):
            first = thread.submit(client.post, "/tokenize", json=LONG)
            wait_until(lambda: client.get("/health").json()["pending"] == 1)
            with begin_post(client, len(body), body):
                wait_until(lambda: client.get("/health").json()["pending"] == 2)
                assert client.post("/tokenize", json=LONG).status_code == 503
                assert client.post("/tokenize", json=POOLED).status_code == 200
            wait_until(lambda: client.get("/health").json()["pending"] == 1)
        assert first.result().json()["tokens"] == TOK.encode(LONG["prompt"])
        health = client.get("/health").json()
        assert (health["pending"], health["pending_chars"], health["rejected"]) == (0, 0, 1)


def test_a_long_request_outlives_the_loss_of_all_idle_body_workers():
    with running(create_app(TOK, workers=2)) as (client, workers):
        for pid in workers(BODY):
            os.kill(pid, signal.SIGKILL)
        assert client.post("/tokenize", json=LONG).json()["tokens"] == TOK.encode(LONG["prompt"])
        assert client.get("/health").json()["restarts"] == 2


def test_a_body_worker_that_is_stuck_is_replaced_as_soon_as_one_can_start(monkeypatch):
    monkeypatch.setattr(limits, "WORK_SECONDS", 1)
    with running(create_app(TOK, workers=1)) as (client, workers):
        os.kill(*workers(BODY), signal.SIGSTOP)
        monkeypatch.setattr("sys.executable", "/bin/false")
        response = client.post("/tokenize", json=LONG)
        assert (response.status_code, "failed to start" in response.text) == (503, True)
        monkeypatch.undo()
        wait_until(lambda: client.post("/tokenize", json=LONG).status_code == 200)


def test_a_body_worker_has_the_defaults_of_the_tokenizer():
    class Local(Tokenizer):
        """No other process could import it."""

    tok = copy.copy(Local.builtin()).with_truncation(5)
    with serving(create_app(tok, workers=1)) as client:
        for text in (LONG["prompt"], LONG["prompt"] * 16):
            assert client.post("/tokenize", json={"prompt": text}).json()["tokens"] == TOK.encode(text[:99])[:5]
        tok.chat_template = "{{ messages[0].content | upper }}"
        messages = [{"role": "user", "content": LONG["prompt"]}]
        assert client.post("/apply-template", json={"messages": messages}).json() == {"prompt": LONG["prompt"].upper()}


def test_long_requests_follow_assigned_control_tokens():
    editor = TOK.edit()
    editor.add_token("<turn>")
    tok = editor.build()
    tok.chat_template = "{{ messages[0].content }}"
    chat = {"messages": [{"role": "user", "content": "<turn>" + LONG["prompt"]}]}
    turn = tok.convert_tokens_to_ids("<turn>")
    with serving(create_app(tok, workers=1)) as client:
        assert turn in client.post("/tokenize", json=chat).json()["tokens"]
        tok.chat_control_tokens = ["<turn>"]
        assert turn not in client.post("/tokenize", json=chat).json()["tokens"]


def test_long_requests_follow_an_assigned_truncation_side():
    tok = TOK.with_truncation(4)
    with serving(create_app(tok, workers=1)) as client:
        assert client.post("/tokenize", json=LONG).json()["tokens"] == TOK.encode(LONG["prompt"])[:4]
        tok.truncation_side = "left"
        assert client.post("/tokenize", json=LONG).json()["tokens"] == TOK.encode(LONG["prompt"])[-4:]


def test_the_model_is_named_without_the_path_to_it(tmp_path):
    TOK.save_pretrained(folder := tmp_path / "my-model")
    for source in (folder, f"{folder}/", folder / "tokenizer.json"):
        assert create_app(source).state.service.model_name == "my-model"
    with serving(create_app(TOK, workers=1, model_name="ours/tiny")) as client:
        info = client.get("/info").json()
    assert (info["model"], info["kind"], info["vocab_size"]) == ("ours/tiny", "bpe", len(TOK))
    assert TOK.eos_token_id in info["special_token_ids"]


def test_health_follows_the_workers(monkeypatch):
    with running(create_app(TOK, workers=2)) as (client, workers):

        def reports(code, status):
            response = client.get("/health")
            return (response.status_code, response.json()["status"]) == (code, status)

        assert reports(200, "ok")
        first, second = workers()
        monkeypatch.setattr("sys.executable", "/bin/false")  # no replacement can start
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: reports(200, "degraded"))
        os.kill(second, signal.SIGKILL)
        wait_until(lambda: reports(503, "down"))
        assert client.post("/tokenize", json=POOLED).status_code == 503
        monkeypatch.undo()
        wait_until(lambda: reports(200, "ok"))
        assert metric(client, "streamtok_pool_restarts_total") == 2


def test_a_mounted_app_starts_one_pool_on_first_use_and_leaves_no_worker():
    outer = FastAPI()
    outer.mount("/tok", create_app(TOK, workers=1))
    with running(outer) as (client, workers), ThreadPoolExecutor(4) as threads:
        assert not workers()
        for response in threads.map(lambda _: client.post("/tok/tokenize", json=LONG), range(4)):
            assert response.json()["tokens"] == TOK.encode(LONG["prompt"])
        assert (len(workers(POOL)), len(workers(BODY))) == (1, 1)
        assert "/tok/openapi.json" in client.get("/tok/docs").text
        assert client.get("/tok", follow_redirects=True).url.path == "/tok/"
        assert client.get("/tok/playground/playground.css").status_code == 200


def test_a_host_may_run_the_lifespan_of_a_mounted_app():
    inner = create_app(TOK, workers=1)

    @asynccontextmanager
    async def lifespan(_):
        async with inner.router.lifespan_context(inner):
            yield

    outer = FastAPI(lifespan=lifespan)
    outer.mount("/tok", inner)
    with running(outer) as (_, workers):
        assert len(workers()) == 1


def test_a_port_in_use_is_an_os_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        serve(TOK, host="127.0.0.1", port=taken.getsockname()[1], workers=1, api_key=None)


@each_queue
def test_sigterm_drains(kind, fields):
    with launched(COMMAND, "serve", "--model", model_path("gpt2"), "--workers", 1) as (process, client):
        (worker,) = workers_of(process.pid, kind)

        def refuses():
            with socket.socket() as probe:
                return probe.connect_ex((client.base_url.host, client.base_url.port)) != 0

        with ThreadPoolExecutor(1) as thread:
            with paused(worker):
                response = thread.submit(client.post, "/tokenize", json=fields)
                wait_until(lambda: client.get("/health").json()["pending"] == 1)
                process.terminate()
                wait_until(refuses)
            assert response.result().json()["tokens"] == reference("gpt2").encode(fields["prompt"]).ids
        assert process.wait(30) == 0
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
