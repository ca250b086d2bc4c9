"""This package is an HTTP service that tokenizes for clients of vLLM and llama.cpp. It needs the extra `server`.

FastAPI is imported only with `create_app`, because the body workers import this package too and do not need it.
"""

from typing import TYPE_CHECKING

__all__ = ["create_app"]

if TYPE_CHECKING:
    from streamtok.server.app import create_app
else:

    def __getattr__(name: str) -> object:
        if name != "create_app":
            raise AttributeError(f"module 'streamtok.server' has no attribute {name!r}")
        from streamtok.server.app import create_app

        return create_app
