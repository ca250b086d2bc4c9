"""Finds the ids that lead from a sampled reply to the next prompt, without rendering the conversation again.

They are the end of the reply's turn, less what the model wrote of it, then the new messages and the generation prompt.
A marker in the reply counts by its id, so a model that spells one out in ordinary tokens has not ended its turn.
"""

import re
import unicodedata
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from os.path import commonprefix
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from streamtok.chat.conversation import OUTSIDE, Conversation, Message
from streamtok.chat.learn.joins import REPLY, Join, cannot_extend, stand_in
from streamtok.chat.options import PromptOptions
from streamtok.chat.prompt.building import Prompt
from streamtok.chat.prompt.drafting import Draft, draft, report
from streamtok.chat.prompt.keywords import mistyped_keywords
from streamtok.chat.prompt.ledger import LISTS
from streamtok.chat.prompt.linking import link
from streamtok.chat.prompt.places import find_own
from streamtok.chat.reading import read_tools
from streamtok.chat.template import Rendered
from streamtok.encode.encoder import Mode
from streamtok.errors import RequestError, TooDear

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel

_ENDING_IDS = 48  # Enough for a marker in ordinary tokens, and the white space after it.
_FEW_CALLS = 32


class History(NamedTuple):
    """All that is read of the conversation so far."""

    prompt_start: Sequence[int]
    """Where the prompt lists its tools. It is empty if the call has no tools to compare with those."""
    prompt_end: Sequence[int]
    reply: Sequence[int]


def build_extension(
    model: "ChatModel", conversation: Conversation, options: PromptOptions, mode: Mode, history: History
) -> Prompt:
    """What follows the reply, for a conversation that holds only the new messages."""
    join, messages = model.join(conversation, conversation.messages[0].role), conversation.messages
    results = list(takewhile(lambda message: message.role == "tool", messages))
    if join.closing is None:
        made = _calls_answered(model, results, history if join.names_calls else None)
    else:  # The reply made its calls in its text, where they have no ids.
        made, messages = [], [*(replace(result, call_id=None) for result in results), *messages[len(results) :]]
    earlier_calls = _earlier_calls(model, join, history.reply)
    if earlier_calls > _FEW_CALLS and options.max_steps is not None:
        raise TooDear
    whole = replace(conversation, messages=stand_in(made, earlier_calls) + messages)
    link(whole)
    text = draft(model, whole, options)
    if (start := text.rendered.text.rfind(REPLY)) < 0:
        raise cannot_extend("the template drops the reply before these messages")
    tail = text.rendered.cut(start + len(REPLY), len(text.rendered.text))
    lost_anyway = set(map(id, text.losses))
    for datum in text.ledger.losses(tail, model.may_shorten):
        if datum[0] != OUTSIDE and datum[1] not in LISTS and id(datum) not in lost_anyway:
            raise cannot_extend(f"the template writes messages.{datum[0]} into an earlier part of the prompt")
    losses = [datum for datum in text.losses if datum[0] != OUTSIDE]
    warnings = report(conversation, losses, options) if losses else []
    warnings += mistyped_keywords(model.template, conversation.variables)
    if history.prompt_start and not _lists_these_tools(model, whole, options, text, history.prompt_start):
        raise cannot_extend("its prompt shows other tools than these")
    return Prompt("", _encode_rest(model, options, mode, join, tail, history.reply), range(0), warnings)


def _calls_answered(
    model: "ChatModel", results: list[Message], history: History | None
) -> list[tuple[str, str | None]]:
    """The name and the id of the call for each result. The names matter only if the `history` is given to find them."""
    names = [result.name for result in results]
    if history and None in names:
        called = model.parser.called(history.prompt_end, history.reply)
        called = called[:1] * len(results) if len(set(called)) == 1 else called
        if len(called) != len(results):
            raise cannot_extend(
                "the template writes each result with the name of its call, and neither the messages' `name` nor the "
                "reply's calls give it"
            )
        names = [name or other for name, other in zip(names, called, strict=True)]
    if model.prober.forms[("calls",)].ids == "named":  # Such a template must get the ids that the model wrote.
        names = [result.call_id for result in results]
    return [(name or "f", result.call_id) for name, result in zip(names, results, strict=True)]


