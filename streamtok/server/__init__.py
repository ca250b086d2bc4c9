"""This package is an HTTP service that tokenizes for clients of vLLM and llama.cpp. It needs the extra `server`."""

from streamtok.server.app import create_app

__all__ = ["create_app"]
