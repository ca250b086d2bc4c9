"""What a worker can be asked to do. Each operation takes the job's bulk and then its arguments."""

from array import array
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from streamtok.encode.encoder import Encoder, Mode, Trace
from streamtok.inputs.samples import encode_sample, trace_sample
from streamtok.pool import frames
from streamtok.pool._raw import from_raw
from streamtok.pool.frames import Frames
from streamtok.tables import Tables

if TYPE_CHECKING:
    from streamtok.chat.prompts import Prompter

_TRACE_FRAME_TOKENS = 2**12


class Operations:
    """It needs no config: the parent resolves each call's defaults, so those assigned at any time apply."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._encoder = tables, Encoder(tables)

    def run(self, job: Frames) -> Frames:
        """The reply to a job. An error is a reply too."""
        try:
            name, *arguments = frames.unpack(job[0])
            reply: Frames = getattr(self, name)(job[1:], *arguments)
        except Exception as error:
            return frames.failure(error)
        return reply

    def samples(self, _bulk: Frames, packed_plan: bytes, raw: list[Any], traced: bool) -> Frames:
        """The number of tokens of each text of each sample, with all their ids or traces end to end."""
        plan, batch = frames.unpack_plan(packed_plan), from_raw(raw)
        encoded = [encode_sample(self._encoder, sample, plan) for sample in batch]
        texts = list(chain.from_iterable(encoded))
        ids, lengths = array("I", b"".join(texts)), list(map(len, texts))
        if not traced:
            return frames.success(lengths, frames.id_frames(ids))
        whole = Trace(ids, [], [])
        for sample, sample_ids in zip(batch, encoded, strict=True):
            for trace in trace_sample(self._encoder, sample, sample_ids, plan):
                whole.offsets.extend(trace.offsets)
                whole.tokens.extend(trace.tokens)
        return frames.success(lengths, self._trace_frames(whole, 0))

    def span(self, bulk: Frames, mode: list[bool], start: int, traced: bool) -> Frames:
        """The number of tokens of a text from the safe cut at `start`, with their ids or trace."""
        text = "".join(map(from_raw, bulk))
        if traced:
            trace = self._encoder.trace(text, Mode(*mode), continues=start > 0)
            return frames.success(len(trace.ids), self._trace_frames(trace, start))
        ids = self._encoder.encode(text, Mode(*mode), continues=start > 0)
        return frames.success(len(ids), frames.id_frames(ids))

    def chat(self, bulk: Frames, *arguments: Any) -> Frames:
        """The prompts of some conversations."""
        from streamtok.pool.chats import make_prompts

        return make_prompts(self._prompter, bulk, *arguments)

    @cached_property
    def _prompter(self) -> "Prompter":
        from streamtok.chat.prompts import Prompter

        return Prompter(self._tables, self._encoder)

    def _trace_frames(self, trace: Trace, shift: int) -> Iterator[bytes]:
        """Frames of ids, offsets and tokens. The tokens serve only to trim offsets."""
        trims = self._tables.outline.framing.trim_offsets
        for at in range(0, len(trace.ids), _TRACE_FRAME_TOKENS):
            part = slice(at, at + _TRACE_FRAME_TOKENS)
            offsets = array("I", [shift + offset for offset in chain.from_iterable(trace.offsets[part])])
            yield frames.pack((trace.ids[part].tobytes(), offsets.tobytes(), trace.tokens[part] if trims else ()))