def _earlier_calls(model: "ChatModel", join: Join, reply: Sequence[int]) -> int:
    if join.numbering is None:
        return 0
    lead, lowest = join.numbering
    stated = re.search(rf"{re.escape(lead)}([0-9]{{1,4}})(?![0-9])", _text(model, reply))
    if stated is None or int(stated[1]) < lowest:
        raise cannot_extend("the template numbers the calls of the whole chat, and the reply states no number")
    return int(stated[1]) - lowest


def _lists_these_tools(
    model: "ChatModel", conversation: Conversation, options: PromptOptions, text: Draft, prompt_start: Sequence[int]
) -> bool:
    """False only if the start of the prompt reaches its first reply, and lists other tools before that."""
    if (listing := model.listing) is None:
        return True
    prompt, form = _text(model, prompt_start), model.reply_format

    def listed(text: Draft) -> str:
        extents = [extent for extent in text.ledger.tool_extents(text.rendered) if extent[1]] or [(0, 0)]
        start, stop = min(extents)[0], max(extents)[1]
        return text.rendered.text[max(start - listing.before, 0) : stop + listing.after] if stop else ""

    if listed(text) in prompt or not any(form.symbols.spell(anchor) in prompt for anchor in form.anchors):
        return True
    try:  # The prompt may have been made from a request's body, whose tools are laid out as vLLM does.
        as_in_a_body = read_tools([tool.shown for tool in conversation.tools or ()], from_body=True)
    except RequestError:
        as_in_a_body = conversation.tools
    other = draft(model, replace(conversation, tools=as_in_a_body, from_body=True), options)
    return any(_letters(listed(candidate)) in _letters(prompt) for candidate in (text, other))


def _letters(text: str) -> bytes:
    """The text's ASCII in lower case, without white space, so that texts compare equal under any normalizer."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").lower().translate(None, b" \t\n\r")


def _encode_rest(
    model: "ChatModel", options: PromptOptions, mode: Mode, join: Join, tail: Rendered, reply: Sequence[int]
) -> "array[int]":
    """The ids of the `tail` that follows the made-up reply, from where the real one has got to."""
    guard, added_ids = model.guard if options.guarded else model.no_guard, model.runner.decoder.added_ids
    ending = _text(model, reply[-_ENDING_IDS:])
    space = ending[len(ending.rstrip()) :]
    start, marker = _last_written(join, tail, _ends_with(ending, reply[-1 - len(space) :], added_ids))
    resume, stop = start + len(marker), len(tail.text)
    written = len(commonprefix([space, tail.text[resume : resume + len(space)]])) if marker == marker.rstrip() else 0  # noqa: RUF071
    if marker in added_ids and not written:  # An added token changes how the text after it is split.
        ids = guard.encode(tail.cut(start, stop), mode, salt=options.cache_salt)
        if ids[0] == added_ids[marker]:
            return ids[1:]
    return guard.encode(tail.cut(resume + written, stop), mode, continues=True, salt=options.cache_salt)


def _text(model: "ChatModel", ids: Sequence[int]) -> str:
    return model.runner.decoder.table.decode(ids, False, "replace")


def _ends_with(ending: str, last_ids: Sequence[int], added_ids: Mapping[str, int]) -> Callable[[str], bool]:
    """Tells whether a marker is the last thing in a reply, but for white space."""
    said = ending.rstrip()

    def ends_with(marker: str) -> bool:
        if marker in added_ids:
            return added_ids[marker] in last_ids and said.endswith(marker.strip())
        return ending.endswith(marker) or (not marker.isspace() and said.endswith(marker))

    return ends_with


def _last_written(join: Join, rendered: Rendered, ends_with: Callable[[str], bool]) -> tuple[int, str]:
    """Find how much of the end of its turn the reply has written.

    The result is the last marker that it wrote, after that marker's place in the rendering. If it wrote none, the
    marker is empty and the place is where the prompt must go on.
    """
    tail = rendered.text
    if join.closing is None:
        start = find_own(rendered, join.end, 0, len(tail))  # A call's id can hold anything.
    else:
        start = len(join.closing) if tail.startswith(join.closing + join.end) else -1
    if start < 0:
        raise cannot_extend("the template ends the reply's turn in another way before these messages")
    if join.end and any(map(ends_with, (join.end, *join.equivalents))):
        return start, join.end
    for marker in filter(ends_with, join.conflicts):
        raise cannot_extend(f"the reply ends with {marker}, and the template has {join.end} before these messages")
    for marker in filter(ends_with, join.closers):
        return tail.rindex(marker, 0, start), marker
    return start if join.closing is None else 0, ""
