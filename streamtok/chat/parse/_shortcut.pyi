from streamtok.chat.parse._notation import Notation
from streamtok.decode._graph import DeltaMaker
from streamtok.decode._markers import Shortcut

class ArgumentShortcut(Shortcut):
    room: int
    def __init__(
        self, notation: Notation | None, starts: tuple[str, ...] = (), padding: str = "", held: str = ""
    ) -> None: ...
    @property
    def held(self) -> str: ...
    @property
    def given(self) -> list[str]: ...
    def give_as(self, outer: DeltaMaker, inner: DeltaMaker | None = None, ids: list[int] | None = None) -> None: ...
