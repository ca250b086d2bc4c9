"""A split sees text as a row of parts, which are matches and the gaps between them. Its behaviour makes them pieces."""

from collections.abc import Iterable

from streamtok.spec import Behavior

JOINED: dict[Behavior, set[tuple[bool | None, bool]]] = {
    "Removed": set(),
    "Isolated": set(),
    "MergedWithPrevious": {(False, True)},
    "MergedWithNext": {(True, False)},
    "Contiguous": {(True, True), (False, False)},
}
"""Which two neighbouring parts become one piece, by whether each is a match."""


def piece_spans(
    matches: Iterable[tuple[int, int]], length: int, behavior: Behavior, invert: bool
) -> list[tuple[int, int]]:
    """The start and stop of each piece of a text with these matches. `invert` takes gaps for matches."""
    parts, done = [], 0
    for start, stop in matches:
        if start > done:
            parts.append((done, start, invert))
        parts.append((start, stop, not invert))
        done = stop
    if done < length:
        parts.append((done, length, invert))

    spans: list[tuple[int, int]] = []
    was_match = None
    for start, stop, is_match in parts:
        if (was_match, is_match) in JOINED[behavior]:
            spans[-1] = (spans[-1][0], stop)
        elif not (is_match and behavior == "Removed"):
            spans.append((start, stop))
        was_match = is_match
    return [(start, stop) for start, stop in spans if start < stop]
