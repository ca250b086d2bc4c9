"""Checks the texts of a call, sorts them into samples, and encodes them. A sample is one text or a pair of texts.

Where the plan truncates, a text is encoded only as far as the result can depend on it.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any, Self

from streamtok.encode import budgets
from streamtok.encode.encoder import Encoder, Trace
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
    id, and `tokens` its spelling.
    """

    def __init__(self, sizes: bytes = b"\1") -> None:
        self.sizes = sizes
        self.ids, self.bounds, self.offsets = array("I"), array("Q", [0]), array("I")
        self.tokens: list[str] = []

    @classmethod
    def of(cls, ids: "array[int]") -> Self:
        """Wrap the ids of one text."""
        encoded = cls()
        encoded.ids = ids
        encoded.end_text()
        return encoded

    def add_trace(self, trace: Trace, plan: Plan, shift: int = 0) -> None:
        """Add tokens to the current text. They start `shift` characters into it."""
        self.ids += trace.ids
        offsets = chain.from_iterable(trace.offsets)
        self.offsets.extend([shift + offset for offset in offsets] if shift else offsets)
        if plan.framing.trim_offsets or "tokens" in plan.fields:
            self.tokens += trace.tokens

    def extend(self, other: Self) -> Sliced[None]:
        """Add all the tokens of another to the current text."""
        for at in range(0, len(other.ids), _SLICE_TOKENS):
            self.ids += other.ids[at : at + _SLICE_TOKENS]
            self.offsets += other.offsets[2 * at : 2 * (at + _SLICE_TOKENS)]
            self.tokens += other.tokens[at : at + _SLICE_TOKENS]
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


def encode(encoder: Encoder, samples: Sequence[Sample], plan: Plan) -> Encoded:
    """Encode each text whole, or as far from the end that is kept as gives the same rows."""
    encoded = Encoded(bytes([len(texts_of(sample)) for sample in samples]))
    for texts in map(texts_of, samples):
        enough = plan.enough(len(texts))
        parts = [_encode(encoder, text, plan, enough) for text in texts]
        while enough and plan.is_tied(list(map(len, parts)), enough):
            enough *= 4
            parts = [_encode(encoder, text, plan, enough) for text in texts]
        for text, ids in zip(texts, parts, strict=True):
            if plan.is_traced:
                for trace in _traces(encoder, text, plan, enough):
                    encoded.add_trace(trace, plan)
            else:
                encoded.ids += ids
            encoded.end_text()
    return encoded


def encode_span(encoder: Encoder, span: str, start: int, plan: Plan) -> Encoded:
    """Encode the span of a long text that begins at the safe cut `start`."""
    encoded = Encoded()
    if plan.is_traced:
        encoded.add_trace(encoder.trace(span, plan.mode, continues=start > 0), plan, start)
    else:
        encoded.ids = encoder.encode(span, plan.mode, continues=start > 0)
    return encoded


def _encode(encoder: Encoder, text: Text, plan: Plan, enough: int | None) -> "array[int]":
    if not isinstance(text, str):
        return array("I", b"".join([encoder.encode(word, plan.mode) for word in text]))
    if enough is None:
        return encoder.encode(text, plan.mode)
    return budgets.encode_part(encoder, text, enough, plan.mode, from_end=plan.keeps_end)


def _traces(encoder: Encoder, text: Text, plan: Plan, enough: int | None) -> list[Trace]:
    if not isinstance(text, str):
        return [encoder.trace(word, plan.mode) for word in text]
    if enough is None:
        return [encoder.trace(text, plan.mode)]
    return [budgets.trace_part(encoder, text, enough, plan.mode, from_end=plan.keeps_end)]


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
