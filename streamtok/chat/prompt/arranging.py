"""Rewrites the sequence of messages into one that a template takes. Every text stays in it, once, and in its place."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from msgspec.structs import replace

from streamtok.chat.conversation import OUTSIDE, Media, Message, ToolCall
from streamtok.chat.prompt._usual import last_role
from streamtok.chat.prompt.forms import Forms
from streamtok.chat.prompt.ledger import Ledger

INSTRUCTIONS = ("system", "developer")
ROLES = (*INSTRUCTIONS, "user", "assistant", "tool")

_UNUSUAL = {("user", "user"), ("assistant", "assistant"), ("tool", "user")}


class Combined(Message):
    """One message that stands for some of the caller's, perhaps under another role. Its content is theirs."""

    pieces: Sequence[Message] = ()


def arrange(messages: list[Message], forms: Forms, ledger: Ledger, has_tools: bool) -> list[Message]:
    """The messages to render. What the template has no place for is noted in the ledger."""
    messages = [message for message in messages if message.role in ROLES or _keeps_role(message, forms, ledger)]
    if forms.thorough:
        messages = list(_without_unplaced(messages, forms, ledger))
    messages = _with_results_gathered(messages, forms)
    messages = _with_instructions_placed(list(_with_calls_arranged(messages, forms)), forms, has_tools)
    return _alternating(messages, forms, has_tools)


def _keeps_role(message: Message, forms: Forms, ledger: Ledger) -> bool:
    # Only a role that the template names is asked about, so that a client cannot raise questions without end.
    is_written = forms[("any role",)] or (forms[("named roles",)](message.role) and forms["role", message.role])
    if not is_written:
        ledger.unplaced.append((message.source, "role", None))
    return bool(is_written)


def _without_unplaced(messages: list[Message], forms: Forms, ledger: Ledger) -> Iterator[Message]:
    """A template may refuse all of a chat for one call or result, so those go if it has no place for them.

    So does a reply in which the assistant said nothing.
    """
    for message in messages:
        if message.calls and forms[("calls",)] is None:
            ledger.unplaced.append((message.source, "tool_calls", None))
            if message.content:
                yield replace(message, calls=())
        elif message.role == "tool" and forms[("result",)] is None:
            ledger.unplaced.append((message.source, "content", None))
        elif message.role != "assistant" or not _is_empty(message):
            yield message


def _is_empty(message: Message) -> bool:
    return type(message.content) is str and not (
        message.content or message.calls or message.reasoning or message.others
    )


def _with_results_gathered(messages: list[Message], forms: Forms) -> list[Message]:
    """Bring up each result that another message parts from its call, unless it is clear there which call it answers."""
    callers: dict[int, int] = {}
    places, last_other, last_caller, is_plain = [], 0, 0, True
    for index, message in enumerate(messages):
        if message.calls:
            callers |= dict.fromkeys(map(id, message.calls), last_caller := index)
        if message.answers is None:
            last_other = index
        places.append(place := callers.get(id(message.answers), last_other))
        is_plain &= place == last_other or (place == last_caller and len(messages[place].calls) == 1)
    if places == sorted(places) or (forms[("late result",)] == "keep" and (is_plain or forms[("result ids",)])):
        return messages
    return [messages[index] for index in sorted(range(len(messages)), key=places.__getitem__)]


def _with_calls_arranged(messages: list[Message], forms: Forms) -> Iterator[Message]:
    at = 0
    while at < len(messages):
        message, start = messages[at], at + 1
        at = start
        while at < len(messages) and messages[at].role == "tool":
            at += 1
        results = messages[start:at]
        if message.calls and message.content:
            *earlier, message = _with_remark_placed(message, forms)
            yield from earlier
        if len(message.calls) > 1:
            yield from _several_calls(message, results, forms)
        else:
            yield message
            yield from results
        for result in results:
            if type(result.content) is list:
                yield from _media_apart(result, forms)


def _with_remark_placed(caller: Message, forms: Forms) -> list[Message]:
    match forms["remark", bool(caller.reasoning)]:
        case "in reasoning" if all(type(part) is str for part in _parts(caller)):
            texts = [caller.reasoning or "", *map(str, _parts(caller))]
            return [replace(caller, content="", reasoning="\n\n".join(filter(None, texts)))]
        case "apart":
            return [replace(caller, calls=()), replace(caller, content="", reasoning=None)]
        case "left out":
            return [replace(caller, content="")]
    return [caller]


