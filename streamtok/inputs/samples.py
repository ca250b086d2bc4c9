"""Checks the texts of a call, sorts them into samples, and encodes them. A sample is one text or a pair of texts.

Where the plan truncates, a text is encoded only as far as the result can depend on it.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any, Self

from streamtok.encode import budgets
from streamtok.encode.batches import encode_texts
from streamtok.encode.encoder import Encoder
from streamtok.encode.traced import Trace
from streamtok.inputs.offsets import trim
from streamtok.inputs.options import Plan
from streamtok.slicing import Sliced

Text = str | Sequence[str]
"""A string, or with `is_split_into_words` its words."""
Sample = str | tuple[Text, ...]
"""A lone string stands for itself, so the usual batch is just a list of strings."""

_ADVICE: dict[type, str] = {list: "; use encode_batch() for several texts", bytes: "; decode it first"}
_SLICE = 256
_SLICE_TOKENS = 2**16


class Encoded:
    """The tokens of some samples, end to end: text `i` has `ids[bounds[i]:bounds[i + 1]]`.

    `sizes` has the number of texts in each sample. If the plan needs them, `offsets` has a start and a stop for each
    id, and `opening_offsets` has those that the id gets where it opens a window, if they can differ.
    """

    def __init__(
        self, sizes: bytes = b"\1", ids: "array[int] | None" = None, bounds: "array[int] | None" = None
    ) -> None:
        self.sizes = sizes
        self.ids, self.bounds = ids or array("I"), bounds or array("Q", [0])
        self.offsets, self.opening_offsets = array("I"), array("I")

    @classmethod
    def of(cls, ids: "array[int]", bounds: "array[int] | None" = None) -> Self:
        """Wrap the ids of lone texts; without `bounds`, of one."""
        bounds = bounds or array("Q", [0, len(ids)])
        return cls(b"\1" * (len(bounds) - 1), ids, bounds)

    def add_trace(self, trace: Trace, plan: Plan, encoder: Encoder) -> None:
        """Add tokens to the current text."""
        self.ids += trace.ids
        if not plan.framing.trim_offsets:
            self.offsets += trace.spans
            return
        tokens, add_prefix_space = encoder.tokens(trace), plan.framing.add_prefix_space
        self.offsets += trim(trace.spans, tokens, add_prefix_space)
        if add_prefix_space:
            self.opening_offsets += trim(trace.spans, tokens, add_prefix_space, opening=True)

    def extend(self, other: Self) -> Sliced[None]:
        """Add all the tokens of another to the current text."""
        for at in range(0, len(other.ids), _SLICE_TOKENS):
            self.ids += other.ids[at : at + _SLICE_TOKENS]
            self.offsets += other.offsets[2 * at : 2 * (at + _SLICE_TOKENS)]
            self.opening_offsets += other.opening_offsets[2 * at : 2 * (at + _SLICE_TOKENS)]
            yield

    def end_text(self) -> None:
        """End the current text."""
        self.bounds.append(len(self.ids))


def check_text(text: object, name: str = "text") -> str:
    """Refuse what is not a string."""
    if isinstance(text, str):
        return text
    advice = _ADVICE.get(type(text), "")
    raise TypeError(f"{name} must be a str, not {type(text).__name__}{advice}")


def is_batch(text: object, plan: Plan) -> bool:
    """Tell whether a call's first argument holds several samples."""
    if plan.split_into_words:
        return isinstance(text, list | tuple) and bool(text) and not isinstance(text[0], str)
    return _is_collection(text)


def one_sample(text: object, text_pair: object, plan: Plan) -> Sample:
    """Check a lone text or pair. As in `transformers`, an empty second text makes a pair only in a batch."""
    sample = _sample((text,) if text_pair is None else (text, text_pair), plan)
    return sample if isinstance(sample, str) or sample[-1] else sample[:1]


def many_samples(texts: Any, text_pairs: Any, plan: Plan) -> Sliced[list[Sample]]:
    """Check a batch, which holds texts, pairs, or texts beside a list of second texts."""
    if not _is_collection(texts):
        raise TypeError(f"a batch must be a list of texts, not {type(texts).__name__}")
    if text_pairs is not None:
        if not _is_collection(text_pairs):
            raise TypeError(f"the second texts of a batch must be a list too, not {type(text_pairs).__name__}")
        texts, text_pairs = list(texts), list(text_pairs)
        if len(texts) != len(text_pairs):
            raise ValueError(f"there are {len(texts)} texts but {len(text_pairs)} second texts; pass one for each")
    source = iter(texts) if text_pairs is None else zip(texts, text_pairs, strict=True)
    samples: list[Sample] = []
    while part := list(islice(source, _SLICE)):
        if plan.split_into_words or {*map(type, part)} != {str}:
            part = [_sample(item if text_pairs or _is_pair(item, plan) else (item,), plan) for item in part]
        samples += part
        yield
    return samples


