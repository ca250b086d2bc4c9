"""The frames of a stream are read and checked here: first its options, and then its ids.

A short frame is read on the event loop. A long one is a job for a body worker, which returns the ids as an array.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from streamtok.server import shapes, wire
from streamtok.server.errors import RefusalError, as_refusals
from streamtok.server.jobs import Tools
from streamtok.server.limits import MAX_OPTION_BYTES, MAX_OPTION_VALUES, Limits

_IDS = TypeAdapter(shapes.Ids)


@dataclass(frozen=True, slots=True)
class ClientFrame:
    """A checked frame. The first has the stream's options, and its `ids` are those of the prompt."""

    ids: Sequence[int] = ()
    is_last: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    option_bytes: int = 0
    api_key: str | None = None
    refusal: RefusalError | None = None
    """What is wrong with the options. It is raised only once the key has been checked."""


class FrameJob(NamedTuple):
    """The job of reading one frame."""

    packed: bool
    is_first: bool

    def read(self, data: wire.Data, limits: Limits) -> ClientFrame:
        """The checked frame."""
        value = wire.load(data, packed=self.packed, max_values=min(limits.values, MAX_OPTION_VALUES))
        return _first_frame(value) if self.is_first else _later_frame(value)

    async def run(self, parsed: ClientFrame, tools: Tools) -> ClientFrame:
        """The frame, in the form in which it leaves a worker. Its text has the limit of any reply."""
        if not self.is_first:
            tools.sizes.check_text([parsed.ids], copies=1)
        try:
            return replace(parsed, ids=array("q", parsed.ids))
        except OverflowError:
            raise ValueError("an id does not fit in 64 bits") from None


def _first_frame(fields: Any) -> ClientFrame:
    if not isinstance(fields, dict):
        raise ValueError("the first message must be an object of stream options, such as {}")
    size = len(wire.dump(fields | {"prompt_ids": None}, packed=False))
    if size > MAX_OPTION_BYTES:
        raise RefusalError(413, f"the options are too large: the limit is {MAX_OPTION_BYTES:,} bytes and the prompt")
    # A browser cannot set a header here, and a key in the address would be logged.
    key = fields.pop("api_key", None)
    frame = ClientFrame(option_bytes=size, api_key=key if isinstance(key, str) else None)
    try:
        with as_refusals():
            options = shapes.StreamOpening.model_validate(fields).options()
    except RefusalError as error:
        return replace(frame, refusal=RefusalError(*error.args))
    return replace(frame, ids=options.pop("prompt_ids"), options=options)


def _later_frame(step: Any) -> ClientFrame:
    if step is None:
        return ClientFrame(is_last=True)
    if not isinstance(step, int | list):
        raise ValueError("after the options, send an id, a list of ids, or null to finish")
    return ClientFrame(_IDS.validate_python(step if isinstance(step, list) else [step], strict=True))
