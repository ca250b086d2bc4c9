from collections.abc import Callable
from typing import Any, final

from streamtok.encode.encoder import Encoder
from streamtok.inputs.options import Plan

@final
class Shortcuts:
    def __init__(self, encoder: Encoder, resolve: Callable[[bool, Any], Plan]) -> None: ...
    def encode(self, text: object, text_pair: object, add_special_tokens: bool, options: Any) -> list[int] | None: ...
