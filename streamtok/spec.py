"""Describes a tokenizer as plain data. Every format is read into a `Spec`; nothing after that knows about files.

Each part means what the part of that name means in `tokenizer.json`, and tokens are spelled as they are there
(`Ġthe`, `▁the`, `##ing`, `<0x0A>`).

Pickles store these classes by name and field. Add fields with defaults; never rename or remove one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar, dataclass_transform

MAX_TOKEN_ID = 2**21 - 2
MAX_MERGES = 2**22 - 2
MAX_TOKEN_CHARS = 2**14
MAX_SOUGHT_CHARS = 2**10  # Added and Unigram tokens are tried at each position, so their length multiplies the cost.
UNUSABLE_SCORE = -1e5

Side = Literal["left", "right"]
Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
PrependScheme = Literal["always", "first", "never"]

_Class = TypeVar("_Class")


class Part:
    """Compared, hashed and shown by its fields. Generating that for each class would take much of a worker's start."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _frozen(part: type[_Class]) -> type[_Class]:
    return dataclass(frozen=True, eq=False, repr=False)(part)


@_frozen
class Regex(Part):
    """A pattern in Oniguruma's dialect. Where a pattern may also be a `str`, that is literal text."""

    source: str


# Normalizers


@_frozen
class UnicodeForm(Part):
    """Unicode normalization."""

    form: Literal["NFC", "NFD", "NFKC", "NFKD"]


@_frozen
class Lowercase(Part):
    """Lower each character on its own."""


@_frozen
class StripAccents(Part):
    """Drop combining marks."""


@_frozen
class Nmt(Part):
    """Drop control characters and turn odd white space into spaces."""


@_frozen
class BertNormalizer(Part):
    """BERT's clean-up. `strip_accents=None` follows `lowercase`."""

    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None
    lowercase: bool = True


@_frozen
class Strip(Part):
    """Drop white space at the ends."""

    left: bool
    right: bool


@_frozen
class Prepend(Part):
    """Put `text` before any text that is not empty."""

    text: str


@_frozen
class Replace(Part):
    """Replace every match; as a decoder, within each token."""

    pattern: str | Regex
    content: str


@_frozen
class Precompiled(Part):
    """SentencePiece's character map. `tokenizers` applies it by grapheme, SentencePiece itself by longest match."""

    charsmap: bytes
    longest_match: bool = False


Normalizer = UnicodeForm | Lowercase | StripAccents | Nmt | BertNormalizer | Strip | Prepend | Replace | Precompiled


# Splitters, which `tokenizer.json` calls pre-tokenizers


@_frozen
class Split(Part):
    """Split at a pattern; `behavior` says what becomes of each match."""

    pattern: str | Regex
    behavior: Behavior = "Isolated"
    invert: bool = False


@_frozen
class ByteLevel(Part):
    """Split by GPT-2's pattern if `use_regex`, and spell each byte as one printable character."""

    add_prefix_space: bool = False
    use_regex: bool = True


@_frozen
class Metaspace(Part):
    """Spell spaces as `replacement`, and split before each if `split`; as a decoder, the reverse."""

    replacement: str = "▁"
    prepend_scheme: PrependScheme = "always"
    split: bool = True


@_frozen
class BertSplit(Part):
    """Split at white space and around each punctuation character."""


@_frozen
class Whitespace(Part):
    """Keep runs of word characters and runs of other visible characters."""


@_frozen
class WhitespaceSplit(Part):
    """Split at white space."""


@_frozen
class Digits(Part):
    """Split off digits, one by one or in runs."""

    individual: bool = False


@_frozen
class Punctuation(Part):
    """Split at each punctuation character."""

    behavior: Behavior = "Isolated"


Splitter = Split | ByteLevel | Metaspace | BertSplit | Whitespace | WhitespaceSplit | Digits | Punctuation


# Models


@_frozen
class BPE(Part):
    """Byte-pair encoding: merge the best adjacent pair, the leftmost among equals, until none is left.

    Either `merges` lists the pairs, best first, or `ranks` lists the tokens that any two neighbours may merge into,
    the lowest rank first. The second is the rule of tiktoken and SentencePiece, and its ranks may tie.
    """

    vocab: Mapping[str, int]
    merges: Sequence[Sequence[str]] = ()
    ranks: Mapping[str, int] | None = None
    ignore_merges: bool = False
    byte_fallback: bool = False
    unk_token: str | None = None
    fuse_unk: bool = False
    continuing_subword_prefix: str = ""
    end_of_word_suffix: str = ""


@_frozen
class WordPiece(Part):
    """Take the longest token again and again; a word that cannot be covered is one unknown token."""

    vocab: Mapping[str, int]
    unk_token: str = "[UNK]"
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100


