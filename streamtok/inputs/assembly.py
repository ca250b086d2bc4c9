"""From the ids of each text to what the caller gets. Nothing here encodes, so the ids may come from anywhere."""

from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from streamtok.encode.encoder import Trace
from streamtok.inputs.batch import BatchEncoding
from streamtok.inputs.framing import Row, Run, affixes, lay_out
from streamtok.inputs.offsets import trim
from streamtok.inputs.options import Plan
from streamtok.inputs.tensors import to_tensors
from streamtok.spec import Framing

Samples = Sequence[Sequence["array[int]"]]
"""For each sample, the ids of its one or two texts."""
Traces = Sequence[Sequence[Trace]]

CONSTANT_IN_RUNS: dict[str, Callable[[Run], int]] = {
    "token_type_ids": lambda run: run.type_id,
    "attention_mask": lambda run: int(not run.is_padding),
    "special_tokens_mask": lambda run: int(run.text is None),
}


def frame_ids(samples: Samples, plan: Plan) -> list["array[int]"]:
    """The ids of each row: truncated, framed and padded."""
    if not (plan.truncation or plan.padding) and {*map(len, samples)} == {1} and (ends := affixes(plan.framing)):
        before, after = array("I", ends[0]), array("I", ends[1])
        return [before + ids + after if before or after else ids for (ids,) in samples]
    return [row.ids(samples[row.sample]) for row in lay_out(samples, plan)]


def assemble(
    samples: Samples,
    plan: Plan,
    *,
    batched: bool,
    token_of: Callable[[int], str],
    traces: Callable[[], Traces] | None = None,
) -> BatchEncoding:
    """The fields that the plan names. Unless `batched`, a lone row of lists is not wrapped in another list.

    `traces` gives the traces of the same tokens as `samples`. Offsets need it. Otherwise it waits until someone asks
    for the tokens, which without it are looked up by id.
    """
    rows = lay_out(samples, plan)
    fields: dict[str, Any] = {}
    for name in plan.fields:
        if name == "input_ids":
            fields[name] = [row.ids(samples[row.sample]).tolist() for row in rows]
        elif name == "length":
            fields[name] = [row.length() for row in rows]
        elif name == "overflow_to_sample_mapping":
            fields[name] = [row.sample for row in rows]
        elif name != "offset_mapping":
            fields[name] = [row.spread(CONSTANT_IN_RUNS[name]) for row in rows]
        elif traces is None:
            raise ValueError("there are no offsets for ids that were not encoded from one text")
        else:
            traced = traces()
            fields[name] = [_offsets(row, traced[row.sample], plan.framing) for row in rows]
    if plan.tensors:
        fields = to_tensors(fields, plan.tensors)
    elif not batched and "overflow_to_sample_mapping" not in fields:
        fields = {name: value if name == "length" else value[0] for name, value in fields.items()}

    def spell() -> list[list[str]]:
        if traces is None:
            return [list(map(token_of, row.ids(samples[row.sample]))) for row in rows]
        traced = traces()
        return [row.gather(partial(_tokens, traced[row.sample]), lambda run: token_of(run.id)) for row in rows]

    return BatchEncoding(fields, rows, spell)


def _tokens(traces: Sequence[Trace], text: int, window: slice) -> list[str]:
    return traces[text].tokens[window]


def _offsets(row: Row, traces: Sequence[Trace], framing: Framing) -> list[tuple[int, int]]:
    def cut(text: int, window: slice) -> list[tuple[int, int]]:
        offsets = traces[text].offsets[window]
        if framing.trim_offsets:
            return trim(offsets, traces[text].tokens[window], framing.add_prefix_space)
        return offsets

    return row.gather(cut, lambda run: (0, 0))
