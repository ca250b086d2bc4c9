from collections.abc import Callable, Iterable
from typing import Any

from streamtok.chat.template._output import Output

METHODS: dict[str, Callable[..., Any]]

def blurred(out: Output, result: str, sources: Iterable[Any], settings: Iterable[Any]) -> Any: ...
