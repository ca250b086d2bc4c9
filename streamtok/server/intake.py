"""Every POST passes through here: its key and size are checked, its body is parsed, and errors become replies.

The key is checked before the body is read, and the size while it is read. A client that leaves cancels its work.
"""

import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import anyio
from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from streamtok import InputTooLongError, OverloadedError, StreamtokError, WorkerError
from streamtok.server.parsing import parse_json, parse_msgpack
from streamtok.server.service import Service, service_of
from streamtok.server.shapes import describe
from streamtok.server.writing import JSON, error_reply

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

RETRY = {"Retry-After": "1"}
READ_SECONDS = 60
_SHORT_BODY = 65_536  # always let in, so that long bodies cannot lock short ones out
_LONG_BODIES = 8  # of the greatest size, held at once
_CLIENT_LEFT = 499  # as in nginx's logs; nobody receives it


@contextmanager
def as_http_errors() -> Iterator[None]:
    """Give each error of the library its status."""
    try:
        yield
    except (RequestValidationError, ValidationError) as error:
        raise HTTPException(400, describe(error.errors()[0])) from None
    except (OverloadedError, WorkerError) as error:
        raise HTTPException(503, str(error), RETRY) from None
    except InputTooLongError as error:
        raise HTTPException(413, str(error)) from None
    except (StreamtokError, TypeError, ValueError) as error:
        raise HTTPException(400, str(error)) from None


def check_size(service: Service, size: int) -> None:
    """Refuse a body or a stream's message that is too large."""
    if size > service.max_body_bytes:
        raise InputTooLongError(f"the body is too large: the limit is {service.max_body_bytes:,} bytes; send less")


class Intake(APIRoute):
    """A route whose body is JSON or msgpack."""

    def get_route_handler(self) -> Handler:
        """Wrap FastAPI's handler, which validates the body and calls the endpoint."""
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            service, start, body = service_of(request), time.perf_counter(), bytearray()
            try:
                service.check_key(request)
                with as_http_errors():
                    await _read(request, service, body)
                response = await _unless_client_leaves(request, partial(_answer, handler, request, body))
            except HTTPException as error:
                response = error_reply(error)
            except ClientDisconnect:
                response = Response(status_code=_CLIENT_LEFT)
            finally:
                service.held_bytes -= len(body)
            service.metrics.count_request(self.path, response.status_code, time.perf_counter() - start)
            return response

        return handle


class _Parsed(Request):
    """Hands FastAPI a body that has been parsed already, as if it had been JSON."""

    def __init__(self, request: Request, fields: dict[str, Any]) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        super().__init__({**request.scope, "headers": [*headers, (b"content-type", JSON.encode())]})
        self._fields = fields

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> dict[str, Any]:
        return self._fields


async def _read(request: Request, service: Service, body: bytearray) -> None:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "compressed bodies are not taken; send it without Content-Encoding")
    check_size(service, int(request.headers.get("content-length", 0)))
    with anyio.move_on_after(READ_SECONDS):
        async for chunk in request.stream():
            body += chunk
            service.held_bytes += len(chunk)
            check_size(service, len(body))
            if len(body) > _SHORT_BODY and service.held_bytes > _LONG_BODIES * service.max_body_bytes:
                raise OverloadedError("the server holds too many long requests; try again shortly")
        return
    raise HTTPException(408, f"the body did not arrive within {READ_SECONDS} seconds")


async def _answer(handler: Handler, request: Request, body: bytearray) -> Response:
    # Any other type is read as JSON, as llama.cpp does, because `curl -d` calls its data a form.
    request.state.sent_msgpack = "msgpack" in request.headers.get("content-type", "").lower()
    try:
        with as_http_errors():
            fields = await (parse_msgpack if request.state.sent_msgpack else parse_json)(body)
            if not isinstance(fields, dict):
                raise ValueError("the body must be an object")
            return await handler(_Parsed(request, fields))
    except HTTPException as error:
        return error_reply(error)


async def _unless_client_leaves(request: Request, answer: Callable[[], Awaitable[Response]]) -> Response:
    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        group.cancel_scope.cancel()

    response = Response(status_code=_CLIENT_LEFT)
    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        response = await answer()
        group.cancel_scope.cancel()
    return response
