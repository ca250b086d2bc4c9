"""A format, compiled for streams: the graph that the machine walks, and the patterns for the text between parts.

The graph has three states. In `CONTENT` and `REASONING` the machine gives text by itself, until it meets a *trigger*,
which is the start of a marker. That leads to `MARKUP`, whose text goes to `markup.MarkupReader`.

A format says what the template writes. The patterns here also take what models write in its place.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from streamtok.chat.parse.events import CONTENT, MARKUP, REASONING, Part
from streamtok.chat.parse.headers import HeaderReader
from streamtok.chat.parse.nested import ElementPatterns
from streamtok.chat.parse.patterns import SPACE, any_of, either, source_of, trigger_of
from streamtok.chat.parse.readings import TagPatterns
from streamtok.chat.reply_format import NO_PADDING, CallFormat, Padding, ReplyFormat
from streamtok.chat.symbols import END, KEY, NAME, SLOT, TAG, TOKEN, units
from streamtok.decode import DeltaMaker
from streamtok.decode.decoder import Decoder
from streamtok.decode.graph import Exit, Graph, State, compile_graph

_LEAD_OF_NAME = re.compile(rf"(?<=\A{TOKEN.pattern})(?:\w+(?=:{NAME}\Z)|\[(?={NAME}\Z))")
_NO_CALLS = CallFormat((), (), (), "json")
_CACHED_STARTS = 1024


class Marker(IntEnum):
    """The kinds of marker. A *pair* is two tags such as `<think>` and `</think>`, which an answer may well mention."""

    CALL_OPENER = auto()
    LATER_CALL_OPENER = auto()  # it can only follow another call
    CALL_CLOSER = auto()
    REASONING_OPENER = auto()
    REASONING_CLOSER = auto()
    UNPAIRED_OPENER = auto()  # an opener of reasoning that is not of a pair
    UNQUOTED_OPENER = auto()  # one of a pair, where the text after it does not go on with a sentence
    UNQUOTED_CLOSER = auto()
    JOINT = auto()
    FIRST_WORDS = auto()


class Layout(Enum):
    """What follows a call's opener."""

    ENVELOPE = auto()
    NOTATION = auto()
    TAGS = auto()
    NOTHING = auto()


class Opener(NamedTuple):
    """The pattern of a call up to its body."""

    pattern: regex.Pattern[str]
    layout: Layout
    is_sure: bool  # ordinary text does not look like this, so the function need not be one of the tools


