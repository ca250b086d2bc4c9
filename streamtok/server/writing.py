"""Replies, written in turns so that the event loop keeps running, and the one shape of an error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgpack
from anyio.lowlevel import checkpoint
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic_core import to_json
from starlette.exceptions import HTTPException

JSON, MSGPACK = "application/json", "application/msgpack"
_ITEMS_A_TURN = 2048
_CHARS_A_TURN = 65_536

T = TypeVar("T")


async def reply(request: Request, fields: dict[str, Any]) -> Response:
    """A reply in the format that `Accept` asks for, or else in that of the request."""
    accepted, body = request.headers.get("accept", ""), bytearray()
    packed = "msgpack" in accepted or (request.state.sent_msgpack and "json" not in accepted)
    turns = 0
    for part in (_msgpack_parts if packed else _json_parts)(fields):
        body += part
        if len(body) > (turns + 1) * _CHARS_A_TURN:
            turns += 1
            await checkpoint()
    return Response(bytes(body), media_type=MSGPACK if packed else JSON)


async def map_in_turns(convert: Callable[[Sequence[int]], Iterable[T]], ids: Sequence[int]) -> list[T]:
    """`list(convert(ids))`, a slice at a time."""
    results: list[T] = []
    for part in slices(ids, _ITEMS_A_TURN):
        if results:
            await checkpoint()
        results += convert(part)
    return results


def slices(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """The items, `size` at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


def error_fields(error: HTTPException) -> dict[str, Any]:
    """An error as vLLM and llama.cpp write it."""
    kind = "server_error" if error.status_code >= 500 else "invalid_request_error"
    return {"error": {"message": error.detail, "type": kind, "code": error.status_code}}


def error_reply(error: HTTPException) -> Response:
    """An error is always JSON, so that a person can read it."""
    return JSONResponse(error_fields(error), error.status_code, error.headers)


def _is_table(value: Any) -> bool:
    """Whether this is a list of rows, each of which may be long."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def _json_parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for index, (name, member) in enumerate(value.items()):
            yield (b"," if index else b"{") + to_json(name) + b":"
            yield from _json_parts(member)
        yield b"}"
    elif _is_table(value):
        for index, row in enumerate(value):
            yield b"," if index else b"["
            yield from _json_parts(row)
        yield b"]"
    elif isinstance(value, list) and value:
        for index, items in enumerate(slices(value, _ITEMS_A_TURN)):
            yield (b"," if index else b"[") + to_json(items)[1:-1]
        yield b"]"
    elif isinstance(value, str):
        yield b'"'
        yield from (to_json(text)[1:-1] for text in slices(value, _CHARS_A_TURN))
        yield b'"'
    else:
        yield to_json(value)


def _msgpack_parts(value: Any) -> Iterator[bytes]:
    packer = msgpack.Packer()
    if isinstance(value, dict):
        yield packer.pack_map_header(len(value))
        for name, member in value.items():
            yield packer.pack(name)
            yield from _msgpack_parts(member)
    elif _is_table(value):
        yield packer.pack_array_header(len(value))
        for row in value:
            yield from _msgpack_parts(row)
    elif isinstance(value, list):
        yield packer.pack_array_header(len(value))
        for items in slices(value, _ITEMS_A_TURN):
            yield packer.pack(items)[len(packer.pack_array_header(len(items))) :]
    else:
        yield packer.pack(value)
