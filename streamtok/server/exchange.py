"""Every POST passes through here, from its headers to the last byte of its reply.

The key is checked before the body is read, and the size while it is read. The body, and then the reply, count against
the budget for as long as they are held, and each has a deadline. A client that leaves cancels its request.
"""

import mmap
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from streamtok.server import limits, wire
from streamtok.server.budget import Hold
from streamtok.server.errors import RefusalError, as_refusals
from streamtok.server.limits import SHORT
from streamtok.server.routes import ROUTES, PostJob, Reply
from streamtok.server.service import Service, service_of

_CLIENT_LEFT = 499  # As in nginx's logs; nobody receives it.


class PostEndpoint:
    """The ASGI app of one of `ROUTES`."""

    def __init__(self, path: str) -> None:
        self._path = path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        request, start = Request(scope, receive), time.perf_counter()
        service = service_of(request)
        with Hold(service.budget) as hold:
            response = await self._respond(request, service, hold)
            service.metrics.count_request(self._path, response.status_code, time.perf_counter() - start)
            await response(scope, receive, send)

    async def _respond(self, request: Request, service: Service, hold: Hold) -> Response:
        # Any other type is read as JSON, as llama.cpp does, because `curl -d` calls its data a form.
        packed, accepted = (
            "msgpack" in request.headers.get("content-type", "").lower(),
            request.headers.get("accept", ""),
        )
        job = PostJob(self._path, packed, "msgpack" in accepted or (packed and "json" not in accepted))
        try:
            service.check_key(request)
            with as_refusals():
                body = await _read_body(request, service, hold)
            reply = await _unless_client_leaves(request, partial(service.answer, job, body, hold))
            hold.resize(sum(map(len, reply.chunks)))
        except RefusalError as error:
            hold.resize(0)
            return error_reply(error, ROUTES[self._path].api)
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)
        service.metrics.count_tokens(reply.encoded, reply.decoded)
        media_type = wire.MSGPACK if job.packed_reply else wire.JSON
        if len(reply.chunks) > 1:
            return _LongResponse(reply.chunks, media_type)
        return Response(bytes(reply.chunks[0]), media_type=media_type)  # ASGI takes no views.


def error_reply(error: RefusalError, api: str | None = None) -> Response:
    """An error is always JSON, so that a person can read it."""
    return JSONResponse(error.fields(api), error.status, error.headers)


class _LongResponse(Response):
    """It is sent only as fast as the client reads. Past a deadline it is left unfinished, which drops the client."""

    def __init__(self, chunks: list[bytes | memoryview], media_type: str) -> None:
        super().__init__(headers={"content-length": str(sum(map(len, chunks)))}, media_type=media_type)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, end = service_of(Request(scope)), anyio.current_time() + limits.WRITE_SECONDS
        with anyio.CancelScope(deadline=end) as waiting:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for chunk in map(bytes, self._chunks):
                waiting.deadline = min(end, anyio.current_time() + limits.STALL_SECONDS)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await service.take_turn(len(chunk))
            await send({"type": "http.response.body"})


async def _read_body(request: Request, service: Service, hold: Hold) -> bytearray | memoryview:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise RefusalError(415, "compressed bodies are not taken; send it without Content-Encoding")
    expected = int(request.headers.get("content-length", 0))
    service.check_size(expected)
    body: bytearray | memoryview = bytearray()
    with anyio.move_on_after(limits.READ_SECONDS):
        async for chunk in request.stream():
            start, size = hold.size, hold.size + len(chunk)
            service.check_size(size)
            hold.resize(size)
            if size > max(len(body), SHORT.body_bytes):  # A long body gets its pages once, and is never copied.
                begun, body = body, _blank_pages(expected if size <= expected else service.limits.body_bytes)
                body[:start] = begun
            body[start:size] = chunk
            if size > SHORT.body_bytes:
                await service.take_turn(len(chunk))
        return body[: hold.size]
    raise RefusalError(408, f"the body did not arrive within {limits.READ_SECONDS:g} seconds")


def _blank_pages(size: int) -> memoryview:
    """A buffer that takes memory only as it is written, and that goes back to the system when it is dropped."""
    try:
        return memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
    except OSError:
        raise RefusalError(503, "the server is out of memory; try again shortly") from None


async def _unless_client_leaves(request: Request, answer: Callable[[], Awaitable[Reply]]) -> Reply:
    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        tasks.cancel_scope.cancel()

    refusal, result = None, None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            with as_refusals():
                result = await answer()
        except RefusalError as error:  # The task group would wrap it.
            refusal = error.args
        tasks.cancel_scope.cancel()
    if result is None:
        raise RefusalError(*refusal) if refusal else ClientDisconnect
    return result
