from typing import Any

from streamtok.chat.template._output import Output

def tojson(
    out: Output, x: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> Any: ...
