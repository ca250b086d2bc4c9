"""Clients of a test's own server that say exactly when to send and whether to read."""

import socket

from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect


def connection_to(client) -> socket.socket:
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


def begin_post(client, length: int, sent: bytes, path: str = "/tokenize") -> socket.socket:
    connection = connection_to(client)
    connection.sendall(
        b"POST %b HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%b" % (path.encode(), length, sent)
    )
    return connection


def begin_stream(client, sent: bytes) -> socket.socket:
    connection = connection_to(client)
    connection.sendall(
        b"GET /stream HTTP/1.1\r\nHost: test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    )
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    connection.sendall(sent)
    return connection


def open_stream(client, **options):
    return connect(str(client.base_url.copy_with(scheme="ws", path="/stream")), proxy=None, **options)


def metric(client, name, **labels):
    samples = (
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))
