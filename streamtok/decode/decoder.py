"""A tokenizer's decoding state: one table, shared by every call and every stream."""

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
