"""Tells the assistant's reasoning from an answer that only quotes the marker which closes reasoning.

Many templates drop all of an assistant's text up to that marker. So a quoted marker is hidden from the template behind
a character for private use, and put back into what the template wrote.
"""

from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from streamtok.chat.conversation import Conversation, Message
from streamtok.chat.prompt.ledger import TEXTS, Ledger
from streamtok.chat.template import Rendered

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel

_PRIVATE_USE = range(0xF0000, 0xFFFFE)


class Hidden(NamedTuple):
    """A conversation in whose `texts` a `stand_in` has taken the place of the `first` character of each marker."""

    conversation: Conversation
    stand_in: str
    first: str
    texts: set[str]

    def restore(self, rendered: Rendered, ledger: Ledger) -> Rendered:
        """The same rendering, with the markers as the assistant wrote them."""
        pieces, runs = [], rendered.runs
        for start, stop, origin in zip([0, *runs[::3]], runs[::3], runs[1::3], strict=False):
            (_, field, value), piece = ledger.data[origin], rendered.text[start:stop]
            pieces.append(piece.replace(self.stand_in, self.first) if field in TEXTS and value in self.texts else piece)
        return Rendered("".join(pieces), runs)


def answer_start(model: "ChatModel", text: str) -> int:
    """Where the answer starts in the text of a message that gives no reasoning apart.

    What precedes a closer is reasoning if an opener starts it, or if this model's prompt may have opened it.
    """
    form = model.reply_format
    ends = [
        text.find(closer) + len(closer) for closer in map(form.symbols.spell, form.reasoning_closers) if closer in text
    ]
    if not ends:
        return 0
    openers = tuple(map(form.symbols.spell, form.reasoning_openers))
    rests = [opening.rest.strip() for opening in model.openings(Conversation([], thinking=True))]
    return min(ends) if text.lstrip().startswith(openers) or any(rest in openers for rest in rests) else 0


def hide(model: "ChatModel", conversation: Conversation) -> Hidden | None:
    """Hide the closer of reasoning wherever an answer only quotes it. The result is None if no answer does."""
    answers = [text for message in conversation.messages for text in _texts(message)]
    if not answers or not (form := model.reply_format).reasoning_closers:
        return None
    closer = form.symbols.spell(form.reasoning_closers[0])
    used = set[str]().union(*(text for text in answers if closer in text))
    if not used or not (stand_in := next(filterfalse(used.__contains__, map(chr, _PRIVATE_USE)), "")):
        return None
    changed: set[str] = set()

    def hidden(text: str, message: Message) -> str:
        start = 0 if message.reasoning else answer_start(model, text)
        if type(text) is not str or closer not in text[start:]:
            return text
        changed.add(text := text[:start] + text[start:].replace(closer, stand_in + closer[1:]))
        return text

    def with_hidden(message: Message) -> Message:
        if isinstance(message.content, str):
            return replace(message, content=hidden(message.content, message))
        parts = [hidden(part, message) if isinstance(part, str) else part for part in message.content]
        return replace(message, content=parts)

    messages = [with_hidden(message) if message.role == "assistant" else message for message in conversation.messages]
    return Hidden(replace(conversation, messages=messages), stand_in, closer[0], changed) if changed else None


def _texts(message: Message) -> list[str]:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return [part for part in parts if isinstance(part, str)] if message.role == "assistant" else []
