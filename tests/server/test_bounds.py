"""No client can make the service hold more than its budget, or hold anything for ever."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from benchmarks.server_bounds import frame
from streamtok.server import create_app, limits, wire
from streamtok.server.budget import Budget, Hold
from streamtok.server.errors import LimitError, RefusalError
from streamtok.server.running import bounded_connections
from streamtok.server.sizes import ReplySizes
from tests.chat.makers import tok_for
from tests.pool.test_chats import DEAR, LONG, body, echoed_name, with_template
from tests.server.clients import begin_post, begin_stream, connection_to, metric, open_stream
from tests.servers import serving, wait_until
from tests.support import corpus_sample, generated_texts, load

MB = 2**20
SPACES = 56940  # Qwen 2's token of 128 spaces


def spaces(count: int) -> bytes:
    return b"[%b]" % b",".join([b"%d" % SPACES] * count)


def held(client) -> int:
    return metric(client, "streamtok_held_bytes")


def rest_of(connection) -> bytes:
    """All that arrives until the server closes the connection."""
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := connection.recv(MB):
            received += chunk
    return bytes(received)


@pytest.fixture(scope="module")
def small_server():
    app = create_app(load("qwen2"), workers=1, max_body_bytes=2 * MB)
    with serving(app, **bounded_connections(app)) as client:
        yield client


@pytest.fixture
def small(small_server):
    """A server whose long requests share 16 MB. Each test must leave it holding nothing."""
    yield small_server
    wait_until(lambda: held(small_server) == 0)


def test_a_reply_is_weighed_exactly_before_it_is_made():
    tok = load("qwen2")
    for text in generated_texts(200):
        ids = tok.encode(text)
        size = len(json.dumps(tok.decode(ids), ensure_ascii=False).encode()) - len('""')
        ReplySizes(tok, size).check_text([ids], copies=1)
        if ids:
            with pytest.raises(LimitError):
                ReplySizes(tok, size - 1).check_text([ids], copies=1)
            size = len(wire.dump(ids, packed=False)) - 1
            ReplySizes(tok, size).check_ids([ids])
            with pytest.raises(LimitError):
                ReplySizes(tok, size - 1).check_ids([ids])


def test_long_holds_leave_room_for_short_ones_and_all_are_bounded():
    budget = Budget(MB)
    with Hold(budget) as alone:
        alone.resize(64 * MB)
        with pytest.raises(RefusalError):
            Hold(budget).resize(2 * MB)
        for _ in range(8):
            Hold(budget).resize(MB)
        with pytest.raises(RefusalError):
            Hold(budget).resize(1)
    assert budget.held == 8 * MB


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/detokenize", lambda: b'{"tokens": %b}' % spaces(1_500_000)),
        ("/detokenize/batch", lambda: b'{"tokens": [%b]}' % b",".join([spaces(1000)] * 600)),
        ("/tokenize", lambda: b'{"content": "%b", "with_pieces": true}' % (b"1" * 4 * MB)),
    ],
    ids=["9 MB of one id", "rows", "pieces"],
)
def test_a_reply_that_would_be_too_large_is_refused(qwen, path, body):
    response = qwen.post(path, content=body())
    assert response.status_code == 413
    assert "the reply would be too large: the limit is 67,108,864 bytes" in response.json()["error"]["message"]


def test_so_is_a_frame_whose_text_would_be(qwen):
    with open_stream(qwen) as socket:
        socket.send("{}")
        socket.send(spaces(600_000).decode())
        error = json.loads(socket.recv(60))["error"]
    assert (error["code"], "reply would be too large" in error["message"]) == (413, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a worker's memory")
def test_a_body_that_would_fill_the_memory_harms_only_itself(qwen):
    response = qwen.post("/tokenize", content=b'{"messages": [%b[]]}' % (b"[]," * 8_000_000))
    assert (response.status_code, "MB of memory" in response.text) == (413, True)
    assert qwen.post("/detokenize", content=b'{"tokens": %b}' % spaces(20_000)).json()["prompt"] == " " * 2_560_000


@pytest.mark.heavy
def test_the_largest_real_bodies_fit_in_a_body_worker_one_after_another(qwen):
    text = corpus_sample("english", 1, 1_000_000)[0] * 26
    for _ in range(2):
        ids = qwen.post("/tokenize", json={"prompt": text}).json()["tokens"]
        assert qwen.post("/detokenize", json={"tokens": ids}).json()["prompt"] == text


def test_a_prompt_far_longer_than_its_body_is_refused_while_it_renders():
    with serving(create_app(tok_for("gptoss"), workers=1)) as client:
        for results, path in ((1000, "/tokenize"), (1000, "/apply-template"), (60, "/tokenize")):
            response = client.post(path, content=echoed_name(results))
            assert (response.status_code, "2,097,152 characters" in response.text) == (413, True)
        assert client.get("/health").json()["restarts"] == 0


def test_a_template_that_runs_too_long_is_one_error_and_other_long_requests_pass_it():
    with serving(create_app(with_template(DEAR), workers=2)) as client, ThreadPoolExecutor(2) as threads:
        slow = [threads.submit(client.post, "/tokenize", content=body(f"90000 work {LONG * 2}")) for _ in range(2)]
        wait_until(lambda: client.get("/health").json()["pending"] == 2)
        assert client.post("/tokenize", json={"prompt": LONG * 2}).status_code == 200
        assert not any(future.done() for future in slow)
        for future in slow:
            assert (future.result().status_code, "too long" in future.result().text) == (400, True)
        assert client.get("/health").json()["restarts"] == 0


def test_bodies_and_frames_share_one_budget_and_short_requests_pass(small):
    long = b'{"prompt": "a"}'.ljust(2 * MB)
    with ExitStack() as clients:
        for _ in range(4):
            clients.enter_context(begin_post(small, 2 * MB, long[:-1]))
        for _ in range(2):
            clients.enter_context(begin_stream(small, frame(long)[: 2 * MB - 1000]))
        wait_until(lambda: held(small) > 16 * MB - 10_000)
        response = small.post("/tokenize", content=long)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        with begin_stream(small, frame(long)) as refused:
            assert rest_of(refused)[2:4] == (1013).to_bytes(2)
        assert small.post("/tokenize", json={"prompt": "a"}).status_code == 200
    wait_until(lambda: small.post("/tokenize", content=long).status_code == 200)


def test_an_unread_reply_counts_against_the_budget(small):
    body = b'{"tokens": %b}' % spaces(100_000)
    with begin_post(small, len(body), body, "/detokenize") as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert held(small) > 25_600_000
        assert small.post("/detokenize", content=body).status_code == 503


@pytest.mark.parametrize("deadline", ["STALL_SECONDS", "WRITE_SECONDS"])
@pytest.mark.parametrize("kind", ["post", "stream"])
def test_a_client_that_does_not_read_is_dropped(small, kind, deadline, monkeypatch):
    monkeypatch.setattr(limits, deadline, 0.2)
    body = b'{"tokens": %b}' % spaces(200_000)
    if kind == "post":
        connection = begin_post(small, len(body), body, "/detokenize")
    else:
        connection = begin_stream(small, frame(b"{}") + frame(spaces(200_000)))
    with connection:
        assert connection.recv(1)
        wait_until(lambda: held(small) == 0, 20)
        assert len(rest_of(connection)) < 25_600_000


def test_a_head_or_a_frame_that_never_ends_has_a_deadline(small, monkeypatch):
    with begin_stream(small, frame(b"{}") + frame(b"9707")) as stream:
        assert b"Hello" in stream.recv(4096)
        monkeypatch.setattr(limits, "READ_SECONDS", 0.2)
        stream.sendall(frame(spaces(50_000))[:-1])
        assert rest_of(stream).endswith((1008).to_bytes(2) + b"a frame took too long")
    with connection_to(small) as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\n")
        assert rest_of(connection) == b""


def test_many_tiny_frames_in_one_read_all_arrive(small):
    with begin_stream(small, frame(b"{}") + frame(b"9707") * 3000 + frame(b"null")) as stream:
        received = b""
        while b'"finish_reason":"end"' not in received:
            received += stream.recv(MB) or pytest.fail("the stream was closed")
    assert received.count(b"Hello") == 3000
