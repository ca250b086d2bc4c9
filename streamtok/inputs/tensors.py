"""Turns fields into NumPy, PyTorch or TensorFlow tensors. Each library is imported only when it is asked for."""

import sys
from importlib import import_module
from typing import Any

from streamtok.inputs.options import TensorType

_FEW_TOKENS = 2**12
_LIBRARIES = {
    "np": ("numpy", "array", "int64"),
    "pt": ("torch", "tensor", "int64"),
    "tf": ("tensorflow", "constant", "int32"),
}


def is_slow(kind: TensorType, tokens: int) -> bool:
    """Tell whether making tensors would hold up an event loop, as importing the library does."""
    return tokens > _FEW_TOKENS or _LIBRARIES[kind][0] not in sys.modules


def to_tensors(fields: dict[str, list[Any]], kind: TensorType) -> dict[str, Any]:
    """One tensor a field, of the integer type that the library's models take."""
    lengths = set(map(len, fields["input_ids"]))
    if len(lengths) > 1:
        raise ValueError(
            f"rows of {min(lengths)} to {max(lengths)} tokens cannot form a tensor; pass padding=True, "
            "and truncation=True as well if you pad to max_length"
        )
    name, constructor, dtype = _LIBRARIES[kind]
    try:
        library = import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f"return_tensors={kind!r} needs {name}: pip install {name}") from error
    return {key: getattr(library, constructor)(rows, dtype=getattr(library, dtype)) for key, rows in fields.items()}
