"""Finds the ids that lead from a sampled reply to the next prompt, without rendering the conversation again.

They are the end of the reply's turn, less what the model wrote of it, then the new messages and the generation prompt.
A marker in the reply counts by its id, so a model that spells one out in ordinary tokens has not ended its turn.
"""

import re
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from os.path import commonprefix
from typing import Any

from streamtok.chat import mistakes
from streamtok.chat.adapting import readable
from streamtok.chat.prompts import Prompt, Prompter
from streamtok.chat.renderer import Renderer
from streamtok.chat.replier import Replier
from streamtok.chat.request import RESULT_ROLES, ChatRequest, Message
from streamtok.chat.seams import REPLY, Seam, cannot_extend, learn_seam, stand_in
from streamtok.chat.template import Rendered
from streamtok.chat.trust import ROLES
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import check_options
from streamtok.encode.encoder import Mode

_KEPT_SEAMS = 256
_ENDING_IDS = 48  # Enough for a marker in ordinary tokens, and the white space after it.


class Extender:
    """Extends chats with one set of tables, from any number of threads."""

    def __init__(self, prompter: Prompter, replier: Replier, decoder: Decoder) -> None:
        self._prompter, self._replier, self._decoder = prompter, replier, decoder
        self._seams: dict[Hashable, Seam] = {}

    def extension(
        self,
        request: ChatRequest,
        mode: Mode,
        prompt_end: Sequence[int],
        reply: Sequence[int],
        stop_tokens: tuple[str, ...],
    ) -> Prompt:
        """What follows `reply`, for a request that holds the new messages."""
        renderer = self._prompter.renderer(request)
        messages = [_readable(renderer, message) for message in request.conversations[0]]
        seam = self._seam(renderer, request, stop_tokens, messages[0].get("role"))
        read_calls = partial(self._called, renderer, prompt_end, reply) if seam.names_calls else None
        made = [] if seam.closing is not None else _calls_answered(messages, read_calls)
        history = stand_in(renderer.template, made, self._earlier_calls(seam, reply))

        def whole(messages: list[Message]) -> Rendered:
            return renderer.render(request, history + messages)

        def after_reply(messages: list[Message]) -> Rendered:
            text = whole(messages)
            if (start := text.text.rfind(REPLY)) < 0:
                raise cannot_extend("the template drops the reply before these messages")
            return text.cut(start + len(REPLY), len(text.text))

        tail = after_reply(messages)
        missing = mistakes.missing_messages(tail, messages, after_reply)
        if missing and (moved := set(missing) - set(mistakes.missing_messages(whole(messages), messages, whole))):
            raise cannot_extend(f"the template writes messages.{min(moved)} into an earlier part of the prompt")
        warnings = mistakes.mistyped_keywords(renderer.template, request.variables)
        warnings += mistakes.dropped_messages(missing)
        return Prompt("", self._encode_rest(renderer, request, mode, seam, tail, reply), range(0), warnings)

    def _seam(self, renderer: Renderer, request: ChatRequest, stop_tokens: tuple[str, ...], role: Any) -> Seam:
        role = role if role in ROLES or role in RESULT_ROLES else "user"
        settings = [(name, _setting(value)) for name, value in request.variables.items()]
        key = renderer, role, stop_tokens, *settings
        if (seam := self._seams.get(key)) is None:
            seam = learn_seam(renderer, {**renderer.config.special_tokens, **request.variables}, stop_tokens, role)
            if len(self._seams) >= _KEPT_SEAMS:
                self._seams.clear()
            self._seams[key] = seam
        return seam

    def _called(self, renderer: Renderer, prompt_end: Sequence[int], reply: Sequence[int]) -> list[str]:
        """The names of the functions that a reply calls."""
        stream = self._replier.open(renderer.config, check_options(prompt_ids=prompt_end), (), None, None)
        deltas = stream.push_many(reply) + stream.finish()
        return [delta.tool_call.name for delta in deltas if delta.tool_call and delta.tool_call.name]

    def _earlier_calls(self, seam: Seam, reply: Sequence[int]) -> int:
        if seam.numbering is None:
            return 0
        lead, lowest = seam.numbering
        stated = re.search(rf"{re.escape(lead)}([0-9]{{1,4}})(?![0-9])", self._text(reply))
        if stated is None or int(stated[1]) < lowest:
            raise cannot_extend("the template numbers the calls of the whole chat, and the reply states no number")
        return int(stated[1]) - lowest

    def _encode_rest(
        self, renderer: Renderer, request: ChatRequest, mode: Mode, seam: Seam, rendered: Rendered, reply: Sequence[int]
    ) -> "array[int]":
        """The ids of the `tail` that follows the made-up reply, from where the real one has got to."""
        tail = rendered.text
        added_ids, ending = self._decoder.added_ids, self._text(reply[-_ENDING_IDS:])
        space = ending[len(ending.rstrip()) :]
        start, marker = _last_written(seam, rendered, _ends_with(ending, reply[-1 - len(space) :], added_ids))
        resume = start + len(marker)
        written = len(commonprefix([space, tail[resume : resume + len(space)]])) if marker == marker.rstrip() else 0  # noqa: RUF071
        if marker in added_ids and not written:  # An added token changes how the text after it is split.
            ids = renderer.encode(request, rendered.cut(start, len(tail)), mode)
            if ids[0] == added_ids[marker]:
                return ids[1:]
        return renderer.encode(request, rendered.cut(resume + written, len(tail)), mode, continues=True)

    def _text(self, ids: Sequence[int]) -> str:
        return self._decoder.table.decode(ids, False, "replace")


