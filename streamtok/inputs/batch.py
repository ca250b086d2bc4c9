"""What calling a tokenizer returns."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from streamtok.inputs.framing import Row

Spelling = Callable[[], list[list[str]]]
"""Gives the tokens of every row. It is called at most once, and only if someone wants them."""


class BatchEncoding(UserDict[str, Any]):
    """A model's inputs by name, as keys and as attributes: `model(**batch)`, `batch.input_ids`."""

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        rows: Sequence[Row] = (),
        tokens: Spelling | list[list[str]] = list,
    ) -> None:
        self.data = dict(fields or {})
        self._rows = rows
        self._tokens = tokens

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["data"][name]
        except KeyError:
            raise AttributeError(f"this BatchEncoding has no {name!r}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self._rows, self._spelled())

    def tokens(self, batch_index: int = 0) -> list[str]:
        """The tokens of one row, as the vocabulary spells them."""
        return list(self._spelled()[batch_index])

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of one row: 0 in the first text, 1 in the second, `None` for special tokens and padding."""
        return self._rows[batch_index].spread(lambda run: run.text)

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        """Move the PyTorch tensors to a device, and return this same object."""
        for name, value in self.data.items():
            if hasattr(value, "to"):
                self.data[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def _spelled(self) -> list[list[str]]:
        tokens = self._tokens
        if callable(tokens):
            tokens = self._tokens = tokens()
        return tokens