def texts_of(sample: Sample) -> tuple[Text, ...]:
    """Return the one or two texts of a sample."""
    return (sample,) if isinstance(sample, str) else sample


def encode(encoder: Encoder, samples: Sequence[Any], plan: Plan, threads: int | None = 1) -> Iterator[Encoded]:
    """Yield the tokens of a few samples at a time: each text whole, or as far as gives the same rows."""
    if {*map(type, samples)} == {str}:
        if plan.is_traced:
            yield _trace_all(encoder, samples, plan, plan.enough(1))
            return
        for ids, bounds in encode_texts(encoder, samples, plan.mode, plan.enough(1), plan.keeps_end, threads):
            yield Encoded.of(ids, bounds)
        return
    grouped = list(map(texts_of, samples))
    texts, sizes = [text for sample in grouped for text in sample], bytes(map(len, grouped))
    enough = None if plan.split_into_words else max([plan.enough(size) or 0 for size in set(sizes)], default=0) or None
    encode_all = _trace_all if plan.is_traced else partial(_encode_all, threads=threads)
    while True:
        encoded = encode_all(encoder, texts, plan, enough)
        encoded.sizes = sizes
        if not (enough and 2 in sizes and _has_tie(encoded, plan, enough)):
            break
        enough *= 4
    yield encoded


def encode_span(encoder: Encoder, span: str, start: int, plan: Plan) -> Encoded:
    """Encode the span of a long text that begins at the safe cut `start`."""
    encoded = Encoded()
    if plan.is_traced:
        encoded.add_trace(encoder.trace(span, plan.mode, continues=start > 0).part(slice(None), start), plan, encoder)
    else:
        encoded.ids = encoder.encode(span, plan.mode, continues=start > 0)
    return encoded


def trace_text(encoder: Encoder, text: Text, plan: Plan, enough: int | None) -> Trace:
    """Trace a text whole, or `enough` tokens from the end that is kept. A given word's offsets count from its start."""
    if not isinstance(text, str):
        traces = enumerate(encoder.trace(word, plan.mode) for word in text)
        return Trace.join(trace._replace(words=array("I", [word]) * len(trace.ids)) for word, trace in traces)
    if enough is None:
        return encoder.trace(text, plan.mode)
    return budgets.trace_part(encoder, text, enough, plan.mode, from_end=plan.keeps_end)


def _trace_all(encoder: Encoder, texts: Sequence[Text], plan: Plan, enough: int | None) -> Encoded:
    encoded = Encoded(b"\1" * len(texts))
    for text in texts:
        encoded.add_trace(trace_text(encoder, text, plan, enough), plan, encoder)
        encoded.end_text()
    return encoded


def _encode_all(encoder: Encoder, texts: Sequence[Any], plan: Plan, enough: int | None, threads: int | None) -> Encoded:
    """Encode texts into one `Encoded`. Given words are encoded one by one, and then lose the bounds between them."""
    strings = [word for text in texts for word in text] if plan.split_into_words else texts
    parts = encode_texts(encoder, strings, plan.mode, enough, plan.keeps_end, threads)
    encoded = Encoded(b"", *next(parts, ()))
    for ids, bounds in parts:
        encoded.bounds.extend(map(len(encoded.ids).__add__, bounds[1:]))
        encoded.ids += ids
    if plan.split_into_words:
        encoded.bounds = array("Q", map(encoded.bounds.__getitem__, accumulate(map(len, texts), initial=0)))
    return encoded


def _has_tie(encoded: Encoded, plan: Plan, enough: int) -> bool:
    """Whether some pair has two texts that were both cut short, and must be read further."""
    counts = [stop - start for start, stop in pairwise(encoded.bounds)]
    samples = pairwise(accumulate(encoded.sizes, initial=0))
    return counts.count(enough) > 1 and any(plan.is_tied(counts[start:stop], enough) for start, stop in samples)


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping)


def _is_pair(item: object, plan: Plan) -> bool:
    return (
        isinstance(item, list | tuple) and len(item) == 2 and not (plan.split_into_words and isinstance(item[0], str))
    )


def _sample(texts: Sequence[Any], plan: Plan) -> Sample:
    if not plan.split_into_words:
        return check_text(texts[0]) if len(texts) == 1 else tuple([check_text(text) for text in texts])
    if not all(map(_is_collection, texts)):
        raise TypeError("with is_split_into_words=True, each text must be a list of words")
    return tuple([[check_text(word, "a word") for word in words] for words in texts])
