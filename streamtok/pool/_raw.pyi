from collections.abc import Iterable
from typing import Any, overload

@overload
def to_raw(texts: str) -> bytes: ...  # type: ignore[overload-overlap]
@overload
def to_raw(texts: Iterable[Any]) -> list[Any]: ...
@overload
def from_raw(raw: bytes) -> str: ...
@overload
def from_raw(raw: list[Any]) -> list[Any]: ...
