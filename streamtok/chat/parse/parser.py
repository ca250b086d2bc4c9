"""Holds all that the streams of one format on one vocabulary share, and opens those streams."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import SupportsIndex

from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.parse.deltas import ReplyDelta
from streamtok.chat.parse.events import GROW, Event, Part
from streamtok.chat.parse.markup import MarkupReader
from streamtok.chat.parse.stream import Dialect, EventStream, ReplyDecoder
from streamtok.chat.parse.syntax import Syntax, padded
from streamtok.chat.parse.toolbox import Toolbox
from streamtok.chat.reply_format import Padding, ReplyFormat
from streamtok.decode import DeltaMaker, Ids
from streamtok.decode.decoder import Decoder
from streamtok.decode.options import Options, TokenIds, check_options
from streamtok.errors import ChatTemplateError
from streamtok.slicing import leave_the_loop

MOST_PREFILLED_TRIGGERS = 64
"""A client writes the prefill, so it is read only from so many triggers before its end."""

_FIRST_WINDOW = 32  # ids at the end of a prompt, which mostly hold all of the generation prompt
_ANY_CALLS = ToolChoice()


class ReplyParser:
    """Serves any number of threads."""

    def __init__(self, form: ReplyFormat, decoder: Decoder) -> None:
        self.format, self._decoder, self._syntax = form, decoder, Syntax(form)
        symbols, padding = form.symbols, Padding(after=form.last_padding.after + form.reasoning_padding.after)
        self._ends = {
            symbols.spell(text): symbols.ids.get(end, symbols.spell(end))
            for end in form.ends
            for text in padded([end], padding)
        }

    def events(
        self,
        options: Options,
        tools: Sequence[Tool] | None = None,
        tool_choice: ToolChoice = _ANY_CALLS,
        *,
        seed: int | None = None,
        stop_ids: Iterable[int] = (),
    ) -> EventStream:
        """A stream of events that starts where the prompt ends. `stop_ids` are those of the model's files."""
        self.check(tools, tool_choice)
        return EventStream(self._of_events, *self._start(options, Toolbox(tools, tool_choice, seed), stop_ids))

    def deltas(
        self,
        options: Options,
        tools: Sequence[Tool] | None = None,
        tool_choice: ToolChoice = _ANY_CALLS,
        *,
        seed: int | None = None,
        stop_ids: Iterable[int] = (),
    ) -> ReplyDecoder:
        """The same, as a stream of deltas."""
        self.check(tools, tool_choice)
        return ReplyDecoder(self._of_deltas, *self._start(options, Toolbox(tools, tool_choice, seed), stop_ids))

    def check(self, tools: Sequence[Tool] | None, tool_choice: ToolChoice) -> None:
        """Raise a `ChatTemplateError` if the request allows calls that could not be read."""
        if tools and tool_choice.mode != "none" and self.format.calls is None and self.format.no_calls:
            raise ChatTemplateError(
                f"no format for tool calls can be learned, since {self.format.no_calls}; "
                "pass a chat_template= that writes them, or no tools"
            )

    def prepare_events(self) -> None:
        """Build now what the first stream of events would have to."""
        self._of_events  # noqa: B018

    def called(self, prompt_ids: TokenIds, reply_ids: TokenIds) -> list[str]:
        """The names of the functions that a reply calls, whatever the request allowed."""
        stream = EventStream(
            self._of_events, *self._start(check_options(prompt_ids=prompt_ids), Toolbox(None, None), ())
        )
        return [event.name for event in stream.push_many(reply_ids) + stream.finish() if event.name is not None]

    def prefill(self, prompt_ids: Sequence[SupportsIndex]) -> str:
        """The folded text of the reply so far. A prompt that is not a chat can only open reasoning, at its very end."""
        form, size = self.format, _FIRST_WINDOW
        while True:
            text = self._folded(prompt_ids[-size:])
            if starts := [at + len(anchor) for anchor in form.anchors if (at := text.rfind(anchor)) >= 0]:
                reply = text[max(starts) :]
                return "" if any(end in reply for end in form.ends) else self._last_of(reply)
            if any(end in text for end in form.ends) or size >= len(prompt_ids) or not form.anchors:
                opener = next(filter(text.rstrip().endswith, form.reasoning_openers), None)
                return "" if opener is None else text[text.rindex(opener) :]
            if (last := self._last_of(text)) is not text:
                return last
            size *= 8

    @cached_property
    def _of_events(self) -> Dialect:
        leave_the_loop()
        graph = self._syntax.graph(self._decoder, lambda part: DeltaMaker(Event, "text", kind=GROW, part=part))
        return Dialect(self._decoder, self.format.symbols, graph, self._ends)

    @cached_property
    def _of_deltas(self) -> Dialect:
        graph = self._syntax.graph(self._decoder, partial(DeltaMaker, ReplyDelta))
        return Dialect(self._decoder, self.format.symbols, graph, self._ends)

    def _start(self, options: Options, tools: Toolbox, stop_ids: Iterable[int]) -> tuple[Options, MarkupReader, Part]:
        markup = MarkupReader(self._syntax, tools)
        state = markup.prefill(self.prefill(options.prompt_ids))
        # The graph ends the reply at the template's own tokens, and so can drop the padding before them.
        stop_ids = options.stop_token_ids.union(set(stop_ids) - self.format.ids_before_calls).difference(
            self._ends.values()
        )
        return options._replace(stop_token_ids=stop_ids), markup, state

    def _folded(self, ids: Sequence[SupportsIndex]) -> str:
        runs, decode = self.format.symbols.runs(Ids(ids).tolist()), self._decoder.table.decode
        return "".join(run if isinstance(run, str) else decode(run, False, "ignore") for run in runs)

    def _last_of(self, reply: str) -> str:
        """The reply from its last triggers on, after the opener of any reasoning in which those stand."""
        if len(reply) <= MOST_PREFILLED_TRIGGERS:
            return reply
        form, triggers = self.format, self._syntax.last_triggers.finditer(reply)
        if (first := next(islice(triggers, MOST_PREFILLED_TRIGGERS, None), None)) is None:
            return reply
        start = first.start()
        closed = max((reply.rfind(closer, 0, start) for closer in form.reasoning_closers), default=-1)
        opened = [opener for opener in form.reasoning_openers if reply.rfind(opener, 0, start) > closed]
        return "".join(opened[:1]) + reply[start:]
