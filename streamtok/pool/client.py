"""`AsyncTokenizer`, the awaitable twin of `Tokenizer`. It holds signatures and docstrings, and no rule of its own.

Each method takes the call from the tokenizer's pipeline and gives it to the scheduler. It never calls a method of
`Tokenizer`, so a subclass that overrides one gets the same ids from the pool for text of any length.
"""

import os
from array import array
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Literal, Self, SupportsIndex, TypeVar, Unpack, overload

import anyio

from streamtok.arguments import check_choice, check_count
from streamtok.chat import calls as chat_calls
from streamtok.chat.apis.prepared import PreparedRequest
from streamtok.chat.apis.preparing import Refusals, prepare_request
from streamtok.chat.calls import Conversations
from streamtok.chat.options import ChatOptions
from streamtok.cpus import usable_cpus
from streamtok.decode.options import Errors, TokenIds, UnknownIds
from streamtok.inputs import BatchEncoding
from streamtok.inputs.options import InputOptions, RowOptions, TensorType, TextOptions
from streamtok.pipeline import Pipeline, Runner, check_threads
from streamtok.pool.decoding import decode_rows
from streamtok.pool.each import ReadAhead
from streamtok.pool.queues import Admission
from streamtok.pool.scheduler import Scheduler
from streamtok.pool.stats import PoolStats
from streamtok.pool.supervisor import NotOpenError
from streamtok.tokenizer import Tokenizer, pipeline_of

_Message = TypeVar("_Message")

_MOST_DEFAULT_WORKERS = 8  # One event loop cannot keep more of them busy.


