"""Stands in for the `tokenizers.Encoding` of each row of a `BatchEncoding`: its tokens, words and offsets.

Few callers ask for these, so a call keeps only its arguments, and each answer is worked out when it is first wanted.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, cast

from streamtok import BatchEncoding, Tokenizer
from streamtok.integrations.transformers.samples import is_pair

_SAMPLES = "overflow_to_sample_mapping"
_ROW_OPTIONS = ("add_special_tokens", "split_special_tokens", "truncation", "truncation_side", "max_length", "padding")
_EVERY_FIELD = {
    **dict.fromkeys(("return_token_type_ids", "return_attention_mask", "return_special_tokens_mask"), True),
    "return_offsets_mapping": True,
    "return_tensors": None,
}


class Call:
    """A call of a streamtok tokenizer on a batch. A pickle has the answers without the tokenizer."""

    def __init__(self, tok: Tokenizer, samples: Sequence[Any], options: dict[str, Any], stride: int) -> None:
        self._tok, self._samples, self._options, self._stride = tok, samples, options, stride
        self._has_windows = options["return_overflowing_tokens"]
        self._result: BatchEncoding | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_result": self.result, "fields": self.fields, "_tok": None}

    @property
    def result(self) -> BatchEncoding:
        """What the tokenizer gives."""
        if self._result is None:
            self._result = self._tok(self._samples, stride=self._stride if self._has_windows else 0, **self._options)
        return self._result

    def lone_row(self) -> dict[str, Any]:
        """The ids, type ids and attention mask of one unpadded text whose type ids are 0, without making `result`."""
        options = self._options
        ids = self._tok.encode(self._samples[0], **{name: options[name] for name in _ROW_OPTIONS})
        fields = {"input_ids": [ids]}
        for name, value in ("token_type_ids", 0), ("attention_mask", 1):
            if options[f"return_{name}"]:
                fields[name] = [[value] * len(ids)]
        return fields

    # Under Python 3.11, `cached_property` holds one lock for all objects, which a forked child could find taken.

    @property
    def fields(self) -> dict[str, Any]:
        """Every field as lists, whatever the caller asked for or has since done to its own."""
        known = vars(self)
        if "fields" not in known:
            known["fields"] = self._again(_EVERY_FIELD).result.data
        return cast(dict[str, Any], known["fields"])

    def count_sequences(self, row: int) -> int:
        """The number of texts in a row."""
        sample = self._samples[self.fields[_SAMPLES][row] if self._has_windows and row else row]
        return 1 + is_pair(sample, self._options["is_split_into_words"])

    def overflowing(self, row: int) -> list["RowEncoding"]:
        """The further windows of the sample that starts in this row."""
        if self._options["truncation"] == "do_not_truncate":
            return []
        windows = self if self._has_windows else self._with_windows
        samples = windows.fields[_SAMPLES]
        sample = samples[row] if self._has_windows else row
        first, stop = bisect_left(samples, sample), bisect_right(samples, sample)
        if self._has_windows and row != first:
            return []
        return [RowEncoding(windows, index) for index in range(first + 1, stop)]

    @property
    def _with_windows(self) -> "Call":
        known = vars(self)
        if "_with_windows" not in known:
            if self._tok is None:
                raise ValueError("a pickle lacks what truncation cut off; encode with return_overflowing_tokens=True")
            known["_with_windows"] = self._again({"return_overflowing_tokens": True, "return_tensors": None})
        return cast(Call, known["_with_windows"])

    def _again(self, changes: dict[str, Any]) -> "Call":
        return Call(self._tok, self._samples, self._options | changes, self._stride)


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
        texts = self.sequence_ids
        is_lacking = sequence_index >= self.n_sequences  # To `tokenizers`, such a text stands for the whole row.
        words = enumerate(self.word_ids)
        tokens = [at for at, word in words if word == word_index and (is_lacking or texts[at] == sequence_index)]
        return (tokens[0], tokens[-1] + 1) if tokens else None

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        """The characters of a word."""
        if (tokens := self.word_to_tokens(word_index, sequence_index)) is None:
            return None
        first, last = self.token_to_chars(tokens[0]), self.token_to_chars(tokens[1] - 1)
        return first and last and (first[0], last[1])

    def _field(self, name: str) -> list[Any]:
        return list(self._call.fields[name][self._row])
