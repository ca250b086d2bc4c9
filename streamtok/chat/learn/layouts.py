"""Learns how a template lays out a call, from the text that it wrote for the calls of `samples`."""

import re
from typing import NamedTuple

from streamtok.chat.learn.samples import (
    FIRST_CALL,
    FIRST_STRING,
    KEYS,
    LAST_STRING,
    LIST_KEY,
    NUMBER_VALUE,
    SECOND_CALL,
    SampleCall,
    Sampler,
)
from streamtok.chat.parse._notation import Notation
from streamtok.chat.parse.schemas import UNKNOWN
from streamtok.chat.reply_format import CallFormat, Envelope, Padding, Tags
from streamtok.chat.symbols import (
    ID,
    KEY,
    NAME,
    NUMBER,
    TAG,
    TOKEN,
    TYPE,
    Symbols,
    common_start,
    leading_space,
    trailing_space,
    units,
)

_KEY_OF = r"""["']([^"']+)["']\s*:\s*"""
_EXAMPLE = re.compile(
    rf"""(?P<opener>(?:{TAG.pattern})\s*\[?|\b\w+\[)\s*\{{+"name":[^\n]*"(?P<arguments>arguments|parameters)":[^\n]*\}}"""
    rf"""(?:, \.\.\.)?(?P<closers>\]?\s*(?:{TAG.pattern})?)"""
)
_LIKE_MARKUP = "Qz <qz> &\nqz"
_TAG_END = re.compile(f".*(?:[>\\]]|{TOKEN.pattern})", re.DOTALL)


class UnknownLayoutError(Exception):
    """The template's calls are of no kind that can be read."""


class Layout(NamedTuple):
    """How the *body* of a call is written: its envelope if it has one, and otherwise its arguments."""

    calls: CallFormat  # without the markers around the body

    def split(self, written: str, *calls: SampleCall) -> list[str]:
        """The text before, between and after the bodies of these calls, with slots."""
        around, done = [], 0
        for call in calls:
            start, end = self._span(written, done, call)
            around.append(written[done:start])
            done = end
        return [with_slots(text) for text in (*around, written[done:])]

    def _span(self, written: str, after: int, call: SampleCall) -> tuple[int, int]:
        key = _find(written, KEYS[0], after)
        if tags := self.calls.tags:
            last = _find(written, LAST_STRING, key)
            closer = tags.after_value.replace(KEY, list(call.arguments)[-1])
            end = _find(written, closer, last) + len(closer)
            return written.rfind(tags.before_key, after, key), end
        start = written.rfind("(" if self.calls.notation == "python" else "{", after, key)
        if self.calls.envelope:
            start = written.rfind("{", after, start)
        reader = Notation({}, self.calls, UNKNOWN)
        reader.feed(written[max(start, 0) :])
        if start < 0 or reader.rest is None or reader.broken:
            raise UnknownLayoutError("the template writes arguments in an unknown notation")
        return start, len(written) - len(reader.rest)


def learn_layout(written: str, sampler: Sampler, symbols: Symbols) -> Layout:
    """The layout of `FIRST_CALL` in this text."""
    key = _find(written, KEYS[0])
    head, middle = written[:key], written[key + len(KEYS[0]) : _find(written, FIRST_STRING, key)]
    if (keyword := re.fullmatch(r"""\s*=\s*(["']?)""", middle)) and head.rstrip().endswith("("):
        no_commas = "," not in written[key : _find(written, KEYS[1], key)]
        return Layout(CallFormat((), (), (), "python", bare_strings=not keyword[1], no_commas=no_commas))
    opener = re.search(r"""\{\s*["']?\Z""", head)
    if opener and (member := re.fullmatch(r"""["']?\s*:\s*(\S+)""", middle)):
        quote = "" if member[1] in ('"', "'") else member[1]
        return Layout(CallFormat((), (), (), "json", _envelope(written, opener.start()), quote=quote))
    tags = _tags(written, key)
    if KEY in tags.after_value:
        return Layout(CallFormat((), (), (), "tags", tags=tags._replace(item=_item(sampler, tags))))
    return Layout(CallFormat((), (), (), "tags", tags=tags._replace(wrapper=_wrapper(sampler, tags, symbols))))


def with_slots(text: str) -> str:
    """The text with a slot for each name, id and number of a call."""
    for call in (FIRST_CALL, SECOND_CALL):
        text = text.replace(call.name, NAME).replace(call.id, ID)
    return re.sub(r"(?<![\w.])[0-9](?![\w.])", NUMBER, text)


def common_end(first: str, second: str) -> str:
    """The longest text with which both end, less the part of a tag at its start."""
    start = len(second) - len(common_start(first[::-1], second[::-1]))
    return second[max([start, *(tag.end() for tag in TAG.finditer(second) if tag.start() < start)]) :]


