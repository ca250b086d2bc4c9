"""Learns how a template joins a reply to the next messages, so that a prompt can be extended without its history.

The conversation so far is known only as ids, so a made-up question and reply stand in for it, and what the template
writes after that reply is what must follow the real one. This holds only if the text there does not depend on the
earlier turns, which is tested here with longer stand-ins.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamtok.chat.conversation import OUTSIDE, Conversation, Message, ToolCall
from streamtok.chat.learn.prober import Prober
from streamtok.chat.reading import function_tool
from streamtok.errors import ChatTemplateError

# These words stand beside a client's messages, so they are random. No change of case or escaping alters digits.
_SECRET = str(10**19 + secrets.randbelow(10**19))
REPLY = _SECRET + "a"
"""The text of the made-up reply, or the argument of its calls."""

_QUESTION, _NEXT, _NAME = _SECRET + "b", _SECRET + "c", "f" + _SECRET
_CALL_ID = "call00001"
_NUMBER = re.compile(r"(\d+)")
_LEAD_CHARS = 16

Find = Callable[[str, int], tuple[int, int, int] | None]


class Join(NamedTuple):
    """What a template writes after one kind of reply."""

    end: str
    """The marker at which the model stops. It may close the turn or open the next, and a template may have none."""
    closing: str | None
    """All that stands between a reply's text and `end`, or None if the made-up reply calls tools."""
    closers: tuple[str, ...]
    """The control tokens in `closing`."""
    equivalents: tuple[str, ...]
    """The other markers with which a model may end this turn."""
    conflicts: tuple[str, ...]
    """The markers at which a model stops when it expects another kind of message."""
    names_calls: bool
    """A tool's result is written with the name of its call."""
    numbering: tuple[str, int] | None
    """If results bear the number of their call in the whole chat: the text before it in a reply, and the lowest."""


class Listing(NamedTuple):
    """How many characters before and after a list of tools must match, to prove that it holds no further tool."""

    before: int
    after: int


def stand_in(made: Sequence[tuple[str, str | None]], earlier_calls: int = 0) -> list[Message]:
    """The made-up conversation. Its reply makes the calls with these names and ids, or else it is a text."""
    reply = _caller(made, REPLY) if made else _said("assistant", REPLY)
    return [*(_turn(earlier_calls) if earlier_calls else ()), _said("user", _QUESTION), reply]


def cannot_extend(reason: str) -> ChatTemplateError:
    """The error that tells the caller to render the whole conversation."""
    return ChatTemplateError(f"the chat cannot be extended, because {reason}; render all of it anew")


def learn_join(prober: Prober, find: Find, turn_ends: Iterable[str], settings: Conversation, role: str) -> Join:
    """The join before a message of this role, under the tools and variables of `settings`. `find` is the guard's."""
    # Under a template that writes no calls, a model makes its calls in the text of its reply.
    has_calls = role == "tool" and prober.forms[("calls",)] is not None
    call_id = (_NAME if prober.forms[("calls",)].ids == "named" else _CALL_ID) if has_calls else None
    chat = [*stand_in([(_NAME, call_id)] if has_calls else ()), replace(_said(role, _NEXT), call_id=call_id)]

    def conversation(messages: list[Message], **changes: Any) -> Conversation:
        return replace(settings, **{"messages": messages, "add_generation_prompt": True, "continued": None, **changes})

    def written(earlier: list[Message], **changes: Any) -> tuple[str, str]:
        head, found, tail = prober.write(conversation(earlier + chat, **changes)).rpartition(REPLY)
        return (head, tail) if found else ("", "")

    head, found, tail = prober.render(conversation(chat))[0].text.rpartition(REPLY)
    if not found:
        raise cannot_extend("the template does not write an assistant's text as it is")
    for name in ("tools", "documents"):
        other_head, other_tail = written([], **{name: None}) if getattr(settings, name) else (head, tail)
        if other_head == head and other_tail != tail:
            raise cannot_extend(f"the template moves the {name} to the latest message, and the prompt has them earlier")
    numbering = _numbering(written, tail, has_calls, prober.forms[("calls",)] is not None)

    final = prober.write(conversation(chat[:-1], add_generation_prompt=False)).rpartition(REPLY)[2]
    between, _, after = tail.partition(_NEXT)
    stops = [stop for stop in turn_ends if stop in prober.template.text + final + tail]
    start, end = _find_end(find, between, final, stops)
    if has_calls and not end:
        raise cannot_extend("the template writes nothing between a tool call and its result")
    closes = (end in final and not has_calls) or (end in after and any(stop in final for stop in stops))
    others = tuple(stop for stop in stops if stop != end)
    return Join(
        end,
        None if has_calls else between[:start],
        () if has_calls else tuple(between[first:last] for first, last in _control_spans(find, between[:start])),
        others if closes else (),
        () if closes else tuple(stop for stop in others if stop not in final),
        _NAME in tail[start:] and call_id != _NAME,
        numbering,
    )


