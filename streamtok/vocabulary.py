"""Looks up tokens and their ids.

Added tokens are looked up first. They win over the model's own tokens, and finding one does not unpack the vocabulary.
"""

import operator
from functools import cached_property
from typing import SupportsIndex

from streamtok.tables import Tables


class Vocabulary:
    """The tokens of one set of tables, spelled as in `tokenizer.json`."""

    def __init__(self, tables: Tables, max_model_id: int) -> None:
        self._tables = tables
        self.added_ids = {token.content: token.id for token in tables.outline.added_tokens}
        self.added_tokens = {token.id: token.content for token in tables.outline.added_tokens}
        self.max_id = max([max_model_id, *self.added_tokens])

    def id_of(self, token: str | None) -> int | None:
        """Return the id of a token, or `None` if there is no such token."""
        if token is None:
            return None
        return self.added_ids[token] if token in self.added_ids else self._tables.vocab.get(token)

    def token_of(self, token_id: int) -> str | None:
        """Return the token of an id, or `None` if there is no such id."""
        return self.added_tokens[token_id] if token_id in self.added_tokens else self._model_tokens.get(token_id)

    def known_token(self, token_id: SupportsIndex) -> str:
        """Return the token of an id that must be in the vocabulary."""
        token = self.token_of(operator.index(token_id))
        if token is None:
            raise ValueError(f"id {token_id} is not in the vocabulary, whose highest id is {self.max_id}")
        return token

    @cached_property
    def _model_tokens(self) -> dict[int, str]:
        return {token_id: token for token, token_id in self._tables.vocab.items()}
