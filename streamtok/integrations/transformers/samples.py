"""Reads the texts of a call as `transformers` does. A sample is one text or a pair; a text may be a list of words."""

from typing import Any


def to_samples(text: Any, text_pair: Any, is_split_into_words: bool) -> tuple[list[Any], bool]:
    """A copy of the input as a batch, and whether it was one. Mistakes raise the types of error that the host does."""
    if not _is_text(text) or not (text_pair is None or _is_text(text_pair)):
        raise ValueError("text input must be a str, a list of them, or a list of lists or pairs of those")
    if isinstance(text, str) or (is_split_into_words and not (text and isinstance(text[0], list | tuple))):
        samples, is_batch = [(text, text_pair) if text_pair else text], False
    elif isinstance(text_pair, str):
        raise TypeError("with a batch of texts, text_pair must be a list of the same length")
    elif text_pair is not None and len(text) != len(text_pair):
        raise ValueError(f"there are {len(text)} texts but {len(text_pair)} in text_pair; pass one for each")
    else:
        samples, is_batch = list(text if text_pair is None else zip(text, text_pair, strict=True)), True
    return list(map(_copied, samples)) if is_split_into_words else samples, is_batch


def is_pair(sample: Any, is_split_into_words: bool) -> bool:
    """Whether a sample of `to_samples` has two texts."""
    return isinstance(sample, tuple) if is_split_into_words else not isinstance(sample, str)


def _is_text(value: Any, depth: int = 3) -> bool:
    if isinstance(value, list | tuple):
        return depth > 0 and (not value or _is_text(value[0], depth - 1))
    return isinstance(value, str)


def _copied(words: Any) -> Any:
    if not isinstance(words, list | tuple):
        return words
    return list(words) if not words or isinstance(words[0], str) else tuple(map(_copied, words))
