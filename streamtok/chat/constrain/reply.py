"""Writes the grammar of a whole reply: its reasoning, then an answer or calls, and the end of the turn."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

from streamtok.chat.constrain.keywords import Schema
from streamtok.chat.constrain.rules import EMPTY, Rules, UnwritableError, either, literal, optional, repeat, sequence
from streamtok.chat.constrain.schemas import read_shape
from streamtok.chat.constrain.strings import Strings
from streamtok.chat.constrain.values import Values, values_for
from streamtok.chat.conversation import Tool, ToolChoice
from streamtok.chat.parse.patterns import NAME_SOURCE, trigger_of
from streamtok.chat.reply_format import CallFormat
from streamtok.chat.symbols import (
    ANYTHING,
    ID,
    KEY,
    NAME,
    NUMBER,
    SLOT,
    TAG,
    TOKEN,
    leading_space,
    trailing_space,
    units,
)
from streamtok.chat.wording import LINE, CallWording, ValueWording
from streamtok.errors import RequestError
from streamtok.slicing import leave_the_loop

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel

Format = dict[str, Any]
"""One of the formats of which xgrammar builds a structural tag."""

_NEW_LINES = repeat(literal("\n"), 0, 4)
_OBJECT = {"type": "object"}
_NO_ARGUMENTS: Schema = {"properties": {}}


class Start(Enum):
    """Where the prompt leaves the reply."""

    REPLY = auto()  # at its very start, so reasoning may follow
    REASONING = auto()
    AFTER_REASONING = auto()
    ANSWER = auto()  # after the marker that opens content
    CONTENT = auto()  # after some content
    ELSEWHERE = auto()  # within or after a call, or within a marker


_WITHIN_CONTENT = Start.ANSWER, Start.CONTENT


class Fields(NamedTuple):
    """What an API calls the fields that a `RequestError` may name. `{}` stands for the index of a tool."""

    parameters: str = "tools.{}.function.parameters"
    name: str = "tools.{}.function.name"
    answer: str = "response_format"
    choice: str = "tool_choice"


class OtherFormat(NamedTuple):
    """An answer in a format of xgrammar's own, such as `{"type": "regex", "pattern": ...}`. It is passed on unread."""

    format: Format


_OPENAI_FIELDS = Fields()


def constrains(tools: Sequence[Tool] | None, choice: ToolChoice, answer: Schema | OtherFormat | None) -> bool:
    """Whether a request needs a grammar."""
    if answer is not None or choice.mode == "required":
        return True
    if not tools or choice.mode == "none":
        return False
    is_narrowed = choice.names is not None and any(tool.name not in choice.names for tool in tools)
    return is_narrowed or not choice.parallel or any(tool.strict for tool in tools)


def start_of(model: "ChatModel", prompt_ids: Sequence[SupportsIndex]) -> Start:
    """Where this prompt leaves the reply."""
    form, wording, text = model.reply_format, model.wording, model.parser.prefill(prompt_ids)
    opened, closed = (
        max((at + len(marker) for marker in markers if (at := text.rfind(marker)) >= 0), default=0)
        for markers in ([opener.replace(ANYTHING, "") for opener in form.reasoning_openers], form.reasoning_closers)
    )
    if opened > closed:
        return Start.REASONING
    if not (rest := text[closed:].strip()):
        return Start.AFTER_REASONING if closed else Start.REPLY
    rest, opener = rest.removeprefix(wording.resumption.strip()).lstrip(), wording.answer.opener.strip()
    if not rest.startswith(opener) or any(part in rest[len(opener) :] for part in _call_starts(model)):
        return Start.ELSEWHERE if rest else Start.REPLY
    return Start.ANSWER if rest == opener else Start.CONTENT


def structural_tag(
    model: "ChatModel",
    tools: Sequence[Tool] | None,
    choice: ToolChoice,
    answer: Schema | OtherFormat | None,
    start: Start,
    fields: Fields = _OPENAI_FIELDS,
) -> dict[str, Any] | None:
    """The structural tag for the rest of a reply, or None if the request constrains nothing.

    `answer` is the schema of the content, or None for free text. What no grammar can follow is a `RequestError`.
    """
    if not constrains(tools, choice, answer):
        return None
    leave_the_loop()
    with _blaming(fields.choice if answer is None or choice.mode == "required" else fields.answer):
        written = _ReplyWriter(model, start, fields).write(tools or (), choice, answer)
    return {"type": "structural_tag", "format": written}


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except UnwritableError as error:
        path = f"{field}{error.path or ''}"[:300].encode(errors="replace").decode()
        raise RequestError(f"{path} cannot be enforced: {error}", field) from None


def _starts(markers: Sequence[str]) -> list[str]:
    """The tokens and the starts of the tags in these markers."""
    found = [trigger_of(unit) for marker in markers for unit in units(marker) if TAG.match(unit)]
    return [
        *TOKEN.findall("".join(markers)),
        *(start for start in found if start.strip("</") and not TOKEN.search(start)),
    ]


def _call_starts(model: "ChatModel") -> list[str]:
    calls = model.reply_format.calls
    return _starts([*calls.openers, *calls.followers]) if calls else []


