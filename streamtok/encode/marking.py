"""SentencePiece's vocabularies spell each space as a marker, and may put one before the text.

A file asks for that in its normalizers or in its splitters. Where it asks for nothing else there, the engine does it
while it copies the text, so no string is made.
"""

from collections.abc import Sequence
from typing import NamedTuple

from streamtok import spec
from streamtok.encode.splitters.steps import MarkSpaces, Prefix, SplitStep


class Marking(NamedTuple):
    """The marker for a space, and which stretches of text get one in front.

    A stretch that already starts with the marker gets a second one only if `doubles` is set.
    """

    marker: str
    before_first: bool = False
    before_later: bool = False
    doubles: bool = False


def of_normalizers(steps: Sequence[spec.Normalizer]) -> Marking | None:
    """The marking that does all that these normalizers do, if there is one."""
    match steps:
        case [spec.Replace(" ", marker)] if len(marker) == 1:
            return Marking(marker)
        case [spec.Prepend(prefix), spec.Replace(" ", marker)] if prefix == marker and len(marker) == 1:
            return Marking(marker, before_first=True, before_later=True, doubles=True)
    return None


def of_splitters(steps: Sequence[SplitStep]) -> Marking | None:
    """The marking that does all that these steps do, if there is one."""
    match steps:
        case [MarkSpaces(marker)] if len(marker) == 1:
            return Marking(marker)
        case [MarkSpaces(marker), Prefix(prefix, first_only)] if prefix == marker and len(marker) == 1:
            return Marking(marker, before_first=True, before_later=not first_only)
    return None
