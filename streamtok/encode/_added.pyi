from collections.abc import Mapping

from streamtok.encode._finder import Finder
from streamtok.encode._veto import Veto
from streamtok.spec import AddedToken

class AddedFinder:
    finder: Finder
    def __init__(self, tokens: Mapping[str, AddedToken], version_2_rules: bool) -> None: ...
    def split(
        self, text: str, split_special_tokens: bool, veto: Veto | None = None
    ) -> list[tuple[int, int, int | None]]: ...
