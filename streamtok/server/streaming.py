"""The WebSocket route takes a stream's options and then its ids, and sends deltas of text back.

    -> {"stop": ["\\n"]}    -> 9707    -> [11, 1879]    -> null (no more ids)
    <- one message a delta; after the one with a `finish_reason` the server closes

Text frames are JSON and binary frames msgpack; the server writes as the first frame was written.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import asdict
from typing import Any

import anyio
import msgpack
from fastapi import HTTPException, WebSocket, WebSocketDisconnect, status
from pydantic import TypeAdapter

from streamtok.server import shapes
from streamtok.server.intake import READ_SECONDS, as_http_errors, check_size
from streamtok.server.parsing import parse_json, parse_msgpack
from streamtok.server.service import service_of
from streamtok.server.writing import error_fields, slices

_IDS_A_STEP = 256  # a long list is pushed in steps, between which other requests run
_IDS = TypeAdapter(shapes.Ids)


async def stream(socket: WebSocket) -> None:
    """Serve one stream."""
    await socket.accept()
    connection = _Connection(socket)
    with suppress(WebSocketDisconnect), connection.service.metrics.streams.track_inprogress():
        try:
            with as_http_errors():
                await connection.run()
        except HTTPException as error:
            await connection.send(error_fields(error))
            await socket.close(
                status.WS_1013_TRY_AGAIN_LATER if error.status_code == 503 else status.WS_1008_POLICY_VIOLATION
            )
        else:
            await socket.close()


class _Connection:
    def __init__(self, socket: WebSocket) -> None:
        self.service = service_of(socket)
        self._socket = socket
        self._packed: bool | None = None

    async def run(self) -> None:
        options = await self._options()
        tok = (await self.service.pool()).tokenizer
        async with aclosing(tok.aiter_deltas(self._steps(), **options)) as deltas:
            async for delta in deltas:
                self.service.metrics.decoded.inc(len(delta.token_ids))
                await self.send(asdict(delta))

    async def send(self, fields: dict[str, Any]) -> None:
        if self._packed:
            await self._socket.send_bytes(msgpack.packb(fields))
        else:
            await self._socket.send_json(fields)

    async def _options(self) -> dict[str, Any]:
        with anyio.move_on_after(READ_SECONDS):
            fields = await self._receive()
            if not isinstance(fields, dict):
                raise ValueError("the first message must be an object of stream options, such as {}")
            # A browser cannot set a header here, and a key in the address would be logged.
            self.service.check_key(self._socket, fields.pop("api_key", None))
            return dict(shapes.StreamOpening.model_validate(fields))
        raise HTTPException(408, f"the stream's options did not arrive within {READ_SECONDS} seconds")

    async def _steps(self) -> AsyncIterator[Any]:
        while (step := await self._receive()) is not None:
            if not isinstance(step, int | list):
                raise ValueError("after the options, send an id, a list of ids, or null to finish")
            for ids in slices(
                _IDS.validate_python(step if isinstance(step, list) else [step], strict=True), _IDS_A_STEP
            ):
                yield ids

    async def _receive(self) -> Any:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text = message.get("text")
        if self._packed is None:
            self._packed = text is None
        check_size(self.service, len(message["bytes"] if text is None else text))
        return await (parse_msgpack(message["bytes"]) if text is None else parse_json(text))