def _several_calls(caller: Message, results: list[Message], forms: Forms) -> Iterator[Message]:
    order = {id(call): index for index, call in enumerate(caller.calls)}
    groups: list[list[Message]] = [[] for _ in caller.calls]
    for result in results:
        groups[order.get(id(result.answers), -1)].append(result)
    if forms[("several calls",)] == "split":
        for index, (call, group) in enumerate(zip(caller.calls, groups, strict=True)):
            yield replace(caller, calls=[call]) if index == 0 else _caller(call, caller.source)
            yield from group
        return
    yield caller
    if [order.get(id(result.answers)) for result in results] == list(range(len(results))) or forms[("result ids",)]:
        yield from results
        return
    # Only its place says which call a result answers, so an empty one holds the place of each that is missing.
    last = max(index for index, group in enumerate(groups) if group)
    for call, group in zip(caller.calls[: last + 1], groups, strict=False):
        yield from group or [Message("tool", "", OUTSIDE, answers=call)]


def _media_apart(result: Message, forms: Forms) -> Iterator[Message]:
    """A user's message shows the images of a result, where a result cannot. Fitting then leaves them out there."""
    if moved := [part for part in result.content if type(part) is Media and not forms["media", "tool", part.kind]]:
        yield Message("user", list(moved), result.source)


def _with_instructions_placed(messages: list[Message], forms: Forms, has_tools: bool) -> list[Message]:
    leading = list(takewhile(lambda message: message.role in INSTRUCTIONS, messages))
    if len(leading) > 1 and any(message.role == "developer" for message in leading) and forms[("joins developer",)]:
        messages = [_combined("system", *leading), *messages[len(leading) :]]
    placed: list[Message] = []
    previous, following, has_kept = "", 0, False
    for index, message in enumerate(messages):
        if message.role not in INSTRUCTIONS:
            placed.append(message)
            previous = message.role if message.role in ROLES else "user"
            continue
        while following <= index or (following < len(messages) and messages[following].role in INSTRUCTIONS):
            following += 1
        after = "" if following == len(messages) else "assistant" if messages[following].role == "assistant" else "user"
        follows_moved = index and messages[index - 1].role in INSTRUCTIONS and placed[-1].role == "user"
        context = (
            last_role(messages) if not previous else "second" if has_kept and previous not in INSTRUCTIONS else "user"
        )
        match "user" if follows_moved else forms["instruction", previous, message.role, after, has_tools, context]:
            case "keep":
                placed.append(message)
            case "join":
                placed[-1] = _combined(placed[-1].role, placed[-1], message)
            case role:
                placed.append(_combined(role, message))
        has_kept |= placed[-1].role != "user"
        if placed[-1].role == "user" or previous in ("", *INSTRUCTIONS):
            previous = placed[-1].role
    return placed


def _alternating(messages: list[Message], forms: Forms, has_tools: bool) -> list[Message]:
    turns: list[Message] = []
    previous = ""  # The instructions at the start do not count.
    for message in messages:
        role, change = message.role, "keep"
        if role == "assistant" and not previous:
            has_user = any(other.role == "user" for other in messages)
            change = forms["greeting", turns[0].role if turns else "", has_user, has_tools]
        elif role == previous == "user" and Combined in (type(message), type(turns[-1])):
            change = "join"  # An instruction that had to become a user's text belongs to the user's turn beside it.
        elif role == "user" and previous == "assistant" and turns[-1].calls:
            change = forms["pair", "caller", role, False]
        elif (previous, role) in _UNUSUAL:
            change = forms["pair", previous, role, bool(message.calls)]
        if change == "join":
            message = _combined(previous, turns.pop(), message)
        elif change != "keep":
            turns.append(Message("assistant" if role == "user" else "user", change, OUTSIDE))
        turns.append(message)
        if previous or role not in INSTRUCTIONS:
            previous = message.role
    return turns


def _combined(role: str, first: Message, *others: Message) -> Combined:
    """Join messages into one. If `first` is already combined it grows in place, so a long run takes linear time."""
    if not isinstance(first, Combined):
        fields = first.call_id, first.name, first.reasoning_source, first.others, first.answers
        first = Combined(role, "", first.source, None, list(first.calls), *fields, [first])
    assert isinstance(first.pieces, list)
    assert isinstance(first.calls, list)
    for other in others:
        first.pieces += other.pieces if isinstance(other, Combined) else [other]
        first.calls += other.calls
    first.role = role
    return first


def _caller(call: ToolCall, source: int) -> Message:
    return Message("assistant", "", source, calls=[call])


def _parts(message: Message) -> Sequence[object]:
    return [message.content] if isinstance(message.content, str) else message.content
