"""A `Service` holds what the routes of one app share: its settings, its budget, its workers and its metrics.

A mounted app gets no lifespan events. So the workers are started by the lifespan or else by the first request, and are
ended by the lifespan or else with the event loop. Until they are started a service can be pickled, as Ray Serve needs.
"""

import hmac
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import anyio
from anyio.lowlevel import checkpoint, current_token
from starlette.requests import HTTPConnection

from streamtok import AsyncTokenizer, PoolStats
from streamtok.pipeline import Runner
from streamtok.pool.queues import Admission
from streamtok.pool.scheduler import Scheduler
from streamtok.server import limits, worker
from streamtok.server.budget import Budget, Hold
from streamtok.server.errors import LimitError, RefusalError
from streamtok.server.jobs import Job, Tools
from streamtok.server.limits import SHORT, service_limits, worker_bytes
from streamtok.server.metrics import Metrics
from streamtok.server.wire import Data
from streamtok.tables.packing import pack
from streamtok.tokenizer import pipeline_of

_TINY_BYTES = 4096
_PARSED_BYTES = 16  # About what each byte of a short body takes once it is parsed and encoded.
_SHARED_STATS = ("pending", "pending_chars", "in_workers", "rejected", "restarts", "queue_wait")


class _Running(NamedTuple):
    pool: AsyncTokenizer
    tools: Tools
    body_workers: Scheduler


class Service:
    """What the routes of one app share."""

    def __init__(
        self,
        make_pool: Callable[[], AsyncTokenizer],
        *,
        model_name: str | None,
        api_key: str | None,
        max_pending: int,
        max_body_bytes: int,
    ) -> None:
        self.tok = make_pool().tokenizer  # This also refuses wrong arguments of the pool at once.
        self.model_name, self.api_key = model_name, api_key
        self.limits, self.budget = service_limits(max_body_bytes), Budget(max_body_bytes)
        self._make_pool, self._max_pending = make_pool, max_pending
        self._running: _Running | None = None
        self._loop: object = None

    @cached_property
    def metrics(self) -> Metrics:
        """This app's own, so that several apps can share a process."""
        return Metrics()

    def check_key(self, connection: HTTPConnection, sent: object = None) -> None:
        """Refuse a request whose API key is neither its bearer token, nor in Anthropic's header, nor `sent`."""
        if self.api_key is None:
            return
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        keys = token if scheme.lower() == "bearer" else sent, connection.headers.get("x-api-key")
        if not any(
            isinstance(key, str) and hmac.compare_digest(key.strip().encode(), self.api_key.encode()) for key in keys
        ):
            raise RefusalError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'")

    def check_size(self, size: int) -> None:
        """Refuse a body or a frame that is too large."""
        if size > self.limits.body_bytes:
            raise RefusalError(413, f"the body is too large: the limit is {self.limits.body_bytes:,} bytes; send less")

    async def answer(self, job: Job, data: Data, hold: Hold) -> Any:
        """Do a job on the event loop if it proves short, and otherwise in a body worker."""
        if len(data) <= SHORT.body_bytes:
            tools = (await self.start()).tools
            hold.resize(_PARSED_BYTES * len(data))
            await self.take_turn(len(data))
            with suppress(LimitError):
                return await job.run(job.read(data, SHORT), tools)
            hold.resize(len(data))
        return await self.offload(job, data, hold)

    async def offload(self, job: Job, data: Data, hold: Hold) -> Any:
        """Do a job in a body worker. `hold` grows by the size of the result before that is fetched."""
        workers = (await self.start()).body_workers
        request = partial(worker.BodyRequest, job, data, pack(pipeline_of(self.tok).config), self.limits)
        (result,) = await workers.run_whole(request, len(data), lambda size: hold.resize(hold.size + size))
        return result

    async def take_turn(self, size: int) -> None:
        """Wait to read, parse or send `size` bytes. A pass of the loop gives one turn, so it stays short in a crowd."""
        if size > _TINY_BYTES:
            self._follow_loop()
            async with self._turn:
                await checkpoint()

    async def stats(self) -> PoolStats:
        """The state of the pool, with the long requests counted in."""
        running = await self.start()
        short, long = running.pool.stats(), running.body_workers.stats()
        return replace(short, **{name: getattr(short, name) + getattr(long, name) for name in _SHARED_STATS})

    async def start(self) -> _Running:
        """Start this event loop's workers if need be. After a `WorkerError`, the next call tries again."""
        self._follow_loop()
        if self._running is None:
            async with self._starting:
                # Shielded, or clients with short timeouts, such as probes, could keep it from ever starting.
                with anyio.CancelScope(shield=True):
                    self._running = self._running or await self._start()
        assert self._running is not None
        return self._running

    async def close(self) -> None:
        """Let the pool finish its work, and end all workers."""
        running, self._running = self._running, None
        if running is not None:
            await running.body_workers.close(drain=False)
            await running.pool.__aexit__(None)

    def _follow_loop(self) -> None:
        if self._loop != current_token():  # A test client may run each request on a new loop.
            self._loop, self._running = current_token(), None
            self._starting, self._turn = anyio.Lock(), anyio.Lock(fast_acquire=True)

    async def _start(self) -> _Running:
        async with AsyncExitStack() as undo:
            pool = await undo.enter_async_context(self._make_pool())
            queue = Admission(self._max_pending, sys.maxsize, wait=False)
            body_workers = Scheduler(pool.stats().workers, sys.maxsize, queue, limits.WORK_SECONDS)
            await body_workers.open(self._runner, (worker.__name__, str(worker_bytes(self.limits))))
            undo.pop_all()
        return _Running(pool, Tools(pool, SHORT), body_workers)

    async def _runner(self) -> Runner:
        return pipeline_of(self.tok).runner


def service_of(connection: HTTPConnection) -> Service:
    """The service of the app that a request has reached."""
    service: Service = connection.app.state.service
    return service
