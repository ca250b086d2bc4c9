"""Rows: windows of a sample's tokens between special tokens, with padding on one side.

A `Row` is only a layout. Each field of a model's input is drawn from it on demand, so no field costs until asked for.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from streamtok.inputs.options import Padding, Plan
from streamtok.inputs.truncation import Windows, windows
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

    def length(self) -> int:
        """The number of tokens, padding included."""
        return sum([run.length for run in self.runs])

    def ids(self, texts: Sequence["array[int]"]) -> "array[int]":
        """The row's ids, given those of its sample."""
        ids = array("I")
        for run in self.runs:
            if run.text is None:
                ids += array("I", [run.id]) * run.length
            else:
                ids += texts[run.text][run.start : run.start + run.length]
        return ids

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


def lay_out(samples: Sequence[Sequence[Sequence[int]]], plan: Plan) -> list[Row]:
    """The rows of a batch, given the ids of each text of each sample."""
    rows = [
        Row(index, frame(plan.slots(len(texts)), kept))
        for index, texts in enumerate(samples)
        for kept in windows([len(ids) for ids in texts], plan)
    ]
    if plan.padding and rows:
        _pad(rows, plan.padding)
    return rows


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


def _pad(rows: list[Row], padding: Padding) -> None:
    lengths = [row.length() for row in rows]
    target = max(lengths) if padding.length is None else padding.length
    target += -target % padding.multiple
    for row, length in zip(rows, lengths, strict=True):
        if length < target:
            run = Run(target - length, id=padding.id, is_padding=True)
            row.runs.insert(0 if padding.side == "left" else len(row.runs), run)
