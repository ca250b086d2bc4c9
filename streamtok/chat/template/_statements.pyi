from collections.abc import Iterable

from streamtok.chat.template._nodes import Block, Node

class If(Node):
    def __init__(self, tests: Iterable[Node], bodies: Iterable[Block]) -> None: ...

class Assign(Node):
    def __init__(self, target: Node, source: Node) -> None: ...

class NamespaceField(Node):
    def __init__(self, owner: Node, name: str) -> None: ...

class Unpacking(Node):
    def __init__(self, targets: Iterable[Node]) -> None: ...

class Captured(Node):
    def __init__(self, body: Block, target: Node, then: Node) -> None: ...

class PrintString(Node):
    def __init__(self, source: Node) -> None: ...

class Jump(Node):
    def __init__(self, breaks: bool) -> None: ...

class Failure(Node):
    def __init__(self, message: str) -> None: ...
