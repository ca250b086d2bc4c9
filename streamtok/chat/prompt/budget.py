"""Fits a chat to a number of tokens by dropping its oldest turns.

A turn is a user message, any system messages just before it, and the replies to it. The system messages at the start
and the last turn always stay.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence, Sized
from itertools import accumulate, pairwise, takewhile
from typing import TypeVar

from streamtok.chat.conversation import Message
from streamtok.chat.prompt.forms import RESULT_ROLES
from streamtok.errors import InputTooLongError

_GUESSES = 8

_Item = TypeVar("_Item")
_Built = TypeVar("_Built", bound=tuple[object, Sized])


def fit(messages: list[Message], budget: int, build: Callable[[list[Message]], _Built]) -> tuple[_Built, range]:
    """The prompt of as many of the latest turns as fit, and the indexes of the messages that it leaves out.

    `build` gives a prompt with its ids second. It is called a few times, and at worst a number of times that is
    logarithmic in the turns.
    """
    best = build(messages)
    if len(best[1]) <= budget:
        return best, range(0)
    system = list(takewhile(_is_system, messages))
    starts = _turn_starts(messages, len(system))
    # Starting at turn `over` is too long, and starting at turn `under` fits.
    over, over_count, under = 0, len(best[1]), len(starts) - 1
    if under:
        best = build(system + messages[starts[under] :])
    if len(best[1]) > budget:
        raise InputTooLongError(
            f"the chat takes {len(best[1])} tokens with only its system message and last turn, but token_budget is "
            f"{budget}; shorten them or raise the budget"
        )
    sizes = [0, *accumulate(sum(map(_size, messages[start:stop])) for start, stop in pairwise(starts))]
    tries = 0
    while under - over > 1:
        turn = (over + under) // 2
        if (tries := tries + 1) <= _GUESSES:  # Tokens are nearly in proportion to characters.
            share = (over_count - budget) / (over_count - len(best[1]))
            turn = bisect_left(sizes, sizes[over] + share * (sizes[under] - sizes[over]), over + 1, under - 1)
        prompt = build(system + messages[starts[turn] :])
        if len(prompt[1]) <= budget:
            under, best = turn, prompt
        else:
            over, over_count = turn, len(prompt[1])
    return best, range(len(system), starts[under])


def without(items: Sequence[_Item], left_out: range) -> list[_Item]:
    """What remains of messages, or of anything listed like them, once `fit` has left some out."""
    return [*items[: left_out.start], *items[left_out.stop :]]


def _turn_starts(messages: list[Message], first: int) -> list[int]:
    """Where the chat may begin: at `first`, and at each later turn that is not between a call and its result."""
    starts, last_caller = [first], None
    callers: dict[int, int] = {}
    for index, message in enumerate(messages[first:], first):
        if _is_result(message):
            caller = callers.get(id(message.answers), last_caller)
            while caller is not None and starts[-1] > caller:
                starts.pop()
        elif message.role == "user":
            start = index
            while start > first and _is_system(messages[start - 1]):
                start -= 1
            if start > first:
                starts.append(start)
        elif message.role == "assistant":  # Its call may also be written out in its text.
            callers |= dict.fromkeys(map(id, message.calls), index)
            last_caller = index
    return starts


def _size(message: Message) -> int:
    return len(str((message.role, message.content, message.calls)))


def _is_system(message: Message) -> bool:
    return message.role in ("system", "developer")


def _is_result(message: Message) -> bool:
    if message.role in RESULT_ROLES:
        return True
    if isinstance(message.content, str):
        return message.content.startswith("<tool_response>")
    return any(type(part) is dict and part.get("type") == "tool_result" for part in message.content)
