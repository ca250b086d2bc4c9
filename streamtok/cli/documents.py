"""This module encodes the documents of a command's input, in order and in bounded memory.

A whole file is encoded in this thread, a span at a time. Records go to the pool, whose event loop has a thread of its
own, because this one may block on a pipe and gets the signals. Input too small to gain from workers starts none.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, Protocol

import streamtok
from streamtok.cli.reading import Input

Document = Iterable[list[int]]
"""The ids of one document, in parts."""

LOOP_OPTIONS = {"use_uvloop": sys.platform != "win32"}

_POOLED_CHARS = 2**14
_BATCH_RECORDS = 2**12
_BATCHES_IN_FLIGHT = 2


class _Submit(Protocol):
    def __call__(self, texts: list[str], /) -> Future[list[list[int]]]: ...


class Documents(ExitStack):
    """Encodes inputs. Leaving its `with` block ends the workers."""

    def __init__(
        self,
        tokenizer: streamtok.Tokenizer,
        *,
        field: str | None,
        lines: bool,
        workers: int,
        add_special_tokens: bool,
        split_special_tokens: bool,
    ) -> None:
        super().__init__()
        self._tokenizer, self._workers = tokenizer, workers
        self._field, self._by_line = field, lines or field is not None
        self._options: dict[str, Any] = {
            "add_special_tokens": add_special_tokens,
            "split_special_tokens": split_special_tokens or None,
        }

    def of(self, source: Input) -> Iterator[list[Document]]:
        """Batches of the documents of one input."""
        if self._by_line:
            for rows in self._rows(source):
                yield [[ids] for ids in rows]
        else:
            yield [self._tokenizer.encode_chunks(source.chunks(), **self._options)]

    def _rows(self, source: Input) -> Iterator[list[list[int]]]:
        pending: deque[Future[list[list[int]]]] = deque()
        for records in source.records(self._field):
            if sum(map(len, records)) < _POOLED_CHARS:
                while pending:
                    yield pending.popleft().result()
                yield self._tokenizer.encode_batch(records, **self._options)
                continue
            for start in range(0, len(records), _BATCH_RECORDS):
                pending.append(self._submit(records[start : start + _BATCH_RECORDS]))
                if len(pending) > _BATCHES_IN_FLIGHT:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    @cached_property
    def _submit(self) -> _Submit:
        from anyio.from_thread import start_blocking_portal

        portal = self.enter_context(start_blocking_portal(backend_options=LOOP_OPTIONS))
        pool = streamtok.AsyncTokenizer(self._tokenizer, workers=self._workers)
        self.enter_context(portal.wrap_async_context_manager(pool))
        return partial(portal.start_task_soon, partial(pool.encode_batch, **self._options))
