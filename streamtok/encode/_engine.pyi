from array import array

from streamtok.encode._lists import IntPool
from streamtok.encode.models._model import Model
from streamtok.encode.splitters._scanner import Scanner

MAX_SCANNERS: int

class Chain:
    def __init__(self, scanners: tuple[Scanner, ...]) -> None: ...

class Engine:
    ints: IntPool
    def __init__(self, model: Model, id_count: int) -> None: ...
    def encode_to_list(self, text: str, chain: Chain) -> list[int]: ...
    def encode_into(self, texts: list[str], chain: Chain, ids: array[int]) -> None: ...
    def trace_into(self, text: str, chain: Chain, ids: array[int]) -> list[tuple[int, int]]: ...
