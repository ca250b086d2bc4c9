"""What the readers of a call's body have in common. The *body* is the arguments, or the envelope that holds them."""

from enum import Enum, auto
from typing import Protocol

from streamtok.chat.parse.patterns import MAX_MARKUP


class Ending(Enum):
    """Why no more text follows."""

    TURN = auto()
    LIMIT = auto()
    NO_MORE_IDS = auto()


class Body(Protocol):
    """Turns folded text into the JSON of the arguments, and never gives the brace that ends it."""

    @property
    def rest(self) -> str | None:
        """None until the body has ended or is `broken`, and then the text that is left."""

    @property
    def broken(self) -> bool:
        """Whether it went wrong. `rest` then starts where the JSON that was given leaves off."""

    @property
    def last(self) -> str:
        """The end of the JSON, for whoever finds the call whole."""

    def feed(self, text: str, ending: Ending | None = None) -> str:
        """Take more text, and return the JSON that has become final. After an `ending`, `rest` is not None."""


class Lookahead:
    """Text that is held until what follows shows how to read it. Looking at it takes linear time in all."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = self._due = 0

    def __copy__(self) -> "Lookahead":
        twin = Lookahead()
        twin._pieces, twin._size, twin._due = self._pieces.copy(), self._size, self._due
        return twin

    def add(self, text: str, ending: Ending | None) -> str | None:
        """All the text so far, if it is time to look at it again: when it has doubled, or no more follows."""
        self._pieces.append(text)
        self._size += len(text)
        if ending is None and self._size < self._due:
            return None
        self._pieces, self._due = ["".join(self._pieces)], 2 * self._size if self._size > MAX_MARKUP // 4 else 0
        return self._pieces[0]
