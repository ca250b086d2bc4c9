from array import array
from collections.abc import Iterable, Mapping
from typing import Any

class Node:
    line: int

class Block(Node):
    def __init__(self, statements: Iterable[Node], steps: int) -> None: ...

class Constant(Node):
    def __init__(self, constant: Any) -> None: ...

class Variable(Node):
    def __init__(self, hops: int, slot: int) -> None: ...

class Given(Node):
    def __init__(self, index: int) -> None: ...

class Program:
    def __init__(self, body: Block, frame_size: int, defaults: dict[str, Any], source_chars: int) -> None: ...
    def render(
        self, variables: Mapping[str, Any], max_chars: int | None, max_steps: int | None
    ) -> tuple[str, array[int]]: ...
