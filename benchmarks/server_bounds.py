"""Whether the service stays small and quick under clients that ask too much: python -m benchmarks.server_bounds.

`streamtok serve` runs on loopback with Qwen 2 and one worker, under a cap of 1 GiB on each process's data. First each
kind of request is sent alone, and then all kinds of client run at once. Meanwhile `/health` is due every 10 ms, and is
timed from when it was due. Memory is the peak that Linux has recorded for the server and for its largest worker.
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.data import corpus_path, model_path
from benchmarks.server import CORPUS, MODEL, Client, started
from streamtok import Tokenizer

CAP_BYTES = 2**30
ONE_REQUEST_MB, ANY_MIX_MB, HEALTH_MS = 400, 600, 50
PROBE_SECONDS = 0.01
LARGEST = 32 * 2**20 - 100

Act = Callable[[int], Awaitable[str]]
"""What one client does once, given the port. It returns how the server answered."""


async def upload(writer: asyncio.StreamWriter, data: bytes) -> None:
    for start in range(0, len(data), 2**20):
        writer.write(memoryview(data)[start : start + 2**20])
        await writer.drain()


async def post(path: str, body: bytes, port: int, *, reads: bool = True) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
    try:
        await upload(writer, b"POST %b HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % (path.encode(), len(body)))
        await upload(writer, body)
        head = await reader.readuntil(b"\r\n\r\n")
        if not reads and head.startswith(b"HTTP/1.1 200"):
            await asyncio.Event().wait()
        unread = int(head.split(b"content-length: ")[1].split()[0])
        while unread and (chunk := await reader.read(2**20)):
            unread -= len(chunk)
        return head[9:12].decode()
    finally:
        writer.transport.abort()


def frame(payload: bytes) -> bytes:
    """A WebSocket's text frame. Its mask is zero, which leaves the payload as it is."""
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else b"\xff" + size.to_bytes(8)
    return b"\x81" + length + bytes(4) + payload


