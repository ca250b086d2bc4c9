"""The state behind `AsyncTokenizer`: its settings, opening and closing, and where each call is done."""

import os
from dataclasses import asdict
from typing import Literal, Self

import anyio
from anyio.lowlevel import checkpoint, current_token

from streamtok.arguments import check_choice, check_count
from streamtok.cpus import usable_cpus
from streamtok.pool.admission import Admission
from streamtok.pool.process import share
from streamtok.pool.request import Request
from streamtok.pool.stats import Counters, PoolStats
from streamtok.pool.supervisor import NotOpenError, Supervisor
from streamtok.tokenizer import Tokenizer

_MOST_DEFAULT_WORKERS = 8  # One event loop cannot keep more of them busy.

# Costs in characters. Up to the first, the work costs the loop less than any handing over would; up to the second,
# about as much. The third bounds the work done in place in one turn of the loop.
_TINY = 2**9
_SHORT = 2**12
_TURN = 2**15


class Lifecycle:
    """A pool belongs to the process and the event loop that opened it. Any task may use it, and any may close it."""

    def __init__(
        self,
        tokenizer_or_source: Tokenizer | str | os.PathLike[str],
        *,
        workers: int | None = None,
        max_pending: int = 1024,
        max_pending_chars: int = 2**27,
        max_input_chars: int = 2**26,
        on_overload: Literal["wait", "raise"] = "wait",
        worker_timeout: float = 10.0,
    ) -> None:
        if not isinstance(tokenizer_or_source, Tokenizer | str | os.PathLike):
            raise TypeError(f"give a streamtok Tokenizer, a hub id or a path, not {type(tokenizer_or_source).__name__}")
        if not isinstance(worker_timeout, int | float):
            raise TypeError(f"worker_timeout must be a number of seconds, not {type(worker_timeout).__name__}")
        if not worker_timeout > 0:
            raise ValueError(f"worker_timeout must be above 0, not {worker_timeout}")
        self._source = tokenizer_or_source
        default = min(usable_cpus(), _MOST_DEFAULT_WORKERS)
        self._workers = default if workers is None else check_count("workers", workers, 1)
        self._max_input_chars = check_count("max_input_chars", max_input_chars, 1)
        self._timeout = worker_timeout
        self._admission = Admission(
            check_count("max_pending", max_pending, 1),
            check_count("max_pending_chars", max_pending_chars, 1),
            wait=check_choice("on_overload", on_overload, ("wait", "raise")) == "wait",
        )
        self._counters = Counters()
        self._supervisor: Supervisor | None = None
        self._entered = self._accepting = False
        self._pid = os.getpid()
        self._loop: object = None
        self._turn_cost = 0
        self._compiled: set[tuple[str, bool]] = set()

    @property
    def tokenizer(self) -> Tokenizer:
        """The synchronous tokenizer, for streams and look-ups. Defaults assigned to it apply to the pool at once."""
        if not isinstance(self._source, Tokenizer):
            raise NotOpenError("the tokenizer is loaded when the pool opens; use it inside `async with`")
        return self._source

    async def __aenter__(self) -> Self:
        """Load the tokenizer if need be, and start the workers. If cancelled, it leaves none behind."""
        if self._entered:
            raise RuntimeError("this pool is already open; share it, or make another")
        self._entered, self._pid, self._loop = True, os.getpid(), current_token()
        try:
            if not isinstance(self._source, Tokenizer):
                load = Tokenizer.from_pretrained
                self._source = await anyio.to_thread.run_sync(load, self._source, abandon_on_cancel=True)
            await anyio.to_thread.run_sync(_warm_up, self._source)
            tables = await share(self._source._tables.image)
            self._counters = Counters()
            self._supervisor = Supervisor(tables, self._workers, self._timeout, self._counters)
            await self._supervisor.start()
        except BaseException:
            self._entered = False
            raise
        self._accepting = True
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Let the requests already made finish, and end the workers. On an error or a cancellation, end them now."""
        if not self._accepting or self._supervisor is None or self._pid != os.getpid():
            return
        self._accepting = False
        try:
            if kind is None:
                await self._admission.drain()
        finally:
            self._entered = False
            await self._supervisor.stop()

    def stats(self) -> PoolStats:
        """The load and the health of the pool, now."""
        supervisor = self._supervisor if self._pid == os.getpid() else None
        return PoolStats(
            workers=self._workers,
            live_workers=len(supervisor.links) if supervisor else 0,
            broken=supervisor is not None and (supervisor.broken or (supervisor.stopped and self._accepting)),
            pending=self._admission.requests,
            pending_chars=self._admission.chars,
            waiting=len(self._admission.waiting),
            **asdict(self._counters),
        )

    def _check_open(self) -> None:
        if self._supervisor is not None and self._pid != os.getpid():
            raise NotOpenError("this pool was opened before a fork; open one in each process, after the fork")
        if self._supervisor is None:
            raise NotOpenError("this pool is not open yet; use it inside `async with AsyncTokenizer(...) as pool`")
        if not self._accepting or self._supervisor.stopped:
            raise NotOpenError("this pool is closed; use it inside its `async with` block")

    def _fits_in_place(self, cost: int) -> bool:
        return cost <= _TINY or (cost <= _SHORT and self._turn_cost + cost <= _TURN)

    async def _take_turn(self, cost: int) -> None:
        """The checkpoint before work in place. All who wait here run in the loop's next turn."""
        self._turn_cost += cost
        try:
            await checkpoint()
        finally:
            self._turn_cost -= cost

    def _done_in_place(self, tokens: int) -> None:
        self._counters.in_place += 1
        self._counters.tokens += tokens

    def _request(self, chars: int) -> Request:
        """For a call that has passed `_check_open`. The pool may have begun to close since, and waits for it."""
        assert self._supervisor is not None
        if current_token() != self._loop:
            raise NotOpenError("this pool was opened on another event loop; open one on each loop")
        return Request(self._supervisor, self._admission, self._counters, chars)


def _warm_up(tokenizer: Tokenizer) -> None:
    """Build what a tokenizer leaves until its first use, which would otherwise come on the event loop."""
    tokenizer.decode(tokenizer.encode("Warm e\u0301 中", truncation=False, padding=False))