class Syntax:
    """The patterns of a format. Any number of streams share it."""

    def __init__(self, form: ReplyFormat) -> None:
        self.format, calls = form, form.calls or _NO_CALLS
        self.is_python = calls.notation == "python"
        self.is_marked = any(map(TAG.match, calls.openers[:1]))
        self.headers = HeaderReader(form, form.header) if form.header else None
        leading, later = ([], []) if form.header or not form.calls else _openers(calls)
        self.openers = {Marker.CALL_OPENER: leading, Marker.LATER_CALL_OPENER: later}
        self.markers = {
            kind: list(map(regex.compile, dict.fromkeys(sources))) for kind, sources in _markers(form).items()
        }

        self.starting_with = lru_cache(_CACHED_STARTS)(self._starting_with)

        starts = [] if form.header else [*calls.openers, *filter(_starts_with_token, calls.followers)]
        self.call_triggers = _triggers(filter(TAG.match, starts))
        self.closer_triggers = _triggers(form.reasoning_closers)
        in_reasoning, mentions = ([], {}) if form.header else _mentions(form, calls)
        self.mention = regex.compile(either(mentions.values()))
        in_both = [*self.call_triggers, *(self.headers.starts if self.headers else ())]
        in_content = [*filter(TAG.match, form.reasoning_openers), *form.after_content, *_shortened(calls)]
        in_content += filter(_starts_with_token, form.reasoning_closers)
        self.triggers: dict[Part, list[str]] = {
            CONTENT: sorted({*in_both, *_triggers(in_content), *mentions}),
            REASONING: sorted({*in_both, *self.closer_triggers, *in_reasoning}),
        }
        self.find_trigger = {part: re.compile(_literals(found)).search for part, found in self.triggers.items()}
        self.last_triggers = regex.compile(_literals(self.triggers[CONTENT] + self.closer_triggers), regex.REVERSE)

        after_names = (tag for opener in calls.openers if opener.startswith(NAME) for tag in TAG.findall(opener)[:1])
        self.spelled_call_starts = [
            form.symbols.spell(start) for start in _triggers([*self.call_triggers, *_shortened(calls), *after_names])
        ]
        self._compile_call_ends(calls, leading, later)

    def graph(self, decoder: Decoder, maker_of: Callable[[Part], DeltaMaker]) -> Graph:
        """The graph for the stream machine. An exit's note is its folded text."""
        form, parts = self.format, self.format.symbols.parts

        def exits(triggers: list[str], padding: Padding, last_padding: Padding) -> list[Exit]:
            inner = padded([trigger for trigger in triggers if trigger not in form.ends], padding)
            ends = padded(form.ends, last_padding)
            return [*(Exit(parts(text), MARKUP, text) for text in inner), *(Exit(parts(text), None) for text in ends)]

        tokens = sorted(set(TOKEN.findall("".join([*form.markers(), *(form.header.others if form.header else ())]))))
        closers = [trigger for trigger in self.closer_triggers if not TOKEN.search(trigger)]
        # Where an end starts with a token that is a marker too, the machine has passed that token on already.
        ends = [Exit(parts(end[1:]), None) for end in form.ends if end[0] in tokens and TOKEN.search(end, 1)]
        content = exits(self.triggers[CONTENT], form.content_padding, form.last_padding)
        reasoning = exits(self.triggers[REASONING], form.reasoning_padding, form.reasoning_padding)
        states = {
            CONTENT: State(maker_of(CONTENT), content, stops=True, early_ids=True),
            REASONING: State(maker_of(REASONING), reasoning, early_ids=True),
            MARKUP: State(None, exits(tokens + closers, NO_PADDING, NO_PADDING) + ends),
        }
        return compile_graph(decoder, states)

    def _starting_with(
        self, character: str, *kinds: Marker
    ) -> tuple[list[Opener], list[tuple[Marker, regex.Pattern[str]]]]:
        """The openers and the other markers of these kinds that may start with this character."""
        openers = [opener for kind in kinds for opener in self.openers.get(kind, ())]
        markers = [(kind, pattern) for kind in kinds for pattern in self.markers.get(kind, ())]
        return (
            [opener for opener in openers if opener.pattern.match(character, partial=True)],
            [(kind, pattern) for kind, pattern in markers if pattern.match(character, partial=True)],
        )

    def _compile_call_ends(self, calls: CallFormat, leading: list[Opener], later: list[Opener]) -> None:
        form, spellings = self.format, self.format.symbols.spellings
        tagged = [*filter(TAG.search, calls.closers), *(form.reasoning_closers if form.header else ())]
        closer, any_closer = any_of(tagged), either(_closer_sources(calls))
        any_call = either(opener.pattern.pattern for opener in (*leading, *later))
        part = _literals(trigger for trigger in self.triggers[CONTENT] if TOKEN.search(trigger))
        self.tags = self.elements = None
        value_end = regex.escape(calls.quote) or "(?!)"
        if calls.tags and KEY in calls.tags.after_value:
            self.elements, value_end = ElementPatterns(calls, calls.tags, spellings), source_of(calls.tags.after_value)
        elif calls.tags:
            with_tags = either(opener.pattern.pattern for opener in leading if opener.layout is Layout.TAGS)
            self.tags = TagPatterns(calls, calls.tags, spellings, with_tags, any_call)
        # JSON escapes its strings, so no closer can stand in one by chance. In other notations one may be quoted.
        sure_end = f"{closer}|{part}|" if calls.notation == "json" and not calls.quote else ""
        self.closer = regex.compile(f"{SPACE}\\]?{SPACE}{closer}")
        self.closers = regex.compile(f"(?:{SPACE}{any_closer})*")
        self.call_end = regex.compile(f"(?:{SPACE}{any_closer})*?{SPACE}(?:{sure_end}{any_call}|{END})")
        self.value_end = regex.compile(value_end)
        self.next_call = regex.compile(
            part if form.header else either(own.pattern.pattern for own in leading if own.is_sure)
        )
        self.broken_end = regex.compile(f"(?:{any_closer}{SPACE})?{closer}" if tagged else part)


def padded(markers: Sequence[str], padding: Padding) -> list[str]:
    """Each marker alone, and after all or the last part of the padding."""
    spaces = {"", *(space[start:] for space in padding.after for start in range(len(space)))}
    return [space + marker for marker in markers for space in sorted(spaces)]


