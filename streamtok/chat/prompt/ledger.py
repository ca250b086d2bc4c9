"""Lists the data of a conversation as they go to the template, and tells afterwards what the prompt lacks.

A datum's place in the list is the origin of the runs that the template writes for it, so nothing is searched for.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import compress, count
from operator import lt
from typing import Any

from msgspec import Struct

from streamtok.chat.conversation import Conversation
from streamtok.chat.prompt._usual import holds_all
from streamtok.chat.template import Rendered

LISTS = ("tools", "documents")
"""The fields whose `source` is an index in that list, and not in the messages."""

TEXTS = ("content", "content.answer")
"""The fields that hold a message's text. The second is the assistant's, which may have its reasoning written in."""

Datum = tuple[int, str, Any]
"""A source, the name of a field, and its value. What follows a dot in the name is left out of errors."""


class Ledger(Struct):
    """The data of one rendering by origin, and how many characters of each the prompt must hold at `least`."""

    data: list[Datum]
    least: list[int]
    unplaced: list[Datum]
    """What never went to the template, which has no place for it."""
    tag: int = 0
    """The origin of the tag that follows a prefill."""

    def losses(self, rendered: Rendered, may_shorten: Callable[[Datum, int], bool]) -> list[Datum]:
        """What the prompt lacks. `may_shorten` says whether so many visible characters are enough of a text."""
        if holds_all(rendered.runs, self.least):
            return self.unplaced
        sizes = rendered.sizes(len(self.least))
        lost, shortened = [], {}
        for origin in compress(count(), map(lt, sizes, self.least)):
            datum = self.data[origin]
            if datum[1] not in TEXTS:
                lost.append(datum)
            elif sizes[origin] < len(datum[2].strip()):
                shortened[origin] = 0
        if shortened:
            runs = rendered.runs
            for start, stop, origin in zip([0, *runs[::3]], runs[::3], runs[1::3], strict=False):
                if origin in shortened:
                    shortened[origin] += visible(rendered.text[start:stop])
            lost += [self.data[at] for at, size in shortened.items() if not may_shorten(self.data[at], size)]
        return self.unplaced + lost

    def message_data(self, rendered: Rendered) -> Iterator[tuple[int, int, int]]:
        """The source, the first character and the end of each datum of a message that the prompt holds."""
        extents = rendered.extents(len(self.data))
        for (source, field, value), start, stop in zip(self.data, extents[::2], extents[1::2], strict=True):
            if stop and field and field not in LISTS:
                # A template may write a call's name again beside its result, where it is not the call's.
                yield source, start, min(stop, start + len(value)) if field == "tool_calls.name" else stop

    def extents(self, rendered: Rendered) -> dict[int, tuple[int, int]]:
        """For each source that the prompt holds some data of, the first character of those and their end."""
        found: dict[int, tuple[int, int]] = {}
        for source, start, stop in self.message_data(rendered):
            known = found.get(source)
            found[source] = (start, stop) if known is None else (min(start, known[0]), max(stop, known[1]))
        return found

    def tool_extents(self, rendered: Rendered) -> list[tuple[int, int]]:
        """The first character and the end of each tool. One that the prompt does not hold has (0, 0)."""
        extents = rendered.extents(len(self.data))
        return [(extents[2 * at], extents[2 * at + 1]) for at, datum in enumerate(self.data) if datum[1] == "tools"]


def visible(text: str) -> int:
    """The number of characters that are not white space."""
    return sum(map(len, text.split()))


def paths(conversation: Conversation, data: Collection[Datum]) -> list[str]:
    """The fields that these data are, each once, as an error names them."""
    return list(
        dict.fromkeys(
            field if field in LISTS else conversation.path(source, field.partition(".")[0]) for source, field, _ in data
        )
    )
