"""How a model writes a reply, as plain data. Every marker here is folded text; `symbols` says what that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from streamtok.chat.symbols import KEY, TOKEN, VALUE, Symbols


class Padding(NamedTuple):
    """The white space that a template puts before a part's text, and the kinds that it puts after it."""

    before: str = ""
    after: tuple[str, ...] = ()


NO_PADDING = Padding()


class Envelope(NamedTuple):
    """The keys of a JSON object that holds a whole call. Without `arguments`, the function's name is their key."""

    name: str | None = "name"
    arguments: str | None = "arguments"
    id: str | None = None
    others: tuple[str, ...] = ()


class Tags(NamedTuple):
    """The markers of one argument, as in `<parameter=KEY>VALUE</parameter>`. `after_value` may hold the slot `KEY`."""

    before_key: str
    before_value: str
    after_value: str
    padding: Padding = NO_PADDING
    string_type: str | None = None  # what the `TYPE` slot of `before_value` holds for a string
    wrapper: tuple[str, str] | None = None  # what may stand around a string, as `<![CDATA[` and `]]>` do
    quoted: bool = False  # strings are written as JSON
    item: str | None = None  # where lists and objects are nested tags, the key of a list's items
    untyped_is_text: bool = False  # a value of no known type is a string, whatever it spells
    merges: bool = False  # the values of a key that is repeated make a list


class Header(NamedTuple):
    """The parts of a message's header, as in `<|channel|>commentary to=functions.NAME<|message|>`."""

    channel: str
    message: str
    reasoning: str  # the channel of reasoning
    answer: str  # and that of content
    calls: str  # and that of calls, which also takes the content that leads to one
    address: str  # `to=`
    scope: str  # `functions.`
    others: tuple[str, ...]  # further tokens that a header may hold


@dataclass(frozen=True)
class CallFormat:
    """A call is an opener, which may hold its name, then its arguments or its envelope, and then closers."""

    openers: tuple[str, ...]
    followers: tuple[str, ...]  # the openers of the calls after the first
    closers: tuple[str, ...]
    notation: Literal["json", "python", "tags"]
    envelope: Envelope | None = None
    tags: Tags | None = None
    quote: str = ""  # stands at both ends of a string that has no escapes
    bare_strings: bool = False
    no_commas: bool = False  # nothing stands between keyword arguments
    # Whether a response template declared this format. If so, even an opener of plain text is sure to open a call.
    is_declared: bool = False


@dataclass(frozen=True)
class ReplyFormat:
    """All that a stream needs to know of one model's replies."""

    symbols: Symbols
    source: str = "chat template"
    anchors: tuple[str, ...] = ()  # a reply begins after the last of these in the prompt
    ends: tuple[str, ...] = ()
    first_padding: str = ""  # before content that no marker precedes
    first_words: str = ""  # plain text that opens content
    content_padding: Padding = NO_PADDING
    last_padding: Padding = NO_PADDING  # between content and the end of the turn
    after_content: tuple[str, ...] = ()  # the starts of what may follow content, beside the tags that open a part
    joints: tuple[str, ...] = ()  # units that stand between parts and say nothing
    reasoning_openers: tuple[str, ...] = ()
    reasoning_closers: tuple[str, ...] = ()
    reasoning_padding: Padding = NO_PADDING
    calls: CallFormat | None = None
    header: Header | None = None
    no_calls: str | None = None  # why `calls` is None, if the model may make calls all the same
    turn_markup: str = ""  # what the template writes between turns

    @property
    def turn_ends(self) -> tuple[str, ...]:
        """The markers at which a reply ends, in plain text."""
        return tuple(map(self.symbols.spell, self.ends))

    @property
    def own_tokens(self) -> frozenset[str]:
        """The added tokens that an assistant's own text may hold. None of them opens or ends a turn."""
        foreign = set(self.turn_markup + "".join(self.ends + self.anchors))
        return frozenset(map(self.symbols.spell, set(TOKEN.findall("".join(self.markers()))) - foreign))

    @property
    def separators(self) -> tuple[str, ...]:
        """The tokens that end a turn only if another's header follows, since one also leads to a call."""
        starts = (end[0] for end in self.ends if self.symbols.ids.get(end[0]) in self.ids_before_calls)
        return tuple(map(self.symbols.spell, starts))

    @cached_property
    def ids_before_calls(self) -> frozenset[int]:
        """The added tokens in the openers of calls. A reply goes on after one, even if it also ends other turns."""
        return frozenset(
            map(self.symbols.ids.__getitem__, TOKEN.findall("".join(self.calls.openers if self.calls else ())))
        )

    def markers(self) -> list[str]:
        """Every marker that may stand within a reply."""
        markers = [*self.after_content, *self.joints, *self.reasoning_openers, *self.reasoning_closers]
        if calls := self.calls:
            markers += *calls.openers, *calls.followers, *calls.closers, calls.quote
            if tags := calls.tags:
                markers += tags.before_key, tags.before_value, tags.after_value
        return markers

    def describe(self) -> dict[str, object]:
        """The format in the types of JSON, for people to read."""

        def show(*markers: str) -> list[str]:
            return list(map(self.symbols.show, markers))

        reasoning = {"open": show(*self.reasoning_openers), "close": show(*self.reasoning_closers)}
        described: dict[str, object] = {
            "source": self.source,
            "starts_after": show(*self.anchors),
            "ends_at": show(*self.ends),
            "between_parts": show(*self.joints),
            "reasoning": reasoning if self.reasoning_closers else None,
            "tool_calls": None,
        }
        if self.no_calls and not self.calls:
            described["tools_refused"] = self.no_calls
        if calls := self.calls:
            layout: dict[str, object] = {"open": show(*calls.openers), "notation": calls.notation}
            if calls.envelope:
                layout["keys"] = {role: key for role, key in calls.envelope._asdict().items() if key}
            if tags := calls.tags:
                layout["argument"] = show(tags.before_key + KEY + tags.before_value + VALUE + tags.after_value)[0]
            if calls.quote:
                layout["quote"] = show(calls.quote)[0]
            described["tool_calls"] = layout | {"close": show(*calls.closers)}
        return described
