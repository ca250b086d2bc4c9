from collections.abc import Callable, Iterable
from typing import Any

from streamtok.chat.template._nodes import Node

class Arguments:
    def __init__(
        self, nodes: Iterable[Node], names: Iterable[str] = (), rest: Node | None = None, more: Node | None = None
    ) -> None: ...

class Apply(Node):
    def __init__(self, function: Callable[..., Any], subject: Node, arguments: Arguments) -> None: ...

class Call(Node):
    def __init__(self, function: Node, arguments: Arguments) -> None: ...

class MethodCall(Node):
    def __init__(self, owner: Node, name: str, arguments: Arguments, is_looped: bool) -> None: ...
