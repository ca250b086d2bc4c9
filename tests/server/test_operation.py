"""The service as its operator meets it: the key, limits, load, lost workers, mounting and signals."""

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
from prometheus_client.parser import text_string_to_metric_families

from streamtok import LoadError, Tokenizer
from streamtok.server import create_app, intake
from streamtok.server.running import serve
from tests.servers import launched, serving, wait_until
from tests.support import model_path, reference

COMMAND = Path(sysconfig.get_path("scripts"), "streamtok")
TOK = Tokenizer.builtin()
LONG = {"prompt": "Hello, world! " * 20_000}


def workers_of(parent: int) -> set[int]:
    found = subprocess.run(["pgrep", "-P", str(parent), "-f", "streamtok.pool"], capture_output=True, text=True)
    return set(map(int, found.stdout.split()))


@contextmanager
def running(app):
    """A client of the app, and a function that lists the app's own live workers."""
    others = workers_of(os.getpid())
    with serving(app) as client:
        yield client, lambda: workers_of(os.getpid()) - others
    wait_until(lambda: not workers_of(os.getpid()) - others)


@contextmanager
def paused(pid: int):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def begin_post(client, length: int, sent: bytes) -> socket.socket:
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(b"POST /tokenize HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%b" % (length, sent))
    return connection


def metric(client, name, **labels):
    samples = (
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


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
        guarded = [(method, path) for path, item in schema["paths"].items() for method in item if path != "/health"]
        assert len(guarded) == 6
        for method, path in guarded:
            for key in (b"", b"Bearer wrong", b"Bearer s\xe9cret", b"secret"):
                assert client.request(method, path, headers={"authorization": key}).status_code == 401
            assert client.request(method, path, headers={"authorization": "Bearer secret"}).status_code in (200, 400)
        for path in ("/health", "/", "/docs", "/playground/playground.js"):
            assert client.get(path).status_code == 200


def test_a_body_over_the_limit_is_refused_before_it_is_read():
    with serving(create_app(TOK, workers=1, max_body_bytes=1000)) as client:
        assert client.post("/tokenize", content=b'{"prompt": "a"}'.ljust(1000)).status_code == 200
        with begin_post(client, 1001, b"") as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"
        response = client.post("/tokenize", content=iter([b" " * 600] * 2))
        assert (response.status_code, "1,000 bytes" in response.text) == (413, True)


def test_a_body_that_never_ends_times_out(qwen, monkeypatch):
    monkeypatch.setattr(intake, "READ_SECONDS", 0.05)
    with begin_post(qwen, 10, b"{") as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_long_bodies_in_flight_are_bounded_and_short_ones_pass():
    app = create_app(TOK, workers=1, max_body_bytes=300_000)
    with serving(app) as client:
        uploads = [begin_post(client, 300_000, b" " * 299_999) for _ in range(8)]
        wait_until(lambda: app.state.service.held_bytes == 8 * 299_999)
        assert client.post("/tokenize", json=LONG).status_code == 503
        assert client.post("/tokenize", json={"prompt": "a"}).status_code == 200
        for upload in uploads:
            upload.close()
        wait_until(lambda: client.post("/tokenize", json=LONG).status_code == 200)


def test_a_full_pool_says_retry_and_a_client_that_leaves_frees_its_place():
    body = json.dumps(LONG).encode()
    with running(create_app(TOK, workers=1, max_pending=1)) as (client, workers):
        with paused(*workers()):
            with begin_post(client, len(body), body):
                wait_until(lambda: client.get("/health").json()["pending"] == 1)
                response = client.post("/tokenize", json=LONG)
                assert (response.status_code, response.headers["retry-after"]) == (503, "1")
                assert client.post("/tokenize", json={"prompt": "a"}).status_code == 200
            wait_until(lambda: client.get("/health").json()["pending"] == 0, 5)
        assert client.post("/tokenize", json=LONG).json()["tokens"] == TOK.encode(LONG["prompt"])
        for status, count in (("200", 2), ("499", 1), ("503", 1)):
            assert metric(client, "streamtok_requests_total", route="/tokenize", status=status) == count
        assert metric(client, "streamtok_encoded_tokens_total") == 1 + len(TOK.encode(LONG["prompt"]))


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
        assert client.post("/tokenize", json=LONG).status_code == 503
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
        assert len(workers()) == 1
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


def test_sigterm_drains():
    with launched(COMMAND, "serve", "--model", model_path("gpt2"), "--workers", 1) as (process, client):
        (worker,) = workers_of(process.pid)

        def refuses():
            with socket.socket() as probe:
                return probe.connect_ex((client.base_url.host, client.base_url.port)) != 0

        with ThreadPoolExecutor(1) as thread:
            with paused(worker):
                response = thread.submit(client.post, "/tokenize", json=LONG)
                wait_until(lambda: client.get("/health").json()["pending"] == 1)
                process.terminate()
                wait_until(refuses)
            assert response.result().json()["tokens"] == reference("gpt2").encode(LONG["prompt"]).ids
        assert process.wait(30) == 0
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
