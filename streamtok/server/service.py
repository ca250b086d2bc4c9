"""A `Service` holds what the routes of one app share: its settings, its pool and its metrics.

A mounted app gets no lifespan events. So the pool is opened by the lifespan or else by the first request, and is closed
by the lifespan or else with the event loop. Until it is opened a service can be pickled, as Ray Serve needs.
"""

import hmac
from collections.abc import Callable
from functools import cached_property

import anyio
from anyio.lowlevel import current_token
from fastapi import HTTPException
from starlette.requests import HTTPConnection

from streamtok import AsyncTokenizer
from streamtok.server.metrics import Metrics


class Service:
    """What the routes of one app share."""

    def __init__(self, make_pool: Callable[[], AsyncTokenizer], api_key: str | None, max_body_bytes: int) -> None:
        self.max_body_bytes = max_body_bytes
        self.held_bytes = 0
        self.api_key = api_key
        self._make_pool = make_pool
        self._pool: AsyncTokenizer | None = None
        self._loop: object = None

    @cached_property
    def metrics(self) -> Metrics:
        """This app's own, so that several apps can share a process."""
        return Metrics()

    def check_key(self, connection: HTTPConnection, sent: object = None) -> None:
        """Refuse a request that has the API key neither as its bearer token nor as `sent`."""
        if self.api_key is None:
            return
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        key = token.strip() if scheme.lower() == "bearer" else sent
        if not (isinstance(key, str) and hmac.compare_digest(key.encode(), self.api_key.encode())):
            message = "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    async def pool(self) -> AsyncTokenizer:
        """This event loop's open pool. If it cannot start, that is a `WorkerError`, and the next call tries again."""
        if self._loop != current_token():  # a test client may run each request on a new loop
            self._loop, self._pool, self._opening = current_token(), None, anyio.Lock()
        if self._pool is None:
            async with self._opening:
                self._pool = self._pool or await self._open()
        return self._pool

    async def close(self) -> None:
        """Let the pool finish its work, and end its workers."""
        pool, self._pool = self._pool, None
        if pool is not None:
            await pool.__aexit__(None)

    async def _open(self) -> AsyncTokenizer:
        # Shielded, or clients with short timeouts, such as probes, could keep it from ever starting.
        with anyio.CancelScope(shield=True):
            pool = await self._make_pool().__aenter__()
        return pool


def service_of(connection: HTTPConnection) -> Service:
    """The service of the app that a request has reached."""
    service: Service = connection.app.state.service
    return service
