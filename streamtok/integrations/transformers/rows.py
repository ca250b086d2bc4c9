"""Stands in for the `tokenizers.Encoding` of each row of a `BatchEncoding`: its tokens, words and offsets.

Few callers ask for these, so a call keeps only its arguments, and each answer is worked out when it is first wanted.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from streamtok import BatchEncoding, Tokenizer

_EVERY_FIELD = {
    **dict.fromkeys(("return_token_type_ids", "return_attention_mask", "return_special_tokens_mask"), True),
    "return_offsets_mapping": True,
    "return_tensors": None,
}


class Call:
    """A call of a streamtok tokenizer on a batch, and its `result`. A pickle has the answers without the tokenizer."""

    def __init__(self, tok: Tokenizer, samples: Sequence[Any], options: dict[str, Any]) -> None:
        self._tok, self._samples, self._options = tok, samples, options
        self.result: BatchEncoding = tok(samples, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("result", "fields", "_windows", "_options", "_is_pair")}

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Every field as lists, whatever the caller asked for or has since done to its own."""
        return self._tok(self._samples, **self._options | _EVERY_FIELD).data

    def count_sequences(self, row: int) -> int:
        """The number of texts in a row."""
        has_windows = self._options.get("return_overflowing_tokens")
        return 1 + self._is_pair[int(self.result["overflow_to_sample_mapping"][row]) if has_windows else row]

    def overflowing(self, row: int) -> list["RowEncoding"]:
        """The further windows of the sample that starts in this row."""
        windows = self._windows or self
        samples = windows.fields.get("overflow_to_sample_mapping")
        if samples is None or (windows is self and row and samples[row - 1] == samples[row]):
            return []
        sample = samples[row] if windows is self else row
        return [RowEncoding(windows, index) for index, other in enumerate(samples) if other == sample][1:]

    @cached_property
    def _is_pair(self) -> list[bool]:
        if self._options.get("is_split_into_words"):
            return [bool(sample) and not isinstance(sample[0], str) for sample in self._samples]
        return [not isinstance(sample, str) for sample in self._samples]

    @cached_property
    def _windows(self) -> "Call | None":
        """The same call with what truncation cut off; `None` if this one lacks nothing."""
        if self._options.get("return_overflowing_tokens") or self._options["truncation"] == "do_not_truncate":
            return None
        return Call(self._tok, self._samples, self._options | _EVERY_FIELD | {"return_overflowing_tokens": True})


class RowEncoding:
    """One row, with the attributes and look-ups of `tokenizers.Encoding`. It cannot be changed."""

    __slots__ = ("_call", "_row")

    def __init__(self, call: Call, row: int) -> None:
        self._call, self._row = call, row

    def __len__(self) -> int:
        return len(self.sequence_ids)

    def __repr__(self) -> str:
        return f"RowEncoding(num_tokens={len(self)})"

    @property
    def ids(self) -> list[int]:
        """The id of each token."""
        return self._field("input_ids")

    @property
    def type_ids(self) -> list[int]:
        """The type id of each token."""
        return self._field("token_type_ids")

    @property
    def attention_mask(self) -> list[int]:
        """0 for padding, and 1 for other tokens."""
        return self._field("attention_mask")

    @property
    def special_tokens_mask(self) -> list[int]:
        """1 for padding and for the tokens around the texts, and 0 for others."""
        return self._field("special_tokens_mask")

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """The characters of each token in its text."""
        return self._field("offset_mapping")

    @property
    def tokens(self) -> list[str]:
        """The tokens, as the vocabulary spells them."""
        return self._call.result.tokens(self._row)

    @property
    def word_ids(self) -> list[int | None]:
        """The number of each token's word in its text."""
        return self._call.result.word_ids(self._row)

    words = word_ids

    @property
    def sequence_ids(self) -> list[int | None]:
        """The number of each token's text."""
        return self._call.result.sequence_ids(self._row)

    @property
    def n_sequences(self) -> int:
        """The number of texts."""
        return self._call.count_sequences(self._row)

    @property
    def overflowing(self) -> list["RowEncoding"]:
        """The windows that truncation cut off."""
        return self._call.overflowing(self._row)

    def token_to_sequence(self, token_index: int) -> int | None:
        """The number of a token's text."""
        texts = self.sequence_ids
        return texts[token_index] if token_index < len(texts) else None

    def token_to_word(self, token_index: int) -> int | None:
        """The number of a token's word."""
        words = self.word_ids
        return words[token_index] if token_index < len(words) else None

    def token_to_chars(self, token_index: int) -> tuple[int, int] | None:
        """The characters of a token."""
        return self._call.result.token_to_chars(self._row, token_index)

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The first token that covers a character."""
        return self._call.result.char_to_token(self._row, char_pos, sequence_index)

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The word that covers a character."""
        token = self.char_to_token(char_pos, sequence_index)
        return None if token is None else self.token_to_word(token)

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        """The start and stop of a word's tokens."""
        places = enumerate(zip(self.word_ids, self.sequence_ids, strict=True))
        tokens = [token for token, place in places if place == (word_index, sequence_index)]
        return (tokens[0], tokens[-1] + 1) if tokens else None

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        """The characters of a word."""
        if (tokens := self.word_to_tokens(word_index, sequence_index)) is None:
            return None
        first, last = self.token_to_chars(tokens[0]), self.token_to_chars(tokens[1] - 1)
        return first and last and (first[0], last[1])

    def _field(self, name: str) -> list[Any]:
        return list(self._call.fields[name][self._row])
