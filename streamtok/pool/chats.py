"""Chats on their way to a worker, and their prompts on the way back.

A checked chat is plain data, but of kinds that msgpack would change or refuse, such as tuples and huge integers, so
`marshal` carries it. Its long strings travel beside it as bulk. In their place stand bytes, which plain data never has.
"""

import marshal
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from streamtok.chat.request import ChatRequest
from streamtok.encode.encoder import Mode
from streamtok.pool import frames
from streamtok.pool._raw import from_raw
from streamtok.pool.frames import Frames

if TYPE_CHECKING:
    from streamtok.chat.prompts import Prompter

VALUE_COST = 32
"""What each value of a chat costs beside its characters, in characters."""

_LONG_STRING = 2**12
_FEW_VALUES = 2**10


def is_intricate(value: object) -> bool:
    """Whether a caller's data has so many values that copying it would stall the event loop. It looks at few."""
    seen = [value]
    for item in seen:
        if isinstance(item, str) or item is None:
            continue
        inner = item if isinstance(item, dict | list | tuple) else getattr(item, "__dict__", ())
        if len(seen) + len(inner) > _FEW_VALUES:
            return True
        seen += inner.values() if isinstance(inner, dict) else inner
    return False


def measure(value: object) -> tuple[int, int]:
    """The number of characters, and of values, in plain data."""
    chars = count = 0
    pending = [value]
    while pending:
        item = pending.pop()
        count += 1
        if isinstance(item, str):
            chars += len(item)
        elif isinstance(item, dict):
            pending += item.values()
            chars += sum([len(key) for key in item if isinstance(key, str) and len(key) > VALUE_COST])
        elif isinstance(item, list | tuple):
            pending += item
    return chars, count


def chat_frames(request: ChatRequest, mode: Mode, tokenize: bool) -> Iterator[bytes]:
    """The job that makes the prompts of a request, a small frame at a time."""
    yield frames.pack(("chat", mode, tokenize, list(map(len, request.conversations))))
    yield from _write(tuple(request._replace(conversations=[])))
    for conversation in request.conversations:
        for message in conversation:
            yield from _write(message)


def make_prompts(prompter: "Prompter", bulk: Frames, mode: list[bool], tokenize: bool, lengths: list[int]) -> Frames:
    """The worker's side: the frames of each prompt, as ids or text, and their numbers."""
    source = iter(bulk)
    request = ChatRequest(*_read(source))._replace(conversations=[[_read(source) for _ in range(n)] for n in lengths])
    if tokenize:
        prompts = [list(frames.id_frames(ids)) for ids in prompter.ids(request, Mode(*mode))]
    else:
        texts = prompter.texts(request, Mode(*mode))
        prompts = [list(frames.text_frames(text, 0, len(text))) for text in texts]
    return frames.success(list(map(len, prompts)), (frame for prompt in prompts for frame in prompt))


def _write(value: object) -> Iterator[bytes]:
    long_strings: list[str] = []

    def set_aside(item: object) -> object:
        if not isinstance(item, str) or len(item) < _LONG_STRING:
            return item
        long_strings.append(item)
        return frames.pack(frames.count_frames(len(item)))

    yield marshal.dumps(_map_leaves(value, set_aside))
    for text in long_strings:
        yield from frames.text_frames(text, 0, len(text))


def _read(source: Iterator[bytes]) -> Any:
    def restore(item: object) -> object:
        return "".join(map(from_raw, islice(source, frames.unpack(item)))) if isinstance(item, bytes) else item

    return _map_leaves(marshal.loads(next(source)), restore)


def _map_leaves(value: Any, change: Callable[[object], object]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([_map_leaves(item, change) for item in value])
    return change(value)
