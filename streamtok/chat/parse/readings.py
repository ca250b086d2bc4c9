"""Decides which markers in a call's bare values are markup, and which of them a value only quotes.

A value has no escapes, so the text alone may allow several readings. These rules rule readings out:

- A whole call within a value is quoted, and so is a whole argument.
- The call ends at its last closer that is not quoted in this way, so no closer is left over in the content.
- A key that the schema does not expect, or that is given elsewhere, does not end a value without that value's closer.
  A key that is required and is given nowhere else does.
- No value ends in what looks like its own closer, or holds one before what looks like the key of another.
- No key comes twice. The call's first key cannot be a quoted one, so if it comes again in plain text, that is quoted.

Where two readings remain, the call is broken.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.patterns import SPACE, any_of, source_of, start_of
from streamtok.chat.parse.schemas import Schema
from streamtok.chat.parse.values import TAIL_CHARS
from streamtok.chat.reply_format import CallFormat, Tags
from streamtok.chat.symbols import END, KEY, TAG, TOKEN, trailing_space

Mark = regex.Match[str]
"""A match of `TagPatterns.mark`. Its groups are `end` of a value, `key`, `close` of a call, and `open` of one."""

_LIKENESS, _STRAY_CHARS = 0.6, 8
_KEY_IN_MARKUP = regex.compile(r"[\w.-]++(?! )")
_MOST_LATER_CALLS = 4  # after so many, a closer is taken for the call's end, which keeps the time linear


class TagPatterns:
    """The patterns of one format's tags. `opener` is that of a call with tags, and `following` that of any call."""

    def __init__(self, calls: CallFormat, tags: Tags, spellings: dict[int, str], opener: str, following: str) -> None:
        self.tags, self.spellings = tags, spellings
        self.padding = "".join(tags.padding.after[:1])
        self.closer_count = min(2, len(calls.closers))
        pad, closer, key = f"(?:{regex.escape(self.padding)})?", any_of(calls.closers), _key_source(tags)
        end = f"(?P<end>{source_of(tags.after_value) or regex.escape(tags.after_value)})"
        close = f"(?P<close>(?P<closer>{closer})(?:{SPACE}(?P<closer>{closer}))*+)"
        alone = f"{close}|(?P<open>{opener})" + (f"|{key}" if tags.before_key else "")
        self.mark = regex.compile(f"{pad}(?:{end}(?:{SPACE}(?:{close}|{key}))?|{alone})")
        self.plain_mark = regex.compile(f"{pad}{end}{SPACE}(?:{close}{SPACE}(?={following}|{END})|{key})")
        self.first = regex.compile(f"{SPACE}(?:(?P<close>{closer})|{key})")
        self.next_call = regex.compile(f"{SPACE}(?:{following})")
        markers = tags.after_value, tags.before_key, *calls.closers, *calls.openers, *calls.followers
        self.starts = tuple(
            filter(None, {start_of(part) for marker in markers for part in (marker, *TAG.findall(marker))})
        )


class Reading(NamedTuple):
    """The marks at which a new value starts, and the one at which the last ends. Without that, the call is broken."""

    keys: Sequence[Mark] = ()
    end: Mark | None = None


class Arguments(NamedTuple):
    """What is known of a call when a marker in a value raises doubt. That value has the last of the `keys`."""

    schema: Schema
    keys: Sequence[str]
    is_text: bool  # that value may be a string
    has_lines: bool
    tail: str  # the last of its text


def key_of(mark: Mark, spellings: dict[int, str]) -> str:
    """The key that a mark names."""
    return mark["key"].strip().translate(spellings)


def may_add(schema: Schema, key: str, first_key: str, has_lines: bool) -> bool:
    """Whether a new key after a value's closer is markup.

    Models do make up arguments. But after several lines such a key may as well be a part of a file's text.
    """
    return schema.expects(key) or not schema.expects(first_key) or not (has_lines or schema.is_closed)


def find_reading(patterns: TagPatterns, text: str, call: Arguments, ending: Ending | None) -> Reading | None:
    """The reading of the text from the first marker that is in doubt. None if that needs more text."""
    found = _outer_marks(patterns, text, ending)
    if found is None:
        return None
    marks, end = found
    if end is None:
        # Nothing can have been cut off a call that has all the arguments there are.
        if not (ending is Ending.TURN and marks and _is_lone_end(marks[-1]) and not text[marks[-1].end() :].strip()):
            return Reading()
        *marks, end = marks
    keys = _keys(patterns, text, marks, call)
    if keys is None:
        return Reading()
    given = {*call.keys, *(key_of(mark, patterns.spellings) for mark in keys)}
    is_whole = end["close"] or (call.schema.properties and given.issuperset(call.schema.properties))
    if not is_whole or _has_damaged_marker(patterns, text, marks, [*keys, end], call, given):
        return Reading()
    return Reading(keys, end)


