"""Builds what the caller gets from the ids of each text: rows that are truncated, framed and padded, field by field.

Nothing here encodes, so the ids may come from this process or from workers. Rows are built as their ids arrive; only
tensors, and padding to the longest row, wait for them all. The work can pause within a row, however long that is.
"""

import sys
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from streamtok.encode import to_pairs
from streamtok.inputs import tensors
from streamtok.inputs._grid import Grid
from streamtok.inputs.options import Plan, TensorType
from streamtok.inputs.samples import Encoded
from streamtok.inputs.truncation import windows
from streamtok.slicing import Sliced, aside

_SLICE_IDS = 2**16  # In an array or a matrix.
_SLICE_TOKENS = 2**14  # In lists.
_SLICE_OFFSETS = 2**12
_SLICE_ROWS = 256
_SLICE_WINDOWS = 64
_BY_ROW = ("length", "overflow_to_sample_mapping")


class Assembler:
    """Collects the fields that a plan names. Give each part to `add` in order, and then call `finish`.

    Without `to_list`, the ids of all rows go end to end into `ids`, and their ends into `bounds`.
    With `apart`, each row is padded as if it were alone. With `keep`, `grids` keeps the layout and the ids of each
    part, beside the number of its first sample.
    """

    def __init__(
        self,
        plan: Plan,
        to_list: Callable[["array[int]"], list[int]] | None,
        *,
        apart: bool = False,
        keep: bool = False,
    ) -> None:
        self._plan, self._to_list = plan, to_list
        self._to_longest = not apart and plan.padding is not None and plan.padding.length is None
        self._waits = self._to_longest or plan.tensors is not None
        self._keeps = keep or self._waits
        self._samples = 0
        self.grids: list[tuple[Grid, int]] = []
        self.fields: dict[str, Any] = {name: [] for name in plan.fields}
        self.ids, self.bounds = array("I"), array("Q", [0])
        self.tokens = 0

    def add(self, encoded: Encoded) -> Sliced[None]:
        """Take the next samples."""
        plan, grid, first = self._plan, Grid(encoded, self._plan.framing), self._samples
        rooms = _room(plan, 1), _room(plan, 2) if 2 in encoded.sizes else 0
        while (lengths := grid.add_whole(*rooms)) is not None:
            for count, kept in enumerate(windows(lengths, plan)):
                grid.add_windows(kept)
                if count % _SLICE_WINDOWS == 0:
                    yield
            grid.end_sample()
        self._pad(grid, plan.padding.length if plan.padding else None)
        self._samples += len(encoded.sizes)
        if self._keeps:
            self.grids.append((grid, first))
        if not self._waits:
            yield from self._build(grid, first)

    def finish(self, *, batched: bool = True) -> Sliced[dict[str, Any]]:
        """Return the fields. Unless `batched`, a lone row of lists is not wrapped in another list."""
        if self._waits:
            longest = max([grid.longest for grid, _ in self.grids], default=0)
            for grid, first in self.grids:
                if self._to_longest:
                    self._pad(grid, longest)
                yield from self._build(grid, first)
        fields, self.fields = self.fields, {}
        if self._plan.tensors:
            return (yield from self._to_tensors(fields, self._plan.tensors))
        if batched or "overflow_to_sample_mapping" in fields:
            return fields
        return {name: value if name == "length" else value[0] for name, value in fields.items()}

    def _pad(self, grid: Grid, length: int | None) -> None:
        if padding := self._plan.padding:
            grid.pad(length, padding.multiple, padding.side == "left", padding.id)
        else:
            grid.pad(None, 1, False, 0)

    def _build(self, grid: Grid, first: int) -> Sliced[None]:
        self.tokens += grid.cells
        if self._to_list is None:
            self.bounds += grid.ends(len(self.ids))
            for at in range(0, grid.cells, _SLICE_IDS):
                self.ids += grid.values("input_ids", at, min(at + _SLICE_IDS, grid.cells))
                yield
            return
        for name, rows in self.fields.items():
            if name in _BY_ROW:
                rows += grid.lengths() if name == "length" else grid.samples(first)
            elif not self._plan.tensors:
                is_pairs = name == "offset_mapping"
                convert: Callable[[array[int]], list[Any]] = to_pairs if is_pairs else self._to_list
                if grid.rows == 1 and grid.cells <= _SLICE_OFFSETS:
                    rows += grid.lists(name, 0, 1, convert)
                else:
                    yield from _add_lists(rows, grid, name, convert, _SLICE_OFFSETS if is_pairs else _SLICE_TOKENS)
        yield

    def _to_tensors(self, fields: dict[str, Any], kind: TensorType) -> Sliced[dict[str, Any]]:
        """Fill a matrix for each field that has a value for each token, and convert the others."""
        grids = [grid for grid, _ in self.grids if grid.rows]
        widths = [width for grid in grids for width in (grid.shortest, grid.longest)]
        shape = (sum([grid.rows for grid in grids]), tensors.check_width(widths)) if grids else (0,)
        maker = yield from aside(partial(tensors.TensorMaker, kind), partial(tensors.is_unimported, kind))
        for name, rows in fields.items():
            if name in _BY_ROW:
                fields[name] = yield from aside(partial(maker.convert, rows), partial(tensors.is_many, len(rows)))
                continue
            matrix, cells = maker.empty((*shape, 2) if name == "offset_mapping" and self.tokens else shape)
            done = 0
            for grid in grids:
                for at in range(0, grid.cells, _SLICE_TOKENS):
                    grid.fill(name, at, min(at + _SLICE_TOKENS, grid.cells), cells, done)
                    yield
                done += grid.cells
            fields[name] = yield from aside(partial(maker.finish, matrix), partial(maker.is_slow_to_finish, done))
        return fields


def _room(plan: Plan, texts: int) -> int:
    room = plan.room(texts)
    return sys.maxsize if room is None else min(room, sys.maxsize)


def _add_lists(
    rows: list[Any], grid: Grid, name: str, convert: Callable[["array[int]"], list[Any]], size: int
) -> Sliced[None]:
    """Append a list for each row, and pause after about `size` tokens."""
    row = 0
    while row < grid.rows:
        stop = grid.slice_from(row, size, _SLICE_ROWS)
        start, end = grid.first_cell(row), grid.first_cell(stop)
        if end - start <= size:
            rows += grid.lists(name, row, stop, convert)
        else:
            rows.append([])
            for at in range(start, end, size):
                rows[-1] += convert(grid.values(name, at, min(at + size, end)))
                yield
        row = stop
        yield
