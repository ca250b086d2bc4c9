class TurnCache:
    capacity: int
    size: int
    hits: int
    serves_all: bool
    def __init__(self, capacity: int, serves_all: bool) -> None: ...
