from collections.abc import Iterable

class Matcher:
    def __init__(self, strings: Iterable[object], noun: str, symbols: list[list[int]] | None = None) -> None: ...
