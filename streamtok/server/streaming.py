"""The WebSocket route takes a stream's options and then its ids, and sends deltas back.

    -> {"stop": ["\\n"]}    -> 9707    -> [11, 1879]    -> null (no more ids)
    <- one message a delta; after the one with a `finish_reason` the server closes

With `reply` or `tools` among the options, the deltas are those of an assistant's reply, in OpenAI's form.

Text frames are JSON and binary frames msgpack; the server writes as the first frame was written. The options, the frame
in hand and the ids that no delta has carried yet all count against the budget. Deltas are made only as fast as the
client reads them, and a client that stops reading is dropped.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from anyio.lowlevel import checkpoint
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from streamtok import Delta, DeltaDecoder, ReplyDecoder, ReplyDelta
from streamtok.server import limits, wire
from streamtok.server.budget import Hold
from streamtok.server.errors import LimitError, RefusalError, as_refusals
from streamtok.server.frames import ClientFrame, FrameJob
from streamtok.server.limits import CHUNK_BYTES, MAX_HELD_IDS, SHORT
from streamtok.server.service import Service, service_of

_IDS_A_STEP = 256  # A long list is pushed in steps, between which other requests run.
_FEW_OPTION_BYTES = 2**11
_STREAM_BYTES, _OPTION_BYTES, _HELD_ID_BYTES = 2**15, 16, 64  # About what each takes in memory.


async def stream(socket: WebSocket) -> None:
    """Serve one stream."""
    await socket.accept()
    service = service_of(socket)
    with (
        suppress(WebSocketDisconnect, TimeoutError),
        service.metrics.streams.track_inprogress(),
        Hold(service.budget) as state,
        Hold(service.budget) as frame,
    ):
        await _Session(socket, service, state, frame).serve()


class _Session:
    def __init__(self, socket: WebSocket, service: Service, state: Hold, frame: Hold) -> None:
        self._socket, self._service, self._state, self._frame = socket, service, state, frame
        self._packed: bool | None = None
        self._held_ids = 0
        self._finished = False

    async def serve(self) -> None:
        code, refusal = status.WS_1000_NORMAL_CLOSURE, None
        try:
            with as_refusals():
                decoder = await self._open()
                while not self._finished:
                    await self._take_frame(decoder)
        except RefusalError as error:
            code = status.WS_1013_TRY_AGAIN_LATER if error.status == 503 else status.WS_1008_POLICY_VIOLATION
            refusal = error.fields()
        self._frame.resize(0)
        if refusal:
            await self._send(refusal)
        with anyio.fail_after(limits.STALL_SECONDS):
            await self._socket.close(code)

    async def _open(self) -> DeltaDecoder | ReplyDecoder:
        self._state.resize(_STREAM_BYTES)
        with anyio.move_on_after(limits.READ_SECONDS):
            frame = await self._receive()
            self._service.check_key(self._socket, frame.api_key)
            if frame.refusal:
                raise frame.refusal
            self._state.resize(_STREAM_BYTES + _OPTION_BYTES * frame.option_bytes)
            tok, options = self._service.tok, frame.options
            start = partial(
                tok.reply_stream if "tools" in options else tok.delta_stream, prompt_ids=frame.ids, **options
            )
            # A reply may have to learn its format or to read a long prefill, and many stops take a while to compile.
            is_slow = "tools" in options or frame.option_bytes > _FEW_OPTION_BYTES
            return await anyio.to_thread.run_sync(start) if is_slow else start()
        raise RefusalError(408, f"the stream's options did not arrive within {limits.READ_SECONDS:g} seconds")

    async def _take_frame(self, decoder: DeltaDecoder | ReplyDecoder) -> None:
        frame = await self._receive()
        if frame.is_last:
            return await self._deliver(0, decoder.finish())
        with anyio.fail_after(limits.WRITE_SECONDS):
            for start in range(0, len(frame.ids) or 1, _IDS_A_STEP):
                step = frame.ids[start : start + _IDS_A_STEP]
                await self._deliver(len(step), decoder.push_many(step))
                if self._finished:
                    return
                await (self._service.take_turn(CHUNK_BYTES) if start else checkpoint())

    async def _deliver(self, pushed: int, deltas: Sequence[Delta | ReplyDelta]) -> None:
        carried = sum(len(delta.token_ids) for delta in deltas)
        self._service.metrics.count_tokens(0, carried)
        for delta in deltas:
            await self._send(delta if isinstance(delta, Delta) else _reply_message(delta))
            self._finished = delta.finish_reason is not None
        if pushed != carried:
            self._held_ids += pushed - carried
            if self._held_ids > MAX_HELD_IDS:
                raise RefusalError(413, f"over {MAX_HELD_IDS:,} ids in a row have given no text")
            self._state.resize(self._state.size + _HELD_ID_BYTES * (pushed - carried))

    async def _send(self, message: Delta | dict[str, Any]) -> None:
        data = wire.dump(message, packed=bool(self._packed))
        with anyio.fail_after(limits.STALL_SECONDS):
            await (self._socket.send_bytes(data) if self._packed else self._socket.send_text(data.decode()))

    async def _receive(self) -> ClientFrame:
        self._frame.resize(0)
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        packed = message.get("text") is None
        job, data = FrameJob(packed, is_first=self._packed is None), message["bytes" if packed else "text"]
        if job.is_first:
            self._packed = packed
        self._service.check_size(len(data))
        self._frame.resize(sys.getsizeof(data))
        if len(data) <= SHORT.body_bytes:
            await self._service.take_turn(len(data))
            with suppress(LimitError):
                return job.read(data, SHORT)
        frame: ClientFrame = await self._service.offload(job, data, self._frame)
        self._frame.resize(sys.getsizeof(frame.ids))
        return frame


def _reply_message(delta: ReplyDelta) -> dict[str, Any]:
    ending = {"finish_reason": delta.finish_reason, "matched_stop": delta.matched_stop}
    return {"delta": delta.to_openai(), "token_ids": delta.token_ids, **ending}
