class Scanner:
    """The families and their options.

    - `"gpt2"`, `"cl100k"`, `"o200k"`, `"deepseek"`: the known patterns. `max_digits` is 1 or 3, `contractions` keeps
      `'s` and its kin whole, `marks_are_letters` lets words hold marks, and `whole_trailing_space` keeps the white
      space at the end of the text in one piece. `"deepseek"` is that model's three patterns in a row.
    - `"numbers"`: runs of up to `max_digits` digits (0 for any) and the text between. Digits are the characters with
      the flag `isolated`, or else the class of numbers.
    - `"words"`: what lies between white space; each character with the flag `isolated` stands alone.
    - `"word runs"`: runs of word characters, and runs of other visible ones.
    - `"marker"`: a new piece before each `marker`.
    - `"units"`: a new piece wherever `joins`, indexed by the two bytes that meet, is zero.
    """

    def __init__(
        self,
        family: str,
        *,
        max_digits: int = 0,
        contractions: bool = False,
        marks_are_letters: bool = False,
        whole_trailing_space: bool = False,
        isolated: int = 0,
        marker: str = "\0",
        joins: bytes = b"",
    ) -> None: ...
    def spans(self, text: str) -> list[tuple[int, int]]: ...
    def split(self, text: str) -> list[str]: ...