def _has_damaged_marker(
    patterns: TagPatterns, text: str, marks: list[Mark], markup: list[Mark], call: Arguments, given: set[str]
) -> bool:
    """Whether a marker that seems to be missing may be there after all, misspelled, and would end up in a value."""
    tags, spellings = patterns.tags, patterns.spellings
    closers = {tags.after_value.translate(spellings), TOKEN.sub("", tags.after_value)} - {""}
    lost = [mark for mark in marks if mark["key"] and key_of(mark, spellings) not in given]
    if marks and _is_lone_end(marks[-1]) and not markup[-1]["end"]:  # The last value's closer, and then stray text.
        return True
    named_closers = tuple(f"</{key}>" for key in given)
    for mark in (*markup, *lost):
        if not mark["end"]:
            before = (call.tail + text[max(0, mark.start() - TAIL_CHARS) : mark.start()]).translate(spellings).rstrip()
            if before.endswith(named_closers) or any(_is_like(before[-len(own) - 1 :], own) for own in closers):
                return True
    missing, opener = call.schema.properties.keys() - given, tags.before_key.translate(spellings)
    for mark in filter(_is_lone_end, marks if missing else ()):
        after = text[mark.end() : mark.end() + TAIL_CHARS].lstrip()
        words = (word[0] for word in _KEY_IN_MARKUP.finditer(after) if word.start() <= len(opener) + _STRAY_CHARS)
        is_key_lost = after.startswith(tuple(TAG.findall(tags.before_value)[1:]))
        if is_key_lost or _is_like(after.translate(spellings)[: len(opener)], opener) or not missing.isdisjoint(words):
            return True
    return False


def _is_like(text: str, marker: str) -> bool:
    return SequenceMatcher(None, text, marker).ratio() > _LIKENESS


def _outer_marks(patterns: TagPatterns, text: str, ending: Ending | None) -> tuple[list[Mark], Mark | None] | None:
    """The marks before the call's end that are in no quoted call, and that end."""
    marks: list[Mark] = []
    end, depth, later_calls = None, 0, 0
    for mark in patterns.mark.finditer(text):
        if mark["open"] is not None:
            depth += 1
        elif depth and mark["close"]:
            depth -= 1
            later_calls += end is not None and not depth
        elif not depth:
            is_followed = mark["close"] and patterns.next_call.match(text, mark.end())
            if mark["close"] and mark["end"]:
                if end and end["end"] and (later_calls or not text[end.end() : mark.start()].strip()):
                    return [], None
                end, later_calls = mark, 0
                if is_followed:
                    return marks, end
            elif end is None and (is_followed or len(mark.captures("closer")) >= max(1, patterns.closer_count)):
                end = mark
            marks.append(mark)
        if later_calls == _MOST_LATER_CALLS:
            break
    else:
        if ending is None:
            return None
    if end is None:
        return ([] if depth else marks), None
    at = marks.index(end)
    is_left_over = patterns.tags.before_key and any(mark["end"] for mark in marks[at + 1 :])
    return ([], None) if is_left_over else (marks[:at], end)


def _keys(patterns: TagPatterns, text: str, marks: list[Mark], call: Arguments) -> list[Mark] | None:
    """The marks that start a value, or None if there are two readings."""

    def name(mark: Mark) -> str:
        return key_of(mark, patterns.spellings)

    keyed = [mark for mark in marks if mark["key"]]
    outer = _outside_whole_arguments(marks)
    if outer is not None:
        given = {*call.keys, *map(name, outer)}
        if any(mark["end"] and name(mark) in call.schema.properties and name(mark) not in given for mark in keyed):
            return None
    has_lone_end = any(mark["end"] and not mark["key"] for mark in marks)
    return _without_quoted_keys(patterns, text, keyed if outer is None else outer, call, name, has_lone_end)


def _outside_whole_arguments(marks: list[Mark]) -> list[Mark] | None:
    """If each key that follows no closer has a closer of its own: the keys that are not within such a pair."""
    outer, depth = [], 0
    for mark in marks:
        if mark["end"] and mark["key"]:
            outer += [] if depth else [mark]
        elif mark["end"] or mark["key"]:
            depth += 1 if mark["key"] else -1
        if depth < 0:
            return None
    return None if depth else outer


def _without_quoted_keys(
    patterns: TagPatterns,
    text: str,
    marks: list[Mark],
    call: Arguments,
    name: Callable[[Mark], str],
    has_lone_end: bool,
) -> list[Mark] | None:
    schema, first, is_text, has_lines = call.schema, call.keys[0], call.is_text, call.has_lines
    given, after_closers = set(call.keys), {name(mark) for mark in marks if mark["end"]}
    keys: list[Mark] = []
    for mark in marks:
        key = name(mark)
        if not mark["end"]:
            is_inline = is_text and not mark[0].startswith(patterns.padding)
            if key in given or key in after_closers or not schema.expects(key) or is_inline:
                has_lines = True
                continue
            if is_text and (has_lone_end or not schema.requires(key)):
                return None
        elif key in given and not patterns.tags.merges:
            if key == first and len(given) > 1 and is_text and not TOKEN.search(mark[0]):
                has_lines = True
                continue
            return None
        else:
            start = keys[-1].end() if keys else 0
            has_lines |= "\n" in text[start : mark.start()].removeprefix(patterns.tags.padding.before if keys else "")
            if not may_add(schema, key, first, is_text and has_lines):
                return None
        given.add(key)
        keys.append(mark)
        is_text, has_lines = schema.member(key).takes("string"), False
    return keys


def _is_lone_end(mark: Mark) -> bool:
    return bool(mark["end"]) and not mark["key"] and not mark["close"]


def _key_source(tags: Tags) -> str:
    """Where one tag ends the key and another starts the value, models leave out the second."""
    found = list(TAG.finditer(tags.before_value))
    if len(found) < 2 or found[0].start() or (last := found[-1]).end() < len(tags.before_value):
        return source_of(tags.before_key + KEY + tags.before_value)
    key = source_of(tags.before_key + KEY + tags.before_value[: last.start()])
    gap = regex.escape(trailing_space(tags.before_value[: last.start()]))
    return f"{key}(?:{SPACE}{source_of(last[0])}|(?={SPACE}(?!{TOKEN.pattern})[^<])(?:{gap})?+)"
