"""Serializes specs and their parts as msgpack, which unlike pickle runs no code when it is read."""

from typing import Any

import msgpack

from streamtok import spec
from streamtok.tables.merge_list import MergeList

_PART, _MERGE_LIST = 1, 2
_CLASSES = {part.__name__: part for part in spec.Part.__subclasses__()}


def pack(value: object) -> bytes:
    """Serialize plain data that may hold the dataclasses of `spec`."""
    packed: bytes = msgpack.packb(value, default=_pack_part)
    return packed


def unpack(data: bytes | memoryview) -> Any:
    """The reverse of `pack`. Lists come back as tuples."""
    return msgpack.unpackb(data, ext_hook=_unpack_part, use_list=False, strict_map_key=False)


def _pack_part(part: object) -> msgpack.ExtType:
    if isinstance(part, MergeList):
        return msgpack.ExtType(_MERGE_LIST, part.flat)
    if type(part).__name__ not in _CLASSES:
        raise TypeError(f"cannot pack a {type(part).__name__}")
    return msgpack.ExtType(_PART, pack((type(part).__name__, vars(part))))


def _unpack_part(code: int, data: bytes) -> object:
    if code == _MERGE_LIST:
        return MergeList(data)
    name, fields = unpack(data)
    return _CLASSES[name](**fields)
