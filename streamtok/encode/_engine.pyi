from array import array

from streamtok.encode._lists import IntPool
from streamtok.encode._turns import TurnCache
from streamtok.encode.models._model import Model
from streamtok.encode.splitters._scanner import Scanner

MAX_SCANNERS: int
MAX_THREADS: int

Parts = list[str | int | bytes | None]

class Chain:
    def __init__(self, scanners: tuple[Scanner, ...]) -> None: ...

class Engine:
    ints: IntPool
    def __init__(self, model: Model, id_count: int, turns: TurnCache | None) -> None: ...
    def encode(self, parts: Parts, chain: Chain) -> array[int]: ...
    def encode_to_list(self, parts: Parts, chain: Chain) -> list[int]: ...
