from streamtok.chat.replies._notation import Notation
from streamtok.chat.replies.deltas import ReplyDelta

class Shortcut:
    index: int
    room: int
    def __init__(
        self, notation: Notation | None, starts: tuple[str, ...] = (), padding: str = "", held: str = ""
    ) -> None: ...
    @property
    def held(self) -> str: ...
    @property
    def unsent(self) -> str: ...
    def take(self, text: str, ids: list[int]) -> list[ReplyDelta] | str: ...