class AsyncTokenizer:
    """Tokenizes without stalling the event loop, on asyncio or trio: `async with AsyncTokenizer(tok) as pool`.

    Short input is done in place and long input in worker processes. Results, options and errors are those of
    `Tokenizer`. Every call is a checkpoint; one that is cancelled leaves the queue, and disturbs no other. The workers
    take the place of threads, so `threads=` is checked and has no effect.

    - `tokenizer_or_source`: a `Tokenizer`, or what `Tokenizer.from_pretrained` takes, to be loaded in a thread.
    - `workers`: by default one for each CPU that the process may use, up to 8.
    - `max_pending`, `max_pending_chars`: bounds on the queue. Past them callers wait in order, or with
      `on_overload="raise"` get `OverloadedError`.
    - `max_input_chars`: a longer text, pair or chat gets `InputTooLongError`.
    - `worker_timeout`: a worker that gives no answer in so many seconds, and as many again for each million characters
      that it was given, is replaced.

    >>> import asyncio
    >>> async def main():
    ...     async with AsyncTokenizer(Tokenizer.builtin(), workers=1) as pool:
    ...         return await pool.decode(await pool.encode("Hi")), await pool.count_tokens("Hi " * 10_000, limit=10)
    >>> asyncio.run(main())
    ('Hi', 11)
    """

    def __init__(
        self,
        tokenizer_or_source: Tokenizer | str | os.PathLike[str],
        *,
        workers: int | None = None,
        max_pending: int = 1024,
        max_pending_chars: int = 2**27,
        max_input_chars: int = 2**26,
        on_overload: Literal["wait", "raise"] = "wait",
        worker_timeout: float = 10.0,
    ) -> None:
        if not isinstance(tokenizer_or_source, Tokenizer | str | os.PathLike):
            raise TypeError(f"give a streamtok Tokenizer, a hub id or a path, not {type(tokenizer_or_source).__name__}")
        if not isinstance(worker_timeout, int | float):
            raise TypeError(f"worker_timeout must be a number of seconds, not {type(worker_timeout).__name__}")
        if not worker_timeout > 0:
            raise ValueError(f"worker_timeout must be above 0, not {worker_timeout}")

        self._source = tokenizer_or_source
        self._scheduler = Scheduler(
            min(usable_cpus(), _MOST_DEFAULT_WORKERS) if workers is None else check_count("workers", workers, 1),
            check_count("max_input_chars", max_input_chars, 1),
            Admission(
                check_count("max_pending", max_pending, 1),
                check_count("max_pending_chars", max_pending_chars, 1),
                wait=check_choice("on_overload", on_overload, ("wait", "raise")) == "wait",
            ),
            worker_timeout,
        )

    @property
    def tokenizer(self) -> Tokenizer:
        """The synchronous tokenizer, for streams and look-ups. Defaults assigned to it apply to the pool at once."""
        if not isinstance(self._source, Tokenizer):
            raise NotOpenError("the tokenizer is loaded when the pool opens; use it inside `async with`")
        return self._source

    async def __aenter__(self) -> Self:
        """Load the tokenizer if need be, and start the workers. If cancelled, it leaves none behind."""
        await self._scheduler.open(self._load)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Let the requests already made finish, and end the workers. On an error or a cancellation, end them now."""
        await self._scheduler.close(drain=kind is None)

    def stats(self) -> PoolStats:
        """The load and the health of the pool, now."""
        return self._scheduler.stats()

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
        pipeline = self._pipeline()
        if type(text) is str and text_pair is None and not options and not pipeline.config.padding:
            short_way = partial(pipeline.shortcuts.encode, text, None, add_special_tokens, options)
            if (ids := await self._scheduler.try_in_place(short_way, len(text))) is not None:
                return ids
        return await self._scheduler.call(pipeline.encode(text, text_pair, add_special_tokens, options))

    async def encode_batch(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[RowOptions],
    ) -> list[list[int]]:
        """As `Tokenizer.encode_batch`. The batch is one request, shared among the workers; cancelling stops them."""
        check_threads(threads)
        return await self._scheduler.call(self._pipeline().encode_batch(texts, text_pairs, add_special_tokens, options))

    async def encode_batch_to_array(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[RowOptions],
    ) -> tuple["array[int]", "array[int]"]:
        """As `Tokenizer.encode_batch_to_array`. It leaves the event loop the least to do; cancelling stops it."""
        check_threads(threads)
        steps = self._pipeline().encode_batch_to_array(texts, text_pairs, add_special_tokens, options)
        return await self._scheduler.call(steps)

    async def encode_each(
        self,
        texts: Iterable[str] | AsyncIterable[str],
        *,
        add_special_tokens: bool = True,
        **options: Unpack[RowOptions],
    ) -> AsyncGenerator[list[int], None]:
        """Yield `encode` of each text in order, reading only a bounded way ahead.

        An error comes after the results of the texts before it. Cancelling, or `aclose()`, stops the reading.

        >>> import asyncio
        >>> async def main():
        ...     async with AsyncTokenizer(Tokenizer.builtin(), workers=1) as pool:
        ...         return [ids async for ids in pool.encode_each(["Hi", "!"])]
        >>> asyncio.run(main())
        [[72, 105], [33]]
        """
        plan = self._pipeline().plan("encode_each", add_special_tokens, options)
        with closing(ReadAhead(texts, plan, self._scheduler.workers, self._scheduler.max_input_chars)) as source:
            while batch := await source.take():
                for count, ids in enumerate(
                    await self._scheduler.call(self._pipeline().rows(batch, plan, apart=True)), 1
                ):
                    yield ids
                    if count % 64 == 0:  # The consumer need never wait.
                        await anyio.lowlevel.checkpoint()

    async def __call__(
        self,
        text: str | Iterable[str] | Iterable[Sequence[str]],
        text_pair: str | Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[InputOptions],
    ) -> BatchEncoding:
        """As calling a `Tokenizer`: a model's inputs. Cancelling stops the workers."""
        check_threads(threads)
        return await self._scheduler.call(self._pipeline().inputs(text, text_pair, add_special_tokens, options))

    async def count_tokens(
        self, text: str, *, add_special_tokens: bool = True, limit: int | None = None, **options: Unpack[TextOptions]
    ) -> int:
        """As `Tokenizer.count_tokens`. With `limit`, only the start of a long text is sent; cancelling stops it."""
        return await self._scheduler.call(self._pipeline().count_tokens(text, add_special_tokens, limit, options))

    async def decode(
        self,
        ids: TokenIds | SupportsIndex,
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        unknown_ids: UnknownIds = None,
        clean_up_tokenization_spaces: bool = False,
    ) -> str:
        """As `Tokenizer.decode`. Many ids are decoded in slices, and can be cancelled between any two."""
        return (await self._decode([ids], skip_special_tokens, errors, unknown_ids, clean_up_tokenization_spaces))[0]

    async def batch_decode(
        self,
        sequences: Iterable[TokenIds | SupportsIndex],
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        unknown_ids: UnknownIds = None,
        clean_up_tokenization_spaces: bool = False,
    ) -> list[str]:
        """As `Tokenizer.batch_decode`, in slices; it can be cancelled between any two."""
        return await self._decode(sequences, skip_special_tokens, errors, unknown_ids, clean_up_tokenization_spaces)

    @overload
    async def apply_chat_template(
        self, messages: Conversations, *, tokenize: Literal[False], **options: Any
    ) -> list[str]: ...
    @overload
    async def apply_chat_template(
        self, messages: Iterable[Any], *, tokenize: Literal[False], **options: Any
    ) -> str: ...
    @overload
    async def apply_chat_template(
        self, messages: Iterable[Any], *, tokenize: Literal[True] = ..., return_dict: Literal[True], **options: Any
    ) -> BatchEncoding: ...
    @overload
    async def apply_chat_template(
        self, messages: Iterable[Any], *, return_assistant_tokens_mask: Literal[True], **options: Any
    ) -> BatchEncoding: ...
    @overload
    async def apply_chat_template(
        self,
        messages: Conversations,
        *,
        tokenize: Literal[True] = ...,
        return_dict: Literal[False] = ...,
        return_tensors: None = ...,
        **options: Any,
    ) -> list[list[int]]: ...
    @overload
    async def apply_chat_template(
        self,
        messages: Iterable[Any],
        *,
        tokenize: Literal[True] = ...,
        return_dict: Literal[False] = ...,
        return_tensors: None = ...,
        **options: Any,
    ) -> list[int]: ...
    @overload
    async def apply_chat_template(self, messages: Iterable[Any], **options: Any) -> Any: ...
    async def apply_chat_template(
        self,
        messages: Iterable[Any],
        *,
        tools: Iterable[Any] | None = None,
        documents: Iterable[Any] | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        tokenize: bool = True,
        chat_template: str | None = None,
        token_budget: int | None = None,
        allow_control_tokens: bool = False,
        sanitize_control_tokens: bool | None = None,
        trusted_tokens: Iterable[str] = (),
        on_dropped: Literal["raise", "warn"] = "raise",
        cache_salt: str | None = None,
        padding: bool | str | None = None,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        return_tensors: TensorType | None = None,
        return_dict: bool = False,
        return_assistant_tokens_mask: bool = False,
        tokenizer_kwargs: Mapping[str, Any] | None = None,
        **variables: Any,
    ) -> Any:
        """As `Tokenizer.apply_chat_template`. A long chat is rendered in a worker; cancelling stops it."""
        return await self._scheduler.call(chat_calls.apply_chat_template(self._pipeline(), locals()))

    @overload
    async def encode_chat_request(
        self, body: object, *, tokenize: Literal[True] = ..., **options: Unpack[ChatOptions]
    ) -> list[int]: ...
    @overload
    async def encode_chat_request(
        self, body: object, *, tokenize: Literal[False], **options: Unpack[ChatOptions]
    ) -> str: ...
    @overload
    async def encode_chat_request(
        self, body: object, *, tokenize: bool, **options: Unpack[ChatOptions]
    ) -> list[int] | str: ...
    @overload
    async def encode_chat_request(
        self, body: object, *, return_assistant_tokens_mask: Literal[True], **options: Unpack[ChatOptions]
    ) -> dict[str, list[int]]: ...
    async def encode_chat_request(
        self,
        body: object,
        *,
        tokenize: bool = True,
        return_assistant_tokens_mask: bool = False,
        chat_template: str | None = None,
        token_budget: int | None = None,
        trusted_tokens: Iterable[str] = (),
        allow_control_tokens: bool = False,
        on_dropped: Literal["raise", "warn"] = "raise",
        cache_salt: str | None = None,
    ) -> Any:
        """As `Tokenizer.encode_chat_request`. A long chat is rendered in a worker, and its warnings are given here."""
        return await self._scheduler.call(chat_calls.encode_chat_request(self._pipeline(), locals()))

    async def prepare_request(
        self,
        body: object,
        *,
        api: Literal["chat", "messages", "responses"] = "chat",
        max_model_len: int | None = None,
        allow_media: bool = False,
        chat_template: str | None = None,
        token_budget: int | None = None,
        trusted_tokens: Iterable[str] = (),
        allow_control_tokens: bool = False,
        on_dropped: Literal["raise", "warn"] = "raise",
        cache_salt: str | None = None,
    ) -> PreparedRequest:
        """As `Tokenizer.prepare_request`. A long body goes to a worker as its bytes, but never the data of media.

        >>> import asyncio
        >>> async def main():
        ...     async with AsyncTokenizer(Tokenizer.builtin(), workers=1) as pool:
        ...         request = await pool.prepare_request(b'{"messages": [{"role": "user", "content": "Hi"}]}')
        ...         return await pool.decode(request.prompt_ids)
        >>> asyncio.run(main())
        '<|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\n'
        """
        with Refusals(api):
            return await self._scheduler.call(prepare_request(self._pipeline(), locals()))

    async def extend_chat(
        self, prompt_ids: TokenIds, reply_ids: TokenIds, messages: Iterable[Any], **options: Any
    ) -> list[int]:
        """As `Tokenizer.extend_chat`. Only the reply and the new messages ever travel to a worker."""
        steps = chat_calls.extend_chat(self._pipeline(), prompt_ids, reply_ids, messages, options)
        return await self._scheduler.call(steps)

    async def fit_messages(self, messages: Iterable[_Message], token_budget: int, **options: Any) -> list[_Message]:
        """As `Tokenizer.fit_messages`."""
        return await self._scheduler.call(chat_calls.fit_messages(self._pipeline(), messages, token_budget, options))

    def _pipeline(self) -> Pipeline:
        self._scheduler.check_open()
        return pipeline_of(self.tokenizer)

    async def _load(self) -> Runner:
        if not isinstance(self._source, Tokenizer):
            load = Tokenizer.from_pretrained
            self._source = await anyio.to_thread.run_sync(load, self._source, abandon_on_cancel=True)
        return pipeline_of(self._source).runner

    async def _decode(
        self, rows: Iterable[Any], skip: bool, errors: Errors, unknown_ids: UnknownIds, clean_up: bool
    ) -> list[str]:
        decoder = self._pipeline().runner.decoder
        return await self._scheduler.in_slices(decode_rows(decoder, rows, skip, errors, unknown_ids, clean_up))
