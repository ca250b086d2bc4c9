"""Describes a row of a model's input: windows of a sample's tokens between special tokens, with padding on one side.

A `Row` holds only that layout. The grid makes one when a caller asks about a row, and pickles store it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from streamtok.inputs.truncation import Windows
from streamtok.spec import Framing, Slot

_Value = TypeVar("_Value")


class Run(NamedTuple):
    """Neighbours in a row: a window of text 0 or 1 of the sample, or else one special token or padding, repeated."""

    length: int
    type_id: int = 0
    text: int | None = None
    start: int = 0
    id: int = 0
    is_padding: bool = False


class Row(NamedTuple):
    """One input of the model, and the sample that it comes from."""

    sample: int
    runs: list[Run]

    def spread(self, value: Callable[[Run], _Value]) -> list[_Value]:
        """A field that is the same all along each run."""
        values: list[_Value] = []
        for run in self.runs:
            values += [value(run)] * run.length
        return values

    def gather(self, cut: Callable[[int, slice], Sequence[_Value]], filler: Callable[[Run], _Value]) -> list[_Value]:
        """A field with a value for each token of a window, and a filler elsewhere."""
        values: list[_Value] = []
        for run in self.runs:
            if run.text is None:
                values += [filler(run)] * run.length
            else:
                values += cut(run.text, slice(run.start, run.start + run.length))
        return values


def frame(slots: tuple[Slot, ...], kept: Windows) -> list[Run]:
    """Fill a template with a window of each text."""
    runs = []
    for slot in slots:
        if isinstance(slot.content, int):
            runs.append(Run(1, slot.type_id, None, 0, slot.content))
        else:
            text = "AB".index(slot.content)
            runs.append(Run(kept[text].stop - kept[text].start, slot.type_id, text, kept[text].start))
    return runs


def without_special_tokens(framing: Framing) -> Framing:
    """The framing of `add_special_tokens=False`, which still gives type ids and trims offsets."""
    single, pair = (
        tuple(slot for slot in slots if isinstance(slot.content, str)) for slots in (framing.single, framing.pair)
    )
    return replace(framing, single=single, pair=pair)


def affixes(framing: Framing) -> tuple[list[int], list[int]] | None:
    """The ids before and after a single text; `None` for the odd template that does not hold the text just once."""
    contents = [slot.content for slot in framing.single]
    ids = [content for content in contents if isinstance(content, int)]
    if len(ids) != len(contents) - 1:
        return None
    return ids[: contents.index("A")], ids[contents.index("A") :]
