from typing import Any

VECTORS: str

class Scanner:
    """Divides text into pieces.

    `masks` names the family of masks that divides ASCII just as the automaton does, only faster: `"gpt2"`, `"cl100k"`,
    `"o200k"`, `"deepseek"` or `"words"`. Their options:

    - `max_digits`: digits form groups of 1 or of 3. For `"gpt2"`, 1 says that they were split off beforehand.
    - `contractions` keeps `'s` and its kin whole.
    - `slashes` lets a run of signs take slashes with its newlines.
    - `whole_trailing_space` keeps the white space at the end of the text in one piece.
    - `lone_signs` gives each punctuation character a piece, for `"words"`.
    """

    @staticmethod
    def of_automaton(
        tables: tuple[Any, ...],
        masks: str | None = None,
        *,
        max_digits: int = 0,
        contractions: bool = False,
        slashes: bool = False,
        whole_trailing_space: bool = False,
        lone_signs: bool = False,
    ) -> Scanner: ...
    @staticmethod
    def of_joins(joins: bytes) -> Scanner: ...
    def spans(self, text: str) -> list[tuple[int, int]]: ...
    def split(self, text: str) -> list[str]: ...
    def spell(self, text: str, alphabet: str, separator: str) -> str: ...
    def verdict(self, before: str, after: str) -> bool | None: ...
