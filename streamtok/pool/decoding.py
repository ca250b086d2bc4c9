"""Decodes in slices. That stays in this process, because sending ids to a worker costs more than decoding them."""

import operator
from collections.abc import Iterable, Iterator, Sized
from functools import partial
from itertools import islice
from typing import Any

from streamtok.decode import open_stream
from streamtok.decode.chains import clean_up_spaces
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import Errors, UnknownIds, check_options
from streamtok.errors import DecodeError
from streamtok.slicing import Sliced, aside

_SLICE = 2**14


def decode_rows(
    decoder: Decoder, rows: Iterable[Any], skip: bool, errors: Errors, unknown_ids: UnknownIds, clean_up: bool
) -> Sliced[list[str]]:
    """Decode each row of ids."""
    texts = []
    for ids in rows:
        if isinstance(ids, Iterator):
            ids = yield from _collect(ids)
        text = (yield from _decode_long(decoder, ids, skip, errors, unknown_ids)) if _is_long(ids) else None
        text = decoder.table.decode(ids, skip, errors, unknown_ids) if text is None else text
        if clean_up:
            text = yield from aside(partial(clean_up_spaces, text), partial(operator.gt, len(text), 2 * _SLICE))
        texts.append(text)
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


def _decode_long(decoder: Decoder, ids: Any, skip: bool, errors: Errors, unknown_ids: UnknownIds) -> Sliced[str | None]:
    parts = []
    try:
        options = check_options(skip_special_tokens=skip, errors=errors, unknown_ids=unknown_ids)
        stream = open_stream(decoder.table, options)
        for at in range(0, len(ids), _SLICE):
            parts.append(stream.push_many(ids[at : at + _SLICE]))
            yield
        parts.append(stream.finish())
    except (DecodeError, TypeError):  # Decoding the whole gives the very error that `decode` gives.
        return None
    return "".join(parts)