@_frozen
class Unigram(Part):
    """Take the tokens whose `scores`, listed by id, have the highest sum.

    `as_sentencepiece` sums in single precision, which breaks ties in its own way, and never takes a token whose score
    is `UNUSABLE_SCORE`. Otherwise scores are rounded as `tokenizers` rounds those of a file, unless `exact_scores`.
    """

    vocab: Mapping[str, int]
    scores: Sequence[float] = ()
    unk_id: int | None = None
    byte_fallback: bool = False
    as_sentencepiece: bool = False
    exact_scores: bool = False


Model = BPE | WordPiece | Unigram


# Decoders, with `Replace` and `Metaspace` from above


@_frozen
class ByteLevelDecoder(Part):
    """Turn the printable spelling back into bytes."""


@_frozen
class WordPieceDecoder(Part):
    """Join tokens with spaces, except those that start with `prefix`."""

    prefix: str = "##"
    cleanup: bool = True


@_frozen
class SuffixDecoder(Part):
    """Turn the end-of-word suffix into a space, except in the last token: `BPEDecoder` in `tokenizer.json`."""

    suffix: str = "</w>"


@_frozen
class ByteFallback(Part):
    """Turn tokens such as `<0x0A>` into their byte."""


@_frozen
class Fuse(Part):
    """Join all tokens into one."""


@_frozen
class StripDecoder(Part):
    """Drop up to `start` leading and `stop` trailing `content` characters from each token."""

    content: str
    start: int
    stop: int


Decoder = ByteLevelDecoder | WordPieceDecoder | SuffixDecoder | ByteFallback | Fuse | StripDecoder | Replace | Metaspace


# The rest


@_frozen
class AddedToken(Part):
    """A token that is matched in the text before the model sees it. Its id may also be in the model's vocabulary."""

    id: int
    content: str
    special: bool = False
    normalized: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


@_frozen
class Slot(Part):
    """One place in a model's input: the first text (`"A"`), the second (`"B"`), or the id of a special token."""

    content: Literal["A", "B"] | int
    type_id: int = 0


@_frozen
class Framing(Part):
    """The post-processor: the special tokens around one text or a pair, and whether offsets leave out spaces."""

    single: tuple[Slot, ...] = (Slot("A"),)
    pair: tuple[Slot, ...] = (Slot("A"), Slot("B", 1))
    trim_offsets: bool = False
    add_prefix_space: bool = False


@_frozen
class Config(Part):
    """Names and defaults, as in `tokenizer_config.json`. No table depends on them.

    `special_tokens` maps roles, such as `"eos_token"`, to tokens. A lone chat template is named `"default"`.
    `padding`, `pad_length` and `truncation_length` are set by `with_padding` and `with_truncation` alone.

    `stop_token_ids` end generation, as the EOS token does. `former_stop_token_ids` did so before an edit renumbered
    them, and the model's `generation_config.json` may still name them. `response_template` is JSON text, and so is
    `other_settings`: an object with every key of `tokenizer_config.json` that no other field stands for.
    `file_digests` identify the files of settings that were read, which are the only ones that saving may discard.
    """

    special_tokens: Mapping[str, str] = field(default_factory=dict)
    additional_special_tokens: tuple[str, ...] = ()
    chat_templates: Mapping[str, str] = field(default_factory=dict)
    model_max_length: int | None = None
    model_input_names: tuple[str, ...] | None = None
    split_special_tokens: bool = False
    padding_side: Side = "right"
    truncation_side: Side = "right"
    padding: bool = False
    pad_length: int | None = None
    truncation_length: int | None = None
    stop_token_ids: tuple[int, ...] = ()
    former_stop_token_ids: tuple[int, ...] = ()
    chat_control_tokens: tuple[str, ...] | None = None
    response_template: str | None = None
    other_settings: str = "{}"
    file_digests: tuple[str, ...] = ()


@_frozen
class Spec(Part):
    """A whole tokenizer. `decoders=None` joins tokens with spaces. Each load of its files repeats the `warnings`.

    `version_2_rules` follows `tokenizers` 1.0 where it differs from 0.23. The search for added tokens goes on within
    a `single_word` match that is refused, and after the spaces that `rstrip` took; text is first by its place,
    whatever a normalizer dropped before it; and in decoding, a token is special by its flag, and an added one is never
    read as a byte-level spelling. Characters are classified and normalized by that release's newer Unicode tables.
    """

    model: Model
    added_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    splitters: tuple[Splitter, ...] = ()
    framing: Framing = Framing()
    decoders: tuple[Decoder, ...] | None = None
    config: Config = field(default_factory=Config)
    warnings: tuple[str, ...] = ()
    version_2_rules: bool = False

    def space_marker(self) -> str:
        """The character that stands for a space in a vocabulary such as SentencePiece's; a space in any other."""
        for part in (*self.normalizers, *self.splitters):
            match part:
                case Metaspace(replacement=space) | Replace(pattern=" ", content=space) if len(space) == 1:
                    return space
        return " "

    def with_warning(self, warning: str) -> "Spec":
        """The same spec with one more warning, which reads as a sentence after the name of its file."""
        return replace(self, warnings=(*self.warnings, warning))