def _markers(form: ReplyFormat) -> dict[Marker, Iterable[str]]:
    """The patterns of all but the openers of calls."""
    openers, closers, calls = () if form.header else form.reasoning_openers, form.reasoning_closers, form.calls
    is_pair = all(map(TAG.fullmatch, form.reasoning_openers + closers)) and not set(closers) & set(form.after_content)
    paired_openers, paired_closers = (openers, closers) if is_pair else ((), ())
    # Where an opener is a tag and a word, and its tag opens nothing else, models leave out the word.
    others = "".join(marker for marker in form.markers() if marker not in openers)
    tags = [tag[0] for opener in openers if (tag := TAG.match(opener)) and opener[tag.end() :].isalpha()]
    openers += tuple(tag for tag in tags if tag not in others)
    joints = [joint for joint in (*closers, *form.joints) if joint not in paired_closers]
    # Where words lead to a token, as in `to=user<|message|>`, models leave out the words.
    joints += [joint[-1] for joint in joints if not TAG.match(joint) and TOKEN.match(joint[-1])]
    if form.header:
        joints = list(closers)
    # One of a pair that ends the reply is no text, and neither is a row of calls that holds none.
    last = [f"{source_of(marker)}(?={END})" for marker in (*paired_openers, *paired_closers)]
    sections = (
        [f"{source_of(section)}{SPACE}{source_of(calls.closers[-1])}" for section in _sections(calls)] if calls else []
    )
    return {
        Marker.CALL_CLOSER: _closer_sources(calls) if calls else (),
        Marker.REASONING_OPENER: map(source_of, openers),
        Marker.REASONING_CLOSER: map(source_of, closers),
        Marker.UNPAIRED_OPENER: map(source_of, () if is_pair else openers),
        Marker.UNQUOTED_OPENER: (rf"{source_of(opener)}(?=[\n\w])" for opener in paired_openers),
        Marker.UNQUOTED_CLOSER: (rf"{source_of(closer)}(?=[^`'\",.;:) ]| [^a-z])" for closer in paired_closers),
        Marker.JOINT: (*map(source_of, joints), *last, *sections),
        Marker.FIRST_WORDS: [regex.escape(form.first_words)] if form.first_words else [],
    }


def _openers(calls: CallFormat) -> tuple[list[Opener], list[Opener]]:
    """The openers that may lead, and those that can only follow a call."""
    closer = any_of([closer for closer in calls.closers if TAG.match(closer)])
    if calls.envelope:
        bodies = {Layout.ENVELOPE: r"\{"}
    elif tags := calls.tags:
        start = f"{source_of(tags.before_key)}|{closer}" if tags.before_key else r"(?<![\w.-])\S"
        bodies = {Layout.TAGS: start, Layout.NOTATION: r"\{"}
    elif calls.notation == "python":
        bodies = {Layout.NOTATION: r"\("}
    else:
        bodies = {Layout.NOTATION: r"\{|\((?=\s*\w+\s*=|\))", Layout.NOTHING: closer}

    def compiled(source: str, is_sure: bool) -> list[Opener]:
        return [
            Opener(regex.compile(f"{source}{SPACE}(?={start})"), layout, is_sure) for layout, start in bodies.items()
        ]

    def opener(marker: str, is_sure: bool, lead: str = "") -> list[Opener]:
        found = compiled(lead + source_of(marker), is_sure)
        if calls.tags and marker.endswith(">"):
            found.append(Opener(regex.compile(f"{lead}{source_of(marker[:-1])}{SPACE}/>"), Layout.NOTHING, is_sure))
        return found

    tagged = [marker for marker in calls.followers if _starts_with_token(marker)]
    leading: list[Opener] = []
    for marker in dict.fromkeys((*calls.openers, *tagged)):
        leading += opener(marker, calls.is_declared or bool(TAG.search(marker)))
    for marker in _shortened(calls):
        leading += opener(marker, False)
    for marker in (*calls.openers, *tagged) if calls.notation == "json" and not calls.envelope else ():
        # The brace shows where the name ends, so models leave out the tokens between the two.
        head, name, tail = marker.partition(NAME)
        if TAG.match(head) and TOKEN.match(tail):
            leading.append(Opener(regex.compile(rf"{source_of(head + name)}{SPACE}(?=\{{)"), Layout.NOTATION, True))
    for marker in calls.openers:
        # Models leave out the word in `<|call|>function:NAME`, and the bracket in `<|call|>[NAME`.
        if (short := _LEAD_OF_NAME.sub("", marker)) != marker:
            leading += opener(short, True)
    for section in filter(TOKEN.fullmatch, _sections(calls)):
        # Words may stray between the marker of all calls and that of the first.
        leading += compiled(f"{section}[^\ud800-\udfff]{{1,256}}?{any_of(tagged)}", True)
    # Whatever its template writes, a model may put JSON objects after the marker, in a list or a block of code or not.
    for lead in dict.fromkeys(lead for marker in (*calls.openers, *calls.followers) for lead in _leads(marker, calls)):
        if lead or "" in calls.openers or "[" in calls.openers:
            source = rf"{source_of(lead)}{SPACE}(?:```(?:json)?{SPACE})?\[?{SPACE}(?=\{{)"
            leading.append(Opener(regex.compile(source), Layout.ENVELOPE, bool(TAG.search(lead))))
    comma = f"[,;]?+{SPACE}"
    later = [
        own for marker in calls.followers if marker and marker not in tagged for own in opener(marker, False, comma)
    ]
    later.append(Opener(regex.compile(rf"""{comma}(?=\{{\s*["'][^"'\n]{{1,256}}["']\s*:)"""), Layout.ENVELOPE, False))
    return leading, later


