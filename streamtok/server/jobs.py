"""A job turns the bytes of a body or a frame into a result. It runs unchanged on the event loop or in a body worker.

A job has two steps, so that a worker can free the bytes before it does the work.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from streamtok.chat.options import PromptOptions
from streamtok.pipeline import Pipeline
from streamtok.server import wire
from streamtok.server.limits import Limits
from streamtok.server.sizes import ReplySizes
from streamtok.tokenizer import Tokenizer, pipeline_of

if TYPE_CHECKING:
    from streamtok import AsyncTokenizer

_HUGE_CHARS = 2**22


class _LimitedPipeline(Pipeline):
    max_chars: int
    max_steps: int | None

    def chat_options(self, arguments: Mapping[str, Any]) -> PromptOptions:
        return replace(super().chat_options(arguments), max_chars=self.max_chars, max_steps=self.max_steps)


class Blocking:
    """Gives a `Tokenizer` the awaitable calls of a pool, for a process in which nothing else waits."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, pipeline = tokenizer, pipeline_of(tokenizer)
        self._pipeline = tokenizer._pipeline = _LimitedPipeline(pipeline.runner, pipeline.config)

    def limit(self, max_chars: int, max_steps: int | None) -> None:
        """Set the limits of each rendering from now on, as a pool does."""
        self._pipeline.max_chars, self._pipeline.max_steps = max_chars, max_steps

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def call(*arguments: Any, **options: Any) -> Any:
            return getattr(self.tokenizer, name)(*arguments, **options)

        return call

    async def encode(self, text: str, *, add_special_tokens: bool, **options: Any) -> list[int]:
        """A huge text is encoded a span at a time, as in the pool: whole, it would be copied several times."""
        tok = self.tokenizer
        if len(text) > _HUGE_CHARS and not self._pads_or_truncates():
            with suppress(ValueError):  # A few framings cannot be put around spans.
                parts = tok.encode_chunks([text], add_special_tokens=add_special_tokens, **options)
                return list(chain.from_iterable(parts))
        ids: list[int] = tok.encode(text, add_special_tokens=add_special_tokens, **options)
        return ids

    def _pads_or_truncates(self) -> bool:
        """Whether it does so by default, as after `with_truncation`, which `encode_chunks` would not honour."""
        tok = self.tokenizer
        return any(len(tok.encode_to_array(text)) != tok.count_tokens(text) for text in ("", " a" * _HUGE_CHARS))


class Tools:
    """What the jobs of one process work with."""

    def __init__(self, pool: "AsyncTokenizer | Blocking", limits: Limits) -> None:
        self.pool, self.tok, self.limits = pool, pool.tokenizer, limits
        self.sizes = ReplySizes(pool.tokenizer, limits.reply_bytes)


class Job(Protocol):
    """It must pickle, to reach a worker."""

    def read(self, data: wire.Data, limits: Limits) -> Any:
        """Parse and check the bytes."""

    async def run(self, parsed: Any, tools: Tools) -> Any:
        """Do what they ask for."""
