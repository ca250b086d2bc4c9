from enum import IntEnum
from typing import SupportsIndex

class Edge(IntEnum):
    NONE = 0
    FIRST_TOKEN = 1
    FIRST_BYTE = 2
    LAST_TOKEN = 3

class Row(IntEnum):
    OFFSET = 0x1FFFFFFF
    SPECIAL = 0x20000000
    MISSING = 0x40000000
    PADDING = 16

class Table:
    def __init__(self, offsets: memoryview, data: memoryview, edge: int) -> None: ...
    @property
    def size(self) -> int: ...
    def token_bytes(self, token_id: SupportsIndex) -> bytes: ...
    def vocab_bytes(self, size: int) -> list[bytes]: ...
    def decode_bytes(self, ids: object, skip_special: bool, errors: str, unknown_ids: str | None = None) -> bytes: ...
    def decode(self, ids: object, skip_special: bool, errors: str, unknown_ids: str | None = None) -> str: ...
