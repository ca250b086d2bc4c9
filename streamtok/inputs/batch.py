"""`BatchEncoding`, the mapping of a model's inputs that calling a tokenizer returns."""

import operator
from array import array
from collections import UserDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from streamtok.arguments import check_count
from streamtok.inputs._grid import find_span
from streamtok.inputs.details import RowDetails
from streamtok.inputs.framing import Row

Places = tuple[list[int | None], "array[int]"]
"""The word of each token of a row, and each token's start and stop."""


class CharSpan(NamedTuple):
    """The characters `text[start:end]`."""

    start: int
    end: int


class BatchEncoding(UserDict[str, Any]):
    """A model's inputs by name, as keys and as attributes: `model(**batch)`, `batch.input_ids`."""

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        rows: Sequence[Row] | RowDetails = (),
        tokens: Sequence[list[str]] = (),
        places: Mapping[int, Places] | None = None,
    ) -> None:
        """A call gives `RowDetails`, which works out a row when it is asked. A pickle gives all three ready made."""
        self.data = dict(fields or {})
        self._rows, self._tokens, self._places = rows, tokens, dict(places or {})

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["data"][name]
        except KeyError:
            raise AttributeError(f"this BatchEncoding has no {name!r}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        rows, places = range(len(self._rows)), self._places
        if isinstance(self._rows, RowDetails) and self._rows.has_texts:
            places = {row: self._rows.places(row) for row in rows}
        return type(self), (self.data, list(map(self._layout, rows)), list(map(self.tokens, rows)), places)

    def tokens(self, batch_index: int = 0) -> list[str]:
        """The tokens of one row, as the vocabulary spells them."""
        if isinstance(self._rows, RowDetails):
            return self._rows.tokens(self._row(batch_index))
        return list(self._tokens[batch_index])

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of one row: 0 in the first text, 1 in the second, `None` for special tokens and padding."""
        return self._layout(batch_index).spread(lambda run: run.text)

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of one row, the number of its word within its text; `None` for special tokens and padding.

        A word is a piece of the pre-tokenizer or an added token, or with `is_split_into_words` one of the given words.
        """
        return list(self._placed(batch_index)[0])

    def char_to_token(
        self, batch_or_char_index: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        """The first token that covers a character of a text, or `None`: `(char)` for row 0, or `(row, char)`."""
        row, char = (0, batch_or_char_index) if char_index is None else (batch_or_char_index, char_index)
        offsets, sequence_index = self._placed(row)[1], check_count("sequence_index", sequence_index)
        tokens, at = (0, len(offsets)), 0  # As in `transformers`, a text that the row lacks stands for the whole row.
        for run in self._layout(row).runs:
            tokens, at = (at, at + run.length) if run.text == sequence_index else tokens, at + run.length
        return find_span(offsets, *tokens, check_count("char_index", char))

    def token_to_chars(self, batch_or_token_index: int, token_index: int | None = None) -> CharSpan | None:
        """A token's characters in its text: `(token)` for row 0, or `(row, token)`. `None` if it is in no text."""
        row, token = (0, batch_or_token_index) if token_index is None else (batch_or_token_index, token_index)
        (words, offsets), token = self._placed(row), check_count("token_index", token)
        return None if token >= len(words) or words[token] is None else CharSpan(*offsets[2 * token : 2 * token + 2])

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        """Move the PyTorch tensors to a device, and return this same object."""
        for name, value in self.data.items():
            if hasattr(value, "to"):
                self.data[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def _row(self, batch_index: int) -> int:
        """The number of a row, which may be given from the end."""
        count = len(self._rows)
        if not -count <= operator.index(batch_index) < count:
            raise IndexError(f"there is no row {batch_index} among the {count} of this BatchEncoding")
        return operator.index(batch_index) % count

    def _layout(self, batch_index: int) -> Row:
        row = self._row(batch_index)
        return self._rows.layout(row) if isinstance(self._rows, RowDetails) else self._rows[row]

    def _placed(self, batch_index: int) -> Places:
        row = self._row(batch_index)
        if row not in self._places:
            if not (isinstance(self._rows, RowDetails) and self._rows.has_texts):
                raise ValueError(
                    "this BatchEncoding knows no words or characters, because it is of a chat or was pickled by an "
                    "older version; call the tokenizer on the text"
                )
            self._places[row] = self._rows.places(row)
        return self._places[row]
