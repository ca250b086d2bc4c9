from collections.abc import Callable, Iterable
from typing import Any

from streamtok.chat.template._nodes import Node

class Field(Node):
    def __init__(self, owner: Node, name: str, key_first: bool) -> None: ...

class Item(Node):
    def __init__(self, owner: Node, key: Node) -> None: ...

class Slice(Node):
    def __init__(self, owner: Node, start: Node, stop: Node, step: Node) -> None: ...

class Display(Node):
    def __init__(self, kind: type, items: Iterable[Node]) -> None: ...

class Sum(Node):
    def __init__(self, first: Node, rest: Iterable[Node]) -> None: ...

class Concat(Node):
    def __init__(self, parts: Iterable[Node]) -> None: ...

class Choice(Node):
    def __init__(self, test: Node, then: Node, otherwise: Node) -> None: ...

class Logic(Node):
    def __init__(self, left: Node, right: Node, stops_at: bool) -> None: ...

class Not(Node):
    def __init__(self, operand: Node) -> None: ...

class Comparison(Node):
    def __init__(self, left: Node, operators: Iterable[str], rights: Iterable[Node]) -> None: ...

class TypeTest(Node):
    def __init__(self, operand: Node, test: Callable[[Any], bool]) -> None: ...
