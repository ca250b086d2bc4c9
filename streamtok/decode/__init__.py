"""Turns ids into text: all at once, as a stream of strings, or as a stream of deltas in channels."""

from streamtok.decode._graph import DeltaMaker
from streamtok.decode._ids import Ids
from streamtok.decode._markers import MarkerStream
from streamtok.decode._stream import StreamDecoder, open_stream, push_all
from streamtok.decode.deltas import Delta, DeltaDecoder

__all__ = ["Delta", "DeltaDecoder", "DeltaMaker", "Ids", "MarkerStream", "StreamDecoder", "open_stream", "push_all"]
