"""Learns where an assistant's turn starts, and which markers enclose its reasoning.

The two belong together, since a generation prompt may end with the marker that opens reasoning.
"""

import re
from typing import NamedTuple

from streamtok.chat.learn.samples import FIRST_CALL, RESULT, TEXT, THOUGHT, Sampler
from streamtok.chat.reply_format import ReplyFormat
from streamtok.chat.symbols import TAG, Symbols, common_start, leading_space, trailing_space, units

_REASONING = re.compile("think|thought|reason", re.IGNORECASE)
_CLOSING = re.compile(r"^(<|\[)/|(?<![a-z])end(?![a-z])", re.IGNORECASE)
_SIDE_WORDS = {"begin", "start", "open", "end", "close"}


class Turn(NamedTuple):
    """`header` is the text from the user's last word to the reply, and `space` the white space that follows it."""

    header: str
    space: str

    def without_header(self, written: str) -> str:
        """What follows the header and its space. Templates vary the white space within it, so that is not compared."""
        return written[_shared(written, self.header) :].removeprefix(self.space)

    def before(self, position: int) -> "Turn":
        """The turn whose header ends here."""
        header = self.header[:position]
        return Turn(header.rstrip(), trailing_space(header))

    def anchors(self, sampler: Sampler, form: ReplyFormat) -> tuple[str, ...]:
        """The ends of the headers that follow a user's message and a tool's result."""
        anchors = _last_words(self.header, form)
        header = sampler.prompt(after_call=True).partition(RESULT)[2] if form.calls else ""
        if not any(anchor in header for anchor in anchors):
            for marker in (*form.reasoning_openers, *form.reasoning_closers):
                header = header.partition(marker)[0]
            anchors += filter(TAG.search, _last_words(header.rstrip(), form))
        return tuple(anchors)


def find_turn(sampler: Sampler) -> Turn:
    """The start that the generation prompts share with all replies."""
    written = [
        sampler.prompt(),
        sampler.prompt(thinking=False),
        sampler.reply(TEXT, THOUGHT),
        sampler.reply(TEXT, thinking=False),
    ]
    if sampler.writes_calls:
        written.append(sampler.reply(calls=[FIRST_CALL], thinking=False))
    first, *others = [text for text in written if text] or [""]
    end = min((_shared(first, other) for other in others), default=len(first))
    end = min([end, *(tag.start() for tag in TAG.finditer(first) if tag.start() < end < tag.end())])
    prompts = [text[_shared(text, first[:end]) :] for text in written[:2] if text]
    if (
        prompts
        and all(rest[:1].isalpha() for rest in prompts)
        and TAG.fullmatch(last := units(first[:end] or " .")[-1])
    ):
        end -= len(last)  # This tag takes a word, as in `<|open|>think`, and so belongs to the reply.
    header = first[:end].rstrip()
    spaces = [leading_space(text[_shared(text, header) :]) for text in (first, *others)]
    return Turn(header, common_start(*spaces))


def reasoning_markers(sampler: Sampler, turn: Turn, template_text: str, symbols: Symbols) -> tuple[Turn, str, str]:
    """Return the turn without any marker of reasoning, and the markers that open and close reasoning.

    The markers keep the white space around them, and are empty if the model has none.
    """
    written = sampler.reply(TEXT, THOUGHT)
    if THOUGHT not in written and sampler.writes_calls:
        written = sampler.reply("", THOUGHT, [FIRST_CALL])
    opener, _, after = turn.without_header(written).partition(THOUGHT)
    closing = units(after.partition(TEXT)[0])[:1]
    if not closing or not TAG.match(closing[0]) or FIRST_CALL.name in closing[0]:
        opener, closer = _unwritten_markers(sampler.prompt(), template_text, symbols)
        at = turn.header.rfind(opener.strip()) if opener else -1
        return turn.before(at) if at >= 0 and len(units(turn.header[at:])) <= 2 else turn, opener, closer
    closer = leading_space(after) + closing[0]
    closer += leading_space(after[len(closer) :])
    if opener.strip():
        return turn, opener, closer
    words = _words(symbols.spell(closing[0])) - _SIDE_WORDS
    for unit in reversed(units(turn.header)[-2:]):
        if words & _words(symbols.spell(unit)):
            at = turn.header.rindex(unit)
            return turn.before(at), turn.header[at:] + turn.space + opener, closer
    return turn, turn.without_header(sampler.prompt()), closer


def _unwritten_markers(prompt: str, template_text: str, symbols: Symbols) -> tuple[str, str]:
    """For a template that drops past reasoning: a pair of tags so named, in its prompt, its text or the vocabulary."""
    known = [*TAG.findall(template_text), *symbols.vocabulary]
    tags = [tag for tag in dict.fromkeys(known) if _REASONING.search(tag)]
    last = symbols.spell("".join(units(prompt)[-1:]))
    if re.fullmatch(r"<[\w:]+>", last) and _REASONING.search(last):
        return symbols.fold(last) + trailing_space(prompt), f"\n{symbols.fold('</' + last[1:])}\n\n"
    for closer in filter(_CLOSING.search, tags):
        words = _words(closer) - _SIDE_WORDS
        openers = [tag for tag in tags if not _CLOSING.search(tag) and _words(tag) - _SIDE_WORDS == words]
        if openers or closer.startswith("</"):
            return symbols.fold(
                openers[0] if openers else closer.replace("/", "", 1)
            ) + "\n", f"\n{symbols.fold(closer)}\n\n"
    return "", ""


def _last_words(header: str, form: ReplyFormat) -> list[str]:
    """The shortest end of a header that does not also stand within replies, in a list of at most one."""
    found = units(header)
    own = [unit for unit in found if unit not in form.joints and TAG.match(unit)]
    return [header[header.rindex(last) :].rpartition("\n\n")[2] for last in (own or found)[-1:]]


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))


def _shared(text: str, other: str) -> int:
    """How far the text agrees with the other, apart from white space."""
    others = iter("".join(other.split()))
    end = 0
    for at, character in enumerate(text):
        if not character.isspace():
            if character != next(others, None):
                break
            end = at + 1
    return end
