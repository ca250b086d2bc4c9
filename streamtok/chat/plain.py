"""Copies a caller's data into the types of JSON, so that no template sees an object with methods of its own."""

import dataclasses
from collections.abc import Mapping
from typing import Any

MAX_DEPTH = 100

_SCALARS = frozenset({str, int, float, bool, type(None)})


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in plain types. Anything else, such as an image, becomes its type's name in angle brackets."""
    if type(value) in _SCALARS:
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"the chat's data is nested more than {MAX_DEPTH} deep, or holds itself")
    depth += 1
    if isinstance(value, dict | Mapping):
        return {plain(key, depth): plain(item, depth) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, depth) for item in value]
    if isinstance(value, tuple):
        return tuple([plain(item, depth) for item in value])
    for kind, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, kind):
            return exact(value)  # type: ignore[arg-type]
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray" and hasattr(value, "item"):
        return plain(value.item(), depth)
    fields = fields_of(value)
    return f"<{type(value).__name__}>" if fields is None else plain(fields, depth)


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """A mapping itself, the fields of a dataclass or a Pydantic model, or else None."""
    if isinstance(value, dict | Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if callable(getattr(value, "model_dump", None)) else None
