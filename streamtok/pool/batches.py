"""A call's texts, checked and measured in slices, and sorted into groups that are each worth one job."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from streamtok.errors import InputTooLongError
from streamtok.inputs import samples
from streamtok.inputs.options import Plan
from streamtok.inputs.samples import Sample
from streamtok.pool.jobs import JOB_SIZE
from streamtok.pool.pacing import Sliced

TEXT_COST = 128
"""What a text or a word costs beside its characters, in characters."""
TRACE_COST = 8
"""How many times as much a character costs with offsets."""

_PADS_PER_CHAR = 8  # So many pad tokens cost what encoding a character does.
_SLICE = 256


def check_length(chars: int, limit: int) -> int:
    """Refuse one input that is over `max_input_chars`."""
    if chars > limit:
        raise InputTooLongError(
            f"the input has {chars:,} characters, and max_input_chars is {limit:,}; shorten it or raise that limit"
        )
    return chars


def padding_cost(plan: Plan, rows: int) -> int:
    """The work of padding rows to a fixed length, in characters."""
    return rows * ((plan.padding.length or 0) + plan.padding.multiple) // _PADS_PER_CHAR if plan.padding else 0


class Batch:
    """Samples in their order. A sample that costs more than a job should is a group by itself."""

    def __init__(self, plan: Plan, max_input_chars: int) -> None:
        self.plan, self._limit = plan, max_input_chars
        self.traced = "offset_mapping" in plan.fields
        self.groups: list[list[Sample]] = []
        self.costs: list[int] = []
        self.chars = 0

    def cost(self) -> int:
        """The work of encoding and padding all of it, in characters."""
        return sum(self.costs) + padding_cost(self.plan, sum(map(len, self.groups)))

    def samples(self) -> list[Sample]:
        """All the samples."""
        return [sample for group in self.groups for sample in group]

    def add(self, sample: Sample) -> None:
        """Add a sample at the end."""
        texts = [word for words in sample for word in words] if self.plan.split_into_words else sample
        chars = check_length(sum(map(len, texts)), self._limit)
        cost = (chars * TRACE_COST if self.traced else chars) + TEXT_COST * max(len(texts), 1)
        self.chars += chars
        if self.groups and self.costs[-1] + cost <= JOB_SIZE:
            self.groups[-1].append(sample)
            self.costs[-1] += cost
        else:
            self.groups.append([sample])
            self.costs.append(cost)

    def read(self, texts: Any, text_pairs: Any) -> Sliced[None]:
        """Add the samples that `many_samples` makes of these arguments, with its errors."""
        if not (self._is_batch(texts) and (text_pairs is None or self._is_batch(text_pairs))):
            samples.many_samples(texts, text_pairs, self.plan)  # Raises.
        if text_pairs is not None:
            texts, text_pairs = list(texts), list(text_pairs)
            if len(texts) != len(text_pairs):
                samples.many_samples(texts, text_pairs, self.plan)  # Raises.
        seconds = _slices(text_pairs or ())
        for part in _slices(texts):
            for sample in samples.many_samples(part, next(seconds, None), self.plan):
                self.add(sample)
            yield

    def read_until_error(self, texts: Iterable[Any]) -> Sliced[Exception | None]:
        """Add single texts, up to the first that is refused; its error is returned."""
        try:
            for text in texts:
                self.add((samples.check_text(text),))
                yield
        except (TypeError, InputTooLongError) as error:
            return error
        return None

    def _is_batch(self, texts: object) -> bool:
        return samples.is_batch(texts, self.plan._replace(split_into_words=False))


def _slices(items: Iterable[Any]) -> Iterator[list[Any]]:
    source = iter(items)
    return iter(lambda: list(islice(source, _SLICE)), [])
