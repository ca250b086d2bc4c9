"""The neutral events in which a reply is read. Deltas and the responses of every API are made from them.

A reply is a row of *blocks*, each of which is reasoning, content or one call. A block starts, grows, and ends whole or
broken, and it ends before the next one starts. The last event of a reply is its finish.

Each id that was read is in exactly one event, in order, and so belongs to exactly one part. An id belongs to the first
block that has any of its text. The other ids are markup, which may come at any time and is no block. None of this
depends on how the ids were grouped.
"""

from dataclasses import dataclass
from typing import Final, Literal

Kind = Literal["start", "grow", "end", "finish"]
Part = Literal["reasoning", "content", "call", "markup"]
ReplyFinishReason = Literal["stop", "length", "tool_calls"]

START: Final = "start"
GROW: Final = "grow"
END: Final = "end"
FINISH: Final = "finish"

REASONING: Final = "reasoning"
CONTENT: Final = "content"
CALL: Final = "call"
MARKUP: Final = "markup"


@dataclass(slots=True)
class Event:
    """One step of a reply. Only an event of the kind `GROW` has text or ids, and it may lack either.

    Markup grows by ids alone. A call's texts join to its arguments, which are a JSON object if the call ends whole,
    and otherwise are not JSON. Reasoning and content end broken only where the limit on tokens cuts them off.
    """

    kind: Kind
    part: Part
    token_ids: list[int]
    text: str = ""
    name: str | None = None
    """The function's name, at the start of a call."""
    call_id: str | None = None
    """The call's id, at its start."""
    is_whole: bool = True
    """Whether the block is whole, at its end."""
    finish_reason: ReplyFinishReason | None = None
    """Why the reply ended, at its finish, whose part is `MARKUP`."""
    matched_stop: str | int | None = None
    """The stop string, the id or the marker that ended the reply, at its finish."""
