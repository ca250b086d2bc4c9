"""These subclasses of uvicorn's protocols bound what a connection holds before or after the app can see it.

uvicorn gathers a WebSocket's frame whole before the app receives it, keeps unsent bytes for as long as the client stays
connected, and waits for a request's head without a deadline. `streamtok serve` runs on these classes, which count the
first against the budget and put a deadline on all three.
"""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from starlette import status
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from streamtok.server import limits
from streamtok.server.budget import Hold
from streamtok.server.errors import RefusalError
from streamtok.server.service import Service

if TYPE_CHECKING:
    from uvicorn.protocols.http.h11_impl import H11Protocol as AutoHTTPProtocol
else:
    from uvicorn.protocols.http.auto import AutoHTTPProtocol

_BYTES_A_STEP = 4096  # One read can hold 40,000 tiny frames, which would all be parsed and queued at once.
# When its last bytes arrive, a frame is copied while the gathered bytes are still held, so it counts twice.
_PARTIAL_FRAME_COPIES = 2


class _Deadline:
    """Calls a function unless it is stopped in time. Starting one that runs already changes nothing."""

    def __init__(self, expire: Callable[[], None]) -> None:
        self._expire = expire
        self._timer: asyncio.TimerHandle | None = None

    def start(self, seconds: float) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, self._expire)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


class _Bounded(asyncio.Protocol):
    """What both protocols share: a deadline for a client that does not read, and turns for one that sends much."""

    transport: asyncio.Transport

    def __init__(self, *arguments: Any, service: Service, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._service = service
        self._waiting: asyncio.Task[None] | None = None

    def after_a_turn(self, size: int, read_on: Callable[[], None]) -> None:
        async def wait() -> None:
            await self._service.take_turn(size)
            if not self.transport.is_closing():
                read_on()

        self._waiting = asyncio.create_task(wait())

    def connection_made(self, transport: Any) -> None:
        self._unread = _Deadline(transport.abort)
        transport.set_write_buffer_limits(0)  # So that even a few unsent bytes start the deadline.
        super().connection_made(transport)

    def pause_writing(self) -> None:
        self._unread.start(limits.STALL_SECONDS)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._unread.stop()
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unread.stop()
        super().connection_lost(exc)


class BoundedHTTP(_Bounded, AutoHTTPProtocol):
    """An HTTP connection that is closed if no request arrives in time."""

    def connection_made(self, transport: Any) -> None:
        """Start waiting for the first request."""
        super().connection_made(transport)
        self._idle = _Deadline(self._close_if_idle)
        self._idle.start(limits.READ_SECONDS)

    def data_received(self, data: bytes) -> None:
        """Discard the rest of a refused body in turns. The loop would read megabytes of it before going on."""
        super().data_received(data)
        if len(data) > limits.SHORT.body_bytes and self.cycle and self.cycle.response_complete:
            self.flow.pause_reading()
            self.after_a_turn(len(data), self.flow.resume_reading)

    def on_response_complete(self) -> None:
        """Start waiting for the next. uvicorn's own timer ends with its first byte."""
        self._idle.stop()
        self._idle.start(limits.READ_SECONDS)
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop waiting."""
        self._idle.stop()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        if self.transport.get_protocol() is self and (self.cycle is None or self.cycle.response_complete):
            self.transport.close()


class BoundedWebSocket(_Bounded, WebSocketsSansIOProtocol):
    """A WebSocket whose frames count against the budget from their first byte."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._hold, self._gathered, self._unparsed = Hold(self._service.budget), 0, memoryview(b"")
        self._unfinished = _Deadline(lambda: self._refuse(status.WS_1008_POLICY_VIOLATION, "a frame took too long"))

    def data_received(self, data: bytes) -> None:
        """Parse no further than the next message that the app has not taken, and read a long frame in turns."""
        if data:
            self._unparsed = memoryview(bytes(self._unparsed) + data)
        while self._unparsed and self._wants_more():
            step, self._unparsed = bytes(self._unparsed[:_BYTES_A_STEP]), self._unparsed[_BYTES_A_STEP:]
            self._gathered += len(step)
            super().data_received(step)
        if (self._unparsed or len(data) > limits.SHORT.body_bytes) and not self.transport.is_closing():
            self.read_paused = True
            self.transport.pause_reading()
            self.after_a_turn(len(data), self._read_on)
        self._count()

    async def receive(self) -> Any:
        """Hand a message to the app, which counts it from then on."""
        message = await super().receive()
        self._gathered = 0
        self.data_received(b"")
        return message

    def keepalive_timeout(self) -> None:
        """Close a connection that has not answered a ping, unless its answer may lie among what we have not read."""
        self.stop_keepalive()
        if not self.queue.empty():
            self.start_keepalive()
        else:
            self._refuse(status.WS_1011_INTERNAL_ERROR, "keepalive ping timeout")

    def connection_lost(self, exc: Exception | None) -> None:
        """Give back all that the connection held."""
        # Failing the connection frees any partial frame, which a cycle of references would otherwise keep alive.
        self.conn.fail(status.WS_1006_ABNORMAL_CLOSURE)
        super().connection_lost(exc)
        self._count()

    def on_task_complete(self, task: "asyncio.Task[None]") -> None:
        """Drop the messages that the app has left unread, which a cycle of references would otherwise keep alive."""
        super().on_task_complete(task)
        while not self.queue.empty():
            self.queue.get_nowait()

    def _read_on(self) -> None:
        if self._wants_more() and not self._unparsed:
            self.read_paused = False
            self.transport.resume_reading()

    def _wants_more(self) -> bool:
        return (self.queue.empty() or self.close_sent) and not self.transport.is_closing()

    def _count(self) -> None:
        if self.disconnected:
            self._gathered, self._unparsed, self.frames = 0, memoryview(b""), []
        if self._gathered > limits.SHORT.body_bytes and self.queue.empty():
            self._unfinished.start(limits.READ_SECONDS)
        else:
            self._unfinished.stop()
        try:
            self._hold.resize(_PARTIAL_FRAME_COPIES * self._gathered + len(self._unparsed))
        except RefusalError as error:
            self._refuse(status.WS_1013_TRY_AGAIN_LATER, error.message)

    def _refuse(self, code: int, reason: str) -> None:
        """Close, but go on discarding input for a while, or the client would be reset before it reads the reason."""
        if self.transport.is_closing():
            return
        if not self.close_sent:
            self.conn.fail(code, reason)
            self.transport.write(b"".join(self.conn.data_to_send()))
        self.close_sent = self.disconnected = True
        self._count()
        self.queue.put_nowait({"type": "websocket.disconnect", "code": code})
        self.close_timer = self.close_timer or self.loop.call_later(self.close_timeout, self.transport.abort)
        self.transport.resume_reading()
        self.transport.write_eof()
