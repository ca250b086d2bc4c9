"""The reader of headers, in a format in which each part is a message of its own, as in OpenAI's Harmony.

Models order and fill a header freely, repeat parts of it, and sometimes leave out its end:

    to=functions.NAME<|channel|>commentary json<|message|>                  as the template writes a call
    <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>    as the model mostly does
    <|channel|>commentary to=assistant<|channel|>analysis<|message|>        reasoning
    <|channel|>final The answer                                             content

So a header is all up to the token that starts the message, and only its last address and its last channel count.
A channel that the template does not know is taken for reasoning, since that must never be shown as the answer.
"""

import re
from typing import NamedTuple

from streamtok.chat.parse.bodies import Ending
from streamtok.chat.parse.events import CALL, CONTENT, MARKUP, REASONING, Part
from streamtok.chat.parse.patterns import MAX_MARKUP, NAME_SOURCE
from streamtok.chat.reply_format import Header, ReplyFormat
from streamtok.chat.symbols import TAG


class Heading(NamedTuple):
    """A header of so many characters, and the part that it opens. `MARKUP` stands for none."""

    part: Part
    length: int
    name: str | None = None


class HeaderReader:
    """Any number of streams share one."""

    def __init__(self, form: ReplyFormat, header: Header) -> None:
        self._header = header
        self._roles = {"user", *(TAG.sub("", anchor).strip() for anchor in form.anchors)}
        self.starts = (header.channel, *(tag for anchor in form.anchors for tag in TAG.findall(anchor)[-1:]))
        self._stop = re.compile("|".join(map(re.escape, (header.message, *form.reasoning_closers))))
        self._channel = re.compile(rf"{re.escape(header.channel)}\s*(\w*)[^\w\s{{\[{header.channel[0]}]*\s?")
        self._address = re.compile(rf"(?<!\w){header.address}({NAME_SOURCE})")
        self._role = re.compile("|".join(rf"\s*{re.escape(anchor)}\s*" for anchor in form.anchors) or "(?!)")

    def read(self, text: str, ending: Ending | None, is_due: bool) -> Heading | None:
        """The header with which the text starts. Its length is 0 if there is none, and None asks for more text.

        Unless a header `is_due`, the text must start with one of its tokens.
        """
        header, start = self._header, text.lstrip()
        if not (is_due or start.startswith(self.starts)):
            return None if ending is None and any(own.startswith(start) for own in self.starts) else Heading(MARKUP, 0)
        stop = self._stop.search(text, 0, MAX_MARKUP)
        if stop is None and ending is None and len(text) < MAX_MARKUP:
            return None
        head = text[: stop.start() if stop else MAX_MARKUP]
        channels = list(self._channel.finditer(head))
        channel = channels[-1][1].lower() if channels else ""
        addresses = [name for name in self._address.findall(head) if name not in self._roles]
        is_shown = any(channel.startswith(own) or own.startswith(channel) for own in (header.answer, header.calls))
        is_reasoning = not is_shown or (channel != header.answer and header.reasoning in head)
        if stop and stop[0] == header.message:
            if addresses:
                return Heading(CALL, stop.end(), addresses[-1].removeprefix(header.scope) or addresses[-1])
            return Heading(REASONING if is_reasoning else CONTENT, stop.end())
        is_overlong = len(head) == MAX_MARKUP
        if channels and (channel in (header.reasoning, header.answer) or is_overlong) and not addresses:
            return Heading(CONTENT if channel == header.answer else REASONING, channels[-1].end())
        role = self._role.match(head)
        words = head[role.end() if role else 0 :].strip()
        is_header = channels or words.startswith((header.address, *self.starts)) or header.address.startswith(words)
        if is_header:
            return Heading(MARKUP, len(head))
        # A message with no header is the answer only if it is the last.
        following = text[stop.end() :].lstrip() if stop else ""
        if stop and not following and ending is None and len(text) < MAX_MARKUP:
            return None
        return Heading(REASONING if following.startswith(self.starts) else CONTENT, role.end() if role else 0)
