"""Finds where the messages and the placeholders of media are in a prompt."""

from bisect import bisect_right

from streamtok.chat.prompt.drafting import Draft
from streamtok.chat.template import Rendered
from streamtok.errors import ChatTemplateError

Span = tuple[int, int]


def message_spans(sources: dict[int, Span], count: int) -> list[Span]:
    """The span of each of a body's `count` messages. One without data in the prompt has an empty span, in its place."""
    spans, stop = [], 0
    for source in range(count):
        spans.append(span := sources.get(source, (stop, stop)))
        stop = span[1]
    return spans


def media_extents(draft: Draft, sources: dict[int, Span]) -> dict[int, Span]:
    """The characters of each placeholder, by its media's number, in the prompt's order. `sources` grow to hold them."""
    found: dict[int, Span] = {}
    reached: dict[str, int] = {}
    for media, placeholder, source in draft.media:
        start = find_own(draft.rendered, placeholder, reached.get(placeholder, 0), len(draft.rendered.text))
        if start < 0:
            raise ChatTemplateError(f"the chat template writes no placeholder for one {media.kind} of these messages")
        reached[placeholder] = start + len(placeholder)
        found[media.number] = extent = start, reached[placeholder]
        known = sources.get(source, extent)
        sources[source] = min(known[0], extent[0]), max(known[1], extent[1])
    return dict(sorted(found.items(), key=lambda item: item[1]))


def find_own(rendered: Rendered, text: str, start: int, stop: int) -> int:
    """The first place between `start` and `stop` at which the template itself wrote a text, or -1."""
    runs = memoryview(rendered.runs)
    while (start := rendered.text.find(text, start, stop)) >= 0:
        first, last = (bisect_right(runs[::3], at) for at in (start, start + len(text) - 1))
        if all(runs[3 * first + 2 : 3 * last + 3 : 3]):
            break
        start += 1
    return start
