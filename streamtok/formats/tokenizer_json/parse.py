"""Parses a large JSON file that may be a `tokenizer.json`, without making an object for each of its merges."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from streamtok.formats.fields import Fields, object_of
from streamtok.formats.tokenizer_json._merges import flatten_merges
from streamtok.tables.merge_list import MergeList

_RAW_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def parsed(data: bytes) -> Fields:
    """As `object_of`, except that `model.merges` is a `MergeList` if it has the usual form."""
    with suppress(msgspec.MsgspecError, ValueError, RecursionError):  # `object_of` takes more, and names the fault.
        root = _RAW_FIELDS.decode(data)
        model = _RAW_FIELDS.decode(root["model"]) if "model" in root else {}
        if "vocab" in model and "merges" in model and (flat := flatten_merges(memoryview(model["merges"]))):
            flat.decode()
            bulk = {"vocab": msgspec.json.decode(model["vocab"]), "merges": MergeList(flat)}
            return Fields(_with_the_rest(root, {"model": _with_the_rest(model, bulk)}))
    return object_of(data)


def _with_the_rest(raw: dict[str, msgspec.Raw], done: dict[str, Any]) -> dict[str, Any]:
    return {key: done[key] if key in done else json.loads(bytes(value).decode()) for key, value in raw.items()}
