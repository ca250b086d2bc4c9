"""Learns the wording of replies, by cutting the made-up data out of what the template writes."""

import copy
import re
from dataclasses import replace

import regex

from streamtok.chat.learn.layouts import with_slots
from streamtok.chat.learn.prober import Prober
from streamtok.chat.learn.samples import (
    FIRST_CALL,
    FIRST_STRING,
    KEYS,
    SECOND_CALL,
    TEXT,
    THOUGHT,
    SampleCall,
    Sampler,
)
from streamtok.chat.learn.turns import find_turn, reasoning_markers
from streamtok.chat.parse.patterns import source_of
from streamtok.chat.reply_format import CallFormat, Envelope, ReplyFormat
from streamtok.chat.symbols import ANYTHING, ID, KEY, NAME, SLOT, TAG, TOKEN, TYPE, WORDS
from streamtok.chat.wording import LINE, CallWording, Frame, ValueWording, Wording

_FIRST, _SECOND = (call._replace(arguments={KEYS[0]: FIRST_STRING}) for call in (FIRST_CALL, SECOND_CALL))
_OF_EACH_TYPE = {
    "string": FIRST_STRING,
    "integer": 7,
    "number": 7.5,
    "boolean": True,
    "null": None,
    "array": [FIRST_STRING],
    "object": {KEYS[1]: True},
}


def learn_wording(form: ReplyFormat, prober: Prober) -> Wording:
    """The wording of a format. Where no template writes its calls, they are made from the format's markers."""
    # Folding may add symbols, and streams already read those of the format.
    wording = _Learner(replace(form, symbols=copy.deepcopy(form.symbols)), prober).learn()
    if form.calls and not wording.calls:
        wording = wording._replace(calls=tuple(_from_markers(form.calls, opener) for opener in form.calls.openers))
        if form.calls.tags and form.calls.tags.before_key:
            wording = wording._replace(values=ValueWording(separator=LINE))
    if wording.preamble is None and not any(map(str.strip, wording.answer)):
        wording = wording._replace(preamble=Frame())
    return wording


class _Learner:
    def __init__(self, form: ReplyFormat, prober: Prober) -> None:
        self._form, self._sampler = form, Sampler(prober, form.symbols)
        self._turn = reasoning_markers(self._sampler, find_turn(self._sampler), prober.template.text, form.symbols)[0]

    def learn(self) -> Wording:
        opener, _, closer = self._written(TEXT).partition(TEXT)
        answer = Frame(opener, self._until_end(closer)) if closer or opener.isspace() else Frame()
        after_thought = self._written(TEXT, THOUGHT).partition(TEXT)[0]
        resumption = None if THOUGHT in after_thought else _before(answer.opener, after_thought)
        wording = Wording(self._form.symbols, resumption or "", answer)
        lead = self._turn.without_header(self._sampler.reply(TEXT, thinking=False)).lstrip()
        wording = wording._replace(has_lone_closer=lead.startswith(self._form.reasoning_closers))
        if not self._form.calls or not self._sampler.writes_calls or not (around := self._around([_FIRST])):
            return wording
        if not any(regex.search(source_of(opener), around[0] + "{") for opener in self._form.calls.openers):
            return wording  # A response template has declared other calls.
        opener, head = _cut_before_name(with_slots(around[0]))
        tail, closer = _cut_after_name(with_slots(self._until_end(around[1])))
        between = None
        if both := self._around([_FIRST, _SECOND]):
            gap = with_slots(both[1]).removeprefix(tail)
            between = gap.removesuffix(head) if gap.endswith(head) else None
        own = CallWording(opener, head, tail, between, closer)
        wording = wording._replace(
            calls=(own,),
            takes_any_id="call_0" in self._written(calls=[_FIRST._replace(id="call_0")])
            or ID not in opener + head + tail + closer,
            values=self._values(self._form.calls),
        )
        return self._with_other_ways(self._with_neighbours(wording, own), own)

    def _with_neighbours(self, wording: Wording, own: CallWording) -> Wording:
        """Add what stands between reasoning or content and a call."""
        gaps = []
        if around := self._around([_FIRST], thought=THOUGHT):
            gaps.append(_cut_before_name(with_slots(around[0]))[0])
            wording = wording._replace(resumption=wording.resumption or _before(own.opener, gaps[0]) or "")
        if around := self._around([_FIRST], text=TEXT):
            opener, found, gap = around[0].partition(TEXT)
            if found:
                gaps.append(_cut_before_name(with_slots(gap))[0])
                wording = wording._replace(preamble=Frame(opener, _before(own.opener, gaps[-1]) or ""))
            wording = wording._replace(has_text_after_calls=TEXT in around[1])
        others = [own._replace(opener=gap) for gap in gaps if _before(own.opener, gap) is None]
        return wording._replace(calls=(own, *others))

    def _with_other_ways(self, wording: Wording, own: CallWording) -> Wording:
        """Add the openers that the parser knows of models, though their templates never write them."""
        form, openers = self._form, self._form.calls.openers if self._form.calls else ()
        if form.calls and form.calls.envelope and (turned := _name_first(own, form.calls.envelope)):
            wording = wording._replace(calls=(*wording.calls, turned))
        if not TAG.search(own.opener + own.head):
            marked = (own._replace(opener=token + own.opener) for token in filter(TOKEN.fullmatch, openers))
            return wording._replace(calls=(*wording.calls, *marked))
        if (header := form.header) and (words := re.findall(r"\w+", own.head.partition(header.channel)[2])):
            first, channel, notation, last = header.channel, words[0], "".join(words[1:]), header.message
            head = f"{NAME} {ANYTHING}{notation}{last}"
            opener = f"{first}{channel} {own.opener.strip()}"
            between = own.between and own.between.removesuffix(own.opener.strip()).rstrip() + opener
            preamble = Frame(first + channel + last, "".join(form.reasoning_closers[:1]) + wording.resumption)
            calls = *wording.calls, own._replace(opener=opener, head=head, between=between)
            return wording._replace(calls=calls, preamble=preamble)
        return wording

    def _values(self, calls: CallFormat) -> ValueWording:
        def written(arguments: dict[str, object]) -> str:
            return self._written(calls=[_FIRST._replace(arguments=arguments)])

        each = {kind: written({KEYS[0]: value}) for kind, value in _OF_EACH_TYPE.items()}
        two = written({KEYS[2]: FIRST_STRING, KEYS[0]: FIRST_STRING})
        values = ValueWording(
            has_python_words="True" in each["boolean"] + each["object"] or "None" in each["null"],
            has_single_quotes=f"'{FIRST_STRING}'" in each["string"] + each["array"],
            has_plain_lines=not calls.tags and f"{TEXT}\n{TEXT}" in written({KEYS[0]: f"{TEXT}\n{TEXT}"}),
            sorts_keys=two.find(KEYS[0]) < two.find(KEYS[2]),
        )
        if not (tags := calls.tags):
            return values
        typed = re.compile(re.escape(KEYS[0] + tags.before_value).replace(TYPE, r"(\w+)"))
        types = [(kind, found[1]) for kind in each if typed.groups and (found := typed.search(each[kind]))]
        gap = two.partition(FIRST_STRING)[2].lstrip().removeprefix('"')
        for key in KEYS:
            gap = gap.removeprefix(tags.after_value.replace(KEY, key))
        separator = gap.partition(tags.before_key)[0] if tags.before_key else ""
        return values._replace(separator=separator, types=tuple(types))

    def _written(self, text: str = "", thought: str = "", calls: list[SampleCall] | None = None) -> str:
        """What the template writes for a message after its block of reasoning, which may be an empty one."""
        written = self._turn.without_header(self._sampler.reply(text, thought, calls or (), thinking=bool(thought)))
        start = min((at for word in (TEXT, KEYS[0]) if (at := written.find(word)) >= 0), default=0)
        closers = [at + len(end) for end in self._form.reasoning_closers if (at := written.find(end, 0, start)) >= 0]
        return written[min(closers, default=0) :]

    def _around(self, calls: list[SampleCall], text: str = "", thought: str = "") -> list[str]:
        """The text before, between and after the arguments of these calls; nothing unless one turn has them all."""
        layout, written, around = self._form.calls, self._written(text, thought, calls), []
        assert layout is not None
        opener, closer = "()" if layout.notation == "python" else "{}"
        if layout.tags:
            opener, closer = layout.tags.before_key, layout.tags.after_value.replace(KEY, KEYS[0])
        for _ in calls:
            before, found, after = written.partition(FIRST_STRING)
            start = before.rfind(opener, 0, before.rfind(KEYS[0]))
            if not found or start < 0 or closer not in after:
                return []
            around.append(before[:start])
            written = after.partition(closer)[2]
        is_split = any(end in text for text in around for end in self._form.ends)  # into several turns
        return [] if is_split or THOUGHT in around[0] else [*around, written]

    def _until_end(self, tail: str) -> str:
        return min((tail.partition(end)[0] for end in self._form.ends), key=len, default=tail)


