"""The tokenizer for LLM serving: exact ids, clean streamed text, and encoding that never stalls the event loop."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from streamtok.chat.parse.deltas import ReplyDelta, ToolCallDelta
from streamtok.decode import Delta, DeltaDecoder, StreamDecoder, push_all
from streamtok.errors import (
    ChatTemplateError,
    DecodeError,
    InputTooLongError,
    LoadError,
    OverloadedError,
    RequestError,
    StreamtokError,
    WorkerError,
)
from streamtok.inputs import BatchEncoding
from streamtok.tokenizer import Tokenizer
from streamtok.version import VERSION

if TYPE_CHECKING:
    from streamtok.chat.apis.prepared import PreparedRequest
    from streamtok.chat.apis.writer import ResponseWriter
    from streamtok.chat.parse.stream import ReplyDecoder
    from streamtok.decode.generate import GenerateStreamer
    from streamtok.editor import VocabularyEditor
    from streamtok.integrations.transformers import patch_transformers
    from streamtok.pool.client import AsyncTokenizer
    from streamtok.pool.stats import PoolStats

__version__ = VERSION
__all__ = [
    "AsyncTokenizer",
    "BatchEncoding",
    "ChatTemplateError",
    "DecodeError",
    "Delta",
    "DeltaDecoder",
    "GenerateStreamer",
    "InputTooLongError",
    "LoadError",
    "OverloadedError",
    "PoolStats",
    "PreparedRequest",
    "ReplyDecoder",
    "ReplyDelta",
    "RequestError",
    "ResponseWriter",
    "StreamDecoder",
    "StreamtokError",
    "Tokenizer",
    "ToolCallDelta",
    "VocabularyEditor",
    "WorkerError",
    "patch_transformers",
    "push_all",
]

_IMPORTED_ON_USE = {
    "AsyncTokenizer": "streamtok.pool.client",
    "GenerateStreamer": "streamtok.decode.generate",
    "PoolStats": "streamtok.pool.stats",
    "PreparedRequest": "streamtok.chat.apis.prepared",
    "ReplyDecoder": "streamtok.chat.parse.stream",
    "ResponseWriter": "streamtok.chat.apis.writer",
    "VocabularyEditor": "streamtok.editor",
    "patch_transformers": "streamtok.integrations.transformers",
}


def _published(value: object) -> object:
    """Make a class name this package as its module, so that no pickle depends on the file in which it is defined."""
    if isinstance(value, type) and value is not StreamDecoder:  # A compiled class cannot be changed, nor pickled.
        value.__module__ = __name__
    return value


for _name in set(__all__).difference(_IMPORTED_ON_USE):
    _published(globals()[_name])

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'streamtok' has no attribute {name!r}")
        return _published(getattr(import_module(_IMPORTED_ON_USE[name]), name))


# The pickles of earlier releases look for their classes in these modules, which are gone.
for _name in ("encode.inputs", "encode.inputs.batch", "chat.replies", "chat.replies.deltas"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
sys.modules[f"{__name__}.encode.inputs.framing"] = import_module("streamtok.inputs.framing")