def learn_listing(prober: Prober) -> Listing | None:
    """Learn what surrounds the list of tools. The result is None if no tools are listed before the first reply."""
    schema = {"type": "object", "properties": {"qzkey": {"type": "string", "description": "A key."}}}
    own, other = (function_tool(name, "A tool.", schema) for name in ("qz_own", "other_qz"))

    def around(tools: list[Any], *first: Message) -> tuple[str, str]:
        """The text before our own tool, backward, and that after it."""
        chat = Conversation([*first, *stand_in(()), _said("user", _NEXT)], tools=tools)
        rendered, ledger = prober.render(chat)
        start, stop = ledger.tool_extents(rendered)[tools.index(own)]
        return (rendered.text[:start][::-1], rendered.text[stop:]) if stop else ("", "")

    try:
        before, after = around([own])
        fixed_before, fixed_after = around([own], _said("system", "Qzrule"))
        with_earlier, with_later = around([other, own])[0], around([own, other])[1]
    except (ChatTemplateError, IndexError):  # A template may take all the tools as one text.
        return None
    if REPLY not in after:
        return None
    fixed_after = fixed_after.partition(_QUESTION)[0]
    sides = (before, with_earlier, fixed_before), (after, with_later, fixed_after)
    reaches = [(len(commonprefix([text, more])) + 1, len(commonprefix([text, fixed]))) for text, more, fixed in sides]  # noqa: RUF071
    return Listing(*(needed if needed <= fixed else 0 for needed, fixed in reaches))


def _find_end(find: Find, between: str, final: str, stops: list[str]) -> tuple[int, str]:
    """Where the marker that ends a reply stands in the text `between` it and the next message, and that marker.

    `final` is what follows the reply when it is the last message. Where the two texts part, the reply has ended.
    """
    if found := [(between.find(stop), -len(stop), stop) for stop in stops if stop in between]:
        start, _, stop = min(found)
        return start, stop
    shared = len(commonprefix([between, final]))  # noqa: RUF071
    for first, last in _control_spans(find, between):
        if last > shared:
            return first, between[first:last]
    return shared, between[shared:]


def _control_spans(find: Find, text: str) -> list[tuple[int, int]]:
    spans = [(0, 0)]
    while match := find(text, spans[-1][1]):
        spans.append(match[:2])
    return spans[1:]


def _numbering(
    written: Callable[[list[Message]], tuple[str, str]], tail: str, has_calls: bool, writes_calls: bool
) -> tuple[str, int] | None:
    """Find out how earlier turns change the join. The result is None if they do not change it.

    If they only shift the number of a call, it is the text before that number in a reply, and the lowest number.
    """
    after_talk, after_call, after_calls = (written(_turn(count if writes_calls else 0)) for count in range(3))
    if after_talk[1] == tail or not after_talk[0]:
        if after_call[1] == tail or not after_call[0]:
            return None
        one, two = (_NUMBER.split(head.rpartition(_QUESTION)[2]) for head, _ in (after_call, after_calls))
        if has_calls and one[::2] == two[::2]:
            for lead, number, later in zip(one[::2], one[1::2], two[1::2], strict=False):
                if int(later) == int(number) + 1:
                    return lead[-_LEAD_CHARS:], int(number) - 1
    raise cannot_extend("what the template writes for a message depends on the turns before the last")


def _turn(call_count: int) -> list[Message]:
    made = [("f", f"old{number:06}") for number in range(call_count)]
    exchange = [_caller(made, "y"), replace(_said("tool", "z"), call_id=made[0][1])] if made else []
    return [_said("user", "Hi"), *exchange, _said("assistant", "Hello")]


def _said(role: str, text: str) -> Message:
    return Message(role, text, OUTSIDE)


def _caller(made: Iterable[tuple[str, str | None]], argument: str) -> Message:
    return Message("assistant", "", OUTSIDE, calls=[ToolCall(name, {"x": argument}, call_id) for name, call_id in made])
