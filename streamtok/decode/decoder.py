"""What a tokenizer needs to decode: the table of each id's bytes and the added tokens. All streams share it."""

from collections.abc import Mapping
from functools import cached_property

from streamtok.decode._table import Table
from streamtok.tables import Tables


class Decoder:
    """Reads the sections of `compile_decoder` in place. Damaged ones are a `ValueError`."""

    def __init__(self, tables: Tables) -> None:
        try:
            (edge,) = tables["decode.edge"]
            self.table = Table(tables["decode.offsets"].cast("I"), tables["decode.bytes"], edge)
        except (KeyError, TypeError) as error:
            raise ValueError("the decoder's tables are damaged") from error
        self._added_tokens = tables.outline.added_tokens

    @cached_property
    def added_ids(self) -> Mapping[str, int]:
        """The id of each added token."""
        return {token.content: token.id for token in self._added_tokens}

    def spelling(self, token_id: int) -> str:
        """The text of an added token, without any space that the decoder puts around it."""
        text = self.table.token_bytes(token_id).decode(errors="replace")
        return text if text in self.added_ids else text.strip() or text or "\ufffd"
