"""The texts of a call, checked and sorted into samples of one text or two, and then encoded.

Where the plan truncates, a text is encoded only as far as the result can depend on it.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamtok.encode import budgets
from streamtok.encode.encoder import Encoder, Trace
from streamtok.inputs.options import Plan

Text = str | Sequence[str]
"""A string, or with `is_split_into_words` its words."""
Sample = tuple[Text, ...]

_ADVICE: dict[type, str] = {list: "; use encode_batch() for several texts", bytes: "; decode it first"}


def check_text(text: object, name: str = "text") -> str:
    """Refuse what is not a string."""
    if isinstance(text, str):
        return text
    advice = _ADVICE.get(type(text), "")
    raise TypeError(f"{name} must be a str, not {type(text).__name__}{advice}")


def is_batch(text: object, plan: Plan) -> bool:
    """Whether a call's first argument holds several samples."""
    if plan.split_into_words:
        return isinstance(text, list | tuple) and bool(text) and not isinstance(text[0], str)
    return _is_collection(text)


def one_sample(text: object, text_pair: object, plan: Plan) -> Sample:
    """A lone text or pair. As in `transformers`, an empty second text makes no pair here, though it does in a batch."""
    sample = _sample((text,) if text_pair is None else (text, text_pair), plan)
    return sample if sample[-1] else sample[:1]


def many_samples(texts: Any, text_pairs: Any, plan: Plan) -> list[Sample]:
    """A batch: texts, texts with a list of second texts, or pairs."""
    if not _is_collection(texts):
        raise TypeError(f"a batch must be a list of texts, not {type(texts).__name__}")
    if text_pairs is None:
        return [_sample(item if _is_pair(item, plan) else (item,), plan) for item in texts]
    if not _is_collection(text_pairs):
        raise TypeError(f"the second texts of a batch must be a list too, not {type(text_pairs).__name__}")
    texts, text_pairs = list(texts), list(text_pairs)
    if len(texts) != len(text_pairs):
        raise ValueError(f"there are {len(texts)} texts but {len(text_pairs)} second texts; pass one for each")
    return [_sample(pair, plan) for pair in zip(texts, text_pairs, strict=True)]


def encode_sample(encoder: Encoder, sample: Sample, plan: Plan) -> list["array[int]"]:
    """The ids of each text: all of them, or enough from the end that is kept to give the same rows."""
    room = plan.room(len(sample))
    if room is None or plan.truncation is None or plan.truncation.overflow:
        return [_encode(encoder, text, plan, None) for text in sample]
    enough = room + 1
    while True:
        encoded = [_encode(encoder, text, plan, enough) for text in sample]
        # The longer text of a pair gets the odd token, so it takes the end of the shorter one to settle that.
        if len(sample) == 1 or room % 2 == 0 or plan.truncation.strategy != "longest_first":
            return encoded
        if min(map(len, encoded)) < enough:
            return encoded
        enough *= 4


def trace_sample(encoder: Encoder, sample: Sample, encoded: Sequence["array[int]"], plan: Plan) -> list[Trace]:
    """The traces of just the tokens that `encode_sample` gave."""
    return [_trace(encoder, text, plan, len(ids)) for text, ids in zip(sample, encoded, strict=True)]


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping)


def _is_pair(item: object, plan: Plan) -> bool:
    return (
        isinstance(item, list | tuple) and len(item) == 2 and not (plan.split_into_words and isinstance(item[0], str))
    )


def _sample(texts: Sequence[Any], plan: Plan) -> Sample:
    if not plan.split_into_words:
        return tuple([check_text(text) for text in texts])
    if not all(map(_is_collection, texts)):
        raise TypeError("with is_split_into_words=True, each text must be a list of words")
    return tuple([[check_text(word, "a word") for word in words] for words in texts])


def _keeps_end(plan: Plan) -> bool:
    return plan.truncation is not None and plan.truncation.side == "left"


def _encode(encoder: Encoder, text: Text, plan: Plan, enough: int | None) -> "array[int]":
    if not isinstance(text, str):
        return array("I", b"".join([encoder.encode(word, plan.mode) for word in text]))
    if enough is None:
        return encoder.encode(text, plan.mode)
    return budgets.encode_part(encoder, text, enough, plan.mode, from_end=_keeps_end(plan))


def _trace(encoder: Encoder, text: Text, plan: Plan, count: int) -> Trace:
    if isinstance(text, str):
        if plan.truncation is None or plan.truncation.overflow:
            return encoder.trace(text, plan.mode)
        return budgets.trace_part(encoder, text, count, plan.mode, from_end=_keeps_end(plan))
    words = [encoder.trace(word, plan.mode) for word in text]
    return Trace(
        array("I", b"".join([word.ids for word in words])),
        [offsets for word in words for offsets in word.offsets],
        [token for word in words for token in word.tokens],
    )
