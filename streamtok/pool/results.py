"""From the workers' ids to what the caller gets, in slices: `assembly` for rows of any number and length.

Rows are built as the ids arrive. Only padding to the longest row has to wait for them all.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import anyio

from streamtok.inputs import BatchEncoding, assembly
from streamtok.inputs.batch import Spelling
from streamtok.inputs.framing import Row, Run, lay_out
from streamtok.inputs.offsets import trim
from streamtok.inputs.options import Plan
from streamtok.inputs.tensors import to_tensors
from streamtok.pool.encoding import Encoded, Places
from streamtok.pool.pacing import Sliced

_SLICE_TOKENS = 2**14
_SLICE_OFFSETS = 2**10
_SLICE_ROWS = 64


class Results:
    """The fields that a plan names, as lists of rows. With `layout`, also the `Row` of each.

    With `apart`, each sample is padded as if it were alone.
    """

    def __init__(self, plan: Plan, to_list: Callable[["array[int]"], list[int]], *, layout: bool, apart: bool) -> None:
        self._apart = apart and plan.padding is not None
        self._plan, self._to_list, self._layout = plan, to_list, layout
        self.fields: dict[str, list[Any]] = {name: [] for name in (plan.fields if layout else ["input_ids"])}
        self.rows: list[Row] = []
        self._samples = 0
        self._held: list[Encoded] = []
        self._longest = 0

    def add(self, encoded: Encoded) -> Sliced[None]:
        """Take the next samples."""
        if self._apart or self._plan.padding is None or self._plan.padding.length is not None:
            yield from self._build(encoded)
            return
        self._held.append(encoded)
        for at in range(0, len(encoded.ids), _SLICE_ROWS):
            rows = lay_out(encoded.ids[at : at + _SLICE_ROWS], self._plan._replace(padding=None))
            self._longest = max(self._longest, *map(Row.length, rows))
            yield

    def finish(self) -> Sliced[None]:
        """Build the rows that waited for the length of the longest."""
        if self._held and self._plan.padding:
            self._plan = self._plan._replace(padding=self._plan.padding._replace(length=self._longest))
            self._held.reverse()
            while self._held:
                yield from self._build(self._held.pop())

    async def inputs(self, batched: bool, spell: Spelling) -> BatchEncoding:
        """The finished fields, in the form that `assemble` gives them."""
        fields: dict[str, Any] = self.fields
        if self._plan.tensors:
            fields = await anyio.to_thread.run_sync(to_tensors, fields, self._plan.tensors)
        elif not batched and "overflow_to_sample_mapping" not in fields:
            fields = {name: value if name == "length" else value[0] for name, value in fields.items()}
        return BatchEncoding(fields, self.rows, spell)

    def _build(self, encoded: Encoded) -> Sliced[None]:
        padding = self._plan.padding
        padded = (padding.length or 0) + padding.multiple if padding else 0
        step = 1 if self._apart else _SLICE_ROWS
        for at in range(0, len(encoded.ids), step):
            samples = encoded.ids[at : at + step]
            tokens = sum([len(ids) for sample in samples for ids in sample]) + padded * len(samples)
            if not self._layout and tokens <= 4 * _SLICE_TOKENS:
                self.fields["input_ids"] += map(self._to_list, assembly.frame_ids(samples, self._plan))
                yield
                continue
            for row in lay_out(samples, self._plan):
                places = encoded.places[at + row.sample] if encoded.places else ()
                yield from self._add_row(Row(self._samples + at + row.sample, row.runs), samples[row.sample], places)
        self._samples += len(encoded.ids)

    def _add_row(self, row: Row, texts: Sequence["array[int]"], places: Sequence[Places]) -> Sliced[None]:
        if self._layout:
            self.rows.append(row)
        for name, rows in self.fields.items():
            if name == "length":
                rows.append(row.length())
            elif name == "overflow_to_sample_mapping":
                rows.append(row.sample)
            else:
                values: list[Any] = []
                for part in self._field(name, row, texts, places):
                    values += part
                    yield
                rows.append(values)

    def _field(self, name: str, row: Row, texts: Sequence["array[int]"], places: Sequence[Places]) -> Iterator[Any]:
        if name == "input_ids":
            return (self._to_list(part.ids(texts)) for part in _parts(row, _SLICE_TOKENS))
        if name != "offset_mapping":
            return (part.spread(assembly.CONSTANT_IN_RUNS[name]) for part in _parts(row, _SLICE_TOKENS))
        return (
            Row(row.sample, [piece]).gather(partial(self._offsets, places, piece.start > run.start), lambda _: (0, 0))
            for run in row.runs
            for piece in _pieces(run, _SLICE_OFFSETS)
        )

    def _offsets(self, places: Sequence[Places], continues: bool, text: int, window: slice) -> list[tuple[int, int]]:
        # Trimming treats a window's first token apart, so a piece from its middle starts one token early.
        start, framing = window.start - continues, self._plan.framing
        flat = places[text].offsets[2 * start : 2 * window.stop]
        offsets = list(zip(flat[::2], flat[1::2], strict=True))
        if framing.trim_offsets:
            offsets = trim(offsets, places[text].tokens[start : window.stop], framing.add_prefix_space)
        return offsets[continues:]


def _parts(row: Row, size: int) -> Iterator[Row]:
    if row.length() <= size:
        return iter([row])
    return (Row(row.sample, [piece]) for run in row.runs for piece in _pieces(run, size))


def _pieces(run: Run, size: int) -> Iterator[Run]:
    return (run._replace(start=run.start + at, length=min(size, run.length - at)) for at in range(0, run.length, size))
