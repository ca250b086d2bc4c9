"""`create_app` checks the service's settings, and builds the FastAPI app from its routes and the playground."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.routing import Route

from streamtok import AsyncTokenizer, Tokenizer, __version__
from streamtok.server import monitoring, schema, streaming
from streamtok.server.errors import RefusalError
from streamtok.server.exchange import PostEndpoint, error_reply
from streamtok.server.limits import MAX_BODY_BYTES, SHORT, prompt_chars
from streamtok.server.routes import ROUTES
from streamtok.server.service import Service

_PLAYGROUND = Path(__file__).with_name("playground")
_PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'self'"
_DESCRIPTION = (
    "A tokenizer for clients of vLLM and llama.cpp. Any body may also be sent as `application/msgpack`. "
    "The WebSocket at `/stream` turns ids into deltas."
)


def create_app(
    tokenizer: Tokenizer | str | os.PathLike[str],
    *,
    workers: int | None = None,
    api_key: str | None = None,
    max_pending: int = 1024,
    max_body_bytes: int = MAX_BODY_BYTES,
    model_name: str | None = None,
) -> FastAPI:
    """The service as an ASGI app, to run or to mount in another. docs/server.md describes its routes.

    - `tokenizer`: a `Tokenizer`, or what `Tokenizer.from_pretrained` takes, which is loaded now.
    - `workers`, `max_pending`: as in `AsyncTokenizer`. Past `max_pending`, a request gets a 503.
    - `api_key`: the bearer token that all routes but `/health`, the playground's page and the docs then require.
    - `max_body_bytes`: a larger body gets a 413. The budget of memory grows with it.
    - `model_name`: what `/info` and the playground call the model. By default it comes from a hub id or a path.
    """
    if api_key is not None and not (api_key and all("!" <= character <= "~" for character in api_key)):
        raise ValueError("the API key must be printable ASCII without spaces, and not empty, to travel in a header")
    if max_body_bytes < 1:
        raise ValueError(f"max_body_bytes must be at least 1, not {max_body_bytes}")
    if isinstance(tokenizer, str | os.PathLike):
        model_name = model_name or public_name(tokenizer)
        tokenizer = Tokenizer.from_pretrained(tokenizer)
    make_pool = partial(
        AsyncTokenizer,
        tokenizer,
        workers=workers,
        max_pending=max_pending,
        max_input_chars=prompt_chars(SHORT.body_bytes),
        on_overload="raise",
    )
    tokenizer.convert_ids_to_tokens(-1)  # unpacks the vocabulary, which would stall the first request for `token_strs`

    app = _App(title="streamtok", description=_DESCRIPTION, version=__version__, redoc_url=None, lifespan=_lifespan)
    app.state.service = Service(
        make_pool, model_name=model_name, api_key=api_key, max_pending=max_pending, max_body_bytes=max_body_bytes
    )
    app.exception_handler(RefusalError)(_refuse)
    app.exception_handler(HTTPException)(_refuse_route)
    for path in ROUTES:
        app.router.routes.append(Route(path, PostEndpoint(path), methods=["POST"]))
    app.add_api_websocket_route("/stream", streaming.stream)
    for path in schema.OPEN_PATHS:
        app.add_api_route(path, monitoring.health, responses={503: {"description": "No worker is alive."}})
    app.add_api_route("/info", monitoring.info)
    app.add_api_route("/metrics", monitoring.metrics, response_class=Response)
    app.add_api_route("/", _playground, include_in_schema=False)
    app.mount("/playground", StaticFiles(directory=_PLAYGROUND))
    return app


def public_name(source: str | os.PathLike[str]) -> str:
    """What clients are told of a model: its hub id, or its own file or folder without the path that leads there."""
    path = Path(source).expanduser()
    if not path.exists():
        return os.fspath(source)
    path = Path(os.path.normpath(path.absolute()))
    return path.parent.name if path.stem == "tokenizer" and path.is_file() else path.name


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or schema.openapi(self, needs_key=bool(self.state.service.api_key))
        return self.openapi_schema


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    try:
        await app.state.service.start()
        yield
    finally:
        await app.state.service.close()


async def _refuse(request: Request, error: RefusalError) -> Response:
    return error_reply(error)


async def _refuse_route(request: Request, error: HTTPException) -> Response:
    response = error_reply(RefusalError(error.status_code, error.detail))
    response.headers.update(error.headers or {})
    return response


async def _playground() -> Response:
    return FileResponse(_PLAYGROUND / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})
