"""Copies the keys that describe a tokenizer out of a GGUF file, as JSON. The file's weights are never read."""

import json
import struct
import tempfile
from io import BufferedReader, FileIO
from typing import IO, Any

import numpy as np
from gguf import GGUFReader, GGUFValueType

from streamtok.errors import LoadError

MAX_ITEMS = 2**23

_ARRAY_HEADER = "IQ"


class _MetadataReader(GGUFReader):
    """The library's reader spends seconds on a vocabulary, item by item; this one takes each array whole."""

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        order = "<" if self.endianess.name == "LITTLE" else ">"
        kind, count = struct.unpack_from(order + _ARRAY_HEADER, self.data.data, orig_offs)
        start = orig_offs + struct.calcsize(order + _ARRAY_HEADER)
        if count > min(MAX_ITEMS, len(self.data) - start):
            raise ValueError(f"an array claims to have {count} items")
        if kind == GGUFValueType.STRING:
            items, stop = self._strings(start, count, struct.Struct(order + "Q"))
        else:
            numbers = self._get(start, self.gguf_scalar_to_np[GGUFValueType(kind)], count)
            items, stop = numbers.tolist(), start + numbers.nbytes
        if len(items) < count or stop > len(self.data):
            raise ValueError("an array runs past the end")
        return stop - orig_offs, [items], [0], [GGUFValueType.ARRAY]

    def _strings(self, position: int, count: int, length: struct.Struct) -> tuple[list[str], int]:
        data, strings = self.data.data, []
        for _ in range(count):
            start = position + length.size
            position = start + length.unpack_from(data, position)[0]
            strings.append(str(data[start:position], "utf-8"))
        return strings, position

    def _build_fields(self, offs: int, count: int) -> int:
        end = super()._build_fields(offs, count)
        if end > len(self.data):
            raise ValueError("a value runs past the end")
        return end

    def _build_tensor_info(self, offs: int, count: int) -> Any:
        return offs, []


def read_metadata(magic: bytes, stream: IO[bytes]) -> bytes:
    """The metadata of an open file whose first bytes, `magic`, have been read."""
    if isinstance(stream, BufferedReader | FileIO) and stream.seekable() and stream.tell() == len(magic):
        return _metadata(stream)
    # Only a real file can be mapped. Of any other, the start is copied: enough for the largest vocabulary.
    with tempfile.TemporaryFile() as copy:
        copy.write(magic)
        for _ in range(64):
            copy.write(stream.read(1 << 20))
        return _metadata(copy)


def _metadata(file: Any) -> bytes:
    try:
        with np.errstate(over="raise"):
            fields = _MetadataReader(file).fields
        values = {
            name: field.parts[-1] if field.types == [GGUFValueType.ARRAY] else field.contents()
            for name, field in fields.items()
            if name.startswith("tokenizer.") or name == "general.architecture" or name.endswith(".context_length")
        }
    except (ValueError, LookupError, ArithmeticError, struct.error) as error:
        raise LoadError(f"is not a whole GGUF file; its metadata is damaged or cut off ({error})") from None
    return json.dumps(values).encode()
