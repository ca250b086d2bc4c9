"""`Tokenizer`, the public class. It holds signatures, docstrings and defaults, and hands each call's work on.

A call that the pool also offers is written in `pipeline` or `chat.calls`. The others go straight to the encoder or the
decoder.
"""

import copy
import operator
from array import array
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar, Unpack, overload

from streamtok.arguments import check_choice, check_count
from streamtok.chat import calls as chat_calls
from streamtok.chat.calls import Conversations
from streamtok.chat.options import ChatOptions
from streamtok.chat.parse.deltas import ReplyDelta, to_message
from streamtok.chat.parse.options import ReplyArguments, read_calls
from streamtok.decode import StreamDecoder, iterators, open_stream
from streamtok.decode.chains import clean_up_spaces
from streamtok.decode.deltas import Delta, DeltaDecoder
from streamtok.decode.options import (
    DecodingOptions,
    DeltaOptions,
    Errors,
    StreamOptions,
    TokenIds,
    UnknownIds,
    check_options,
)
from streamtok.encode import budgets
from streamtok.encode.models.merges import with_listed_merges
from streamtok.errors import ChatTemplateError, LoadError
from streamtok.formats.settings.options import HUB, ROLES, checked
from streamtok.formats.sources import StrPath, blame, gather, locate
from streamtok.inputs import BatchEncoding, samples
from streamtok.inputs.buffers import fill, writable_ids
from streamtok.inputs.framing import Row, affixes, frame
from streamtok.inputs.options import (
    SIDES,
    InputOptions,
    RowOptions,
    TensorType,
    TextOptions,
    count_special,
)
from streamtok.inputs.samples import check_text
from streamtok.loading import load_packed, load_source
from streamtok.pipeline import Pipeline, Runner, input_names
from streamtok.spec import (
    BPE,
    BertNormalizer,
    BertSplit,
    Config,
    Lowercase,
    Side,
    Spec,
    StripAccents,
    Unigram,
    WordPiece,
)
from streamtok.tables import Tables
from streamtok.tables.packing import pack, unpack

if TYPE_CHECKING:
    from streamtok.chat.apis.prepared import PreparedRequest
    from streamtok.chat.parse.stream import ReplyDecoder
    from streamtok.editor import VocabularyEditor
    from streamtok.integrations.tiktoken import TiktokenEncoding
    from streamtok.integrations.transformers.tokenizer import TransformersTokenizer

_Message = TypeVar("_Message")

_BUILTIN = Path(__file__).parent / "data" / "builtin"
_PICKLE_FORMAT = 1
_NO_LIMIT = int(1e30)  # What `transformers` reports for a model without a limit.
_HIGHEST_LIMIT = 2**63 - 1


class _Role:
    """The token that plays a role, such as `eos_token`; `None` if there is none. Assign any token of the vocabulary."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._role = name

    @overload
    def __get__(self, tok: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tok: "Tokenizer", owner: type) -> str | None: ...
    def __get__(self, tok: "Tokenizer | None", owner: type) -> Self | str | None:
        return self if tok is None else tok._config.special_tokens.get(self._role)

    def __set__(self, tok: "Tokenizer", token: str | None) -> None:
        tok._assign(self._role, token)


class _RoleId:
    """The id of the token that plays a role, such as `eos_token_id`; `None` if there is none. It can be assigned."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._role = name.removesuffix("_id")

    @overload
    def __get__(self, tok: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tok: "Tokenizer", owner: type) -> int | None: ...
    def __get__(self, tok: "Tokenizer | None", owner: type) -> Self | int | None:
        return self if tok is None else tok._vocabulary.id_of(tok._config.special_tokens.get(self._role))

    def __set__(self, tok: "Tokenizer", token_id: int | None) -> None:
        tok._assign(self._role, None if token_id is None else tok._vocabulary.known_token(token_id))


