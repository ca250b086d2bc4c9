from array import array
from collections.abc import Callable, Container

class Veto:
    text: str
    was_bypassed: bool
    def __init__(
        self, control_ids: Container[int], text: str, runs: array[int], watched: array[int] | None = None
    ) -> None: ...
    def through(self, offsets: Callable[[int, int], tuple[int, int]]) -> Veto: ...