async def stream(frames: bytes, port: int, *, reads: bool = True) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
    try:
        writer.write(
            b"GET /stream HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        )
        await reader.readuntil(b"\r\n\r\n")
        await upload(writer, frames)
        if not reads:
            await asyncio.Event().wait()
        tail = b""
        while b"\x88" not in tail[-128:] and (chunk := await reader.read(2**20)):  # All that it sends is ASCII.
            tail = tail[-128:] + chunk
        return f"closed {int.from_bytes(tail[-128:].partition(b'%c' % 0x88)[2][1:3])}"
    finally:
        writer.transport.abort()


def acts() -> tuple[dict[str, Act], dict[str, tuple[Act, int]]]:
    """The requests that are sent alone, and the clients of the mix with their numbers."""
    tok = Tokenizer.from_pretrained(model_path(MODEL))
    longest = b"%d" % tok.encode(" " * 1000)[0]
    text = corpus_path(CORPUS).read_text()
    text *= 1 + LARGEST // len(text)

    def ids(size: int) -> bytes:
        return b"[%b]" % b",".join([longest] * (size // (len(longest) + 1)))

    def body(**fields: object) -> bytes:
        return json.dumps(fields, separators=(",", ":")).encode()

    long_tokens = partial(post, "/detokenize", b'{"tokens":%b}' % ids(9_000_000))
    long_frame = partial(stream, frame(b"{}") + frame(ids(9_000_000)) + frame(b"null"))
    long_stream = partial(stream, frame(b"{}") + frame(ids(2_000_000)) + frame(b"null"))
    long_text = partial(post, "/tokenize", body(prompt=text[:30_000_000]))
    brackets = partial(post, "/tokenize", b'{"messages":[%b[]]}' % (b"[]," * (LARGEST // 3)))
    alone = {
        "9 MB of one long token's id": long_tokens,
        "32 MB of that id": partial(post, "/detokenize", b'{"tokens":%b}' % ids(LARGEST)),
        "a frame of 9 MB of that id": long_frame,
        "30 MB of English": long_text,
        "its pieces": partial(post, "/tokenize", body(content=text[:30_000_000], with_pieces=True)),
        "ids of 26 MB of English": partial(post, "/detokenize", body(tokens=tok.encode(text[:26_000_000]))),
        "32 MB of brackets": brackets,
    }
    long_reply = partial(post, "/detokenize", b'{"tokens":%b}' % ids(1_150_000))
    mix = {
        "post 9 MB of that id": (long_tokens, 4),
        "stream it": (long_frame, 6),
        "stream 50 MB and never read": (partial(long_stream, reads=False), 6),
        "ask for 60 MB and never read": (partial(long_reply, reads=False), 8),
        "post 30 MB of English": (long_text, 4),
        "post 32 MB of brackets": (brackets, 1),
    }
    return alone, mix


def peaks(server: int) -> tuple[float, float]:
    """The peak memory in MB of the server, and of the largest of its workers."""

    def peak(pid: int | str) -> float:
        with suppress(OSError, IndexError):
            return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        return 0

    return peak(server), max(map(peak, Path(f"/proc/{server}/task/{server}/children").read_text().split()))


def probe_health(port: int, connection) -> None:
    """Runs in a process of its own, so that the other clients' work is not taken for the server's."""

    async def probe(client: Client, due: float) -> float:
        await client.send(None)
        return 1000 * (time.perf_counter() - due)

    async def main() -> None:
        client, probes, due = Client(port), [], time.perf_counter()
        connection.send("started")
        while not connection.poll():
            due += PROBE_SECONDS
            await asyncio.sleep(due - time.perf_counter())
            probes.append(asyncio.create_task(probe(client, min(due, time.perf_counter()))))
        connection.send(await asyncio.gather(*probes))

    uvloop.run(main())


async def measure(port: int, server: int, load: Awaitable[str]) -> tuple[str, float, float, float, float]:
    """The load's outcome and seconds, the two peaks of memory, and the p99 of `/health`."""
    ours, theirs = multiprocessing.Pipe()
    prober = multiprocessing.get_context("spawn").Process(target=probe_health, args=(port, theirs), daemon=True)
    prober.start()
    ours.recv()
    for pid in [server, *Path(f"/proc/{server}/task/{server}/children").read_text().split()]:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    start, task, highest = time.perf_counter(), asyncio.ensure_future(load), peaks(server)
    while not task.done():  # A worker that is replaced takes its record with it.
        await asyncio.wait([task], timeout=0.005)
        highest = tuple(map(max, highest, peaks(server)))
    seconds = time.perf_counter() - start
    ours.send("stop")
    return task.result(), seconds, *highest, statistics.quantiles(ours.recv(), n=100, method="inclusive")[98]


async def all_at_once(mix: dict[str, tuple[Act, int]], port: int, seconds: float, answers: Counter[str]) -> str:
    async def repeat(act: Act) -> None:
        while True:
            answers[await act(port)] += 1
            await asyncio.sleep(0.25)

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), asyncio.TaskGroup() as clients:
            for act, count in mix.values():
                for _ in range(count):
                    clients.create_task(repeat(act))
    return ""


async def run(port: int, server: int, seconds: float, parts: list[str]) -> list[str]:
    (alone, mix), missed, answers = acts(), [], Counter()
    loads = {name: (partial(act, port), ONE_REQUEST_MB) for name, act in alone.items() if "alone" in parts}
    if "mix" in parts:
        name = f"{sum(count for _, count in mix.values())} clients at once"
        loads[name] = partial(all_at_once, mix, port, seconds, answers), ANY_MIX_MB
    await Client(port).send(None)
    print(f"{'answer':>42}  seconds  server, MB  worker, MB  /health p99, ms  of bound")
    for name, (load, bound) in loads.items():
        answer, took, ours, worker, p99 = await measure(port, server, load())
        ratio = max(ours / bound, worker / ONE_REQUEST_MB, p99 / HEALTH_MS)
        print(f"{name:30}{answer:>12}{took:9.2f}{ours:12.0f}{worker:12.0f}{p99:17.1f}{ratio:10.2f}", flush=True)
        missed += [name] * (ratio > 1)
    if answers:
        print("Those clients:", "; ".join(f"{count} {name}" for name, (_, count) in mix.items()))
        print("Their answers:", ", ".join(f"{count} × {answer}" for answer, count in sorted(answers.items())))
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["alone", "mix"], help="of alone, mix")
    parser.add_argument("--seconds", type=float, default=15, help="of all clients at once")
    args = parser.parse_args()
    with started("streamtok", workers=1, cap_bytes=CAP_BYTES) as (port, server):
        missed = uvloop.run(run(port, server, args.seconds, args.parts))
    if missed:
        print("Past a bound:", ", ".join(missed), file=sys.stderr)


if __name__ == "__main__":
    main()
