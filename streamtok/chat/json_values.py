"""Turns a body or a caller's objects into the types of JSON, so that no template sees an object with methods."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from streamtok.chat._nesting import path_past
from streamtok.errors import RequestError

MAX_DEPTH = 100

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep, or holds itself"
# An error's path stops at the first key that is not one of these, since other keys are a client's own text.
_FIELDS = frozenset(
    {
        *("messages", "input", "content", "tool_calls", "function", "arguments", "tools", "parameters", "input_schema"),
        *("documents", "chat_template_kwargs", "response_format", "json_schema", "schema"),
    }
)
# Clients also send a BOM, lone surrogates and NaN. Only Python's own parser takes those, so it gets a second try.
_decode = msgspec.json.Decoder().decode


def wrong(path: str, reason: str) -> RequestError:
    """The error for a field. Its message starts with the field's path, and must not repeat the field's value."""
    return RequestError(f"{path}: {reason}", path)


def sendable(body: object) -> Any:
    """A body that can travel to a worker: its bytes, or else a copy of the mapping or the Pydantic model."""
    if isinstance(body, (bytes, bytearray, memoryview)):
        return bytes(body)
    fields = copied(body)
    was_set = getattr(body, "model_fields_set", None)
    if was_set is not None and "add_generation_prompt" not in was_set and fields.get("continue_final_message"):
        fields["add_generation_prompt"] = None  # The model's default must not contradict what the client asked for.
    return fields


def parse_body(body: Any) -> dict[str, Any]:
    """The fields of a body that `sendable` gave."""
    if type(body) is bytes:
        try:
            body = _decode(body)
        except (ValueError, RecursionError):
            body = _parse_leniently(body)
        if path_past(body, MAX_DEPTH) is not None:
            _check_depth(body, "")
    if type(body) is not dict:
        raise RequestError("the body must be an object")
    return body


def parse_object(text: str) -> dict[str, Any] | None:
    """The object that a text spells, or None if it spells none or is nested too deep."""
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return None
    return value if type(value) is dict and path_past(value, MAX_DEPTH) is None else None


def copied(value: object, path: str = "") -> Any:
    """A copy in the types of JSON. Any other object, such as an image, becomes its type's name in angle brackets."""
    try:
        copy = msgspec.to_builtins(value, builtin_types=(bytes, bytearray, memoryview), enc_hook=_as_builtin)
    except RecursionError:
        raise RequestError(f"{path or 'the body'} {_TOO_DEEP}", path or None) from None
    _check_depth(copy, path)
    return copy


def _parse_leniently(body: bytes) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise RequestError(f"the body {_TOO_DEEP}") from None
    except ValueError as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "it is no UTF-8, or has a huge number"
        raise RequestError(f"the body is not valid JSON: {reason}") from None


def _check_depth(value: object, path: str) -> None:
    if (steps := path_past(value, MAX_DEPTH)) is None:
        return
    for step in reversed(steps[-6:]):
        if type(step) is not int and step not in _FIELDS:
            break
        path = f"{path}.{step}" if path else str(step)
    raise wrong(path, _TOO_DEEP) if path else RequestError(f"the body {_TOO_DEEP}")


def _as_builtin(value: Any) -> Any:
    for kind, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, kind):
            return exact(value)  # type: ignore[arg-type]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator):  # Pydantic hands over an `Iterable` field as an iterator.
        return list(value)
    if type(value).__module__ == "numpy" and type(value).__name__ != "ndarray" and hasattr(value, "item"):
        return value.item()
    if not isinstance(value, type) and callable(getattr(value, "model_dump", None)):
        return value.model_dump(by_alias=True) if hasattr(value, "model_fields_set") else value.model_dump()
    return f"<{type(value).__name__}>"
