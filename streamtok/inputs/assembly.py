"""Builds what the caller gets from the ids of each text: rows that are truncated, framed and padded, field by field.

Nothing here encodes, so the ids may come from this process or from workers. Rows are built as their ids arrive, and
only padding to the longest row has to wait for them all. The work can pause within a row, however long that is.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from streamtok.inputs import tensors
from streamtok.inputs.framing import Row, Run, affixes, lay_out
from streamtok.inputs.offsets import trim
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Encoded
from streamtok.slicing import Sliced, aside, at_once

_SLICE_TOKENS = 2**14
_SLICE_OFFSETS = 2**10
_SLICE_ROWS = 64

_CONSTANT_IN_RUNS: dict[str, Callable[[Run], int]] = {
    "token_type_ids": lambda run: run.type_id,
    "attention_mask": lambda run: int(not run.is_padding),
    "special_tokens_mask": lambda run: int(run.text is None),
}


class Assembler:
    """Collects the fields that a plan names. Give each part to `add` in order, and then call `finish`.

    Without `to_list`, the ids of all rows go end to end into `ids`, and their ends into `bounds`.
    With `apart`, each row is padded as if it were alone. The field `tokens` needs `token_of` for special tokens.
    """

    def __init__(
        self,
        plan: Plan,
        to_list: Callable[["array[int]"], list[int]] | None,
        *,
        apart: bool = False,
        token_of: Callable[[int], str] = str,
    ) -> None:
        self._plan, self._to_list, self._token_of = plan, to_list, token_of
        self._waits = not apart and plan.padding is not None and plan.padding.length is None
        self._parts: list[Encoded] = []
        self._samples = self._longest = 0
        self.fields: dict[str, Any] = {name: [] for name in plan.fields}
        self.ids, self.bounds = array("I"), array("Q", [0])
        self.tokens = 0

    def add(self, encoded: Encoded) -> Sliced[None]:
        """Take the next samples."""
        self._parts.append(encoded)
        if not self._waits:
            return (yield from self._build(encoded))
        for row, _ in _rows(encoded, self._plan._replace(padding=None), 0):
            self._longest = max(self._longest, row.length())
            yield

    def finish(self, *, batched: bool = True) -> Sliced[dict[str, Any]]:
        """Return the fields. Unless `batched`, a lone row of lists is not wrapped in another list."""
        if self._waits and self._plan.padding:
            self._plan = self._plan._replace(padding=self._plan.padding._replace(length=self._longest))
            for encoded in self._parts:
                yield from self._build(encoded)
        fields, self.fields = self.fields, {}
        if kind := self._plan.tensors:
            is_slow = partial(tensors.is_slow, kind, self.tokens)
            return (yield from aside(partial(tensors.to_tensors, fields, kind), is_slow))
        if batched or "overflow_to_sample_mapping" in fields:
            return fields
        return {name: value if name == "length" else value[0] for name, value in fields.items()}

    def rows(self) -> list[Row]:
        """Lay out the finished rows again. Keeping so many small objects would slow the garbage collector."""
        rows: list[Row] = []
        for encoded in self._parts:
            rows += [row for row, _ in _rows(encoded, self._plan, rows[-1].sample + 1 if rows else 0)]
        return rows

    def look_up(self, token_of: Callable[[int], str]) -> list[list[str]]:
        """Spell each finished row from its ids alone."""
        again = Assembler(self._plan._replace(fields=("input_ids",), tensors=None), self._to_list)
        for encoded in self._parts:
            at_once(again.add(encoded))
        return [list(map(token_of, ids)) for ids in at_once(again.finish())["input_ids"]]

    def _build(self, encoded: Encoded) -> Sliced[None]:
        plan = self._plan
        is_plain = not (plan.truncation or plan.padding or plan.fields != ("input_ids",) or 2 in encoded.sizes)
        if is_plain and len(encoded.ids) <= 4 * _SLICE_TOKENS * len(encoded.sizes) and (ends := affixes(plan.framing)):
            yield from self._build_plain(encoded, array("I", ends[0]), array("I", ends[1]))
        else:
            for row, starts in _rows(encoded, plan, self._samples):
                yield from self._build_row(row, encoded, starts)
        self._samples += len(encoded.sizes)

    def _build_plain(self, encoded: Encoded, before: "array[int]", after: "array[int]") -> Sliced[None]:
        """Most rows are a whole text between fixed special tokens, and need no layout."""
        for count, (start, stop) in enumerate(pairwise(encoded.bounds), 1):
            ids = before + encoded.ids[start:stop] + after if before or after else encoded.ids[start:stop]
            self.tokens += len(ids)
            if self._to_list:
                self.fields["input_ids"].append(self._to_list(ids))
            else:
                self.ids += ids
                self.bounds.append(len(self.ids))
            if count % _SLICE_ROWS == 0 or len(ids) > _SLICE_TOKENS // _SLICE_ROWS:
                yield

    def _build_row(self, row: Row, encoded: Encoded, starts: Sequence[int]) -> Sliced[None]:
        length = row.length()
        self.tokens += length
        for name, rows in self.fields.items():
            if name in ("length", "overflow_to_sample_mapping"):
                rows.append(length if name == "length" else row.sample)
                continue
            values: Any = [] if self._to_list else self.ids
            size = _SLICE_OFFSETS if name == "offset_mapping" else _SLICE_TOKENS
            for run in row.runs:
                for at in range(0, run.length, size):
                    values += self._values(name, run, at, min(size, run.length - at), encoded, starts)
                    if length > size:
                        yield
            rows.append(values) if self._to_list else self.bounds.append(len(values))
        yield

    def _values(self, name: str, run: Run, at: int, count: int, encoded: Encoded, starts: Sequence[int]) -> Any:
        """The values of a field for `count` tokens of a run, from `at` on."""
        if name in _CONSTANT_IN_RUNS:
            return [_CONSTANT_IN_RUNS[name](run)] * count
        if run.text is None and name == "input_ids":
            return [run.id] * count if self._to_list else array("I", [run.id]) * count
        if run.text is None:
            return [self._token_of(run.id) if name == "tokens" else (0, 0)] * count
        start = starts[run.text] + run.start + at
        stop = start + count
        if name == "input_ids":
            return self._to_list(encoded.ids[start:stop]) if self._to_list else encoded.ids[start:stop]
        if name == "tokens":
            return encoded.tokens[start:stop]
        start -= bool(at)  # Trimming treats a window's first token apart, so a slice from its middle starts early.
        flat, framing = encoded.offsets[2 * start : 2 * stop], self._plan.framing
        offsets = list(zip(flat[::2], flat[1::2], strict=True))
        if framing.trim_offsets:
            offsets = trim(offsets, encoded.tokens[start:stop], framing.add_prefix_space)
        return offsets[1:] if at else offsets


def _rows(encoded: Encoded, plan: Plan, first: int) -> Iterator[tuple[Row, Sequence[int]]]:
    """Each row of some samples, which are numbered from `first`, with where its sample's texts start among the ids."""
    text = 0
    for sample, size in enumerate(encoded.sizes, first):
        starts = encoded.bounds[text : text + size + 1]
        text += size
        for row in lay_out(sample, [stop - start for start, stop in pairwise(starts)], plan):
            yield row, starts
