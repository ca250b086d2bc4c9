"""`TransformersTokenizer`: the stock fast tokenizer of `transformers`, with our kernels where it calls `tokenizers`.

Signatures, defaults, special tokens, padding of ready ids, chat templates and saving are inherited, so they are the
host's own. Only encoding, decoding and the look-ups are replaced.
"""

import copy
from functools import cache
from typing import Any

from transformers import BatchEncoding, TokenizersBackend
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy, logging

from streamtok import Tokenizer
from streamtok.integrations.transformers.backend import Backend
from streamtok.integrations.transformers.rows import Call, RowEncoding
from streamtok.integrations.transformers.samples import is_pair, to_samples

_logger = logging.get_logger("transformers.streamtok")


class TransformersTokenizer(TokenizersBackend):  # type: ignore[misc]
    """A `PreTrainedTokenizerFast` that encodes and decodes on streamtok's kernels."""

    _streamtok_backend: Backend

    @property
    def _tokenizer(self) -> Any:
        backend = vars(self).get("_streamtok_backend")
        return backend and backend.lend()

    @_tokenizer.setter
    def _tokenizer(self, description: Any) -> None:
        self._streamtok_backend = Backend(description)
        self._streamtok_backend.lend()  # The caller may have kept parts of it.

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (vars(type(self)).get("_stock_class", type(self)),), dict(vars(self))

    def __repr__(self) -> str:
        return f"streamtok:{super().__repr__()}"

    def as_streamtok(self) -> Tokenizer:
        """A `streamtok.Tokenizer` with the present vocabulary, special tokens, chat template and defaults."""
        tok = copy.copy(self._streamtok_backend.compiled().tok)
        for role in TokenizersBackend.SPECIAL_TOKENS_ATTRIBUTES:
            setattr(tok, f"{role}_id", getattr(self, f"{role}_id"))
        for name in ("chat_template", "chat_control_tokens", "padding_side", "truncation_side", "split_special_tokens"):
            setattr(tok, name, getattr(self, name))
        tok.model_max_length = int(self.model_max_length) or None
        return tok

    # Encoding

    def encode(self, text: Any, *args: Any, **options: Any) -> Any:
        """The ids of a text, as in `transformers`."""
        if args or type(text) is not str or not options.keys() <= {"add_special_tokens"}:
            return super().encode(text, *args, **options)
        ids = self._streamtok_backend.compiled().tok.encode(
            text, split_special_tokens=self.split_special_tokens, truncation=False, padding=False, **options
        )
        self._eventual_warn_about_too_long_sequence(ids, None, True)
        return ids

    def _encode_plus(
        self,
        text: Any,
        text_pair: Any = None,
        add_special_tokens: bool = True,
        padding_strategy: PaddingStrategy = PaddingStrategy.DO_NOT_PAD,
        truncation_strategy: TruncationStrategy = TruncationStrategy.DO_NOT_TRUNCATE,
        max_length: int | None = None,
        stride: int = 0,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: Any = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        verbose: bool = True,
        split_special_tokens: bool | None = None,
        **others: Any,
    ) -> Any:
        if others.get("sanitize_control_tokens"):  # The host cuts such a chat into pieces, and has us encode each.
            return super()._encode_plus(
                *(text, text_pair, add_special_tokens, padding_strategy, truncation_strategy, max_length, stride),
                *(is_split_into_words, pad_to_multiple_of, padding_side, return_tensors),
                return_attention_mask=return_attention_mask,
                **others,
            )
        samples, is_batch = to_samples(text, text_pair, is_split_into_words)
        compiled, names = self._streamtok_backend.compiled(), self.model_input_names
        pads = padding_strategy != PaddingStrategy.DO_NOT_PAD
        cuts = truncation_strategy != TruncationStrategy.DO_NOT_TRUNCATE
        if cuts and add_special_tokens and max_length is not None:  # `tokenizers` cuts nothing if these do not fit.
            cuts = max_length >= compiled.special_counts[bool(samples) and is_pair(samples[0], is_split_into_words)]
        # The host makes the tensors of rows that may differ in length, since it has its own answer to those.
        is_even = (
            padding_strategy == PaddingStrategy.LONGEST
            or (pads and cuts)
            or (len(samples) == 1 and not return_overflowing_tokens)
        )
        tensors = getattr(return_tensors, "value", return_tensors)
        options = {
            "add_special_tokens": add_special_tokens,
            "split_special_tokens": self.split_special_tokens if split_special_tokens is None else split_special_tokens,
            "is_split_into_words": is_split_into_words,
            "truncation": truncation_strategy.value if cuts else "do_not_truncate",
            "truncation_side": self.truncation_side,
            "max_length": max_length if pads or cuts else None,
            "padding": padding_strategy.value,
            "padding_side": padding_side or self.padding_side,
            "pad_to_multiple_of": pad_to_multiple_of,
            "return_tensors": tensors if is_even and tensors in ("pt", "np") else None,
            "return_token_type_ids": _or(return_token_type_ids, "token_type_ids" in names),
            "return_attention_mask": _or(return_attention_mask, "attention_mask" in names),
            "return_overflowing_tokens": return_overflowing_tokens,
            "return_special_tokens_mask": return_special_tokens_mask,
            "return_offsets_mapping": return_offsets_mapping,
            "return_length": return_length,
        }
        call = Call(compiled.padding_with(self.pad_token_id) if pads else compiled.tok, samples, options, stride)
        wants_more = return_overflowing_tokens or return_special_tokens_mask or return_offsets_mapping or return_length
        is_plain = not (is_batch or text_pair or is_split_into_words or pads or return_tensors or wants_more)
        fields = call.lone_row() if is_plain and compiled.has_type_ids_of_zero else call.result.data
        rows = fields["input_ids"]
        if max_length is None and verbose and len(rows):
            self._eventual_warn_about_too_long_sequence(rows[0] if is_even else max(rows, key=len), None, True)
        if not (is_batch or return_tensors or return_overflowing_tokens):
            fields = {name: value if name == "length" else value[0] for name, value in fields.items()}
        encodings: Any = [RowEncoding(call, row) for row in range(len(rows))]
        batch = BatchEncoding(None, encodings, n_sequences=call.count_sequences(0) if encodings else None)
        batch.data = dict(fields)
        return batch if options["return_tensors"] == tensors else batch.convert_to_tensors(return_tensors)

    def _encode_without_added_tokens(self, text: str) -> list[int]:
        tok = self._streamtok_backend.compiled().without_added_tokens
        return tok.encode(text, add_special_tokens=False, truncation=False, padding=False)

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        """How many special tokens go around one text, or a pair."""
        return self._streamtok_backend.compiled().special_counts[bool(pair)]

    # Decoding

    def decode(self, token_ids: Any, skip_special_tokens: bool = False, **options: Any) -> Any:
        """The text of ids, or of each row of them, as in `transformers`."""
        if type(token_ids) is list and token_ids and type(token_ids[0]) is int:  # The host would look at every id.
            return self._decode(token_ids=token_ids, skip_special_tokens=skip_special_tokens, **options)
        return super().decode(token_ids, skip_special_tokens, **options)

    def _decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
        **others: Any,
    ) -> str:
        tok = self._streamtok_backend.compiled().tok
        ids = token_ids["input_ids"] if isinstance(token_ids, dict) else token_ids
        text = tok.decode(ids, skip_special_tokens=skip_special_tokens, unknown_ids="skip")
        if not _or(clean_up_tokenization_spaces, self.clean_up_tokenization_spaces):
            return text
        if tok.kind == "bpe" and not self.clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output:
            _logger.warning_once("clean_up_tokenization_spaces=True is ignored for BPE, whose text it would damage")
            return text
        return str(self.clean_up_tokenization(text))

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        """The text of tokens."""
        ids: list[Any] = list(map(self._streamtok_backend.id_of, tokens))
        if None in ids:  # Strings that are not tokens have no ids for our kernels, so the host joins them.
            return str(super().convert_tokens_to_string(tokens))
        return self._streamtok_backend.compiled().tok.decode(ids)

    # The vocabulary

    def __len__(self) -> int:
        return self._streamtok_backend.size(with_added_tokens=True)

    @property
    def vocab_size(self) -> int:
        """The number of tokens in the model, without the added ones."""
        return self._streamtok_backend.size(with_added_tokens=False)

    def get_vocab(self) -> dict[str, int]:
        """A new dict from each token to its id."""
        return self._streamtok_backend.vocab()

    @property
    def added_tokens_decoder(self) -> dict[int, Any]:
        """The `AddedToken` of each added token's id."""
        return self._streamtok_backend.added_tokens()

    _added_tokens_decoder = added_tokens_decoder

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        """The token of an id, or of each."""
        if isinstance(ids, int):
            return self._convert_id_to_token(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return self._streamtok_backend.tokens_of([token_id for token_id in map(int, ids) if token_id not in skipped])

    def _convert_id_to_token(self, index: int) -> str | None:
        return self._streamtok_backend.tokens_of([int(index)])[0]

    def _convert_token_to_id_with_added_voc(self, token: str) -> Any:
        token_id = self._streamtok_backend.id_of(token)
        return self.unk_token_id if token_id is None else token_id


@cache
def on_our_kernels(stock: type) -> type[TransformersTokenizer]:
    """The subclass of a stock class in which `TransformersTokenizer` comes just before `TokenizersBackend`.

    What a model's class adds, such as Whisper's timestamps, so keeps working. The subclass has the stock one's name,
    which the host writes into saved files and some libraries look at.
    """
    bases = (TransformersTokenizer,) if stock is TokenizersBackend else (stock, TransformersTokenizer)
    members = {"__module__": __name__, "__doc__": stock.__doc__, "_stock_class": stock}
    if stock is not TokenizersBackend and "__init__" in vars(stock):  # The host's loader asks whether a class has one.
        members["__init__"] = vars(stock)["__init__"]
    return type(stock.__name__, bases, members)


def _blank(cls: Any) -> TransformersTokenizer:
    ours: type[TransformersTokenizer] = cls if issubclass(cls, TransformersTokenizer) else on_our_kernels(cls)
    return object.__new__(ours)


def _or(given: bool | None, default: bool) -> bool:
    return default if given is None else given
