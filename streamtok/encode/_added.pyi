from collections.abc import Callable, Mapping

from streamtok.encode.added import Veto
from streamtok.spec import AddedToken

class AddedFinder:
    find: Callable[[str, int], tuple[int, int, int] | None]
    def __init__(self, tokens: Mapping[str, AddedToken], version_2_rules: bool) -> None: ...
    def split(
        self, text: str, split_special_tokens: bool, veto: Veto | None = None
    ) -> list[tuple[int, int, int | None]]: ...
