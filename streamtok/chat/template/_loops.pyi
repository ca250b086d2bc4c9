from streamtok.chat.template._nodes import Block, Node

class Sieve:
    def __init__(self, target: Node, test: Node, steps: int) -> None: ...

class For(Node):
    def __init__(
        self,
        source: Node,
        target: Node,
        sieve: Sieve | None,
        body: Block,
        otherwise: Block | None,
        slot: int,
        frame_size: int,
    ) -> None: ...

class Loop: ...
