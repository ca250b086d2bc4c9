"""`streamtok serve` runs the app here, on uvicorn and uvloop, until a signal tells it to finish and exit."""

import signal
import socket
import sys
from functools import partial
from typing import Any

import anyio
import uvicorn
from fastapi import FastAPI

from streamtok import Tokenizer
from streamtok.server.app import create_app, public_name
from streamtok.server.connections import BoundedHTTP, BoundedWebSocket
from streamtok.server.limits import MAX_BODY_BYTES

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default


def bounded_connections(app: FastAPI) -> dict[str, Any]:
    """The settings of uvicorn that bound what its connections hold."""
    http, websocket = (partial(protocol, service=app.state.service) for protocol in (BoundedHTTP, BoundedWebSocket))
    return {"http": http, "ws": websocket, "ws_max_size": MAX_BODY_BYTES, "ws_per_message_deflate": False}


def serve(
    tokenizer: Tokenizer, *, host: str, port: int, workers: int | None, api_key: str | None, source: str | None = None
) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests under way. Port 0 picks a free one.

    `source` is where the tokenizer came from, which names the model.
    An address that cannot be used is an `OSError`, and workers that cannot start are a `WorkerError`.
    """
    app = create_app(tokenizer, workers=workers, api_key=api_key, model_name=source and public_name(source))
    config = uvicorn.Config(
        app,
        lifespan="off",  # it is run below, where its errors reach the caller
        log_level="warning",
        timeout_graceful_shutdown=DRAIN_SECONDS,
        **bounded_connections(app),
    )
    server = uvicorn.Server(config)

    async def run(listener: socket.socket) -> None:
        async with app.router.lifespan_context(app):
            address = f"[{host}]" if ":" in host else host
            print(f"Serving on http://{address}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
            await server.serve([listener])

    # uvicorn raises the signal again once it has drained, which by default would kill us before the pool is closed.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            anyio.run(run, listener, backend_options={"use_uvloop": True})
    finally:
        signal.signal(signal.SIGTERM, previous)