def instructed_format(sampler: Sampler, first_tokens: list[str], last_tokens: list[str]) -> CallFormat | None:
    """The format under a template that writes no calls, or None if it has no tools either.

    That is the format of an example in its instructions, or else a list after the vocabulary's token for calls.
    """
    instructions = sampler.instructions()
    if (calls := example_format(instructions)) or (sampler.takes_tools and not instructions):
        return calls
    if first_tokens and not sampler.failure:
        return CallFormat(tuple(f"{token}[" for token in first_tokens), ("",), ("]", *last_tokens), "json", Envelope())
    cause = f"fails for tools: {sampler.failure}" if sampler.failure else "offers tools, but shows no call"
    raise UnknownLayoutError(f"the template {cause}")


def example_format(instructions: str) -> CallFormat | None:
    """The format of the first example of a call in JSON that the instructions give."""
    examples = (found for found in _EXAMPLE.finditer(instructions) if FIRST_CALL.name not in found[0])
    if (example := next(examples, None)) is None:  # The list of tools may look like one.
        return None
    opener, closers = example["opener"].strip(), tuple(units(example["closers"]))
    follower = "" if opener.endswith("[") else opener
    return CallFormat((opener,), (follower,), closers, "json", Envelope("name", example["arguments"]))


def _wrapper(sampler: Sampler, tags: Tags, symbols: Symbols) -> tuple[str, str] | None:
    """What stands between the markers and a string, where the template protects one that looks like markup."""
    written = sampler.reply(calls=[FIRST_CALL._replace(arguments={KEYS[0]: _LIKE_MARKUP})])
    before, found, after = written.partition(_LIKE_MARKUP)
    _, is_plain, opener = before.rpartition(KEYS[0] + tags.before_value)
    wrapper = symbols.spell(opener.strip()), symbols.spell(after.partition(tags.after_value)[0].strip())
    return wrapper if found and is_plain and all(wrapper) and not tags.quoted else None


def _item(sampler: Sampler, tags: Tags) -> str | None:
    """The key of the tags around a list's items, where the template writes lists in that way."""
    written = sampler.reply(calls=[FIRST_CALL._replace(arguments={LIST_KEY: [NUMBER_VALUE]})])
    before_key, before_value = re.escape(tags.before_key), re.escape(tags.before_value)
    item = re.search(rf"{LIST_KEY}{before_value}\s*{before_key}(\w+){before_value}\s*{NUMBER_VALUE}", written)
    return item[1] if item else None


def _find(text: str, part: str, start: int = 0) -> int:
    if (at := text.find(part, start)) < 0:
        raise UnknownLayoutError("the template leaves out a part of a call")
    return at


def _envelope(written: str, arguments_start: int) -> Envelope | None:
    head = written[:arguments_start]
    own_key = re.search(_KEY_OF + r"\Z", head)
    if own_key is None or "{" not in head:
        return None
    if own_key[1] == FIRST_CALL.name:
        return Envelope(None, None)
    own_text = TAG.split(written[head.rfind("{") :])[0]
    members = dict(re.findall(_KEY_OF + r"""["']?([^"',{}]*)""", own_text))
    name, call_id = (next((key for key in members if members[key] == part), None) for part in FIRST_CALL[:2])
    others = tuple(key for key in members if key not in (name, call_id, own_key[1], *KEYS))
    return Envelope(name, own_key[1], call_id, others)


def _tags(written: str, start: int) -> Tags:
    """Compare what stands around a string with what stands around a number, and the last argument with the others."""
    between = []
    for word in (KEYS[0], FIRST_STRING, KEYS[1], str(NUMBER_VALUE), KEYS[2], LAST_STRING):
        at = _find(written, word, start)
        between.append(written[start:at])
        start = at + len(word)
    _, before_string, _, before_number, after_number, _ = between
    is_quoted = before_string == before_number + '"'
    after_number, tail = after_number.replace(KEYS[1], KEY), written[start + is_quoted :].replace(KEYS[2], KEY, 1)
    shared = common_start(after_number, tail)
    # Where one token stands before every tag, the closer ends where that token comes again.
    again = shared.find(shared[0], 1) if TOKEN.match(shared) else -1
    closer = _TAG_END.match(shared[:again] if again > 0 else shared)
    if closer is None:
        raise UnknownLayoutError("the template puts no marker after a value")
    before_value, string_type = before_number, None
    if before_string != before_number and not is_quoted:
        string_words, number_words = (re.split(r"(\w+)", text) for text in (before_string, before_number))
        differing = [at for at, pair in enumerate(zip(string_words, number_words, strict=False)) if len(set(pair)) > 1]
        if len(differing) != 1 or len(string_words) != len(number_words):
            raise UnknownLayoutError("the template gives strings and numbers unlike markers")
        string_type, number_words[differing[0]] = string_words[differing[0]], TYPE
        before_value = "".join(number_words)
    padding = Padding(trailing_space(before_value), (leading_space(closer[0]),))
    before_key = after_number[closer.end() :].strip()
    return Tags(before_key, before_value.rstrip(), closer[0].strip(), padding, string_type, quoted=is_quoted)
