"""The `Tokenizer` methods that turn ids into text."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from typing import SupportsIndex, Unpack

from streamtok.decode import iterators
from streamtok.decode._stream import StreamDecoder, open_stream
from streamtok.decode.chains import clean_up_spaces
from streamtok.decode.deltas import Delta, DeltaDecoder
from streamtok.decode.options import DeltaOptions, Errors, StreamOptions, TokenIds, check_options
from streamtok.tokenizer.core import Core


class Decoding(Core):
    """Decoding, whole and streamed."""

    def decode(
        self,
        ids: TokenIds | SupportsIndex,
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        clean_up_tokenization_spaces: bool = False,
    ) -> str:
        """The text of a list, array or CPU tensor of ids.

        `errors` covers bytes that are not UTF-8 and ids that are not in the vocabulary: `"replace"` gives U+FFFD,
        `"ignore"` nothing, and `"strict"` a `DecodeError`. `clean_up_tokenization_spaces` drops the spaces before
        punctuation and English contractions, which damages code.
        """
        text = self._decoder.table.decode(ids, skip_special_tokens, errors)
        return clean_up_spaces(text) if clean_up_tokenization_spaces else text

    def batch_decode(
        self,
        sequences: Iterable[TokenIds | SupportsIndex],
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        clean_up_tokenization_spaces: bool = False,
    ) -> list[str]:
        """`decode` for each row of a batch."""
        texts = [self._decoder.table.decode(ids, skip_special_tokens, errors) for ids in sequences]
        return list(map(clean_up_spaces, texts)) if clean_up_tokenization_spaces else texts

    def decode_bytes(
        self, ids: TokenIds | SupportsIndex, *, skip_special_tokens: bool = False, errors: Errors = "replace"
    ) -> bytes:
        """The bytes that `decode` reads as UTF-8. Here `errors` covers only ids that are not in the vocabulary."""
        return self._decoder.table.decode_bytes(ids, skip_special_tokens, errors)

    def token_bytes(self, token_id: SupportsIndex, /) -> bytes:
        """The bytes of one token in the middle of a text, with its space. An unknown id is a `DecodeError`."""
        return self._decoder.table.token_bytes(token_id)

    def stream(self, **options: Unpack[StreamOptions]) -> StreamDecoder:
        """Open a stream that turns ids into text as they are generated.

        - `prompt_ids`: the ids before the stream. They decide its first space and character, and are not echoed.
        - `skip_special_tokens`, `errors`: as in `decode`.
        - `stop`, `stop_token_ids`: the strings and ids that end the stream; `include_stop` keeps their text.
        - `min_tokens`: no stop counts within that many tokens. `max_tokens`: the stream ends after that many.
        """
        return open_stream(self._decoder.table, check_options(**options))

    def delta_stream(self, **options: Unpack[DeltaOptions]) -> DeltaDecoder:
        """Open a stream that gives `Delta`s: text with its ids and its channel. It takes the options of `stream`, and:

        - `channels`: each channel's opening and closing marker, as in `{"reasoning": ("<think>", "</think>")}`.
        - `start_channel`: where to start; by default in content, or in the channel whose marker ends the prompt.
        """
        channels, start_channel = options.pop("channels", None), options.pop("start_channel", None)
        return DeltaDecoder(self._decoder, check_options(**options), channels or {}, start_channel)

    def iter_deltas(
        self, ids: Iterable[iterators.Step], **options: Unpack[DeltaOptions]
    ) -> Generator[Delta, None, None]:
        """Yield the `Delta`s of a source of ids or lists of ids, with the options of `delta_stream`.

        A source that is a generator is closed at a stop, or when this iterator is.
        """
        return iterators.iter_deltas(self.delta_stream(**options), ids)

    def aiter_deltas(
        self, ids: AsyncIterable[iterators.Step], **options: Unpack[DeltaOptions]
    ) -> AsyncGenerator[Delta, None]:
        """Like `iter_deltas`, for an async source, on asyncio or trio. The source's exceptions pass through.

        A stop, a cancellation or `aclose()` closes the source, so that generation ends.
        """
        return iterators.AsyncDeltas(self.delta_stream(**options), ids)
