from streamtok.encode._lists import IntPool
from streamtok.encode.models._model import Model
from streamtok.encode.splitters._scanner import Scanner

MAX_SCANNERS: int
MAX_THREADS: int

class Chain:
    def __init__(self, scanners: tuple[Scanner, ...]) -> None: ...

class Engine:
    ints: IntPool
    misses: int
    def __init__(self, model: Model, id_count: int) -> None: ...
