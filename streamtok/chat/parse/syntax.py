"""A format, compiled for streams: the graph that the machine walks, and the patterns for the text between parts.

The graph has three states. In `CONTENT` and `REASONING` the machine gives deltas by itself, until it meets a *trigger*,
which is the start of a marker. That leads to `MARKUP`, whose text goes to `markup.MarkupReader`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

from streamtok.chat.parse.deltas import ReplyDelta
from streamtok.chat.parse.patterns import SPACE, any_of, source_of, trigger_of
from streamtok.chat.parse.tagged import TagPatterns
from streamtok.chat.reply_format import NO_PADDING, CallFormat, Padding, ReplyFormat
from streamtok.chat.symbols import END, NAME, TAG, TOKEN
from streamtok.decode import DeltaMaker
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Exit, Graph, State, compile_graph

CONTENT, REASONING, MARKUP = "content", "reasoning", "markup"


class Opener(NamedTuple):
    """The pattern of a call up to its arguments, which start at the group `next`."""

    pattern: regex.Pattern[str]
    is_sure: bool  # ordinary text does not look like this, so the function need not be one of the tools
    may_lead: bool  # it may open the first call


class Syntax:
    """The patterns of a format. Any number of streams share it."""

    def __init__(self, form: ReplyFormat) -> None:
        self.format, calls = form, form.calls
        self.reasoning_openers = _compile(form.reasoning_openers)
        self.reasoning_closers = _compile(form.reasoning_closers)
        self.joints = self.reasoning_closers + _compile(form.joints)
        self.call_closers = _compile(calls.closers if calls else ())
        self.first_words = [regex.compile(regex.escape(form.first_words))] if form.first_words else []
        self.openers = _openers(calls) if calls else []
        every = [*self.reasoning_openers, *self.joints, *self.call_closers, *self.first_words]
        every += [opener.pattern for opener in self.openers]
        self.any_marker = regex.compile("|".join(pattern.pattern for pattern in every) or "(?!)")
        self.tag_patterns = None
        if calls and calls.tags:
            self.tag_patterns = TagPatterns(calls, calls.tags, form.symbols.spellings)

        call_starts = [*calls.openers, *filter(_starts_with_token, calls.followers)] if calls else []
        leading = [*filter(TAG.match, (*call_starts, *form.reasoning_openers)), *form.after_content]
        self.closer_triggers = _triggers(form.reasoning_closers)
        self.triggers = {
            CONTENT: _triggers([*leading, *filter(_starts_with_token, form.reasoning_closers)]),
            REASONING: _triggers([*form.reasoning_closers, *filter(TAG.match, call_starts)]),
        }
        self.find_trigger = {
            part: re.compile("|".join(map(re.escape, triggers)) or "(?!)").search
            for part, triggers in self.triggers.items()
        }

    def graph(self, decoder: Decoder) -> Graph:
        """The graph for the stream machine. An exit's note is its folded text."""
        form, parts = self.format, self.format.symbols.parts

        def exits(triggers: list[str], padding: Padding, last_padding: Padding) -> list[Exit]:
            inner = padded([trigger for trigger in triggers if trigger not in form.ends], padding)
            ends = padded(form.ends, last_padding)
            return [*(Exit(parts(text), MARKUP, text) for text in inner), *(Exit(parts(text), None) for text in ends)]

        tokens = sorted(set(TOKEN.findall("".join(form.markers()))))
        closers = [trigger for trigger in self.closer_triggers if not TOKEN.search(trigger)]
        content, reasoning = (DeltaMaker(ReplyDelta, part) for part in (CONTENT, REASONING))
        states = {
            CONTENT: State(content, exits(self.triggers[CONTENT], form.content_padding, form.last_padding), stops=True),
            REASONING: State(
                reasoning, exits(self.triggers[REASONING], form.reasoning_padding, form.reasoning_padding)
            ),
            MARKUP: State(None, exits(tokens + closers, NO_PADDING, NO_PADDING)),
        }
        return compile_graph(decoder, states)


def padded(markers: Sequence[str], padding: Padding) -> list[str]:
    """Each marker alone, and after all or the last part of the padding."""
    spaces = {"", *(space[start:] for space in padding.after for start in range(len(space)))}
    return [space + marker for marker in markers for space in sorted(spaces)]


def _compile(markers: tuple[str, ...]) -> list[regex.Pattern[str]]:
    return [regex.compile(source_of(marker)) for marker in dict.fromkeys(markers)]


def _triggers(markers: Sequence[str]) -> list[str]:
    return sorted(set(filter(None, map(trigger_of, markers))))


def _starts_with_token(marker: str) -> bool:
    tag = TAG.match(marker)
    return tag is not None and TOKEN.search(tag[0]) is not None


def _openers(calls: CallFormat) -> list[Opener]:
    closers = any_of([closer for closer in calls.closers if TAG.match(closer)])
    if calls.envelope:
        start = r"\{"
    elif calls.tags:
        start = f"{source_of(calls.tags.before_key)}|{closers}|{END}" if calls.tags.before_key else r"(?<![\w.-])\S"
    else:
        start = r"\(" if calls.notation == "python" else rf"\{{|{closers}"

    def opener(marker: str, is_sure: bool, may_lead: bool) -> Opener:
        source = source_of(marker) if may_lead else f"[,;]?+{SPACE}{source_of(marker)}"
        return Opener(regex.compile(f"{source}{SPACE}(?P<next>{start})"), is_sure, may_lead)

    # Models leave out the tags before the one that holds the name, above all in their later calls.
    shortened = [
        marker[tag.start() :]
        for marker in calls.followers
        for tag in TAG.finditer(marker)
        if NAME in tag[0] and marker[tag.start() :] not in calls.openers
    ]
    tagged = [marker for marker in calls.followers if _starts_with_token(marker) and marker not in calls.openers]
    return [
        *(opener(marker, calls.is_declared or bool(TAG.search(marker)), True) for marker in (*calls.openers, *tagged)),
        *(opener(marker, False, True) for marker in dict.fromkeys(shortened)),
        *(opener(marker, False, False) for marker in calls.followers),
    ]