class Tokenizer:
    """Turns text into a model's ids, and ids into text, whole or as they are generated.

    Load one with `from_pretrained`, `from_file` or `builtin`. A call's options never change the tokenizer, so threads
    and tasks share one freely. Options that `transformers` has mean what they mean there. Tokens are spelled as in
    `tokenizer.json`: `Ġthe`, `▁the`, `##ing`.

    >>> tok = Tokenizer.builtin()
    >>> tok.decode(tok.encode("Hello 🌶"))
    'Hello 🌶'
    """

    def __init__(self, tables: Tables, config: Config | None = None) -> None:
        if not isinstance(tables, Tables):
            raise TypeError("load a tokenizer with Tokenizer.from_pretrained(), .from_file() or .builtin()")
        runner = Runner(tables)
        self._tables, self._vocabulary = tables, runner.vocabulary
        self._encoder, self._decoder = runner.encoder, runner.decoder
        self._pipeline = Pipeline(runner, config or tables.outline.config)

    # Loading, saving and copying

    @classmethod
    def from_pretrained(
        cls, source: StrPath, *, subfolder: str | None = None, gguf_file: str | None = None, **options: Any
    ) -> Self:
        """Load from a hub id, a folder or a file. A local path never touches the network, and no remote code is run.

        `revision`, `token`, `cache_dir`, `force_download` and `local_files_only` go to `huggingface_hub`.
        The other options are those of `from_file`.

        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     paths = Tokenizer.builtin().save_pretrained(folder)
        ...     Tokenizer.from_pretrained(folder)
        <Tokenizer: bpe, 856 tokens>
        """
        hub = {name: options.pop(name) for name in HUB if name in options}
        checked({name: value for name, value in options.items() if name != "merges_file"})  # before any download
        return cls.from_file(locate(source, subfolder=subfolder or "", gguf_file=gguf_file, hub=hub), **options)

    @classmethod
    def from_file(
        cls, file: StrPath | IO[bytes], *, merges_file: StrPath | IO[bytes] | None = None, **options: Any
    ) -> Self:
        """Load from a path or an open binary file in any format; what cannot be tokenized exactly is a `LoadError`.

        A path with a standard name, such as `vocab.txt`, is read with the settings that lie beside it. Options
        override those settings and have their names: `pad_token`, `padding_side`, `do_lower_case` and so on.
        A rank file that is not known takes `pattern` and `special_tokens`.

        >>> from io import BytesIO
        >>> Tokenizer.from_file(BytesIO(b"[UNK]\\n[CLS]\\n[SEP]\\nplay\\n##ing\\n")).encode("Playing")
        [1, 3, 4, 2]
        """
        shaping = checked(options)
        source = gather(file, merges_file)
        tables = load_source(source, shaping)
        with blame(source.main.name):
            return cls(tables)

    @classmethod
    def from_tiktoken(cls, name: str) -> Self:
        """Load one of OpenAI's encodings by its name, such as `"o200k_base"`, or by a model's, such as `"gpt-4o"`.

        Its file comes from tiktoken's cache folder, or is downloaded into it, and must have its known hash.
        """
        from streamtok.formats.openai_encodings import ENCODINGS, encoding_name, fetch

        encoding = ENCODINGS[encoding_name(name)]
        if encoding.merges:
            return cls.from_file(fetch(*encoding.file), merges_file=fetch(*encoding.merges))
        return cls.from_file(fetch(*encoding.file), special_tokens=encoding.special)

    @classmethod
    def builtin(cls) -> Self:
        """A small byte-level BPE tokenizer with the ChatML tokens and template, for offline demos and tests."""
        return cls.from_file(_BUILTIN / "tokenizer.json")

    def save_pretrained(self, folder: StrPath) -> tuple[str, ...]:
        """Write `tokenizer.json` and its config, for this library, `tokenizers` and `transformers`; return the paths.

        Each file appears whole or not at all, and no settings in the folder are lost unless this tokenizer loaded
        them. A warning says what those other libraries will read otherwise.
        """
        from streamtok.formats.save import save

        return save(*self._as_saved(), Path(folder), with_listed_merges)

    def to_json(self) -> str:
        """The text of the `tokenizer.json` that `save_pretrained` writes."""
        from streamtok.formats.save import to_json

        return to_json(*self._as_saved())

    def _as_saved(self) -> tuple[Spec, frozenset[str]]:
        from streamtok.editing.reach import reachable_added_tokens

        # The saved class is a generic one, for which `transformers` would not know that BERT needs type ids.
        config = replace(self._config, model_input_names=tuple(self.model_input_names))
        spec = replace(with_listed_merges(self._tables.spec()), config=config)
        return spec, reachable_added_tokens(spec, self._encoder)

    # A pickle holds the packed spec and nothing compiled, so that every later release can open it.

    def __getstate__(self) -> tuple[int, bytes, bytes, bytes]:
        return _PICKLE_FORMAT, bytes(self._tables["outline"]), bytes(self._tables["model"]), pack(self._config)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise LoadError(f"this tokenizer was pickled by a later streamtok, in format {state[0]}; upgrade streamtok")
        _, outline, model, config = state
        type(self).__init__(self, load_packed(outline, model), unpack(config))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def edit(self) -> "VocabularyEditor":
        """An editor that builds new tokenizers from this one, which never changes. For BPE and WordPiece."""
        from streamtok.editor import VocabularyEditor

        return VocabularyEditor(self)

    def as_transformers(self) -> "TransformersTokenizer":
        """A `transformers.PreTrainedTokenizerFast`, with that class's defaults and results, that runs on our kernels.

        Changes to it, such as added tokens, never reach this tokenizer.
        """
        from streamtok.formats.settings.write import config_document
        from streamtok.integrations.transformers import adapt

        return adapt(self, config_document(replace(self._tables.outline, config=self._config)))

    def as_tiktoken(self) -> "TiktokenEncoding":
        """An object with the methods and attributes of `tiktoken.Encoding`, and the same results and errors."""
        from streamtok.formats.openai_encodings import ENCODINGS, identify
        from streamtok.integrations.tiktoken import TiktokenEncoding

        name = identify(self.vocab_size, self.get_added_vocab())
        return TiktokenEncoding(self, name, ENCODINGS[name].pattern) if name else TiktokenEncoding(self, "streamtok")

    # Encoding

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

        >>> Tokenizer.builtin().encode("Hi<|im_end|>")
        [72, 105, 855]
        """
        pipeline = self._pipeline
        ids = pipeline.shortcuts.encode(text, text_pair, add_special_tokens, options)
        return pipeline.call(pipeline.encode(text, text_pair, add_special_tokens, options)) if ids is None else ids

    def encode_batch(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[RowOptions],
    ) -> list[list[int]]:
        """The ids of each text or pair, with the options of `encode`. `padding=True` pads to the longest.

        A batch that is large enough to gain is shared among at most `threads` threads, by default the usable CPUs.

        >>> Tokenizer.builtin().encode_batch(["Hi", "!"])
        [[72, 105], [33]]
        """
        return self._pipeline.call(self._pipeline.encode_batch(texts, text_pairs, add_special_tokens, options, threads))

    def encode_batch_to_array(
        self,
        texts: Iterable[str | tuple[str, str]],
        text_pairs: Iterable[str] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[RowOptions],
    ) -> tuple["array[int]", "array[int]"]:
        """As `encode_batch`, but as `(ids, bounds)`, without making a Python int for each id.

        They are an `array("I")` and an `array("Q")`, and row `i` is `ids[bounds[i]:bounds[i + 1]]`.

        >>> Tokenizer.builtin().encode_batch_to_array(["Hi", "!"])
        (array('I', [72, 105, 33]), array('Q', [0, 2, 3]))
        """
        steps = self._pipeline.encode_batch_to_array(texts, text_pairs, add_special_tokens, options, threads)
        return self._pipeline.call(steps)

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

        >>> Tokenizer.builtin().encode_to_array("Hi")
        array('I', [72, 105])
        """
        plan = self._pipeline.plan("encode_to_array", add_special_tokens, options)
        target = None if out is None else writable_ids(out)
        ids, _ = self._pipeline.call(self._pipeline.arrays([samples.one_sample(text, text_pair, plan)], plan))
        return ids if target is None else fill(target, ids)

    def encode_chunks(
        self, chunks: Iterable[str], *, add_special_tokens: bool = True, **options: Unpack[TextOptions]
    ) -> Iterator[list[int]]:
        """Encode a text that comes in chunks, such as an open file, in bounded memory.

        Joined, the lists are the ids of the whole text, wherever the chunks end. Nothing is truncated or padded.

        >>> tok = Tokenizer.builtin()
        >>> sum(tok.encode_chunks(["Hel", "lo wor", "ld"]), []) == tok.encode("Hello world")
        True
        """
        mode = self._pipeline.mode("encode_chunks", options)
        ends = affixes(self._tables.outline.framing) if add_special_tokens else ([], [])
        if ends is None:
            raise ValueError("this tokenizer's template does not hold the text once; pass add_special_tokens=False")
        parts = budgets.encode_chunks(self._encoder, (check_text(chunk, "a chunk") for chunk in chunks), mode)
        return filter(None, chain([list(ends[0])], map(self._encoder.to_list, parts), [list(ends[1])]))

    def tokenize(
        self,
        text: str,
        text_pair: str | None = None,
        *,
        add_special_tokens: bool = False,
        **options: Unpack[RowOptions],
    ) -> list[str]:
        """The tokens of a text, as the vocabulary spells them.

        >>> Tokenizer.builtin().tokenize("in the end")
        ['in', 'Ġthe', 'Ġen', 'd']
        """
        plan = self._pipeline.plan("tokenize", add_special_tokens, options)
        return self._pipeline.spell(samples.one_sample(text, text_pair, plan), plan)

    def __call__(
        self,
        text: str | Iterable[str] | Iterable[Sequence[str]],
        text_pair: str | Iterable[str] | Iterable[Sequence[str]] | None = None,
        *,
        add_special_tokens: bool = True,
        threads: int | None = None,
        **options: Unpack[InputOptions],
    ) -> BatchEncoding:
        """A model's inputs for a text, a pair, or a batch of either.

        Options: those of `encode`, and `stride`, `is_split_into_words`, `return_tensors`, `return_attention_mask`,
        `return_token_type_ids`, `return_special_tokens_mask`, `return_offsets_mapping`, `return_overflowing_tokens`
        and `return_length`. `threads` is as in `encode_batch`.

        >>> batch = Tokenizer.builtin()(["Hi", "!"], padding=True)
        >>> batch.input_ids, batch.attention_mask
        ([[72, 105], [33, 853]], [[1, 1], [1, 0]])
        """
        return self._pipeline.call(self._pipeline.inputs(text, text_pair, add_special_tokens, options, threads))

    def count_tokens(
        self, text: str, *, add_special_tokens: bool = True, limit: int | None = None, **options: Unpack[TextOptions]
    ) -> int:
        """The number of tokens, before any truncation or padding. Past `limit` it stops and returns `limit + 1`.

        >>> tok = Tokenizer.builtin()
        >>> tok.count_tokens("Hi"), tok.count_tokens("Hi " * 1000, limit=10)
        (2, 11)
        """
        return self._pipeline.call(self._pipeline.count_tokens(text, add_special_tokens, limit, options))

    def index_by_token_count(
        self, text: str, max_tokens: int, *, from_end: bool = False, **options: Unpack[TextOptions]
    ) -> tuple[int, int]:
        """`(index, count)`: `text[:index]`, or with `from_end` `text[index:]`, has `count <= max_tokens` tokens.

        The index is a token boundary of the whole text, and is never inside a character. No special tokens count.

        >>> Tokenizer.builtin().index_by_token_count("in the end", 2)
        (6, 2)
        """
        mode = self._pipeline.mode("index_by_token_count", options)
        max_tokens = check_count("max_tokens", max_tokens)
        return budgets.index_by_token_count(self._encoder, check_text(text), max_tokens, mode, from_end)

    def split_by_token_count(
        self, text: str, max_tokens: int, *, overlap: int = 0, **options: Unpack[TextOptions]
    ) -> Iterator[tuple[int, int]]:
        """The `(start, stop)` of chunks that cover the text. Each, encoded alone, has at most `max_tokens` tokens.

        A chunk ends with a paragraph, a sentence or a word if it is then three quarters full, and repeats up to
        `overlap` tokens of the chunk before it. No special tokens count.

        >>> text = "This is one. This is the other."
        >>> [text[start:stop] for start, stop in Tokenizer.builtin().split_by_token_count(text, 8)]
        ['This is one.', ' This is the other.']
        """
        from streamtok.encode.chunks import Chunker

        mode = self._pipeline.mode("split_by_token_count", options)
        max_tokens, overlap = check_count("max_tokens", max_tokens, 1), check_count("overlap", overlap)
        return Chunker(self._encoder, mode, max_tokens, overlap).spans(check_text(text))

    def normalize(self, text: str) -> str:
        """The text after the normalizer."""
        return self._encoder.normalize(check_text(text))

    def pre_tokenize(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """The pieces that the pre-tokenizer makes of a text, each with its offsets."""
        return self._encoder.pre_tokenize(check_text(text))

    # Chat

    @overload
    def apply_chat_template(
        self, messages: Conversations, *, tokenize: Literal[False], **options: Any
    ) -> list[str]: ...
    @overload
    def apply_chat_template(self, messages: Iterable[Any], *, tokenize: Literal[False], **options: Any) -> str: ...
    @overload
    def apply_chat_template(
        self, messages: Iterable[Any], *, tokenize: Literal[True] = ..., return_dict: Literal[True], **options: Any
    ) -> BatchEncoding: ...
    @overload
    def apply_chat_template(
        self, messages: Iterable[Any], *, return_assistant_tokens_mask: Literal[True], **options: Any
    ) -> BatchEncoding: ...
    @overload
    def apply_chat_template(
        self,
        messages: Conversations,
        *,
        tokenize: Literal[True] = ...,
        return_dict: Literal[False] = ...,
        return_tensors: None = ...,
        **options: Any,
    ) -> list[list[int]]: ...
    @overload
    def apply_chat_template(
        self,
        messages: Iterable[Any],
        *,
        tokenize: Literal[True] = ...,
        return_dict: Literal[False] = ...,
        return_tensors: None = ...,
        **options: Any,
    ) -> list[int]: ...
    @overload
    def apply_chat_template(self, messages: Iterable[Any], **options: Any) -> Any: ...
    def apply_chat_template(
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
        """The ids of a conversation, or of each in a list of them, as the model's chat template lays it out.

        The messages are fitted to the template, and what it has no place for is a `ChatTemplateError`. Control tokens
        in messages, tools and documents become ordinary text. `token_budget` drops the oldest turns until the prompt
        fits, or raises `InputTooLongError`. Other keywords are the template's variables.

        >>> tok = Tokenizer.builtin()
        >>> tok.decode(tok.apply_chat_template([{"role": "user", "content": "Hi"}], add_generation_prompt=True))
        '<|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\n'
        """
        return self._pipeline.call(chat_calls.apply_chat_template(self._pipeline, locals()))

    @overload
    def encode_chat_request(
        self, body: object, *, tokenize: Literal[True] = ..., **options: Unpack[ChatOptions]
    ) -> list[int]: ...
    @overload
    def encode_chat_request(self, body: object, *, tokenize: Literal[False], **options: Unpack[ChatOptions]) -> str: ...
    @overload
    def encode_chat_request(
        self, body: object, *, tokenize: bool, **options: Unpack[ChatOptions]
    ) -> list[int] | str: ...
    @overload
    def encode_chat_request(
        self, body: object, *, return_assistant_tokens_mask: Literal[True], **options: Unpack[ChatOptions]
    ) -> dict[str, list[int]]: ...
    def encode_chat_request(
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
        """The prompt for an OpenAI chat completion request, given as JSON's bytes, a mapping or a Pydantic model.

        All of the body is guarded, and none of its fields can set an option. A wrong one is a `RequestError` that gives
        its path. The options are as in `apply_chat_template`.

        >>> tok = Tokenizer.builtin()
        >>> tok.decode(tok.encode_chat_request(b'{"messages": [{"role": "user", "content": "Hi"}]}'))
        '<|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\n'
        """
        return chat_calls.encode_chat_request_now(self._pipeline, locals())

    def prepare_request(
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
    ) -> "PreparedRequest":
        """Check and encode a client's request, given as JSON's bytes, a mapping or a Pydantic model.

        `api` is OpenAI's chat completions, Anthropic's Messages or OpenAI's Responses. All that a client can get wrong
        is a `RequestError`, including a prompt that leaves no room under `max_model_len`. Without `allow_media`, a
        body may hold only text. The other options are as in `encode_chat_request`.

        >>> tok = Tokenizer.builtin()
        >>> request = tok.prepare_request(b'{"input": "Hi", "max_output_tokens": 50}', api="responses")
        >>> tok.decode(request.prompt_ids), request.max_tokens
        ('<|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\n', 50)
        """
        from streamtok.chat.apis import preparing

        with preparing.Refusals(api):
            return self._pipeline.call(preparing.prepare_request(self._pipeline, locals()))

    def extend_chat(
        self, prompt_ids: TokenIds, reply_ids: TokenIds, messages: Iterable[Any], **options: Any
    ) -> list[int]:
        """The next prompt: `prompt_ids` and the sampled `reply_ids` unchanged, so an engine's prefix cache keeps them.

        After them come the end of that turn if the reply lacks it, the new `messages` under the guard, and the
        generation prompt. Pass the `tools`, `chat_template` and variables that made the prompt, and a client's
        variables as `chat_template_kwargs`. Where the template cannot be extended rightly, a `ChatTemplateError` says
        why.

        >>> tok = Tokenizer.builtin()
        >>> prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> ids = tok.extend_chat(prompt, tok.encode("Hello"), [{"role": "user", "content": "Why?"}])
        >>> tok.decode(ids[len(prompt) :])
        'Hello<|im_end|>\\n<|im_start|>user\\nWhy?<|im_end|>\\n<|im_start|>assistant\\n'
        """
        return self._pipeline.call(chat_calls.extend_chat(self._pipeline, prompt_ids, reply_ids, messages, options))

    def fit_messages(self, messages: Iterable[_Message], token_budget: int, **options: Any) -> list[_Message]:
        """The caller's own messages that `apply_chat_template` keeps under this `token_budget` and these options.

        >>> chat = [{"role": "user", "content": "Long ago " * 50}, {"role": "user", "content": "Now"}]
        >>> Tokenizer.builtin().fit_messages(chat, 20)
        [{'role': 'user', 'content': 'Now'}]
        """
        return self._pipeline.call(chat_calls.fit_messages(self._pipeline, messages, token_budget, options))

    # Decoding

    def decode(
        self,
        ids: TokenIds | SupportsIndex,
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        unknown_ids: UnknownIds = None,
        clean_up_tokenization_spaces: bool = False,
    ) -> str:
        """The text of a list, array or CPU tensor of ids.

        `errors` covers bytes that are not UTF-8 and ids that are not in the vocabulary: `"replace"` gives U+FFFD,
        `"ignore"` nothing, and `"strict"` a `DecodeError`. With `unknown_ids="skip"`, such ids give nothing whatever
        `errors` is. `clean_up_tokenization_spaces` drops the spaces before punctuation and English contractions, which
        damages code.

        >>> tok = Tokenizer.builtin()
        >>> tok.decode(tok.encode("Hi<|im_end|>"), skip_special_tokens=True)
        'Hi'
        """
        text = self._decoder.table.decode(ids, skip_special_tokens, errors, unknown_ids)
        return clean_up_spaces(text) if clean_up_tokenization_spaces else text

    def batch_decode(
        self,
        sequences: Iterable[TokenIds | SupportsIndex],
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        unknown_ids: UnknownIds = None,
        clean_up_tokenization_spaces: bool = False,
    ) -> list[str]:
        """`decode` for each row of a batch.

        >>> tok = Tokenizer.builtin()
        >>> tok.batch_decode(tok.encode_batch(["Hi", "there"]))
        ['Hi', 'there']
        """
        texts = [self._decoder.table.decode(ids, skip_special_tokens, errors, unknown_ids) for ids in sequences]
        return list(map(clean_up_spaces, texts)) if clean_up_tokenization_spaces else texts

    def decode_bytes(
        self,
        ids: TokenIds | SupportsIndex,
        *,
        skip_special_tokens: bool = False,
        errors: Errors = "replace",
        unknown_ids: UnknownIds = None,
    ) -> bytes:
        """The bytes that `decode` reads as UTF-8. Here `errors` covers only ids that are not in the vocabulary."""
        return self._decoder.table.decode_bytes(ids, skip_special_tokens, errors, unknown_ids)

    def token_bytes(self, token_id: SupportsIndex, /) -> bytes:
        """The bytes of one token in the middle of a text, with its space. An unknown id is a `DecodeError`."""
        return self._decoder.table.token_bytes(token_id)

    def vocab_bytes(self, size: int | None = None) -> list[bytes]:
        """`token_bytes` of every id, as a grammar engine wants them, with `b""` for an id that has no token.

        The list has `size` entries, such as the rows of the model's embedding; by default it ends at `max_token_id`.
        """
        return self._decoder.vocab_bytes(size)

    def stream(self, **options: Unpack[StreamOptions]) -> StreamDecoder:
        """Open a stream that turns ids into text as they are generated.

        - `prompt_ids`: the ids before the stream. They decide its first space and character, and are not echoed.
        - `skip_special_tokens`, `errors`, `unknown_ids`: as in `decode`.
        - `stop`, `stop_token_ids`: the strings and ids that end the stream; `include_stop` keeps their text.
        - `min_tokens`: no stop counts within that many tokens. `max_tokens`: the stream ends after that many.

        >>> tok = Tokenizer.builtin()
        >>> stream = tok.stream(stop="!")
        >>> stream.push_many(tok.encode("Hi! And more")), stream.finish_reason
        ('Hi', 'stop')
        """
        return open_stream(self._decoder.table, check_options(**options))

    def delta_stream(self, **options: Unpack[DeltaOptions]) -> DeltaDecoder:
        """Open a stream that gives `Delta`s: text with its ids and its channel. It takes the options of `stream`, and:

        - `channels`: each channel's opening and closing marker, as in `{"reasoning": ("<think>", "</think>")}`.
        - `start_channel`: where to start; by default in content, or in the channel that the prompt leaves open.

        >>> tok = Tokenizer.builtin()
        >>> stream = tok.delta_stream(channels={"reasoning": ("<think>", "</think>")})
        >>> [(delta.channel, delta.text) for delta in stream.push_many(tok.encode("<think>Easy</think>42"))]
        [('reasoning', 'Easy'), ('content', '42')]
        """
        channels, start_channel = options.pop("channels", None), options.pop("start_channel", None)
        return DeltaDecoder(self._decoder, check_options(**options), channels or {}, start_channel)

    def iter_deltas(
        self, ids: Iterable[iterators.Step], **options: Unpack[DeltaOptions]
    ) -> Generator[Delta, None, None]:
        """Yield the `Delta`s of a source of ids or lists of ids, with the options of `delta_stream`.

        A source that is a generator is closed at a stop, or when this iterator is.

        >>> tok = Tokenizer.builtin()
        >>> [(delta.text, delta.finish_reason) for delta in tok.iter_deltas(tok.encode("Hi"))]
        [('H', None), ('i', None), ('', 'end')]
        """
        return iterators.iter_deltas(self.delta_stream(**options), ids)

    def aiter_deltas(
        self, ids: AsyncIterable[iterators.Step], **options: Unpack[DeltaOptions]
    ) -> AsyncGenerator[Delta, None]:
        """Like `iter_deltas`, for an async source, on asyncio or trio. The source's exceptions pass through.

        A stop, a cancellation or `aclose()` closes the source, so that generation ends.

        >>> import asyncio
        >>> tok = Tokenizer.builtin()
        >>> async def engine():
        ...     yield tok.encode("One. Two")
        >>> async def texts():
        ...     return [delta.text async for delta in tok.aiter_deltas(engine(), stop=".")]
        >>> asyncio.run(texts())
        ['One']
        """
        return iterators.AsyncDeltas(self.delta_stream(**options), ids)

    # Replies

    def reply_stream(
        self,
        *,
        prompt_ids: TokenIds | None,
        tools: Iterable[Any] | None = None,
        tool_choice: Any = None,
        parallel_tool_calls: bool = True,
        seed: int | None = None,
        chat_template: str | None = None,
        **options: Unpack[DecodingOptions],
    ) -> "ReplyDecoder":
        """Open a stream that gives `ReplyDelta`s: an assistant's content, reasoning and tool calls.

        The format is learned from the chat template, and `prompt_ids` show where in it the reply starts. The schemas of
        `tools` give arguments their types. Tools are a `ChatTemplateError` if the model's calls could not be read.
        `tool_choice` and `parallel_tool_calls` are as in OpenAI's request: a call that they do not allow, or any call
        without `tools`, is content. The ids of calls are random, unless a `seed` is given.

        The reply ends by itself at the end of its turn. The other options are those of `stream`, and stop strings count
        in content alone.

        >>> tok = Tokenizer.builtin()
        >>> prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> [delta] = tok.reply_stream(prompt_ids=prompt).push_many(tok.encode("Hello!<|im_end|>"))
        >>> delta.to_openai(), delta.finish_reason
        ({'content': 'Hello!'}, 'stop')
        """
        checked = check_options(prompt_ids=prompt_ids, **options)
        offered, choice = read_calls(tools, tool_choice, parallel_tool_calls)
        parser = self._pipeline.reply_model(chat_template, offered is not None).parser
        return parser.deltas(checked, offered, choice, seed=seed, stop_ids=self._stated_stop_ids())

    def iter_reply(
        self, ids: Iterable[iterators.Step], **options: Unpack[ReplyArguments]
    ) -> Generator[ReplyDelta, None, None]:
        """Yield the deltas of `reply_stream` for a source of ids, which is read and closed as by `iter_deltas`.

        >>> tok = Tokenizer.builtin()
        >>> prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> [delta.content for delta in tok.iter_reply(tok.encode("Hi"), prompt_ids=prompt) if delta.content]
        ['H', 'i']
        """
        return iterators.iter_deltas(self.reply_stream(**options), ids)

    def aiter_reply(
        self, ids: AsyncIterable[iterators.Step], **options: Unpack[ReplyArguments]
    ) -> AsyncGenerator[ReplyDelta, None]:
        """Like `iter_reply`, for an async source, which is read and closed as by `aiter_deltas`.

        >>> import asyncio
        >>> tok = Tokenizer.builtin()
        >>> prompt = tok.encode_chat_request({"messages": [{"role": "user", "content": "Hi"}]})
        >>> async def engine():
        ...     yield tok.encode("Hello!<|im_end|>")
        >>> async def contents():
        ...     return [delta.content async for delta in tok.aiter_reply(engine(), prompt_ids=prompt)]
        >>> asyncio.run(contents())
        ['Hello!']
        """
        return iterators.AsyncDeltas(self.reply_stream(**options), ids)

    def parse_reply(self, ids: TokenIds, **options: Unpack[ReplyArguments]) -> dict[str, Any]:
        """The assistant's whole message in OpenAI's form: the deltas of `reply_stream`, joined.

        >>> tok = Tokenizer.builtin()
        >>> prompt = tok.apply_chat_template([{"role": "user", "content": "Hi"}], add_generation_prompt=True)
        >>> tok.parse_reply(tok.encode("Hello!<|im_end|>"), prompt_ids=prompt)
        {'role': 'assistant', 'content': 'Hello!'}
        """
        reply = self.reply_stream(**options)
        return to_message(reply.push_many(ids) + reply.finish())

    def reply_format(self, *, chat_template: str | None = None) -> dict[str, Any]:
        """What has been learned of the format of replies, for people to read. Its keys may change."""
        return self._pipeline.reply_model(chat_template, True).reply_format.describe()

    # The vocabulary

    bos_token, bos_token_id = _Role(), _RoleId()
    eos_token, eos_token_id = _Role(), _RoleId()
    unk_token, unk_token_id = _Role(), _RoleId()
    sep_token, sep_token_id = _Role(), _RoleId()
    pad_token, pad_token_id = _Role(), _RoleId()
    cls_token, cls_token_id = _Role(), _RoleId()
    mask_token, mask_token_id = _Role(), _RoleId()

    @property
    def kind(self) -> Literal["bpe", "wordpiece", "unigram"]:
        """The kind of model."""
        model = self._tables.outline.model
        return "bpe" if isinstance(model, BPE) else "wordpiece" if isinstance(model, WordPiece) else "unigram"

    @property
    def vocab_size(self) -> int:
        """The number of tokens in the model, without the added ones. `len(tok)` counts those too."""
        return self._encoder.vocab_size

    @property
    def max_token_id(self) -> int:
        """The highest id. Ids may have holes, so size an embedding by this and not by `len(tok)`."""
        return self._vocabulary.max_id

    def __len__(self) -> int:
        if self._encoder.max_model_id + 1 == self.vocab_size:
            return self.vocab_size + sum(token_id >= self.vocab_size for token_id in self._vocabulary.added_tokens)
        return self.vocab_size + sum(token not in self._tables.vocab for token in self._vocabulary.added_ids)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.kind}, {len(self):,} tokens>"

    def __bool__(self) -> bool:
        return True

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and self._vocabulary.id_of(token) is not None

    def get_vocab(self, with_added_tokens: bool = True) -> dict[str, int]:
        """A new dict from each token to its id."""
        return {**self._tables.vocab, **(self._vocabulary.added_ids if with_added_tokens else {})}

    def get_added_vocab(self) -> dict[str, int]:
        """A new dict from each added token to its id."""
        return dict(self._vocabulary.added_ids)

    @overload
    def convert_tokens_to_ids(self, tokens: str) -> int | None: ...  # type: ignore[overload-overlap]
    @overload
    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int | None]: ...
    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> int | list[int | None] | None:
        """The id of a token, or of each. One that is not in the vocabulary gives `unk_token_id`."""
        if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
            return self._id_or_unknown(tokens)
        return [self._id_or_unknown(token) for token in tokens]

    @overload
    def convert_ids_to_tokens(self, ids: int, *, skip_special_tokens: bool = False) -> str | None: ...
    @overload
    def convert_ids_to_tokens(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> list[str | None]: ...
    def convert_ids_to_tokens(self, ids: Any, *, skip_special_tokens: bool = False) -> str | list[str | None] | None:
        """The token of an id, or of each in a list, array or tensor. One that is not in the vocabulary gives `None`."""
        if hasattr(ids, "tolist"):
            ids = ids.tolist()
        if isinstance(ids, int):
            return self._vocabulary.token_of(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self._vocabulary.token_of(token_id) for token_id in map(operator.index, ids) if token_id not in skipped]

    def convert_tokens_to_string(self, tokens: Iterable[str]) -> str:
        """The text of tokens, as `decode` gives it for their ids. An empty string, as engines pass, is no token."""
        known = (self._id_or_unknown(token) for token in tokens if token != "" or token in self)
        ids = [-1 if token_id is None else token_id for token_id in known]
        return self._decoder.table.decode(ids, False, "replace")

    @property
    def special_tokens_map(self) -> dict[str, str]:
        """The token of each role that has one, such as `{"eos_token": "</s>"}`."""
        tokens = self._config.special_tokens
        return {role: tokens[role] for role in (*ROLES, *tokens) if role in tokens}

    @property
    def all_special_tokens(self) -> list[str]:
        """The tokens that have a role, then the config's additional special tokens, each once."""
        return list(dict.fromkeys([*self.special_tokens_map.values(), *self._config.additional_special_tokens]))

    @property
    def all_special_ids(self) -> list[int]:
        """The ids of `all_special_tokens`."""
        return [token_id for token_id in map(self._vocabulary.id_of, self.all_special_tokens) if token_id is not None]

    @property
    def special_token_ids(self) -> list[int]:
        """The sorted ids of all tokens that are flagged special. `all_special_ids` has only those the config names."""
        return sorted({token.id for token in self._tables.outline.added_tokens if token.special})

    @property
    def stop_token_ids(self) -> list[int]:
        """The sorted ids at which generation ends: the EOS token, and those that the model's other files name.

        It also has the tokens with which the chat template ends a turn, which the first use takes a moment to learn.
        """
        pipeline, ends = self._pipeline, set(self._stated_stop_ids())
        for has_tools in (False, True):
            with suppress(ChatTemplateError):  # Without a template that runs, no reply is read by one.
                form = pipeline.runner.chat_model(pipeline.chat_options({}), has_tools).reply_format
                added = self._vocabulary.added_ids
                ends.update(added[end] for end in form.turn_ends if end in added)
        return sorted(ends)

    def _stated_stop_ids(self) -> tuple[int, ...]:
        eos = self.eos_token_id
        return self._config.stop_token_ids if eos is None else (*self._config.stop_token_ids, eos)

    @property
    def im_start_id(self) -> int | None:
        """The id of ChatML's `<|im_start|>`."""
        return self._vocabulary.id_of("<|im_start|>")

    @property
    def im_end_id(self) -> int | None:
        """The id of ChatML's `<|im_end|>`."""
        return self._vocabulary.id_of("<|im_end|>")

    @property
    def eod_id(self) -> int | None:
        """The id of `<|endoftext|>`, which ends a document."""
        return self._vocabulary.id_of("<|endoftext|>")

    @property
    def do_lower_case(self) -> bool:
        """Whether text is lowered."""
        bert = self._bert_normalizer
        return Lowercase() in self._tables.outline.normalizers or (bert is not None and bert.lowercase)

    @property
    def strip_accents(self) -> bool | None:
        """Whether accents are dropped. In BERT, `None` means that this follows `do_lower_case`."""
        if StripAccents() in self._tables.outline.normalizers:
            return True
        return False if self._bert_normalizer is None else self._bert_normalizer.strip_accents

    @property
    def tokenize_chinese_chars(self) -> bool:
        """Whether each Chinese character is a word of its own, as in BERT."""
        return self._bert_normalizer is not None and self._bert_normalizer.handle_chinese_chars

    @property
    def do_basic_tokenize(self) -> bool:
        """Whether text is split at punctuation as well as at white space, as in BERT."""
        return BertSplit() in self._tables.outline.splitters

    @property
    def continuing_subword_prefix(self) -> str | None:
        """What marks a token that continues a word, such as `##`; `None` if nothing does."""
        model = self._tables.outline.model
        if isinstance(model, WordPiece):
            return model.continuing_subword_prefix
        return None if isinstance(model, Unigram) else model.continuing_subword_prefix or None

    @property
    def max_input_chars_per_word(self) -> int | None:
        """WordPiece makes a longer word one unknown token; `None` for other models."""
        model = self._tables.outline.model
        return model.max_input_chars_per_word if isinstance(model, WordPiece) else None

    # Special tokens around ids that the caller already has

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        """How many special tokens go around one text, or a pair."""
        framing = self._tables.outline.framing
        return count_special(framing.pair if pair else framing.single)

    def build_inputs_with_special_tokens(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        """The ids with the model's special tokens around them."""
        texts = (token_ids_0, () if token_ids_1 is None else token_ids_1)
        row = self._row(token_ids_0, token_ids_1)
        return row.gather(lambda text, _: list(map(operator.index, texts[text])), lambda run: run.id)

    def create_token_type_ids_from_sequences(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        """The type id of each token of `build_inputs_with_special_tokens`."""
        return self._row(token_ids_0, token_ids_1).spread(lambda run: run.type_id)

    def get_special_tokens_mask(
        self,
        token_ids_0: Sequence[int],
        token_ids_1: Sequence[int] | None = None,
        *,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        """1 for each special token of `build_inputs_with_special_tokens`, and 0 for the others.

        With `already_has_special_tokens`, the ids are a finished row, and 1 marks those in `all_special_ids`.
        """
        if not already_has_special_tokens:
            return self._row(token_ids_0, token_ids_1).spread(lambda run: int(run.text is None))
        if token_ids_1 is not None:
            raise ValueError("with already_has_special_tokens=True, pass the whole row as the first argument alone")
        special = set(self.all_special_ids)
        return [int(operator.index(token_id) in special) for token_id in token_ids_0]

    # Defaults. Assigning one changes this tokenizer alone, never its copies.

    @property
    def padding_side(self) -> Side:
        """Where padding goes: `"right"`, or `"left"` for generation."""
        return self._config.padding_side

    @padding_side.setter
    def padding_side(self, side: Side) -> None:
        self._configure(padding_side=check_choice("padding_side", side, SIDES))

    @property
    def truncation_side(self) -> Side:
        """The end from which truncation drops tokens."""
        return self._config.truncation_side

    @truncation_side.setter
    def truncation_side(self, side: Side) -> None:
        self._configure(truncation_side=check_choice("truncation_side", side, SIDES))

    @property
    def model_max_length(self) -> int:
        """The `max_length` of a call that truncates or pads without one; `int(1e30)` if the model states none."""
        return self._config.model_max_length or _NO_LIMIT

    @model_max_length.setter
    def model_max_length(self, length: int | None) -> None:
        length = _NO_LIMIT if length is None else check_count("model_max_length", length, 1)
        self._configure(model_max_length=None if length > _HIGHEST_LIMIT else length)

    @property
    def model_input_names(self) -> list[str]:
        """The fields that calling the tokenizer gives without being asked."""
        return list(input_names(self._tables, self._config))

    @property
    def split_special_tokens(self) -> bool:
        """Whether special tokens in the text are encoded as plain text."""
        return self._config.split_special_tokens

    @split_special_tokens.setter
    def split_special_tokens(self, split: bool) -> None:
        self._configure(split_special_tokens=bool(split))

    @property
    def chat_template(self) -> str | dict[str, str] | None:
        """The chat template, or a dict of them by name if the model has several."""
        templates = self._config.chat_templates
        return dict(templates) if templates.keys() - {"default"} else templates.get("default")

    @chat_template.setter
    def chat_template(self, template: str | Mapping[str, str] | None) -> None:
        templates = {} if template is None else {"default": template} if isinstance(template, str) else template
        if not isinstance(templates, Mapping) or not all(isinstance(text, str) for text in templates.values()):
            raise TypeError("chat_template must be a str, a dict of them by name, or None")
        self._configure(chat_templates=dict(templates))

    @property
    def chat_control_tokens(self) -> list[str] | None:
        """The added tokens that the guard keeps out of messages beside the special ones. `None` asks the template."""
        tokens = self._config.chat_control_tokens
        return None if tokens is None else list(tokens)

    @chat_control_tokens.setter
    def chat_control_tokens(self, tokens: Sequence[str] | None) -> None:
        if isinstance(tokens, str) or not all(isinstance(token, str) for token in tokens or ()):
            raise TypeError("chat_control_tokens must be a list of str, or None")
        self._configure(chat_control_tokens=None if tokens is None else tuple(tokens))

    def with_padding(
        self,
        length: int | None = None,
        direction: Side = "right",
        pad_id: int | None = None,
        pad_token: str | None = None,
    ) -> Self:
        """A tokenizer on the same tables that pads to `length`, or else to the longest row, unless a call says not to.

        It pads with `pad_id` or `pad_token`, or else with this tokenizer's pad token.
        """
        length = None if length is None else check_count("length", length, 1)
        side = check_choice("direction", direction, SIDES)
        twin = copy.copy(self)._configure(padding=True, pad_length=length, padding_side=side)
        if pad_id is not None:
            twin.pad_token_id = pad_id
            if pad_token not in (None, twin.pad_token):
                raise ValueError(f"pad_id={pad_id} is {twin.pad_token!r}, not {pad_token!r}; pass just one of them")
        elif pad_token is not None:
            twin.pad_token = pad_token
        elif twin.pad_token_id is None:
            raise ValueError("this tokenizer has no pad token; pass one, such as pad_id=tok.eos_token_id")
        return twin

    def with_truncation(self, max_length: int) -> Self:
        """A tokenizer on the same tables that truncates to `max_length`, unless a call says not to."""
        return copy.copy(self)._configure(truncation_length=check_count("max_length", max_length, 1))

    @property
    def _config(self) -> Config:
        return self._pipeline.config

    def _configure(self, **changes: Any) -> Self:
        self._pipeline = Pipeline(self._pipeline.runner, replace(self._config, **changes))
        return self

    @property
    def _bert_normalizer(self) -> BertNormalizer | None:
        return next((part for part in self._tables.outline.normalizers if isinstance(part, BertNormalizer)), None)

    def _id_or_unknown(self, token: object) -> int | None:
        if not isinstance(token, str):
            raise TypeError(f"a token must be a str, not {type(token).__name__}")
        token_id = self._vocabulary.id_of(token)
        return self.unk_token_id if token_id is None else token_id

    def _assign(self, role: str, token: str | None) -> None:
        tokens = {name: other for name, other in self._config.special_tokens.items() if name != role}
        if token is not None:
            if not isinstance(token, str):
                raise TypeError(f"{role} must be a str, not {type(token).__name__}; assign an id to {role}_id")
            if token not in self:
                raise ValueError(
                    f"{role}={token!r} is not in the vocabulary; choose a token that is, or add it with tok.edit()"
                )
            tokens[role] = token
        self._configure(special_tokens=tokens)

    def _row(self, first: Sequence[int], second: Sequence[int] | None) -> Row:
        framing = self._tables.outline.framing
        if second is None:
            return Row(0, frame(framing.single, (slice(0, len(first)),)))
        return Row(0, frame(framing.pair, (slice(0, len(first)), slice(0, len(second)))))


def pipeline_of(tokenizer: Tokenizer) -> Pipeline:
    """Give the pool and the editor what is under a tokenizer, with its present defaults."""
    return tokenizer._pipeline