def _ends_with(ending: str, last_ids: Sequence[int], added_ids: Mapping[str, int]) -> Callable[[str], bool]:
    """Tells whether a marker is the last thing in a reply, but for white space."""
    said = ending.rstrip()

    def ends_with(marker: str) -> bool:
        if marker in added_ids:
            return added_ids[marker] in last_ids and said.endswith(marker.strip())
        return ending.endswith(marker) or (not marker.isspace() and said.endswith(marker))

    return ends_with


def _last_written(seam: Seam, rendered: Rendered, ends_with: Callable[[str], bool]) -> tuple[int, str]:
    """The last marker in `tail` that the reply has written, and its place. If there is none: where to go on, and ""."""
    tail = rendered.text
    if seam.closing is None:
        start, mask = tail.find(seam.end), rendered.mask()
        while start >= 0 and mask.find(0, start, start + len(seam.end)) >= 0:  # A call's id can hold anything.
            start = tail.find(seam.end, start + 1)
    else:
        start = len(seam.closing) if tail.startswith(seam.closing + seam.end) else -1
    if start < 0:
        raise cannot_extend("the template ends the reply's turn in another way before these messages")
    if seam.end and any(map(ends_with, (seam.end, *seam.equivalents))):
        return start, seam.end
    for marker in filter(ends_with, seam.conflicts):
        raise cannot_extend(f"the reply ends with {marker}, and the template has {seam.end} before these messages")
    for marker in filter(ends_with, seam.closers):
        return tail.rindex(marker, 0, start), marker
    return start if seam.closing is None else 0, ""


def _calls_answered(messages: list[Message], read_calls: Callable[[], list[str]] | None) -> list[tuple[str, Any]]:
    """The name and the id of the call for each of the results at the start. Names matter only given `read_calls`."""
    results = list(takewhile(lambda message: message.get("role") in RESULT_ROLES, messages))
    names = [result.get("name") for result in results]
    if read_calls and None in names:
        called = read_calls()
        called = called[:1] * len(results) if len(set(called)) == 1 else called
        if len(called) != len(results):
            raise cannot_extend(
                "the template writes each result with the name of its call, and neither the messages' `name` nor the "
                "reply's calls give it"
            )
        names = [name or other for name, other in zip(names, called, strict=True)]
    return [(name or "f", result.get("tool_call_id")) for name, result in zip(names, results, strict=True)]


def _readable(renderer: Renderer, message: Message) -> Message:
    if "content" not in message:
        return message
    return {**message, "content": readable(renderer.template, message.get("role"), message["content"])}


def _setting(value: Any) -> Hashable:
    """As much of a variable as can change a seam. Of a list, such as the tools, that is whether it is empty."""
    return (type(value), bool(value)) if isinstance(value, dict | list | tuple) else value
