"""Reads the replies of an engine with a reply stream, and constrains them with a structural tag."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from streamtok import RequestError, ToolCallDelta
from streamtok.chat.constrain import OtherFormat, Start, constrains, start_of, structural_tag
from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.model import ChatModel
from streamtok.chat.parse.events import CALL, CONTENT, GROW, REASONING, START, Event
from streamtok.chat.parse.stream import EventStream
from streamtok.chat.reading import read_tool_choice, read_tools
from streamtok.decode.options import check_options
from streamtok.integrations.guarded import blaming_the_request

Pieces = tuple[str, str, Sequence[ToolCallDelta]]
"""Some reasoning, some content, and at most one piece of each call."""


class Asked:
    """What a request says about its reply. `decoding` has the options of a stream, so it ends where the engine does.

    The tools and the choice have the form of OpenAI's chat completions.
    """

    @blaming_the_request()
    def __init__(
        self,
        model: ChatModel,
        prompt_ids: Sequence[int] | None,
        *,
        tools: list[dict[str, Any]] | None,
        tool_choice: Any,
        is_parallel: bool,
        ignores_eos: bool,
        **decoding: Any,
    ) -> None:
        self.model, self.prompt_ids, self.ignores_eos, self._decoding = model, prompt_ids, ignores_eos, decoding
        self.skips_special_tokens, stop = decoding["skip_special_tokens"], decoding["stop"]
        self.stop: list[str] = [stop] if isinstance(stop, str) else list(stop or ())
        self.tools = read_tools(tools, from_body=True)
        self.choice = read_tool_choice(tool_choice, self.tools, is_parallel)
        model.parser.check(self.tools, self.choice)
        self._may_call = bool(self.tools) and self.choice.mode != "none"

    def open(self, *, is_past_the_end: bool = False) -> EventStream:
        """A stream for one of the request's choices. Past the end of the turn, all is text and nothing is a call."""
        prompt_ids, choice = (None, ToolChoice("none")) if is_past_the_end else (self.prompt_ids, self.choice)
        options = check_options(prompt_ids=prompt_ids, unknown_ids="skip", **self._decoding)
        return self.model.parser.events(options, self.tools, choice, stop_ids=self.model.settings.stop_token_ids)

    def engine_stop_ids(self) -> list[int] | None:
        """The request's stop ids, with those that end a turn under this template, which the engine may not know."""
        given: list[int] | None = self._decoding["stop_token_ids"]
        added, eos = self.model.runner.vocabulary.added_ids, dict(self.model.settings.special_tokens).get("eos_token")
        form = self.model.reply_format
        separators = form.separators
        for token in separators if self._may_call and not self.ignores_eos else ():
            if token == eos or added.get(token) in self.model.settings.stop_token_ids:
                reason = f"the model's files have the engine stop at {token}, which its template writes before a call"
                raise RequestError(f"{reason}; remove that token from their ends of generation", "tools")
        tokens = form.turn_ends if self._may_call else form.turn_ends + separators
        ends = {added[end] for end in tokens if end in added and end != eos}
        return sorted(ends.union(given or ())) if ends and not self.ignores_eos else given

    def engine_stop_strings(self) -> list[str]:
        """The ends of a turn whose first token may also lead to a call. The engine must find them in its text."""
        form = self.model.reply_format
        separators = form.separators if self._may_call and not self.ignores_eos else ()
        return [end for end in form.turn_ends if end.startswith(separators)] if separators else []

    def starts_in_reasoning(self) -> bool:
        """Whether the prompt has opened the reply's reasoning."""
        return start_of(self.model, self.prompt_ids or ()) is Start.REASONING

    @blaming_the_request()
    def structural_tag(self, wanted: dict[str, Any] | None, strictness: int) -> dict[str, Any] | None:
        """The tag for the whole reply, whose answer must have the xgrammar format `wanted`; None if it needs none.

        Both engines have a `strictness`: at 1 each call must be well formed, and at 2 each tool is strict.
        """
        tools = self.tools if self._may_call else None
        if not (tools or self.model.reply_format.reasoning_closers):
            return None  # The engine's own grammar describes such a reply, with any of its backends.
        tools = tools and [_at_least(strictness, tool) for tool in tools]
        answer = wanted and (wanted["json_schema"] if wanted["type"] == "json_schema" else OtherFormat(wanted))
        if not constrains(tools, self.choice, answer):
            return None
        return structural_tag(self.model, tools, self.choice, answer, start_of(self.model, self.prompt_ids or ()))


class Reader:
    """Turns the ids of one choice into its reasoning, its content and its calls, step by step."""

    __slots__ = ("_asked", "_call_count", "_part", "_stream", "reasoning_tokens")

    def __init__(self, asked: Asked) -> None:
        self._asked, self._stream = asked, asked.open()
        self._part: str | None = None
        self._call_count = self.reasoning_tokens = 0

    @property
    def has_whole_calls(self) -> bool:
        """Whether the reply has ended, with calls of which none is broken."""
        return self._stream.finish_reason == "tool_calls"

    def read(self, ids: Sequence[int], is_last: bool) -> Pieces:
        """What these ids complete."""
        if len(ids) == 1 and not is_last and (text := self._stream.grow(ids[0])) is not None:
            if self._part == CONTENT:
                return "", text, ()
            if self._part == REASONING:
                self.reasoning_tokens += 1
                return text, "", ()
            return "", "", [ToolCallDelta(self._call_count - 1, text)] if text else ()
        if self._asked.ignores_eos:
            events = [event for token_id in ids for event in self._push_on(token_id)]
        else:
            events = self._stream.push_many(ids)
        return self._pieces(events + self._rest() if is_last else events)

    def _push_on(self, token_id: int) -> list[Event]:
        """Under `ignore_eos` the engine goes on after the end of the turn, which is then a token like any other."""
        if self._stream.finish_reason:
            self._stream = self._asked.open(is_past_the_end=True)
        events = self._stream.push(token_id)
        if self._stream.matched_stop == token_id and not self._asked.skips_special_tokens:
            text = self._asked.model.runner.vocabulary.added_tokens.get(token_id, "")
            events = [*events, Event(GROW, CONTENT, [], text)]
        return events

    def _rest(self) -> list[Event]:
        """The engines leave out a character that the limit on tokens has cut."""
        events = self._stream.finish()
        for event in [event for event in events if event.text][-1:]:
            event.text = event.text.removesuffix("\ufffd")
        return events

    def _pieces(self, events: list[Event]) -> Pieces:
        reasoning = content = ""
        calls: list[ToolCallDelta] = []
        for event in events:
            if event.kind == START:
                self._part = event.part
                if event.part == CALL:
                    calls.append(ToolCallDelta(self._call_count, "", event.call_id, event.name))
                    self._call_count += 1
            elif event.kind == GROW and event.part == CONTENT:
                content += event.text
            elif event.kind == GROW and event.part == REASONING:
                reasoning += event.text
                self.reasoning_tokens += len(event.token_ids)
            elif event.text:
                calls = calls or [ToolCallDelta(self._call_count - 1, "")]
                calls[-1].arguments += event.text
        return reasoning, content, calls


def _at_least(strictness: int, tool: Tool) -> Tool:
    if tool.strict or not strictness:
        return tool
    return replace(tool, strict=True, parameters=tool.parameters if strictness > 1 else {"type": "object"})
