"""Turns ids into text: all at once, as a stream of strings, or as a stream of deltas in channels."""

from streamtok.decode._stream import StreamDecoder, push_all
from streamtok.decode.deltas import Delta, DeltaDecoder

__all__ = ["Delta", "DeltaDecoder", "StreamDecoder", "push_all"]
