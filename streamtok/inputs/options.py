"""Checks a call's options, and merges them with the tokenizer's defaults into a `Plan`.

Options mean what they mean in `transformers`. One that is `None` was not given, so the tokenizer's default applies.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from streamtok.arguments import check_choice, check_count
from streamtok.encode.encoder import Mode
from streamtok.inputs._grid import padding_for
from streamtok.spec import Config, Framing, Side, Slot

MAX_PADDED_LENGTH = 2**24

Strategy = Literal["longest_first", "only_first", "only_second"]
TensorType = Literal["np", "pt", "tf"]

SIDES: tuple[Side, ...] = ("left", "right")
_STRATEGIES: tuple[Strategy, ...] = ("longest_first", "only_first", "only_second")
_TENSOR_TYPES: tuple[TensorType, ...] = ("np", "pt", "tf")


class TextOptions(TypedDict, total=False):
    """How text becomes tokens."""

    split_special_tokens: bool | None
    normalize: bool
    pre_tokenize: bool


class RowOptions(TextOptions, total=False):
    """How tokens become rows."""

    truncation: bool | str | None
    truncation_strategy: str | None
    truncation_side: Side | None
    max_length: int | None
    padding: bool | str | None
    padding_side: Side | None
    pad_to_multiple_of: int | None


class InputOptions(RowOptions, total=False):
    """What a `BatchEncoding` holds."""

    stride: int
    is_split_into_words: bool
    return_tensors: TensorType | None
    return_attention_mask: bool | None
    return_token_type_ids: bool | None
    return_special_tokens_mask: bool
    return_offsets_mapping: bool
    return_overflowing_tokens: bool
    return_length: bool


TEXT_OPTIONS = TextOptions.__optional_keys__
ROW_OPTIONS = RowOptions.__optional_keys__
ENCODE_OPTIONS = ROW_OPTIONS | {"return_tensors"}
INPUT_OPTIONS = InputOptions.__optional_keys__
CHAT_OPTIONS = INPUT_OPTIONS - {"is_split_into_words", "return_offsets_mapping"}


class Truncation(NamedTuple):
    """How to cut. With `overflow`, what is cut off comes back in windows that overlap by `stride` tokens."""

    strategy: Strategy
    max_length: int
    side: Side
    stride: int
    overflow: bool


class Padding(NamedTuple):
    """How to pad: to `length`, or else to the longest row, rounded up to a `multiple`."""

    length: int | None
    multiple: int
    side: Side
    id: int

    def missing(self, length: int) -> int:
        """How many pad tokens a row of this length gets."""
        return padding_for(length, -1 if self.length is None else self.length, self.multiple)


class Plan(NamedTuple):
    """All that one call asks for. Its framing holds only the special tokens that are to be added."""

    mode: Mode
    framing: Framing = Framing()
    truncation: Truncation | None = None
    padding: Padding | None = None
    fields: tuple[str, ...] = ("input_ids",)
    tensors: TensorType | None = None
    split_into_words: bool = False

    def slots(self, texts: int) -> tuple[Slot, ...]:
        """The template for one text or two."""
        return self.framing.single if texts == 1 else self.framing.pair

    def room(self, texts: int) -> int | None:
        """How many tokens of one text or two fit beside the special tokens; `None` without truncation."""
        if self.truncation is None:
            return None
        max_length, stride = self.truncation.max_length, self.truncation.stride
        special = count_special(self.slots(texts))
        if max_length < special:
            raise ValueError(f"max_length={max_length} has no room for the {special} special tokens; raise it")
        if stride and stride >= max_length - special:
            raise ValueError(
                f"stride={stride} must be below the {max_length - special} tokens that max_length={max_length} "
                "leaves for text; lower stride or raise max_length"
            )
        return max_length - special

    def enough(self, texts: int) -> int | None:
        """How many tokens from the kept end of each text decide the rows; `None` if all of them do."""
        room = self.room(texts)
        return None if room is None or self.truncation is None or self.truncation.overflow else room + 1

    def is_tied(self, counts: Sequence[int], enough: int) -> bool:
        """Whether a pair must be read further. Its longer text gets the odd token, so the shorter one has to end."""
        if len(counts) == 1 or self.truncation is None or self.truncation.strategy != "longest_first":
            return False
        return min(counts) >= enough and (self.room(2) or 0) % 2 == 1

    @property
    def keeps_end(self) -> bool:
        """Whether truncation keeps the end of a text."""
        return self.truncation is not None and self.truncation.side == "left"

    @property
    def is_traced(self) -> bool:
        """Whether the encoder must say where each token came from."""
        return "offset_mapping" in self.fields


def count_special(slots: tuple[Slot, ...]) -> int:
    """The number of special tokens in a template."""
    return sum(isinstance(slot.content, int) for slot in slots)


def resolve(
    config: Config, framing: Framing, options: InputOptions, pad_id: int | None, inputs: tuple[str, ...]
) -> Plan:
    """Check the options and fill in the defaults. `inputs` are the fields that come without being asked for."""
    max_length = options.get("max_length")
    if max_length is not None:
        max_length = check_count("max_length", max_length)
    truncation = _truncation(config, options, max_length)
    padding = _padding(config, options, max_length, pad_id)
    if truncation and padding and truncation.max_length % padding.multiple:
        raise ValueError(
            f"max_length={truncation.max_length} must be a multiple of pad_to_multiple_of={padding.multiple}, "
            "or padding would undo the truncation"
        )
    tensors = options.get("return_tensors")
    asked = {
        "token_type_ids": options.get("return_token_type_ids"),
        "attention_mask": options.get("return_attention_mask"),
        "special_tokens_mask": options.get("return_special_tokens_mask", False),
        "offset_mapping": options.get("return_offsets_mapping", False),
        "length": options.get("return_length", False),
        "overflow_to_sample_mapping": options.get("return_overflowing_tokens", False),
    }
    plan = Plan(
        resolve_mode(config, options),
        framing,
        truncation,
        padding,
        ("input_ids", *[name for name, wanted in asked.items() if wanted or (wanted is None and name in inputs)]),
        None if tensors is None else check_choice("return_tensors", tensors, _TENSOR_TYPES),
        bool(options.get("is_split_into_words")),
    )
    plan.room(1)
    return plan


def resolve_mode(config: Config, options: TextOptions) -> Mode:
    """Say how the encoder is to treat the text."""
    split = options.get("split_special_tokens")
    return Mode(
        config.split_special_tokens if split is None else bool(split),
        bool(options.get("normalize", True)),
        bool(options.get("pre_tokenize", True)),
    )


def check_names(options: Any, allowed: frozenset[str], method: str) -> None:
    """Refuse an option that `method` does not take."""
    if unknown := options.keys() - allowed:
        raise TypeError(f"{method}() has no option {min(unknown)!r}; it takes {', '.join(sorted(allowed))}")


def _truncation(config: Config, options: InputOptions, max_length: int | None) -> Truncation | None:
    strategy, older = options.get("truncation"), options.get("truncation_strategy")
    if older is not None:
        if isinstance(strategy, str) and strategy != older:
            raise ValueError(f"truncation={strategy!r} contradicts truncation_strategy={older!r}; pass one of them")
        strategy = older
    if strategy is None:
        strategy = config.truncation_length is not None or (max_length is not None and not options.get("padding"))
    stride = check_count("stride", options.get("stride", 0))
    side = check_choice("truncation_side", options.get("truncation_side") or config.truncation_side, SIDES)
    if check_choice("truncation", strategy, (True, False, *_STRATEGIES, "do_not_truncate")) in (
        False,
        "do_not_truncate",
    ):
        return None
    if max_length is None:
        max_length = config.truncation_length or config.model_max_length
    if max_length is None:
        return None
    named = check_choice("truncation", strategy, _STRATEGIES) if isinstance(strategy, str) else "longest_first"
    return Truncation(named, max_length, side, stride, bool(options.get("return_overflowing_tokens")))


def _padding(config: Config, options: InputOptions, max_length: int | None, pad_id: int | None) -> Padding | None:
    strategy = options.get("padding")
    if strategy is None:
        strategy = "max_length" if config.padding and config.pad_length else config.padding
    side = check_choice("padding_side", options.get("padding_side") or config.padding_side, SIDES)
    if check_choice("padding", strategy, (True, False, "longest", "max_length", "do_not_pad")) in (False, "do_not_pad"):
        return None
    length = None
    if strategy == "max_length":
        default = config.pad_length or config.truncation_length or config.model_max_length
        length = default if max_length is None else max_length
        if length is None:
            return None
    if pad_id is None:
        raise ValueError(
            "padding needs a pad token, and this tokenizer has none. Set one, such as `tok.pad_token = tok.eos_token`, "
            "or use `tok.with_padding(pad_id=...)`"
        )
    multiple = check_count("pad_to_multiple_of", options.get("pad_to_multiple_of") or 1, 1)
    if max(length or 0, multiple) > MAX_PADDED_LENGTH:
        raise ValueError(f"rows can be padded to at most {MAX_PADDED_LENGTH:,} tokens; pass a lower max_length")
    return Padding(length, multiple, side, pad_id)
