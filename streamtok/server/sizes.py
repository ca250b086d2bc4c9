"""The size of a reply is worked out from its ids before the reply is made, so that one too large costs nothing.

Sizes are those of JSON, which msgpack passes by a few bytes at most. A byte that is part of no character counts as one
and becomes three, so the reply is measured again once it is written.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

from streamtok.errors import DecodeError
from streamtok.server import wire
from streamtok.server.errors import LimitError
from streamtok.tokenizer import Tokenizer

_IDS_A_STEP = 65_536
_REPLACEMENT_BYTES = 3
_AS_ASCII = bytes(range(128)).ljust(256, b"?")


class ReplySizes:
    """Each method raises a 413 if the reply would be over the limit."""

    def __init__(self, tok: Tokenizer, limit: int) -> None:
        self._limit = limit
        self._text_sizes = _TextSizes(tok)
        self._widest_id = len(f"{tok.max_token_id},")

    def check(self, size: int) -> None:
        """Check a size that is known."""
        if size > self._limit:
            raise LimitError(413, f"the reply would be too large: the limit is {self._limit:,} bytes; ask for less")

    def check_ids(self, rows: Sequence[Sequence[int]]) -> None:
        """Check rows of ids."""
        if sum(map(len, rows)) * self._widest_id > self._limit:
            self.spelled(chain.from_iterable(rows), int)

    def check_text(self, rows: Iterable[Iterable[int]], copies: int) -> None:
        """Check the text of rows of ids, and stop reading them as soon as it is too large."""
        sizes, total = map(self._text_sizes.__getitem__, chain.from_iterable(rows)), 0
        while step := list(islice(sizes, _IDS_A_STEP)):
            total += sum(step)
            self.check(total * copies)

    def spelled(self, ids: Iterable[int], spell: Callable[[int], Any]) -> dict[int, Any]:
        """Check a list that has `spell(id)` for each id, and give those items by id."""
        items, total = {}, 0
        for token_id, count in Counter(ids).items():
            items[token_id] = spell(token_id)
            total += count * (len(wire.dump(items[token_id], packed=False)) + 1)
            self.check(total)
        return items


class _TextSizes(dict[int, int]):
    """The bytes of each token's text within a JSON string. Only ids of the vocabulary are kept, which bounds it."""

    def __init__(self, tok: Tokenizer) -> None:
        self._tok, self._end = tok, tok.max_token_id + 1

    def __missing__(self, token_id: int) -> int:
        if not 0 <= token_id < self._end:
            return _REPLACEMENT_BYTES
        try:
            text = self._tok.token_bytes(token_id).translate(_AS_ASCII).decode()
            self[token_id] = len(wire.dump(text, packed=False)) - len('""')
        except DecodeError:
            self[token_id] = _REPLACEMENT_BYTES
        return self[token_id]
