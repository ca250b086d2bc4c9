"""Learns the format of replies by comparing what a chat template writes for several messages.

A message is rendered as `header, opener, part, gap, part, ..., tail`. The *header* is what all of them share with the
generation prompt. The openers and the gaps give the markers, and the tail gives the closers and the end of the turn.
Nothing here knows a model by name, and a format for calls is kept only if it reads the template's own calls back.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamtok.chat.learn import samples
from streamtok.chat.learn.declared import read_declared
from streamtok.chat.learn.endings import Endings
from streamtok.chat.learn.headers import with_free_headers
from streamtok.chat.learn.layouts import (
    Layout,
    UnknownLayoutError,
    common_end,
    example_format,
    instructed_format,
    learn_layout,
)
from streamtok.chat.learn.prober import Prober
from streamtok.chat.learn.samples import FIRST_CALL, FIRST_STRING, SECOND_CALL, TEXT, THOUGHT, Sampler
from streamtok.chat.learn.turns import find_turn, reasoning_markers
from streamtok.chat.options import CHATML
from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.markup import MarkupReader
from streamtok.chat.parse.syntax import Syntax
from streamtok.chat.parse.toolbox import Toolbox
from streamtok.chat.reply_format import CallFormat, Padding, ReplyFormat
from streamtok.chat.symbols import NAME, TAG, TOKEN, Symbols, leading_space, trailing_space, units
from streamtok.spec import AddedToken

_MAX_MARKER_CHARS = 4096
_CALL_TOKEN = re.compile(r"\W*(python.(tag|start|(?P<end>end))|(tool|function).calls?)\W*", re.IGNORECASE)


def learn_reply_format(
    prober: Prober, added_tokens: Sequence[AddedToken], eos_token: str = "", response_template: str | None = None
) -> ReplyFormat:
    """The format of the replies that a template writes, and over it what a response template declares.

    What cannot be learned is left empty. Only a response template that cannot be read raises an error.
    """
    symbols, source = Symbols(added_tokens), prober.template.text
    if source:
        form = _learn(Sampler(prober, symbols), symbols, source, eos_token)
    else:
        form = ReplyFormat(symbols, no_calls="the response_template describes none")
    if source == CHATML:
        form = replace(form, no_calls="this tokenizer has no chat template")
    return form if response_template is None else read_declared(response_template, form)


def _learn(sampler: Sampler, symbols: Symbols, source: str, eos_token: str) -> ReplyFormat:
    learner = _Learner(sampler, symbols, eos_token)
    learner.learn_reasoning(source)
    learner.learn_content()
    try:
        learner.learn_calls()
    except UnknownLayoutError as error:
        learner.note(no_calls=str(error))
    learner.learn_ends()
    form = with_free_headers(learner.form)
    if sum(map(len, (*form.markers(), *form.ends, *form.anchors))) > _MAX_MARKER_CHARS:
        return ReplyFormat(form.symbols, no_calls=f"the template's markers have over {_MAX_MARKER_CHARS:,} characters")
    if form.calls and learner.sampler.writes_calls and not learner.reads_back(form):
        return replace(form, calls=None, no_calls="the template's own calls do not parse back")
    return form


class _Learner:
    """Fills in `form`. Each step builds on the markers that the earlier ones have found."""

    def __init__(self, sampler: Sampler, symbols: Symbols, eos_token: str) -> None:
        self.form = ReplyFormat(symbols)
        self.symbols, self.sampler, self.turn, self.eos = symbols, sampler, find_turn(sampler), symbols.fold(eos_token)
        self.within = ""  # all that was seen before some part of a reply

    def note(self, **fields: Any) -> None:
        self.form = replace(self.form, **fields)

    def extend(self, field: str, *markers: str) -> None:
        self.note(**{field: tuple(dict.fromkeys((*getattr(self.form, field), *markers)))})

    def learn_reasoning(self, template_text: str) -> None:
        self.turn, opener, closer = reasoning_markers(self.sampler, self.turn, template_text, self.symbols)
        if closer:
            self.within += opener + closer
            self.note(
                reasoning_openers=(opener.strip(),) if opener.strip() else (),
                reasoning_closers=(closer.strip(),),
                reasoning_padding=Padding(trailing_space(opener), (leading_space(closer),)),
                content_padding=Padding(trailing_space(closer)),
            )

    def learn_content(self) -> None:
        opener, found, _ = self.turn.without_header(self.sampler.reply(TEXT, thinking=False)).partition(TEXT)
        opener = opener if found else ""
        own_opener = self._without_joints(opener)
        self._add_joints(own_opener)
        padding = max(trailing_space(opener) if opener.strip() else "", self.form.content_padding.before, key=len)
        gap, found, _ = self.sampler.reply(TEXT, THOUGHT).partition(THOUGHT)[2].partition(TEXT)
        if found:
            self._add_joints(gap.rstrip().removesuffix(own_opener))
            padding = trailing_space(gap)
        self.note(
            first_padding=self.turn.space + ("" if opener.strip() else opener),
            first_words="" if TAG.search(opener) else opener.lstrip(),
            content_padding=Padding(padding),
        )

    def learn_calls(self) -> None:
        sampler = self.sampler
        if not sampler.writes_calls:
            self.note(calls=instructed_format(sampler, *self._call_tokens()))
            self.extend("after_content", *(self.form.calls.openers if self.form.calls else ()))
            return
        written = self.turn.without_header(sampler.reply(calls=[FIRST_CALL], thinking=False))
        layout = learn_layout(written, sampler, self.symbols)
        before, tail = layout.split(written, FIRST_CALL)
        self.within += before
        # A template may write an empty content part first, with its closers.
        self.extend("joints", *(unit for unit in units(self._text_tail()) if TAG.match(unit) and unit in units(before)))
        opener = self._without_joints(before)
        if NAME not in opener and not layout.calls.envelope:
            raise UnknownLayoutError("the template does not write a call's name before its arguments")
        openers = [opener, *self._opener_after(THOUGHT, layout, opener), *self._opener_after(TEXT, layout, opener)]
        follower, between, last_tail = self._follower(layout, opener)
        earlier = sampler.earlier(calls=[FIRST_CALL])
        if self.eos and self.eos in opener:
            # This EOS token also stands before a call, so it cannot end a turn by itself.
            self.eos = ""
        closing, ends = self._endings().after_calls(tail, earlier and layout.split(earlier, FIRST_CALL)[1])
        # A template may close the row of calls only where it has several.
        longer = self._endings().after_calls(last_tail, "")[0]
        closing = longer if longer.startswith(closing.rstrip()) else closing
        closers = tuple(dict.fromkeys(_closers(between, layout.calls) + _closers(closing, layout.calls)))
        if follower[:1] in closers and TOKEN.match(follower, 1):  # That token ends the call before.
            follower = follower[1:]
        if not any(map(TAG.search, openers)):
            # Where the template marks no call, its model may yet put the vocabulary's tokens for calls around it.
            first_tokens, last_tokens = self._call_tokens()
            openers, closers = openers + [token + opener for token in first_tokens], (*closers, *last_tokens)
        calls = replace(layout.calls, openers=tuple(dict.fromkeys(openers)), followers=(follower,), closers=closers)
        self.note(calls=calls, ends=tuple(ends))
        if calls.envelope and not TAG.search(opener):
            self._add_instructed(calls)

    def learn_ends(self) -> None:
        ends, tail = self._endings().after_text(), self._text_tail()
        closing = tail.partition(ends[0])[0] if ends else tail
        self._add_joints(closing)
        self.extend("after_content", *filter(TAG.match, units(closing)[:1]))
        if closing.strip():
            self._pad_content(leading_space(closing))
        elif ends:
            self.note(last_padding=Padding(after=(closing,)))
        next_turn = self.sampler.earlier(TEXT).partition(TEXT)[2].removeprefix(closing)
        self.note(ends=tuple(dict.fromkeys((*ends, *self.form.ends))), turn_markup=self.turn.header + next_turn)
        if not self.form.ends and self.form.calls and TAG.search(tail):
            # The marker after content also leads to a call, so only the header of another's message ends the turn.
            after_call = self.sampler.earlier(calls=[FIRST_CALL]).rpartition(tail.strip())
            headers = closing + next_turn, "".join(after_call[1:])
            self.note(ends=tuple(dict.fromkeys(header.strip() for header in headers if header.strip() != tail.strip())))
        self.note(anchors=self.turn.anchors(self.sampler, self.form))

    def reads_back(self, form: ReplyFormat) -> bool:
        syntax = Syntax(form)
        for call in (FIRST_CALL, samples.NESTED_CALL):
            written = self.turn.without_header(self.sampler.reply(calls=[call], thinking=False))
            reader = MarkupReader(syntax, Toolbox(samples.TOOLS, None))
            reader.replay(min((written.partition(end)[0] for end in form.ends), key=len, default=written))
            reader.read("", Ending.TURN)
            names = [event.name for event in reader.events if event.name is not None]
            if names != [call.name] or not reader.events[-1].is_whole:
                return False
            if json.loads("".join(event.text for event in reader.events)) != call.arguments:
                return False
        return True

    def _call_tokens(self) -> tuple[list[str], list[str]]:
        """The tokens of the vocabulary whose names say that they open calls, and that they close them."""
        found = list(filter(None, map(_CALL_TOKEN.fullmatch, self.symbols.vocabulary)))
        closers = [name[0] for name in found if "/" in name[0] or name["end"]]
        openers = [name[0] for name in found if name[0] not in closers]
        return list(map(self.symbols.fold, openers)), list(map(self.symbols.fold, closers))

    def _add_instructed(self, calls: CallFormat) -> None:
        """A template may tell its model to mark calls in a way in which it does not write them itself."""
        told = example_format(self.sampler.instructions())
        if told and told.openers[0] not in calls.openers:
            closers = tuple(dict.fromkeys(told.closers + calls.closers))
            self.note(calls=replace(calls, openers=told.openers + calls.openers, closers=closers))
            self.extend("after_content", *told.openers)

    def _opener_after(self, word: str, layout: Layout, opener: str) -> list[str]:
        """Learn from the gap between reasoning or content and a call. Return the opener there, if it is another."""
        text, thought = (word, "") if word == TEXT else ("", word)
        lead, _, rest = self.turn.without_header(self.sampler.reply(text, thought, [FIRST_CALL])).partition(word)
        if FIRST_STRING not in rest or FIRST_CALL.name not in rest:
            return []
        gap = layout.split(rest, FIRST_CALL)[0]
        if word == THOUGHT:
            self.within += gap
        elif any(end in gap for end in self._endings().after_text()):
            return []  # The template makes two turns of such a message.
        else:
            self._add_joints(self._without_joints(lead))
            self._pad_content(leading_space(gap))
            self.extend("after_content", units(gap.strip() or "{")[0])
        if gap.rstrip().endswith(opener) and TAG.search(joints := gap.rstrip().removesuffix(opener)):
            self._add_joints(joints)
            return []
        return [self._without_joints(gap)]

    def _follower(self, layout: Layout, opener: str) -> tuple[str, str, str]:
        """The opener of a second call, what closes the first before it, and what follows the second."""
        written = self.sampler.reply(calls=[FIRST_CALL, SECOND_CALL], thinking=False)
        if SECOND_CALL.name not in written:
            return opener, "", ""
        _, between, tail = layout.split(written, FIRST_CALL, SECOND_CALL)
        between = between.rstrip()
        self.within += between
        follower = common_end(opener, between)
        return follower.strip(), between.removesuffix(follower).strip().removesuffix(","), tail

    def _endings(self) -> Endings:
        return Endings(self.sampler, self.turn.header, self.within, self.eos)

    def _text_tail(self) -> str:
        return self.sampler.reply(TEXT).partition(TEXT)[2]

    def _pad_content(self, after: str) -> None:
        padding = self.form.content_padding
        self.note(content_padding=padding._replace(after=(*padding.after, after)))

    def _add_joints(self, gap: str) -> None:
        """Note the markers in the gap between two parts of a reply.

        Plain text before the first tag stays with that tag, since alone it could be the start of content.
        """
        found = units(gap)
        if len(found) > 1 and not TAG.match(found[0]):
            found[:2] = [gap[: gap.index(found[1]) + len(found[1])].lstrip()]
        self.extend("joints", *filter(TAG.search, found))
        self.within += gap

    def _without_joints(self, gap: str) -> str:
        form = self.form
        known = sorted((*form.joints, *form.reasoning_openers, *form.reasoning_closers), key=len, reverse=True)
        while joint := next(filter(gap.lstrip().startswith, known), None):
            gap = gap.lstrip().removeprefix(joint)
        return gap.strip()


def _closers(text: str, calls: CallFormat) -> list[str]:
    """The units of the text. A token that stands before every tag of a call is a part of the tag after it."""
    found, lead = units(text), calls.tags.before_key[:1] if calls.tags else ""
    if lead in found and TOKEN.match(lead):
        return [lead + unit.strip() for unit in text.split(lead) if unit.strip()]
    return found
