"""The awaitable twins of `Tokenizer`'s calls. Each checks its arguments, and then works in place or in the workers."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import closing
from typing import Any, SupportsIndex, Unpack, overload

import anyio

from streamtok.arguments import check_count
from streamtok.decode.chains import clean_up_spaces
from streamtok.decode.options import Errors, TokenIds
from streamtok.inputs import BatchEncoding, samples
from streamtok.inputs.options import (
    ENCODE_OPTIONS,
    INPUT_OPTIONS,
    ROW_OPTIONS,
    InputOptions,
    RowOptions,
    TensorType,
    TextOptions,
    count_special,
)
from streamtok.inputs.tensors import to_tensors
from streamtok.pool.batches import TEXT_COST, Batch, check_length
from streamtok.pool.decoding import decode_rows
from streamtok.pool.each import ReadAhead
from streamtok.pool.encoding import Encoding
from streamtok.pool.jobs import JOB_SIZE
from streamtok.pool.lifecycle import Lifecycle
from streamtok.pool.pacing import paced
from streamtok.pool.results import Results

_READ_AHEAD_JOBS = 8  # For each worker.


class Calls(Lifecycle):
    """Every call is a checkpoint, and one request."""

    @overload
    async def encode(
        self, text: str, text_pair: str | None = None, *, add_special_tokens: bool = True, **options: Unpack[RowOptions]
    ) -> list[int]: ...
    @overload
    async def encode(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        add_special_tokens: bool = True,
        return_tensors: TensorType | None,
        **options: Unpack[RowOptions],
    ) -> Any: ...
    async def encode(
        self, text: str, text_pair: str | None = None, *, add_special_tokens: bool = True, **options: Any
    ) -> Any:
        """As `Tokenizer.encode`. A long text is shared among the workers; cancelling stops them."""
        self._check_open()
        tokenizer = self.tokenizer
        if type(text) is str and text_pair is None and not options and not tokenizer._config.padding:
            cost = check_length(len(text), self._max_input_chars) + TEXT_COST
            if self._fits_in_place(cost):
                await self._take_turn(cost)
                ids = tokenizer.encode(text, add_special_tokens=add_special_tokens)
                self._done_in_place(len(ids))
                return ids
        plan = tokenizer._plan("encode", ENCODE_OPTIONS, add_special_tokens, options)
        batch = Batch(plan, self._max_input_chars)
        batch.add(samples.one_sample(text, text_pair, plan))
        rows = await self._rows(batch)
        if plan.tensors:
            return (await anyio.to_thread.run_sync(to_tensors, {"input_ids": rows}, plan.tensors))["input_ids"]
        return rows[0]

    async def encode_batch(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> list[list[int]]:
        """As `Tokenizer.encode_batch`. The batch is one request, shared among the workers; cancelling stops them."""
        self._check_open()
        plan = self.tokenizer._plan("encode_batch", ROW_OPTIONS, add_special_tokens, options)
        batch = Batch(plan, self._max_input_chars)
        with self._admission.expecting():
            await paced(batch.read(texts, text_pairs))
        return await self._rows(batch)

    async def encode_each(
        self,
        texts: Iterable[str] | AsyncIterable[str],
        *,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> AsyncGenerator[list[int], None]:
        """Yield `encode` of each text in order, reading only a bounded way ahead.

        An error comes after the results of the texts before it. Cancelling, or `aclose()`, stops the reading.
        """
        self._check_open()
        plan = self.tokenizer._plan("encode_each", ROW_OPTIONS, add_special_tokens, options)
        if isinstance(texts, str | bytes):
            raise TypeError(f"texts must be an iterable of texts, not {type(texts).__name__}; use encode() for one")
        size = _READ_AHEAD_JOBS * JOB_SIZE * self._workers
        with closing(ReadAhead(texts, size, plan.padding.length or 0 if plan.padding else 0)) as source:
            while items := await source.take():
                batch = Batch(plan, self._max_input_chars)
                error = await paced(batch.read_until_error(items))
                self._check_open()
                for count, ids in enumerate(await self._rows(batch, apart=True), 1):
                    yield ids
                    if count % 64 == 0:  # The consumer need never wait.
                        await anyio.lowlevel.checkpoint()
                if error:
                    raise error

    async def __call__(
        self,
        text: str | Iterable[str] | Iterable[Sequence[str]],
        text_pair: str | Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        add_special_tokens: bool = True,
        **options: Unpack[InputOptions],
    ) -> BatchEncoding:
        """As calling a `Tokenizer`: a model's inputs. Cancelling stops the workers."""
        self._check_open()
        tokenizer = self.tokenizer
        plan = tokenizer._plan("tokenizer", INPUT_OPTIONS, add_special_tokens, options)
        batch = Batch(plan, self._max_input_chars)
        if batched := samples.is_batch(text, plan):
            with self._admission.expecting():
                await paced(batch.read(text, text_pair))
        else:
            batch.add(samples.one_sample(text, text_pair, plan))
        # The first offsets in a process unpack the whole vocabulary, which is no work for the event loop.
        if not batch.traced and self._fits_in_place(cost := batch.cost()):
            await self._take_turn(cost)
            inputs = tokenizer._inputs(batch.samples(), plan, batched=batched)
            self._done_in_place(sum(row.length() for row in inputs._rows))
            return inputs

        def spell() -> list[list[str]]:
            return tokenizer._inputs(batch.samples(), plan._replace(fields=(), tensors=None), batched=True)._spelled()

        return await (await self._encode(batch, layout=True)).inputs(batched, spell)

    async def count_tokens(
        self, text: str, *, add_special_tokens: bool = True, limit: int | None = None, **options: Unpack[TextOptions]
    ) -> int:
        """As `Tokenizer.count_tokens`. With `limit`, only the start of a long text is sent; cancelling stops it."""
        self._check_open()
        tokenizer = self.tokenizer
        mode = tokenizer._mode("count_tokens", options)
        limit = None if limit is None else check_count("limit", limit)
        chars = check_length(len(samples.check_text(text)), self._max_input_chars)
        if self._fits_in_place(chars + TEXT_COST):
            await self._take_turn(chars + TEXT_COST)
            count = tokenizer.count_tokens(text, add_special_tokens=add_special_tokens, limit=limit, **options)
            self._done_in_place(count)
            return count
        async with self._request(chars) as request:
            count = await Encoding(request, tokenizer._encoder, mode).count(text, limit)
        slots = tokenizer._tables.outline.framing.single
        special = count_special(slots)
        count = count * (len(slots) - special) + (special if add_special_tokens else 0)
        count = count if limit is None else min(count, limit + 1)
        self._counters.tokens += count
        return count

    async def decode(
        self,
        ids: TokenIds | SupportsIndex,
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        clean_up_tokenization_spaces: bool = False,
    ) -> str:
        """As `Tokenizer.decode`. Many ids are decoded in slices, and can be cancelled between any two."""
        return (await self._decode([ids], skip_special_tokens, errors, clean_up_tokenization_spaces))[0]

    async def batch_decode(
        self,
        sequences: Iterable[TokenIds | SupportsIndex],
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        clean_up_tokenization_spaces: bool = False,
    ) -> list[str]:
        """As `Tokenizer.batch_decode`, in slices; it can be cancelled between any two."""
        return await self._decode(sequences, skip_special_tokens, errors, clean_up_tokenization_spaces)

    async def _decode(self, rows: Iterable[Any], skip: bool, errors: Errors, clean_up: bool) -> list[str]:
        self._check_open()
        await self._take_turn(0)
        texts = await paced(decode_rows(self.tokenizer, rows, skip, errors))
        if clean_up and sum(map(len, texts)) + TEXT_COST * len(texts) > JOB_SIZE // 4:
            texts = await anyio.to_thread.run_sync(lambda: [clean_up_spaces(text) for text in texts])
        elif clean_up:
            texts = list(map(clean_up_spaces, texts))
        self._done_in_place(0)
        return texts

    async def _rows(self, batch: Batch, *, apart: bool = False) -> list[list[int]]:
        """The rows of a batch. With `apart`, each is padded as if it were alone."""
        if not self._fits_in_place(cost := batch.cost()):
            return (await self._encode(batch, layout=False, apart=apart)).fields["input_ids"]
        await self._take_turn(cost)
        tokenizer = self.tokenizer
        groups = [[sample] for sample in batch.samples()] if apart else [batch.samples()]
        rows = [tokenizer._encoder.to_list(ids) for group in groups for ids in tokenizer._rows(group, batch.plan)]
        self._done_in_place(sum(map(len, rows)))
        return rows

    async def _encode(self, batch: Batch, *, layout: bool, apart: bool = False) -> Results:
        encoder = self.tokenizer._encoder
        results = Results(batch.plan, encoder.to_list, layout=layout, apart=apart)
        async with self._request(batch.chars) as request:
            await Encoding(request, encoder, batch.plan.mode, traced=batch.traced).run(batch, results.add)
            await paced(results.finish())
        self._counters.tokens += sum(map(len, results.fields["input_ids"]))
        return results
