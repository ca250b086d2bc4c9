"""Works out, for one row of a finished call, what few callers ask for: its layout, tokens, words and offsets.

The call keeps only its texts and ids for this. Tokens come from the ids wherever those decide the spelling. Words and
offsets come from tracing the row's sample once, in this process, whichever process encoded it.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

from streamtok.encode.encoder import Encoder
from streamtok.encode.traced import Trace
from streamtok.inputs._grid import Grid
from streamtok.inputs.framing import Row, Run
from streamtok.inputs.offsets import trim
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Sample, texts_of, trace_text


class RowDetails:
    """Answers for the rows of an `Assembler`'s grids. Without `samples`, as for a chat, ids are all that is known."""

    def __init__(
        self,
        grids: Sequence[tuple[Grid, int]],
        plan: Plan,
        samples: Sequence[Sample] | None,
        encoder: Encoder,
        token_of: Callable[[int], str],
    ) -> None:
        self._grids, self._plan, self._samples, self._encoder, self._token_of = grids, plan, samples, encoder, token_of
        self._traced: tuple[tuple[int, bool], list[Trace]] | None = None  # The windows of one sample come in a row.
        self.has_texts = samples is not None

    def __len__(self) -> int:
        return self._first_rows[-1]

    def layout(self, index: int) -> Row:
        """The runs of a row."""
        return self._layout(index)[0]

    def tokens(self, index: int) -> list[str]:
        """The tokens of a row, as `tokenizers` spells them."""
        grid, _, row = self._find(index)
        ids = grid.values("input_ids", grid.first_cell(row), grid.first_cell(row + 1))
        tokens: list[str] = self._encoder.spell(ids)  # type: ignore[assignment]
        at = 0
        for run in () if all(tokens) else self.layout(index).runs:
            cells = slice(at, at := at + run.length)
            if all(tokens[cells]):
                continue
            if run.text is None or not self.has_texts:
                pairs = zip(tokens[cells], ids[cells], strict=True)
                tokens[cells] = [token or self._token_of(token_id) for token, token_id in pairs]
            else:
                tokens[cells] = self._encoder.tokens(self._window(index, run, with_words=False))
        return tokens

    def places(self, index: int) -> tuple[list[int | None], "array[int]"]:
        """The word of each token of a row, and its start and stop."""
        words: list[int | None] = []
        offsets, framing = array("I"), self._plan.framing
        for run in self.layout(index).runs:
            if run.text is None:
                words += [None] * run.length
                offsets += array("I", [0, 0]) * run.length
                continue
            trace = self._window(index, run, with_words=True)
            words += trace.words
            if framing.trim_offsets:
                tokens = self._encoder.tokens(trace)
                offsets += trim(trace.spans[:2], tokens[:1], framing.add_prefix_space, opening=True)
                offsets += trim(trace.spans[2:], tokens[1:], framing.add_prefix_space)
            else:
                offsets += trace.spans
        return words, offsets

    def _window(self, index: int, run: Run, *, with_words: bool) -> Trace:
        """The trace of a run. Words count from the start of the text, even where only its end was encoded."""
        (row, counts), plan, text = self._layout(index), self._plan, run.text or 0
        key, traced = (row.sample, with_words and plan.keeps_end), self._traced
        if traced is None or traced[0] != key:
            texts = zip(texts_of((self._samples or ())[row.sample]), counts, strict=True)
            is_whole = key[1] or plan.enough(len(counts)) is None
            traced = key, [trace_text(self._encoder, text, plan, None if is_whole else count) for text, count in texts]
            self._traced = traced
        trace = traced[1][text]
        start = run.start + (len(trace.ids) - counts[text] if plan.keeps_end else 0)
        return trace.part(slice(start, start + run.length))

    def _layout(self, index: int) -> tuple[Row, list[int]]:
        grid, first_sample, row = self._find(index)
        sample, counts, runs = grid.layout(row)
        return Row(first_sample + sample, [Run(*run) for run in runs]), counts

    def _find(self, index: int) -> tuple[Grid, int, int]:
        """The grid that has a row, the number of its first sample, and the row's number in it."""
        part = bisect_right(self._first_rows, index) - 1
        return *self._grids[part], index - self._first_rows[part]

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(accumulate([grid.rows for grid, _ in self._grids], initial=0))