def _leads(opener: str, calls: CallFormat) -> list[str]:
    """The starts of an opener after which an envelope may stand."""
    if calls.envelope:
        return [opener.removesuffix("[")]
    head = SLOT.split(opener)[0]
    return [head[: tag.end()] for tag in TAG.finditer(head)] if TAG.match(head) else []


def _closer_sources(calls: CallFormat) -> list[str]:
    """The closers, with those of the list and of the block of code that a model may put around its calls."""
    own = any_of(calls.closers)
    return [*map(source_of, sorted((*calls.closers, "]"), key=len, reverse=True)), f"```(?={SPACE}(?:{own}|{END}))"]


def _sections(calls: CallFormat) -> list[str]:
    """The markers that open the whole row of calls, where each call then has a marker of its own."""
    return [
        section
        for opener in calls.openers
        for follower in calls.followers
        if calls.closers and TAG.match(follower) and opener.endswith(follower)
        if TAG.fullmatch(section := opener.removesuffix(follower).strip())
    ]


def _shortened(calls: CallFormat) -> list[str]:
    """The openers from the tag that holds the name on, since models leave out the tags before that."""
    found = (marker[tag.start() :] for marker in calls.followers for tag in TAG.finditer(marker) if NAME in tag[0])
    return [marker for marker in dict.fromkeys(found) if marker not in calls.openers]


def _mentions(form: ReplyFormat, calls: CallFormat) -> tuple[list[str], dict[str, str]]:
    """Text that holds a marker and only mentions it: the triggers that count in reasoning, and each trigger's pattern.

    That is a marker of reasoning between backticks, a call in code that has no marker or a shortened one, and a
    shortened opener after a token that is spelled out.
    """
    unmarked = _triggers(start for start in form.after_content if not TAG.search(start))
    mentions = {f"`{trigger}": regex.escape(f"`{trigger}") for trigger in unmarked}
    for marker in filter(TAG.match, (*form.reasoning_openers, *form.reasoning_closers)):
        trigger = trigger_of(marker)
        mentions[f"`{trigger}"] = rf"`{either(map(regex.escape, (marker, trigger)))}`(?=[^\w`])"
    for short in _shortened(calls):
        leads = [opener.removesuffix(short) for opener in calls.openers if opener.endswith(short)]
        spelled = [form.symbols.spell(lead) for lead in leads if TOKEN.search(lead) and len(units(lead)) == 1]
        for lead in (*spelled, "`", "```xml\n"):
            mentions[lead + trigger_of(short)] = regex.escape(lead + trigger_of(short))
    return [f"`{trigger}" for trigger in _triggers(filter(TAG.match, form.reasoning_closers))], mentions


def _triggers(markers: Iterable[str]) -> list[str]:
    return sorted(set(filter(None, map(trigger_of, markers))))


def _literals(texts: Iterable[str]) -> str:
    return either(map(re.escape, texts))


def _starts_with_token(marker: str) -> bool:
    tag = TAG.match(marker)
    return tag is not None and TOKEN.search(tag[0]) is not None
