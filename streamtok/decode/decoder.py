"""What a tokenizer needs to decode: the table of each id's bytes, and its added tokens. All its streams share it."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, SupportsIndex

from streamtok.arguments import check_count
from streamtok.decode._ids import Ids
from streamtok.decode._table import Table
from streamtok.spec import MAX_TOKEN_ID
from streamtok.tables import Tables

MAX_TURN = 2**15  # ids


class Decoder:
    """Reads the sections of `compile_decoder` in place. Damaged ones are a `ValueError`."""

    def __init__(self, tables: Tables) -> None:
        try:
            (edge,) = tables["decode.edge"]
            self.table = Table(tables["decode.offsets"].cast("I"), tables["decode.bytes"], edge)
        except (KeyError, TypeError) as error:
            raise ValueError("the decoder's tables are damaged") from error
        self._outline = tables.outline
        self.recent_channels: dict[Any, Any] = {}

    @cached_property
    def added_ids(self) -> Mapping[str, int]:
        """The id of each added token."""
        return {token.content: token.id for token in self._outline.added_tokens}

    @cached_property
    def control_tokens(self) -> Mapping[int, str]:
        """The added tokens that give a text its structure, unlike added words or white space: special ones and tags."""
        tags = ("<", "[", "｜")
        added = self._outline.added_tokens
        return {token.id: token.content for token in added if token.special or token.content.startswith(tags)}

    def vocab_bytes(self, size: int | None) -> list[bytes]:
        """The bytes of each id below `size`, which is by default one more than the highest id."""
        size = self.table.size if size is None else check_count("size", size)
        if size > MAX_TOKEN_ID + 1:
            raise ValueError(f"size is {size:,}, over the limit of {MAX_TOKEN_ID + 1:,}")
        return self.table.vocab_bytes(size)

    def spelling(self, token_id: int) -> str:
        """The text of an added token, without any space that the decoder puts around it."""
        text = self.table.token_bytes(token_id).decode(errors="replace")
        return text if text in self.added_ids else text.strip() or text or "\ufffd"

    def marker_parts(self, marker: str | tuple[str | int, ...]) -> tuple[str | int, ...]:
        """A marker as text and ids: the one added token that it is, or else cut at the control tokens in it."""
        if not isinstance(marker, str):
            return marker
        if marker in self.added_ids:
            return (self.added_ids[marker],)
        inside = sorted((token for token in self.control_tokens.values() if token in marker), key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, inside))})", marker) if inside else [marker]
        return tuple(self.added_ids[part] if place % 2 else part for place, part in enumerate(parts) if part)

    def last_turn(self, prompt_ids: Sequence[SupportsIndex], marker_ids: Collection[int]) -> tuple[list[int], bool]:
        """The ids after a prompt's last control token that is in no marker, and whether that token heads a turn.

        The tokens for the start and the end of a text head none. At most `MAX_TURN` ids are read.
        """
        controls, roles = self.control_tokens, self._outline.config.special_tokens
        size = 32
        while True:
            ids = Ids(prompt_ids[-size:]).tolist()
            if bounds := (controls.keys() & ids).difference(marker_ids):
                start = next(place for place in range(len(ids), 0, -1) if ids[place - 1] in bounds)
                return ids[start:], controls[ids[start - 1]] not in (roles.get("bos_token"), roles.get("eos_token"))
            if size >= min(len(prompt_ids), MAX_TURN):
                return ids, False
            size *= 32
