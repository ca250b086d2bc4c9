"""`streamtok serve` runs the app here, on uvicorn and uvloop, until a signal tells it to finish and exit."""

import signal
import socket
import sys

import anyio
import uvicorn

from streamtok import Tokenizer
from streamtok.server.app import MAX_BODY_BYTES, create_app

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default


def serve(tokenizer: Tokenizer, *, host: str, port: int, workers: int | None, api_key: str | None) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests under way. Port 0 picks a free one.

    An address that cannot be used is an `OSError`, and workers that cannot start are a `WorkerError`.
    """
    app = create_app(tokenizer, workers=workers, api_key=api_key)
    config = uvicorn.Config(
        app,
        lifespan="off",  # it is run below, where its errors reach the caller
        log_level="warning",
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ws_max_size=MAX_BODY_BYTES,
        ws_per_message_deflate=False,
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
            anyio.run(run, listener, backend_options={"use_uvloop": sys.platform != "win32"})
    finally:
        signal.signal(signal.SIGTERM, previous)
