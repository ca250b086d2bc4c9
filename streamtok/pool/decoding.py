"""Decoding in slices. It stays in this process, because sending ids to a worker costs more than decoding them."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any

from streamtok.decode.options import Errors
from streamtok.errors import DecodeError
from streamtok.pool.pacing import Sliced
from streamtok.tokenizer import Tokenizer

_SLICE = 2**14


def decode_rows(tokenizer: Tokenizer, rows: Iterable[Any], skip: bool, errors: Errors) -> Sliced[list[str]]:
    """The text of each row of ids."""
    texts = []
    for ids in rows:
        if isinstance(ids, Iterator):
            ids = yield from _collect(ids)
        if _is_long(ids):
            texts.append((yield from _decode_long(tokenizer, ids, skip, errors)))
        else:
            texts.append(tokenizer.decode(ids, skip_special_tokens=skip, errors=errors))
        yield
    return texts


def _collect(source: Iterator[Any]) -> Sliced[list[Any]]:
    ids = []
    while part := list(islice(source, _SLICE // 4)):
        ids += part
        yield
    return ids


def _is_long(ids: Any) -> bool:
    """Whether the ids are many, and can be sliced."""
    try:
        return isinstance(ids, Sized) and len(ids) > _SLICE and ids[:0] is not None  # type: ignore[index]
    except (TypeError, KeyError):
        return False


def _decode_long(tokenizer: Tokenizer, ids: Any, skip: bool, errors: Errors) -> Sliced[str]:
    parts = []
    try:
        stream = tokenizer.stream(skip_special_tokens=skip, errors=errors)
        for at in range(0, len(ids), _SLICE):
            parts.append(stream.push_many(ids[at : at + _SLICE]))
            yield
        parts.append(stream.finish())
    except (DecodeError, TypeError):  # For the very error that `decode` gives.
        return tokenizer.decode(ids, skip_special_tokens=skip, errors=errors)
    return "".join(parts)
