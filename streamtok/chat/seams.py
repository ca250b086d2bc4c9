"""Learns from a template how it joins a reply to the next messages. That place is called a seam.

The conversation so far is known only as ids, so a made-up question and reply stand in for it, and what the template
writes after that reply is what must follow the real one. This holds only if the text there does not depend on the
earlier turns, which is tested here with longer stand-ins.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

from streamtok.chat.adapting import readable
from streamtok.chat.probes import CALL_ID, PROBE, attempt, calls
from streamtok.chat.renderer import Renderer
from streamtok.chat.request import RESULT_ROLES, Message
from streamtok.chat.template.sandbox import Template
from streamtok.errors import ChatTemplateError

REPLY = PROBE + "a"
"""The text of the made-up reply, or the argument of its calls."""

_QUESTION, _NEXT, _NAME = PROBE + "b", PROBE + "c", "f" + PROBE
_NUMBER = re.compile(r"(\d+)")
_LEAD_CHARS = 16


class Seam(NamedTuple):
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


def stand_in(template: Template, made: Sequence[tuple[str, Any]], earlier_calls: int = 0) -> list[Message]:
    """The made-up conversation. Its reply makes the calls with these names and ids, or else it is a text."""
    reply = _caller(template, made, REPLY) if made else _said(template, "assistant", REPLY)
    return [*(_turn(template, earlier_calls) if earlier_calls else ()), _said(template, "user", _QUESTION), reply]


def cannot_extend(reason: str) -> ChatTemplateError:
    """The error that tells the caller to render the whole conversation."""
    return ChatTemplateError(f"the chat cannot be extended, because {reason}; render all of it anew")


def learn_seam(renderer: Renderer, variables: Mapping[str, Any], stop_tokens: Iterable[str], role: str) -> Seam:
    """The seam before a message of this role. `stop_tokens` are those at which the model's files say that it stops."""
    template, variables = renderer.template, {**variables, "add_generation_prompt": True}
    follower = _said(template, role, _NEXT) | ({"tool_call_id": CALL_ID} if role in RESULT_ROLES else {})
    chat = [*stand_in(template, [(_NAME, CALL_ID)]), follower]
    # Under a template that writes no calls, a model makes them in its text.
    has_calls = role in RESULT_ROLES and REPLY in attempt(template, variables, chat)
    if not has_calls:
        chat = [*stand_in(template, ()), follower]

    def written(earlier: list[Message], **changes: Any) -> tuple[str, str]:
        head, found, tail = attempt(template, {**variables, **changes}, earlier + chat).rpartition(REPLY)
        return (head, tail) if found else ("", "")

    head, found, tail = template.render({**variables, "messages": chat}).text.rpartition(REPLY)
    if not found:
        raise cannot_extend("the template does not write an assistant's text as it is")
    for name in filter(variables.get, ("tools", "documents")):
        other_head, other_tail = written([], **{name: None})
        if other_head == head and other_tail != tail:
            raise cannot_extend(f"the template moves the {name} to the latest message, and the prompt has them earlier")
    numbering = _numbering(template, written, tail, has_calls)

    final = attempt(template, {**variables, "add_generation_prompt": False}, chat[:-1]).rpartition(REPLY)[2]
    between, _, after = tail.partition(_NEXT)
    stops = [stop for stop in {*renderer.reply_format.turn_ends, *stop_tokens} if stop in template.text + final + tail]
    start, end = _find_end(renderer, between, final, stops)
    if has_calls and not end:
        raise cannot_extend("the template writes nothing between a tool call and its result")
    closes = (end in final and not has_calls) or (end in after and any(stop in final for stop in stops))
    others = tuple(stop for stop in stops if stop != end)
    return Seam(
        end,
        None if has_calls else between[:start],
        () if has_calls else tuple(between[first:last] for first, last in _control_spans(renderer, between[:start])),
        others if closes else (),
        () if closes else tuple(stop for stop in others if stop not in final),
        _NAME in tail[start:],
        numbering,
    )


def _find_end(renderer: Renderer, between: str, final: str, stops: list[str]) -> tuple[int, str]:
    """Where the marker that ends a reply stands in the text `between` it and the next message, and that marker.

    `final` is what follows the reply when it is the last message. Where the two texts part, the reply has ended.
    """
    if found := [(between.find(stop), -len(stop), stop) for stop in stops if stop in between]:
        start, _, stop = min(found)
        return start, stop
    shared = len(commonprefix([between, final]))  # noqa: RUF071
    for first, last in _control_spans(renderer, between):
        if last > shared:
            return first, between[first:last]
    return shared, between[shared:]


def _control_spans(renderer: Renderer, text: str) -> list[tuple[int, int]]:
    spans = [(0, 0)]
    while match := renderer.guard.find(text, spans[-1][1]):
        spans.append(match[:2])
    return spans[1:]


def _numbering(
    template: Template, written: Callable[[list[Message]], tuple[str, str]], tail: str, has_calls: bool
) -> tuple[str, int] | None:
    """None if earlier turns leave the seam as it is. They may also shift a number that the reply itself states."""
    after_talk, after_call, after_calls = (written(_turn(template, count)) for count in range(3))
    if after_talk[1] == tail or not after_talk[0]:
        if after_call[1] == tail or not after_call[0]:
            return None
        one, two = (_NUMBER.split(head.rpartition(_QUESTION)[2]) for head, _ in (after_call, after_calls))
        if has_calls and one[::2] == two[::2]:
            for lead, number, later in zip(one[::2], one[1::2], two[1::2], strict=False):
                if int(later) == int(number) + 1:
                    return lead[-_LEAD_CHARS:], int(number) - 1
    raise cannot_extend("what the template writes for a message depends on the turns before the last")


def _turn(template: Template, call_count: int) -> list[Message]:
    made = [("f", f"old{number:06}") for number in range(call_count)]
    exchange = (
        [_caller(template, made, "y"), _said(template, "tool", "z") | {"tool_call_id": made[0][1]}] if made else []
    )
    return [_said(template, "user", "Hi"), *exchange, _said(template, "assistant", "Hello")]


def _said(template: Template, role: str, text: str) -> Message:
    return {"role": role, "content": readable(template, role, text)}


def _caller(template: Template, made: Iterable[tuple[str, Any]], argument: str) -> Message:
    return _said(template, "assistant", "") | {"tool_calls": calls(made, argument)}
