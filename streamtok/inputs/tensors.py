"""Makes NumPy, PyTorch or TensorFlow tensors, whose memory the rows are written to in place.

Each library is imported only when it is asked for. A tensor has the integer type that the library's models take.
"""

import math
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from streamtok.inputs.options import TensorType

_FEW_VALUES = 2**12
_LIBRARIES = {"np": "numpy", "pt": "torch", "tf": "tensorflow"}


def is_unimported(kind: TensorType) -> bool:
    """Tell whether the library has yet to be imported, which would hold up an event loop."""
    return _LIBRARIES[kind] not in sys.modules


def is_many(values: int) -> bool:
    """Tell whether converting so many values would hold up an event loop."""
    return values > _FEW_VALUES


def check_width(lengths: Sequence[int]) -> int:
    """Return the one length that all rows have."""
    if min(lengths) != max(lengths):
        raise ValueError(
            f"rows of {min(lengths)} to {max(lengths)} tokens cannot form a tensor; pass padding=True, "
            "and truncation=True as well if you pad to max_length"
        )
    return lengths[0]


class TensorMaker:
    """Makes the tensors of one library."""

    def __init__(self, kind: TensorType) -> None:
        self._kind, name = kind, _LIBRARIES[kind]
        try:
            self._library = import_module(name)
        except ModuleNotFoundError as error:
            raise ImportError(f"return_tensors={kind!r} needs {name}: pip install {name}") from error

    def convert(self, values: list[int]) -> Any:
        """The tensor of a list."""
        library = self._library
        if self._kind == "tf":
            return library.constant(values, dtype=library.int32)
        return (library.array if self._kind == "np" else library.tensor)(values, dtype=library.int64)

    def empty(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """A matrix for `finish`, and a buffer of its memory that is good while the matrix lives."""
        if self._kind != "pt":
            matrix = import_module("numpy").empty(shape, "int64" if self._kind == "np" else "int32")
            return matrix, matrix
        import ctypes  # PyTorch offers no buffer, and may be installed without NumPy.

        matrix = self._library.empty(shape, dtype=self._library.int64, device="cpu")
        return matrix, (ctypes.c_int64 * math.prod(shape)).from_address(matrix.data_ptr())

    def finish(self, matrix: Any) -> Any:
        """The tensor of a filled matrix, on the library's default device."""
        if self._kind == "np":
            return matrix
        return self._library.as_tensor(matrix) if self._kind == "pt" else self._library.constant(matrix)

    def is_slow_to_finish(self, values: int) -> bool:
        """Tell whether `finish`, which may copy, would hold up an event loop."""
        return self._kind != "np" and is_many(values)
