"""`BatchEncoding`, the mapping of a model's inputs that calling a tokenizer returns."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from streamtok.inputs.framing import Row


class BatchEncoding(UserDict[str, Any]):
    """A model's inputs by name, as keys and as attributes: `model(**batch)`, `batch.input_ids`."""

    def __init__(
        self,
        fields: Mapping[str, Any] | None = None,
        rows: Sequence[Row] | Callable[[], Sequence[Row]] = (),
        tokens: list[list[str]] | Callable[[], list[list[str]]] = list,
    ) -> None:
        """Few callers want `rows` or `tokens`, so either may be a function, which is called at most once."""
        self.data = dict(fields or {})
        self._rows, self._tokens = rows, tokens

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["data"][name]
        except KeyError:
            raise AttributeError(f"this BatchEncoding has no {name!r}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self._laid_out(), self._spelled())

    def tokens(self, batch_index: int = 0) -> list[str]:
        """The tokens of one row, as the vocabulary spells them."""
        return list(self._spelled()[batch_index])

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """For each token of one row: 0 in the first text, 1 in the second, `None` for special tokens and padding."""
        return self._laid_out()[batch_index].spread(lambda run: run.text)

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        """Move the PyTorch tensors to a device, and return this same object."""
        for name, value in self.data.items():
            if hasattr(value, "to"):
                self.data[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def _laid_out(self) -> Sequence[Row]:
        rows = self._rows = self._rows() if callable(self._rows) else self._rows
        return rows

    def _spelled(self) -> list[list[str]]:
        tokens = self._tokens = self._tokens() if callable(self._tokens) else self._tokens
        return tokens
