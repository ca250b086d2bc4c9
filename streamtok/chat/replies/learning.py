"""Learns the format of replies by comparing what a chat template writes for several messages.

A message is rendered as `header, opener, part, gap, part, ..., tail`. The *header* is what all of them share with the
generation prompt. The openers and the gaps give the markers, and the tail gives the closers and the end of the turn.
Nothing here knows a model by name, and a format for calls is kept only if it reads the template's own calls back.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamtok.chat.replies import probes
from streamtok.chat.replies.deltas import ReplyDelta, to_message
from streamtok.chat.replies.format import CallFormat, Padding, ReplyFormat
from streamtok.chat.replies.grammar import Grammar
from streamtok.chat.replies.headers import with_free_headers
from streamtok.chat.replies.layouts import Layout, UnknownLayoutError, common_end, learn_layout, wrapper_of
from streamtok.chat.replies.markup import Ending, MarkupReader
from streamtok.chat.replies.probes import FIRST_CALL, SECOND_CALL, TEXT, THOUGHT, Prober
from streamtok.chat.replies.schemas import Toolbox
from streamtok.chat.replies.symbols import TAG, TOKEN, Symbols, leading_space, trailing_space, units
from streamtok.chat.replies.turns import Turn, find_turn, reasoning_markers
from streamtok.chat.template.sandbox import Template
from streamtok.spec import AddedToken

_AWKWARD = "Qz <qz> &\nqz"


def learn_format(
    template: Template, special_tokens: Mapping[str, str], added_tokens: Sequence[AddedToken]
) -> ReplyFormat:
    """The format of the replies that a template writes. What cannot be learned is left empty."""
    return _Learner(template, special_tokens, Symbols(added_tokens)).learn()


class _Learner:
    def __init__(self, template: Template, special_tokens: Mapping[str, str], symbols: Symbols) -> None:
        self.symbols, self.prober = symbols, Prober(template, special_tokens, symbols)
        self.template_text = symbols.mark(template.text)
        self.eos = symbols.mark(special_tokens.get("eos_token", ""))
        self.turn: Turn = find_turn(self.prober)
        self.joints: list[str] = []
        self.inner = ""  # all that was seen before some part of a reply, and so does not end it
        self.ends: list[str] = []

    def learn(self) -> ReplyFormat:
        form = self.with_content(self.with_reasoning(ReplyFormat(self.symbols)))
        if self.prober.writes_calls:
            try:
                form = self.with_calls(form)
            except UnknownLayoutError as error:
                form = replace(form, no_calls=f"the template writes calls in an unknown way: {error}")
        elif self.prober.instructions():
            form = replace(form, no_calls="the template offers tools, but writes no calls")
        form = with_free_headers(self.with_ends(form))
        if form.calls and not self.reads_back(form):
            return replace(form, calls=None, no_calls="the template's own calls do not parse back")
        return form

    def after_header(self, written: str | None) -> str:
        return self.turn.without_header(written or "")

    def add_joints(self, gap: str) -> None:
        """Plain text before the first tag stays with that tag, since alone it could be the start of content."""
        found = units(gap)
        if len(found) > 1 and not TAG.match(found[0]):
            found[:2] = [gap.strip()[: gap.strip().index(found[1], len(found[0])) + len(found[1])]]
        self.joints += [unit for unit in found if TAG.search(unit) and unit not in self.joints]
        self.inner += gap

    def without_joints(self, gap: str, form: ReplyFormat) -> str:
        known = sorted((*self.joints, *form.reasoning_openers, *form.reasoning_closers), key=len, reverse=True)
        while joint := next((joint for joint in known if joint and gap.lstrip().startswith(joint)), None):
            gap = gap.lstrip().removeprefix(joint)
        return gap.strip()

    def with_reasoning(self, form: ReplyFormat) -> ReplyFormat:
        self.turn, opener, closer = reasoning_markers(self.prober, self.turn, self.template_text, self.symbols)
        if not closer.strip():
            return form
        self.inner += opener + closer
        return replace(
            form,
            reasoning_openers=(opener.strip(),) if opener.strip() else (),
            reasoning_closers=(closer.strip(),),
            reasoning_padding=Padding(trailing_space(opener), (leading_space(closer),)),
            content_padding=Padding(trailing_space(closer)),
        )

    def with_content(self, form: ReplyFormat) -> ReplyFormat:
        written = self.after_header(self.prober.reply(TEXT, thinking=False))
        opener = written.partition(TEXT)[0] if TEXT in written else ""
        own_opener = self.without_joints(opener, form)
        first_words = opener.lstrip() if opener.strip() and not TAG.search(opener) else ""
        self.add_joints(own_opener)
        padding = max(trailing_space(opener) if opener.strip() else "", form.content_padding.before, key=len)
        if gap := _between(self.prober.reply(TEXT, THOUGHT), THOUGHT, TEXT):
            self.add_joints(gap.rstrip().removesuffix(own_opener))
            padding = trailing_space(gap)
        first_padding = self.turn.space + ("" if opener.strip() else opener)
        return replace(form, first_padding=first_padding, first_words=first_words, content_padding=Padding(padding))

    def with_calls(self, form: ReplyFormat) -> ReplyFormat:
        prober = self.prober
        written = self.after_header(prober.reply(calls=[FIRST_CALL], thinking=False))
        layout = learn_layout(written)
        before, tail = layout.split(written, FIRST_CALL)
        self.inner += before
        content_tail = (prober.reply(TEXT) or "").partition(TEXT)[2]
        closers = [unit for unit in units(content_tail) if unit in units(before) or unit + " " in before]
        self.joints += [unit for unit in closers if TAG.match(unit)]
        opener = self.without_joints(before, form)
        openers = [opener]
        for word, written in (
            (THOUGHT, prober.reply("", THOUGHT, [FIRST_CALL])),
            (TEXT, prober.reply(TEXT, "", [FIRST_CALL])),
        ):
            if not written or not 0 <= written.find(word) < written.find(probes.FIRST_STRING):
                continue
            lead, _, rest = self.after_header(written).partition(word)
            gap = layout.split(rest, FIRST_CALL)[0]
            if word == THOUGHT:
                self.inner += gap
            elif any(end in gap for end in self.text_ends()):
                continue
            else:
                self.add_joints(self.without_joints(lead, form))
            if gap.rstrip().endswith(opener) and TAG.search(rest := gap.rstrip().removesuffix(opener)):
                self.add_joints(rest)
            elif (other := self.without_joints(gap, form)) not in openers:
                openers.append(other)
            if word == TEXT:
                start = gap.strip() or "{"
                padding = form.content_padding._replace(after=(leading_space(gap),))
                form = replace(form, content_padding=padding, after_content=(units(start)[0],))
        follower, between = self.follower(layout, opener)
        closers = units(between) + units(self.turn_tail(tail, layout, form))
        calls = replace(
            layout.calls, openers=tuple(openers), followers=(follower,), closers=tuple(dict.fromkeys(closers))
        )
        return replace(form, calls=self.with_wrapper(self.with_spare_tokens(calls)))

    def follower(self, layout: Layout, opener: str) -> tuple[str, str]:
        """The opener of a second call, and what closes the first before it."""
        written = self.prober.reply(calls=[FIRST_CALL, SECOND_CALL], thinking=False) or ""
        if SECOND_CALL.name not in written:
            return opener, ""
        between = layout.split(written, FIRST_CALL, SECOND_CALL)[1]
        self.inner += between
        follower = common_end(opener, between.rstrip())
        return follower.strip(), between.rstrip().removesuffix(follower).strip().removesuffix(",")

    def turn_tail(self, tail: str, layout: Layout, form: ReplyFormat) -> str:
        """What closes the last call. The marker that ends the turn after it is noted."""
        text_ends = self.text_ends()
        earlier = self.prober.earlier_reply(calls=[FIRST_CALL])
        longer = layout.split(earlier, FIRST_CALL)[1] if earlier and probes.FIRST_STRING in earlier else ""
        for text in (tail, longer):
            found = [at for end in (*text_ends, self.eos) if end and (at := text.find(end)) >= 0]
            if found and (text is tail or text[: min(found)].strip() == tail.strip()):
                return text[: min(found)]
        outer = [tag for tag in TAG.finditer(tail) if tag[0] not in self.inner]
        next_turn = [tag for tag in outer if tag[0] in self.turn.header]
        if end := next_turn[0] if next_turn else outer[-1] if outer and TOKEN.search(outer[-1][0]) else None:
            self.ends.append(end[0])
            return tail[: end.start()]
        following = TAG.match(longer.removeprefix(tail.rstrip()).lstrip()) if longer.startswith(tail.rstrip()) else None
        if following and following[0] not in self.inner and TOKEN.match(following[0]):
            self.ends.append(following[0])
        return tail

    def text_ends(self) -> list[str]:
        """The marker that ends a turn of content, in a list of at most one."""
        tails = [
            (written or "").partition(TEXT)[2] for written in (self.prober.reply(TEXT), self.prober.earlier_reply(TEXT))
        ]
        for tail in tails:
            outer = [tag for tag in TAG.findall(tail) if tag not in self.inner or tag == self.eos]
            shared = [tag for tag in outer if tag in self.turn.header or tag == self.eos]
            words = tail.split()[:1]
            if words and not TAG.match(words[0]) and words[0] in self.turn.header and not words[0].isalnum():
                return words
            if shared or outer:
                return shared[:1] or [TAG.findall(tail)[-1] if tail is tails[0] else outer[0]]
        words = tails[1].rstrip()
        return [words] if words.startswith("\n") and not TAG.search(words) else []

    def with_ends(self, form: ReplyFormat) -> ReplyFormat:
        ends = self.text_ends()
        tail = (self.prober.reply(TEXT) or "").partition(TEXT)[2]
        closing = tail.partition(ends[0])[0] if ends else tail
        self.add_joints(closing)
        if form.calls:
            # With this variable, Llama's templates end a call with a token of its own.
            variant = self.prober.reply(calls=[FIRST_CALL], builtin_tools=[]) or ""
            ends += [
                tag for tag in TAG.findall(variant)[-1:] if tag not in (self.prober.reply(calls=[FIRST_CALL]) or "")
            ]
        after = (*form.content_padding.after, leading_space(closing) if tail.strip() or ends else "")
        closers = (*form.after_content, *filter(TAG.match, units(closing)[:1]))
        form = replace(
            form,
            ends=tuple(dict.fromkeys(ends + self.ends)),
            joints=tuple(self.joints),
            after_content=tuple(dict.fromkeys(closers)),
            content_padding=form.content_padding._replace(after=tuple(filter(None, dict.fromkeys(after)))),
        )
        between_turns = self.turn.header + (self.prober.earlier_reply(TEXT) or "").partition(TEXT)[2].removeprefix(
            closing
        )
        return replace(form, anchors=self.turn.anchors(self.prober, form), turn_markup=between_turns)

    def with_spare_tokens(self, calls: CallFormat) -> CallFormat:
        """Where calls have no marker, a model may put a token before them that its template writes only at times."""
        if any(map(TAG.search, calls.openers)):
            return calls
        seen = self.turn.header + self.inner + (self.prober.prompt(after_call=True) or "")
        named = list(set(TOKEN.findall(self.template_text)) - set(seen))
        spare = sorted(token for token in named if re.search("python|tool|call", self.symbols.spell(token)))
        return replace(calls, openers=(*calls.openers, *(token + calls.openers[0] for token in spare)))

    def with_wrapper(self, calls: CallFormat) -> CallFormat:
        if calls.tags is None:
            return calls
        written = self.prober.reply(calls=[FIRST_CALL._replace(arguments={probes.KEYS[0]: _AWKWARD})])
        wrapper = wrapper_of(written or "", _AWKWARD, calls.tags)
        wrapper = wrapper and (self.symbols.spell(wrapper[0]), self.symbols.spell(wrapper[1]))
        return replace(calls, tags=calls.tags._replace(wrapper=wrapper))

    def reads_back(self, form: ReplyFormat) -> bool:
        grammar = Grammar(form)
        for call in (FIRST_CALL, probes.NESTED_CALL):
            written = self.after_header(self.prober.reply(calls=[call], thinking=False))
            reader = MarkupReader(grammar, Toolbox(probes.TOOLS), None)
            for _ in reader.replay(min((written.partition(end)[0] for end in form.ends), key=len, default=written)):
                pass
            reader.read("", Ending.TURN)
            found = to_message(ReplyDelta([], tool_call=delta) for delta in reader.deltas).get("tool_calls", [])
            if [(f["function"]["name"], json.loads(f["function"]["arguments"])) for f in found] != [call[::2]]:
                return False
        return True


def _between(written: str | None, first: str, second: str) -> str:
    after = (written or "").partition(first)[2]
    return after.partition(second)[0] if second in after else ""
