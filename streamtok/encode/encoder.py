"""The encoder turns a text into ids, through added tokens, the normalizer, the splitters and the model.

It works in two ways that give the same ids. `encode` moves plain strings, and `trace` also says where each token came
from. Neither adds the special tokens around a text.
"""

import os
from array import array
from functools import cached_property
from itertools import product, starmap
from typing import NamedTuple, cast

from streamtok.encode._engine import Engine
from streamtok.encode._lists import to_pairs
from streamtok.encode._parts import Preparer
from streamtok.encode._text import repair
from streamtok.encode._trace import place_tokens, trace_parts
from streamtok.encode._turns import TurnCache
from streamtok.encode._veto import Veto
from streamtok.encode.added import AddedTokens
from streamtok.encode.cuts import find_cut
from streamtok.encode.models.alphabet import NO_ID
from streamtok.encode.models.sections import OpenModel, open_model, token_widths
from streamtok.encode.normalizers import Normalizer
from streamtok.encode.splitters.catalogue import steps_of, units
from streamtok.encode.splitters.splitter import Splitter
from streamtok.encode.splitters.steps import Scan, Search
from streamtok.encode.stages import Stages
from streamtok.encode.traced import Trace, Traced, joined_pairs, restore_spans
from streamtok.spec import Unigram
from streamtok.tables import Tables

_TURN_CACHE_MIB = 8
_CUT_MARGIN = 32  # Context for the normalizers, beside that for the added tokens.


class Mode(NamedTuple):
    """The options of a call that change which stages run."""

    split_special_tokens: bool = False
    normalize: bool = True
    pre_tokenize: bool = True


DEFAULT = Mode()


