"""Whether `/health` and short requests stay fast while 4 MB prompts arrive: python -m benchmarks.server.

Each server is one uvicorn process on uvloop with the Qwen 2 vocabulary. One client sends long prompts back to back,
while probes are sent on a fixed schedule, each timed from when it was due, so that a stall counts for every probe that
it delays. The peers are plain FastAPI apps on `tokenizers`: one encodes in its handler, and the other in a thread with
`encode_batch_fast`, which releases the GIL.
"""

import argparse
import asyncio
import json
import resource
import socket
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import uvloop

from benchmarks.data import corpus_path, model_path

MODEL, CORPUS = "qwen2", "english"
SERVERS = ("streamtok", "tokenizers", "tokenizers+thread")
LONG_BYTES, SHORT_CHARS = 4 * 2**20, 400
PROBE_SECONDS = 0.02
CLIENTS = 16


def peer_app(threaded: bool):
    import tokenizers
    from fastapi import Body, FastAPI
    from fastapi.responses import JSONResponse

    app, tok = FastAPI(), tokenizers.Tokenizer.from_file(str(model_path(MODEL) / "tokenizer.json"))

    def tokenize(prompt: str = Body(embed=True)):
        ids = tok.encode_batch_fast([prompt])[0].ids
        return JSONResponse({"tokens": ids, "count": len(ids)})

    async def tokenize_in_handler(prompt: str = Body(embed=True)):
        return tokenize(prompt)

    async def health():
        return {"status": "ok"}

    app.post("/tokenize")(tokenize if threaded else tokenize_in_handler)
    app.get("/health")(health)
    return app


def serve(name: str, port: int, workers: int) -> None:
    if name == "streamtok":
        from streamtok import Tokenizer
        from streamtok.server import running

        tok = Tokenizer.from_pretrained(model_path(MODEL))
        running.serve(tok, host="127.0.0.1", port=port, workers=workers, api_key=None)
    else:
        import uvicorn

        # A stall can outlast the default keep-alive, and uvicorn then drops the probes that waited through it.
        uvicorn.run(peer_app(name.endswith("thread")), port=port, log_level="warning", timeout_keep_alive=600)


@contextmanager
def started(name: str, workers: int, cap_bytes: int | None = None) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "benchmarks.server", name, "--serve", str(port), "--workers", str(workers)]
    with subprocess.Popen(command) as process:
        try:
            if cap_bytes:
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap_bytes, cap_bytes))
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port, process.pid
        finally:
            process.terminate()


class Client:
    """Keep-alive HTTP that costs little, since it shares the machine with the server."""

    def __init__(self, port: int) -> None:
        self.port, self.idle = port, deque()

    async def send(self, body: bytes | None) -> bytes:
        # Connections take turns, so that none idles until the server closes it.
        reader, writer = self.idle.popleft() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        start = b"POST /tokenize" if body else b"GET /health"
        head = b"%b HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        writer.writelines([head % (start, len(body or b"")), body or b""])
        headers = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
        if not headers.startswith(b"HTTP/1.1 200"):
            sys.exit(f"the server refused a request: {reply[:200]!r}")
        self.idle.append((reader, writer))
        return reply


async def repeat(port: int, bodies: list[bytes], seconds: float) -> int:
    client, end, count = Client(port), time.perf_counter() + seconds, 0
    while time.perf_counter() < end:
        await client.send(bodies[count % len(bodies)])
        count += 1
    return count


async def measure(port: int, shorts: list[bytes], longs: list[bytes], seconds: float) -> tuple[dict[str, float], list]:
    ids = json.loads(await Client(port).send(shorts[0]))["tokens"]
    start = time.perf_counter()
    counts = await asyncio.gather(*(repeat(port, shorts[first::CLIENTS], seconds / 4) for first in range(CLIENTS)))
    figures = {"short alone, a second": sum(counts) / (time.perf_counter() - start)}

    client, waits, probes = Client(port), {"/health": [], "short": []}, []

    async def probe(kind: str, body: bytes | None, due: float) -> None:
        await client.send(body)
        waits[kind].append(1000 * (time.perf_counter() - due))

    start = due = time.perf_counter()
    load = asyncio.create_task(repeat(port, longs, seconds))
    while not load.done():
        for kind, body in (("/health", None), ("short", shorts[len(probes) % len(shorts)])):
            due += PROBE_SECONDS / 2
            await asyncio.sleep(due - time.perf_counter())
            probes.append(asyncio.create_task(probe(kind, body, min(due, time.perf_counter()))))
    figures["4 MB prompts, a second"] = load.result() / (time.perf_counter() - start)
    await asyncio.gather(*probes)
    for kind, times in waits.items():
        figures[f"{kind} p50, ms"] = statistics.median(times)
        figures[f"{kind} p99, ms"] = statistics.quantiles(times, n=100, method="inclusive")[98]
    return figures, ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="*", default=SERVERS, help=f"of {', '.join(SERVERS)}")
    parser.add_argument("--seconds", type=float, default=10, help="of long prompts, for each server")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.servers[0], args.serve, args.workers)
    data = corpus_path(CORPUS).read_bytes()
    texts = [data[at : at + LONG_BYTES].decode(errors="ignore") for at in range(0, len(data) - LONG_BYTES, LONG_BYTES)]
    parts = [texts[0][at : at + SHORT_CHARS] for at in range(0, len(texts[0]), SHORT_CHARS)]
    shorts, longs = ([json.dumps({"prompt": text}).encode() for text in group] for group in (parts, texts[1:]))
    results, ids = {}, {}
    for name in args.servers:
        with started(name, args.workers) as (port, _):
            results[name], ids[name] = uvloop.run(measure(port, shorts, longs, args.seconds))
    first = args.servers[0]
    if any(other != ids[first] for other in ids.values()):
        sys.exit("the servers' ids differ")
    print(
        f"{'':24}"
        + "".join(f"{name:>24}" for name in results)
        + f"\n{'':48}(in brackets: how many times better {first} is)"
    )
    for row, ours in results[first].items():
        cells = [f"{ours:,.1f}"]
        for value in (figures[row] for name, figures in results.items() if name != first):
            cells.append(f"{value:,.1f} ({value / ours if row.endswith('ms') else ours / value:,.2f})")
        print(f"{row:24}" + "".join(f"{cell:>24}" for cell in cells))


if __name__ == "__main__":
    main()
