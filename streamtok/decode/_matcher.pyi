from collections.abc import Iterable

MAX_CHARS: int

class Matcher:
    def __init__(self, strings: Iterable[object], noun: str) -> None: ...
    def scan(self, node: int, text: str, ignored: int = 0) -> tuple[int, int, str | None, int]: ...
