from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any, TypeVar

from streamtok.decode.iterators import DeltaStream, Step

_Delta = TypeVar("_Delta")

class AsyncDeltas(AsyncGenerator[_Delta]):
    def __init__(self, stream: DeltaStream[_Delta], source: AsyncIterable[Step]) -> None: ...
    async def asend(self, value: None, /) -> _Delta: ...
    async def athrow(self, *error: Any) -> _Delta: ...
