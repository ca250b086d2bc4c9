"""Long work that is written once, for callers that wait and for callers that share an event loop.

Such work is a generator. It yields `None` wherever it can pause, and an `Aside` for a step that cannot be divided.
`at_once` does it without pauses. The pool lets other tasks run at the pauses, and gives a long aside to a thread.
"""

from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

_Result = TypeVar("_Result")
_FEW_VALUES = 2**10
_is_on_the_loop = ContextVar("is_on_the_loop", default=False)


class Aside(NamedTuple):
    """A step that cannot pause, and a quick way to tell whether it would hold up an event loop."""

    work: Callable[[], Any]
    is_long: Callable[[], bool]


Sliced = Generator[Any, Any, _Result]


def aside(work: Callable[[], _Result], is_long: Callable[[], bool]) -> Sliced[_Result]:
    """Have a step done that cannot pause, and return its result."""
    result: _Result = yield Aside(work, is_long)
    return result


def at_once(work: Sliced[_Result], do: Callable[[Any], object] | None = None) -> _Result:
    """Do the work without a pause. `do` takes any step that is neither a pause nor an `Aside`."""
    answer = None
    while True:
        try:
            step = work.send(answer)
        except StopIteration as end:
            result: _Result = end.value
            return result
        answer = None if step is None else step.work() if do is None or type(step) is Aside else do(step)


class NeedsThread(BaseException):
    """Work that was tried on an event loop must start again in a thread. No `except Exception` takes it for a fault."""


def on_the_loop(work: Callable[[], _Result]) -> _Result:
    """Do work that is quick unless it calls `leave_the_loop`."""
    token = _is_on_the_loop.set(True)
    try:
        return work()
    finally:
        _is_on_the_loop.reset(token)


def leave_the_loop() -> None:
    """Call this before slow work whose result is kept, such as compiling a template or learning from it."""
    if _is_on_the_loop.get():
        raise NeedsThread


def is_intricate(value: object) -> bool:
    """Tell whether data has so many values that walking it would hold up an event loop. Only a few are looked at."""
    seen = [value]
    for item in seen:
        if isinstance(item, str) or item is None:
            continue
        fields = astuple(item) if isinstance(item, Struct) else item
        inner = fields if isinstance(fields, dict | list | tuple) else getattr(item, "__dict__", ())
        if len(seen) + len(inner) > _FEW_VALUES:
            return True
        seen += inner.values() if isinstance(inner, dict) else inner
    return False