class Encoder:
    """Encodes text with one set of tables, from any number of threads. It adds no special tokens.

    Where a method takes `continues`, that says that the text follows a safe cut, so it is not the start of anything.
    """

    def __init__(self, tables: Tables) -> None:
        spec, model = tables.outline, open_model(tables)
        self._outline, self._model = spec, model
        self.vocab_size, self.max_model_id = model.vocab_size, model.max_id
        self._unspelled = (spec.model.unk_id or 0) if isinstance(spec.model, Unigram) else NO_ID
        self.turns = _turn_cache()
        id_count = max([model.max_id, *(token.id for token in spec.added_tokens)]) + 1
        self.engine = Engine(model.kernel, id_count)
        self.to_list = self.engine.ints.to_list

        self._stages = _all_stages(tables, model)
        self.context = self._stages[DEFAULT].context
        self.preparers = {mode: Preparer(stages, self.engine, self.turns) for mode, stages in self._stages.items()}

    def encode_to_list(self, text: str, mode: Mode = DEFAULT) -> list[int]:
        """The ids as a list."""
        return self.preparers[mode].encode_to_list(text)

    def encode(self, text: str, mode: Mode = DEFAULT, *, continues: bool = False) -> "array[int]":
        """The ids."""
        return self.preparers[mode].encode(text, continues)

    def place(self, veto: Veto, mode: Mode, continues: bool, salt: str | None) -> tuple["array[int]", "array[int]"]:
        """The ids and the spans of a trace of the veto's text, for less than a whole trace costs."""
        placed = place_tokens(self.preparers[mode], self._widths, veto, continues, salt)
        return placed or self.trace(veto.text, mode, continues=continues, veto=veto)[:2]

    def trace(self, text: str, mode: Mode = DEFAULT, *, continues: bool = False, veto: Veto | None = None) -> Trace:
        """The ids, with the characters and the word that each came from."""
        repaired = repair(text)
        stages, unspelled = self._stages[mode], self._unspelled
        parts, splits_words = stages.trace(repaired, continues, veto), stages.splitter.splits_words
        trace = Trace(*trace_parts(self.engine, stages.splitter.chain, parts, self._widths, splits_words, unspelled))
        if len(repaired) == len(text):
            return trace
        return trace._replace(spans=restore_spans(trace.spans, joined_pairs(text)))

    def tokens(self, trace: Trace) -> list[str]:
        """The tokens of a trace, as `tokenizers` spells them."""
        tokens = self._model.spellings.spell(trace.ids, {})
        for index, text in trace.spellings.items():
            tokens[index] = text
        return cast("list[str]", tokens)  # Only added tokens are not the model's, and the trace spells those.

    def spell(self, ids: "array[int]") -> list[str | None]:
        """The tokens of ids, with None for each that is spelled as in its text, which only a trace can tell."""
        return self._model.spellings.spell(ids, self._own_spellings)

    def normalize(self, text: str) -> str:
        """The text after the normalizer alone."""
        return self._stages[DEFAULT].normalizer.apply(repair(text))

    def pre_tokenize(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """The pieces that the splitters alone make of the text, with their offsets."""
        text, joined = repair(text), joined_pairs(text)
        splitter = self._stages[DEFAULT].splitter
        pieces = splitter.trace(Traced(text, range(len(text))), None, False, whole=True) if text else []
        offsets = restore_spans([edge for piece in pieces for edge in piece.offsets(0, len(piece.text))], joined)
        return [(piece.text, span) for piece, span in zip(pieces, to_pairs(offsets), strict=True)]

    def find_cut(self, text: str, start: int, stop: int, mode: Mode = DEFAULT) -> int | None:
        """A safe cut from `start` to before `stop`, or None. It is at least `context` from both ends of the text."""
        return find_cut(self._stages[mode], text, start, stop)

    @cached_property
    def _own_spellings(self) -> dict[int, str | None]:
        spellings: dict[int, str | None] = {}
        for token in self._outline.added_tokens:
            varies = token.lstrip or token.rstrip or (token.normalized and self._outline.normalizers)
            spellings[token.id] = None if varies or token.id in spellings else token.content
        return spellings | {self._unspelled: None}

    @cached_property
    def _widths(self) -> bytes:
        return token_widths(self._outline.model, self._model)


def _all_stages(tables: Tables, model: OpenModel) -> dict[Mode, Stages]:
    spec = tables.outline
    rules = spec.version_2_rules
    normalizers = {True: Normalizer(spec.normalizers, rules), False: Normalizer(())}
    raw_tokens = AddedTokens({token.content: token for token in spec.added_tokens if not token.normalized}, rules)
    # Of the tokens that have one normalized form, the last in this order is matched.
    normalized = [token for token in spec.added_tokens[:: -1 if rules else 1] if token.normalized]
    normalized_tokens = {
        key: AddedTokens({step.apply(token.content): token for token in normalized}, rules)
        for key, step in normalizers.items()
    }
    steps = steps_of(spec.splitters, tables.get("splitters"))
    respellings = [step for step in steps if not isinstance(step, Scan | Search)]
    last = units(model.joins) if model.joins else None
    splitters = {
        True: Splitter(steps, on_bytes=model.on_bytes, units=last),
        False: Splitter(respellings, on_bytes=model.on_bytes, units=last),
    }
    # Whether a piece is the first depends on its offsets, once something may have dropped what stood before it.
    may_drop_start = bool(spec.normalizers) and not rules
    needs_origins = splitters[True].divides_before_first or (splitters[True].prefixes_first and may_drop_start)
    context = raw_tokens.longest + 2 * normalized_tokens[True].longest + _CUT_MARGIN
    return {
        mode: Stages(
            raw_tokens,
            normalizers[mode.normalize],
            normalized_tokens[mode.normalize],
            splitters[mode.pre_tokenize],
            context,
            mode.split_special_tokens,
            needs_origins,
            rules,
        )
        for mode in starmap(Mode, product((False, True), repeat=len(Mode._fields)))
    }


def _turn_cache() -> TurnCache | None:
    """Calls without a salt use the cache only if the setting gives it a size."""
    setting = os.environ.get("STREAMTOK_TURN_CACHE")
    if not setting:
        return TurnCache(_TURN_CACHE_MIB << 20, False)
    if setting != "off" and not (setting.isdecimal() and len(setting) < 8):
        raise ValueError(f"STREAMTOK_TURN_CACHE must be a whole number of MiB or 'off', not {setting!r}")
    return TurnCache(int(setting) << 20, True) if setting != "off" and int(setting) else None
