"""Text to ids, model inputs and token budgets. A call's options never change the tokenizer."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Unpack, overload

from streamtok.arguments import check_count
from streamtok.encode import budgets
from streamtok.encode.encoder import Mode
from streamtok.inputs import BatchEncoding, assembly, framing, samples
from streamtok.inputs.buffers import fill, writable_ids
from streamtok.inputs.options import (
    ENCODE_OPTIONS,
    INPUT_OPTIONS,
    ROW_OPTIONS,
    TEXT_OPTIONS,
    InputOptions,
    Plan,
    RowOptions,
    TensorType,
    TextOptions,
    check_names,
    count_special,
    resolve,
    resolve_mode,
)
from streamtok.inputs.samples import Sample, check_text
from streamtok.inputs.tensors import to_tensors
from streamtok.spec import Config
from streamtok.tables import Tables
from streamtok.tokenizer.defaults import Defaults
from streamtok.tokenizer.pairs import Pairs


class Encoding(Defaults, Pairs):
    """Options that `transformers` has mean what they mean there; docs/api.md lists them all."""

    def __init__(self, tables: Tables, config: Config | None = None) -> None:
        super().__init__(tables, config)
        self._affixes = framing.affixes(tables.outline.framing)
        self._bare_framing = framing.without_special_tokens(tables.outline.framing)

    @overload
    def encode(
        self, text: str, text_pair: str | None = None, *, add_special_tokens: bool = True, **options: Unpack[RowOptions]
    ) -> list[int]: ...
    @overload
    def encode(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        add_special_tokens: bool = True,
        return_tensors: TensorType | None,
        **options: Unpack[RowOptions],
    ) -> Any: ...
    def encode(
        self, text: str, text_pair: str | None = None, *, add_special_tokens: bool = True, **options: Any
    ) -> Any:
        """The ids of a text or a pair; with `return_tensors`, as a tensor of one row.

        Options: `split_special_tokens`, `normalize`, `pre_tokenize`, `truncation`, `truncation_side`, `max_length`,
        `padding`, `padding_side` and `pad_to_multiple_of`.
        """
        config = self._config
        if (
            type(text) is str
            and text_pair is None
            and not (options or config.padding or config.truncation_length or config.split_special_tokens)
            and (affixes := self._affixes)
        ):
            ids = self._encoder.encode_to_list(text)
            if add_special_tokens:
                if affixes[0]:
                    ids[:0] = affixes[0]
                ids += affixes[1]
            return ids
        plan = self._plan("encode", ENCODE_OPTIONS, add_special_tokens, options)
        ids = self._encoder.to_list(self._rows([samples.one_sample(text, text_pair, plan)], plan)[0])
        return to_tensors({"input_ids": [ids]}, plan.tensors)["input_ids"] if plan.tensors else ids

    def encode_batch(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> list[list[int]]:
        """The ids of each text or pair, with the options of `encode`. `padding=True` pads to the longest."""
        plan = self._plan("encode_batch", ROW_OPTIONS, add_special_tokens, options)
        return list(map(self._encoder.to_list, self._rows(samples.many_samples(texts, text_pairs, plan), plan)))

    @overload
    def encode_to_array(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        out: None = None,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> "array[int]": ...
    @overload
    def encode_to_array(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        out: object,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> memoryview: ...
    def encode_to_array(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        out: object = None,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> "array[int] | memoryview":
        """As `encode`, but as an `array("I")` of uint32, without making a Python int for each id.

        With `out`, a writable buffer of 32-bit integers, the ids go to its start, and a view of them is returned.
        If they do not fit, that is a `ValueError` and `out` is untouched.
        """
        plan = self._plan("encode_to_array", ROW_OPTIONS, add_special_tokens, options)
        target = None if out is None else writable_ids(out)
        (ids,) = self._rows([samples.one_sample(text, text_pair, plan)], plan)
        return ids if target is None else fill(target, ids)

    def encode_chunks(
        self, chunks: Iterable[str], *, add_special_tokens: bool = True, **options: Unpack[TextOptions]
    ) -> Iterator[list[int]]:
        """Encode a text that comes in chunks, such as an open file, in bounded memory.

        Joined, the lists are the ids of the whole text, wherever the chunks end. Nothing is truncated or padded.
        """
        mode = self._mode("encode_chunks", options)
        affixes = self._affixes if add_special_tokens else ([], [])
        if affixes is None:
            raise ValueError("this tokenizer's template does not hold the text once; pass add_special_tokens=False")
        parts = budgets.encode_chunks(self._encoder, (check_text(chunk, "a chunk") for chunk in chunks), mode)
        return filter(None, chain([list(affixes[0])], map(self._encoder.to_list, parts), [list(affixes[1])]))

    def tokenize(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        add_special_tokens: bool = False,
        **options: Unpack[RowOptions],
    ) -> list[str]:
        """The tokens of a text, as the vocabulary spells them."""
        plan = self._plan("tokenize", ROW_OPTIONS, add_special_tokens, options)
        return self._inputs([samples.one_sample(text, text_pair, plan)], plan, batched=False).tokens()

    def __call__(
        self,
        text: str | Iterable[str] | Iterable[Sequence[str]],
        text_pair: str | Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        add_special_tokens: bool = True,
        **options: Unpack[InputOptions],
    ) -> BatchEncoding:
        """A model's inputs for a text, a pair, or a batch of either.

        Options: those of `encode`, and `stride`, `is_split_into_words`, `return_tensors`, `return_attention_mask`,
        `return_token_type_ids`, `return_special_tokens_mask`, `return_offsets_mapping`, `return_overflowing_tokens`
        and `return_length`.
        """
        plan = self._plan("tokenizer", INPUT_OPTIONS, add_special_tokens, options)
        if samples.is_batch(text, plan):
            return self._inputs(samples.many_samples(text, text_pair, plan), plan, batched=True)
        return self._inputs([samples.one_sample(text, text_pair, plan)], plan, batched=False)

    def count_tokens(
        self, text: str, *, add_special_tokens: bool = True, limit: int | None = None, **options: Unpack[TextOptions]
    ) -> int:
        """The number of tokens, before any truncation or padding. Past `limit` it stops and returns `limit + 1`."""
        mode = self._mode("count_tokens", options)
        limit = None if limit is None else check_count("limit", limit)
        slots = self._tables.outline.framing.single
        special = count_special(slots)
        count = budgets.count_tokens(self._encoder, check_text(text), mode, limit) * (len(slots) - special)
        count += special if add_special_tokens else 0
        return count if limit is None else min(count, limit + 1)

    def index_by_token_count(
        self, text: str, max_tokens: int, *, from_end: bool = False, **options: Unpack[TextOptions]
    ) -> tuple[int, int]:
        """`(index, count)`: `text[:index]`, or with `from_end` `text[index:]`, has `count <= max_tokens` tokens.

        The index is a token boundary of the whole text, and is never inside a character. No special tokens count.
        """
        mode = self._mode("index_by_token_count", options)
        max_tokens = check_count("max_tokens", max_tokens)
        return budgets.index_by_token_count(self._encoder, check_text(text), max_tokens, mode, from_end)

    def normalize(self, text: str) -> str:
        """The text after the normalizer."""
        return self._encoder.normalize(check_text(text))

    def pre_tokenize(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """The pieces that the pre-tokenizer makes of a text, each with its offsets."""
        return self._encoder.pre_tokenize(check_text(text))

    def _mode(self, method: str, options: TextOptions) -> Mode:
        check_names(options, TEXT_OPTIONS, method)
        return resolve_mode(self._config, options)

    def _plan(self, method: str, allowed: frozenset[str], add_special_tokens: bool, options: Any) -> Plan:
        """Check the options of a call to `method`, which takes the `allowed` ones, and fill in the defaults."""
        check_names(options, allowed, method)
        plan = resolve(
            self._config,
            self._tables.outline.framing if add_special_tokens else self._bare_framing,
            options,
            pad_id=self.pad_token_id,
            input_names=tuple(self.model_input_names),
        )
        plan.room(1)
        return plan

    def _rows(self, batch: Sequence[Sample], plan: Plan) -> list["array[int]"]:
        return assembly.frame_ids([samples.encode_sample(self._encoder, sample, plan) for sample in batch], plan)

    def _inputs(self, batch: Sequence[Sample], plan: Plan, *, batched: bool) -> BatchEncoding:
        encoded = [samples.encode_sample(self._encoder, sample, plan) for sample in batch]

        def traces() -> assembly.Traces:
            return [samples.trace_sample(self._encoder, *both, plan) for both in zip(batch, encoded, strict=True)]

        return assembly.assemble(encoded, plan, batched=batched, token_of=self._known_token, traces=traces)