class _ReplyWriter:
    def __init__(self, model: "ChatModel", start: Start, fields: Fields) -> None:
        self._model, self._start, self._fields = model, start, fields
        form, wording, vocabulary = model.reply_format, model.wording, model.runner.vocabulary
        self._form, self._wording = form, wording
        stop_ids = {token: at for at in model.stop_token_ids if (token := vocabulary.added_tokens.get(at))}
        self._rules = rules = Rules(wording.symbols, stop_ids, vocabulary.id_of)
        self._strings = Strings(rules)
        self._ends = tuple(dict.fromkeys((*form.turn_ends, *stop_ids)))
        tags = form.calls and form.calls.tags
        starts = _starts([*form.markers(), *([tags.before_key + KEY + tags.before_value] if tags else ())])
        if form.calls and form.calls.is_declared:
            starts += filter(None, map(trigger_of, form.calls.openers))
        self._markers = tuple(dict.fromkeys((*self._ends, *map(wording.symbols.spell, starts))))
        spare = [token for token in (form.header.others if form.header else ()) if token not in form.turn_markup]
        spare = [rules.marker(token) for token in spare if wording.symbols.spell(token) not in self._markers]
        rules.slots |= {
            ID: "[A-Za-z0-9_-]{1,40}" if wording.takes_any_id else "[A-Za-z0-9]{9}",
            LINE: optional(literal("\n")),
            NUMBER: "[0-9]{1,6}",
            ANYTHING: optional(either(spare or [EMPTY])),
        }

    def write(self, tools: Sequence[Tool], choice: ToolChoice, answer: Schema | OtherFormat | None) -> Format:
        rules, form, start = self._rules, self._form, self._start
        is_required = choice.mode == "required"
        if start is Start.ELSEWHERE or (start is Start.CONTENT and answer is not None and not is_required):
            raise UnwritableError("a grammar cannot continue the message that the prompt has begun")
        allowed = {
            index: tool
            for index, tool in enumerate(tools)
            if choice.mode != "none" and (choice.names is None or tool.name in choice.names)
        }
        calls = self._calls(allowed, choice) if allowed and form.calls else None
        if is_required and calls is None:
            raise UnwritableError(f"no call can be written, since {form.no_calls or 'the template has no tools'}")
        content = self._json(answer) if isinstance(answer, dict) and not is_required else None
        end = optional(either([rules.marker(end) for end in form.ends] or [EMPTY]))
        ways = []
        if calls:
            called = self._with_text(calls, tools, is_free=answer is None and not is_required)
            ways.append(sequence(self._after_reasoning(EMPTY, EMPTY), called, end))
        if is_required:
            return rules.grammar(ways[0])
        before, after = self._before_answer(), sequence(self._closing(self._wording.answer.closer), end)
        if isinstance(answer, OtherFormat):
            answered = {"type": "sequence", "elements": [rules.grammar(before), answer.format, rules.grammar(after)]}
            return {"type": "or", "elements": [answered, *map(rules.grammar, ways)]}
        return rules.grammar(either([*ways, sequence(before, content or self._content(tools), after)]))

    def _json(self, schema: Schema) -> str:
        with _blaming(self._fields.answer):
            values = Values(self._rules, self._strings, ValueWording(), self._markers)
            return sequence(_NEW_LINES, '" "?', values.whole(read_shape(schema, self._rules.effort)))

    def _loose(self, marker: str) -> str:
        """A marker before which the model may vary the white space, since the prompt may hold some of it."""
        space = sequence(_NEW_LINES, optional(literal(leading_space(marker).lstrip("\n") or " ")))
        return sequence(self._rules.add(space), self._rules.marker(marker.lstrip())) if marker else EMPTY

    def _closing(self, marker: str) -> str:
        """A marker after which the model may leave out the white space."""
        return sequence(self._rules.marker(marker.rstrip()), optional(literal(trailing_space(marker))))

    def _before_answer(self) -> str:
        """Matches everything before the answer.

        It allows only the white space that the parser removes, so the parsed content is exactly the answer.
        """
        form, opener = self._form, self._wording.answer.opener
        if opener.strip() and self._start not in _WITHIN_CONTENT:
            opened = sequence(self._loose(opener.rstrip()), optional(literal(trailing_space(opener))))
            return sequence(self._after_reasoning(EMPTY, EMPTY), opened)
        padding = either(
            literal(form.content_padding.before[:size]) for size in range(len(form.content_padding.before) + 1)
        )
        return self._after_reasoning(padding, optional(literal(form.first_padding)))

    def _free(self, banned: Sequence[str], *, is_before_text: bool = False) -> str:
        """Matches any text without the `banned` markers. If all are tokens, their spellings may be let through."""
        tokens = self._rules.tokens
        # In a grammar that counts characters, xgrammar would try the whole vocabulary at each step of free tokens.
        if is_before_text or self._strings.counts_characters or not all(text in tokens for text in banned):
            return self._rules.add(f"TagDispatch(excludes=({', '.join(map(literal, banned))}))")
        return self._rules.add(f"TokenTagDispatch(excludes=({', '.join(str(tokens[text]) for text in banned)}))")

    def _after_reasoning(self, reasoned: str, direct: str) -> str:
        """Matches any reasoning that may still come, and then `reasoned` if there was some, or else `direct`."""
        form, start = self._form, self._start
        if start in _WITHIN_CONTENT:
            return EMPTY
        if not form.reasoning_closers:
            return direct
        after = sequence(self._loose(self._wording.resumption), reasoned)
        if start is Start.AFTER_REASONING:
            return after
        rules, closers = self._rules, [SLOT.sub("", closer) for closer in form.reasoning_closers]
        tokens = [marker for marker in self._markers if marker in rules.tokens]
        banned = dict.fromkeys((*self._ends, *tokens, *(form.symbols.spell(trigger_of(one)) for one in closers)))
        rest = sequence(rules.add(sequence(self._free(tuple(banned)), either(map(rules.marker, closers)))), after)
        if start is Start.REASONING:
            return rest
        ways = [sequence(self._loose(SLOT.sub("", opener)), rest) for opener in form.reasoning_openers]
        ways += [sequence(self._loose(closers[0]), after)] if self._wording.has_lone_closer or not ways else []
        return either([direct, *ways])

    def _content(self, tools: Sequence[Tool], *more_banned: str) -> str:
        """Free content, in which the parser can find no call."""
        banned, calls = [*self._markers, *more_banned], self._form.calls
        if calls and not all(map(TAG.search, calls.openers)):
            ways = ('"{}"', "'{}'") if calls.envelope else ("{}(", "{} (", "{}{{", "{} {{")
            banned += [way.format(tool.name) for tool in tools for way in ways]
        is_before_text = any(not TOKEN.match(way.opener.lstrip()) for way in self._wording.calls)
        return self._free(banned, is_before_text=is_before_text)

    def _with_text(self, calls: str, tools: Sequence[Tool], *, is_free: bool) -> str:
        """The calls, with any content that may stand around them."""
        wording, is_open = self._wording, self._start in _WITHIN_CONTENT
        content = self._content(tools) if is_free else EMPTY
        before = EMPTY
        if is_open:
            closer = wording.preamble.closer if wording.preamble else wording.answer.closer
            before = sequence(content, self._loose(closer))
        elif wording.preamble and (is_free or wording.preamble.opener.strip()):
            opener, closer = (self._loose(text) if text.strip() else EMPTY for text in wording.preamble)
            before = optional(sequence(opener, content, closer))
        # After a call, the parser takes a bracket that closes nothing for the real end of that call.
        bracket = ")" if self._form.calls and self._form.calls.notation == "python" else "}"
        after = self._content(tools, bracket) if is_free and wording.has_text_after_calls else EMPTY
        return sequence(before, calls, after)

    def _calls(self, tools: dict[int, Tool], choice: ToolChoice) -> str:
        rules, layout, fields = self._rules, self._form.calls, self._fields
        assert layout is not None
        values = values_for(layout, rules, self._strings, self._wording.values, self._banned_in_values(layout))
        arguments = {}
        for index, tool in tools.items():
            with _blaming(fields.name.format(index)):
                if not re.fullmatch(NAME_SOURCE, tool.name) or "\\" in tool.name or not tool.name.isprintable():
                    raise UnwritableError("a model cannot write this name in a call")
            with _blaming(fields.parameters.format(index)):
                schema = tool.parameters or _NO_ARGUMENTS
                if tool.strict or choice.mode == "required":
                    arguments[tool.name] = values.arguments(read_shape(schema, rules.effort, _OBJECT))
                else:
                    arguments[tool.name] = values.any_arguments(schema)
        return rules.add(either(self._row(way, arguments, choice) for way in self._wording.calls))

    def _banned_in_values(self, layout: CallFormat) -> tuple[str, ...]:
        """In a string with escapes the parser heeds only the end of the turn. A bare one may hold no marker at all."""
        if not (layout.tags or layout.quote):
            return self._ends
        closers = (layout.tags.after_value, *layout.closers) if layout.tags else (layout.quote,)
        # If such a closer is doubled, as `~~` is, its first half at the end of a value would start it too early.
        plain = [text[0] if len(set(text)) == 1 else text for text in closers if not TAG.search(text)]
        return tuple(dict.fromkeys((*self._markers, *plain)))

    def _row(self, way: CallWording, arguments: dict[str, str], choice: ToolChoice) -> str:
        rules = self._rules
        tags = self._form.calls and self._form.calls.tags
        head = rules.marker if tags and not tags.before_key else self._closing  # A bare key must not run into the name.
        calls = (
            sequence(head(way.head.replace(NAME, name)), body, rules.marker(way.tail.replace(NAME, name)))
            for name, body in arguments.items()
        )
        call = rules.add(either(calls))
        more = (
            repeat(sequence(rules.marker(way.between), call)) if choice.parallel and way.between is not None else EMPTY
        )
        return sequence(self._loose(way.opener), call, more, self._closing(way.closer))