def _before(opener: str, gap: str) -> str | None:
    """What the gap has before this opener, or None if it ends otherwise."""
    gap, opener = gap.rstrip(), opener.strip()
    return gap.removesuffix(opener).rstrip() if gap.endswith(opener) else None


def _cut_before_name(text: str) -> tuple[str, str]:
    before, name, after = text.partition(NAME)
    return before, name + after


def _cut_after_name(text: str) -> tuple[str, str]:
    before, name, after = text.rpartition(NAME)
    return before + name, after


def _name_first(own: CallWording, keys: Envelope) -> CallWording | None:
    """A template that prints a whole call as JSON keeps the order of its data, but models start with the name."""
    arguments, name = f'"{keys.arguments}": ', f'"{keys.name}": "'
    comma = own.tail.removesuffix(name + NAME)
    if not own.opener.endswith(arguments) or comma.strip() != ",":
        return None
    between = own.between and own.between[1:].removesuffix(arguments) + name
    return CallWording(
        own.opener.removesuffix(arguments) + name, f'{NAME}"{comma}{arguments}', "", between, own.closer[1:]
    )


def _from_markers(calls: CallFormat, opener: str) -> CallWording:
    opener = opener.replace(WORDS, "").replace(ANYTHING, "")
    is_list = opener.removesuffix(NAME).rstrip().endswith("[")
    ordered = sorted((one for one in calls.closers if is_list or one != "]"), key=lambda closer: closer != "]")
    closers = "".join(LINE * bool(TAG.match(closer)) + closer for closer in ordered)
    start = end = ""
    if keys := calls.envelope:
        call_id = f'"{keys.id}": "{ID}", ' if keys.id else ""
        start = f'{{{call_id}"{keys.name}": "{NAME}", "{keys.arguments}": ' if keys.name else f'{{"{NAME}": '
        start = LINE + start
        end = "}"
    elif calls.tags:
        start = LINE if calls.tags.before_key else "\n"  # Nothing else parts the name from a bare key.
    lead, head = _cut_before_name(opener + start)
    follower = "".join(calls.followers[:1])
    if is_list or calls.notation == "python":
        between = f"{end}, {_cut_before_name(SLOT.split(follower)[0] + start)[0]}"
    else:
        between = end + closers + ("\n" if closers[-1:].isalnum() else LINE) + lead
    return CallWording(lead, head, "", between, end + closers)
