"""`AsyncTokenizer` and its worker processes.

Workers import this package too and have no use for anyio, so its names are imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamtok.pool.facade import AsyncTokenizer
    from streamtok.pool.stats import PoolStats

__all__ = ["AsyncTokenizer", "PoolStats"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("streamtok.pool.facade"), name)
