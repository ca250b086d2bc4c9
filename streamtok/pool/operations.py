"""What a worker can be asked to do. Each operation takes the tokenizer, the job's bulk and its arguments."""

from array import array
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from streamtok.encode.encoder import Mode, Trace
from streamtok.encode.inputs.samples import encode_sample, trace_sample
from streamtok.pool import chats, frames
from streamtok.pool.frames import Frames
from streamtok.tokenizer import Tokenizer

_TRACE_FRAME_TOKENS = 2**12


def run(tokenizer: Tokenizer, job: Frames) -> Frames:
    """The reply to a job. An error is a reply too."""
    try:
        name, *arguments = frames.unpack(job[0])
        return _OPERATIONS[name](tokenizer, job[1:], *arguments)
    except Exception as error:
        return frames.failure(error)


def _samples(tokenizer: Tokenizer, bulk: Frames, packed_plan: bytes, batch: list[Any], traced: bool) -> Frames:
    """The number of tokens of each text of each sample, with all their ids or traces end to end."""
    encoder, plan = tokenizer._encoder, frames.unpack_plan(packed_plan)
    encoded = [encode_sample(encoder, sample, plan) for sample in batch]
    texts = list(chain.from_iterable(encoded))
    ids, lengths = array("I", b"".join(texts)), list(map(len, texts))
    if not traced:
        return frames.success(lengths, frames.id_frames(ids))
    whole = Trace(ids, [], [])
    for sample, sample_ids in zip(batch, encoded, strict=True):
        for trace in trace_sample(encoder, sample, sample_ids, plan):
            whole.offsets.extend(trace.offsets)
            whole.tokens.extend(trace.tokens)
    return frames.success(lengths, _trace_frames(tokenizer, whole, 0))


def _span(tokenizer: Tokenizer, bulk: Frames, mode: list[bool], start: int, traced: bool) -> Frames:
    """The number of tokens of a text from the safe cut at `start`, with their ids or trace."""
    text = "".join(map(frames.read_text, bulk))
    if traced:
        trace = tokenizer._encoder.trace(text, Mode(*mode), continues=start > 0)
        return frames.success(len(trace.ids), _trace_frames(tokenizer, trace, start))
    ids = tokenizer._encoder.encode(text, Mode(*mode), continues=start > 0)
    return frames.success(len(ids), frames.id_frames(ids))


def _trace_frames(tokenizer: Tokenizer, trace: Trace, shift: int) -> Iterator[bytes]:
    """Frames of ids, offsets and tokens. The tokens serve only to trim offsets."""
    trims = tokenizer._tables.outline.framing.trim_offsets
    for at in range(0, len(trace.ids), _TRACE_FRAME_TOKENS):
        part = slice(at, at + _TRACE_FRAME_TOKENS)
        offsets = array("I", [shift + offset for offset in chain.from_iterable(trace.offsets[part])])
        yield frames.pack((trace.ids[part].tobytes(), offsets.tobytes(), trace.tokens[part] if trims else ()))


_OPERATIONS: dict[str, Callable[..., Frames]] = {"samples": _samples, "span": _span, "chat": chats.make_prompts}
