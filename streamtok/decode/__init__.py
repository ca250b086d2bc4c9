"""From ids to text: whole, as a stream, or as deltas in channels."""

from streamtok.decode._stream import StreamDecoder, push_all
from streamtok.decode.deltas import Delta, DeltaDecoder

__all__ = ["Delta", "DeltaDecoder", "StreamDecoder", "push_all"]
