"""Finds the parts of a prompt that the assistant would have generated, for training on them alone.

A reply starts where the generation prompt before it ends, and it ends with its end of turn. Both are looked for only
in the template's own text between two data, so nothing that a message holds can move them.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamtok.chat.conversation import Conversation
from streamtok.chat.prompt.drafting import Draft
from streamtok.chat.prompt.places import Span, find_own

if TYPE_CHECKING:
    from streamtok.chat.model import ChatModel


def generated_extents(model: "ChatModel", conversation: Conversation, draft: Draft) -> list[Span]:
    """The characters of each reply."""
    return list(_Scan(model, conversation, draft).replies())


class _Scan:
    def __init__(self, model: "ChatModel", conversation: Conversation, draft: Draft) -> None:
        self._rendered, self._text = draft.rendered, draft.rendered.text
        self._openings, self._ends = model.openings(conversation), model.turn_ends(conversation)
        self._eos = dict(model.settings.special_tokens).get("eos_token")
        own = {message.source for message in conversation.messages if message.role == "assistant"}
        # The end of the text counts as one more datum. `speaker` is the source of an assistant's datum, or else None.
        data = sorted(draft.ledger.message_data(draft.rendered), key=lambda datum: datum[1:])
        self._data = [(start, stop, source if source in own else None) for source, start, stop in data]
        self._data.append((len(self._text), len(self._text), None))

    def replies(self) -> Iterator[Span]:
        reached, start, speaker = 0, 0, None
        for first, last, next_speaker in self._data:
            if speaker is not None and speaker != next_speaker:
                stop = self._end(reached, first)
                if stop is None and next_speaker is not None and self._opened(reached, first) is None:
                    speaker = next_speaker  # The two messages make one turn.
                else:
                    reached = stop or (first if first == len(self._text) else reached)
                    yield start, reached
            if speaker is None or speaker != next_speaker:
                opened = self._opened(reached, first)
                if next_speaker is not None:
                    start = first if opened is None else opened
                elif opened is not None and reached and (stop := self._end(opened, first)):  # A reply without data.
                    yield opened, stop
            reached, speaker = max(reached, last), next_speaker

    def _opened(self, start: int, stop: int) -> int | None:
        """Where a reply starts in this stretch of the template's own text."""
        found = []
        for header, rest in self._openings:
            for text in (header, header.rstrip()):
                if (at := find_own(self._rendered, text, start, stop)) >= 0:
                    found.append(at + len(text) + len(rest) * self._text.startswith(rest, at + len(text), stop))
                    break
        if not found:
            return None
        at = max(found)
        while self._text.startswith("\n\n", at - 1, stop):  # The token of these line breaks starts in the prompt.
            at += 1
        return at

    def _end(self, start: int, stop: int) -> int | None:
        """Where the first end of a turn in this stretch stops, or a last end of the whole text right after it."""
        found = [(at, -len(end)) for end in self._ends if (at := find_own(self._rendered, end, start, stop)) >= 0]
        if not found:
            return None
        at, negative_length = min(found)
        is_last = stop == len(self._text) and self._text[at - negative_length :].strip() == self._eos
        return stop if is_last else at - negative_length
