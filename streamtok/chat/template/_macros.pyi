from collections.abc import Iterable

from streamtok.chat.template._nodes import Block, Node

class Definition(Node):
    def __init__(
        self,
        name: str | None,
        parameters: Iterable[str],
        entry: Block,
        defaults: Iterable[Node],
        body: Block,
        frame_size: int,
        specials: dict[str, int],
    ) -> None: ...
