"""The pipeline from text to ids: added tokens, the normalizer, added tokens again, the splitters, the model.

It runs in two ways that give the same ids. `encode` moves plain strings; `trace` carries each character's origin along.
"""

from array import array
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from streamtok.encode._engine import Engine
from streamtok.encode._text import repair
from streamtok.encode.added import AddedTokens, Veto
from streamtok.encode.cuts import Stages, find_cut
from streamtok.encode.models.sections import open_model
from streamtok.encode.normalizers import Normalizer
from streamtok.encode.splitters.catalogue import steps_of, units
from streamtok.encode.splitters.splitter import Place, Splitter
from streamtok.encode.splitters.steps import Scan, Search
from streamtok.encode.traced import Traced, repair_traced
from streamtok.spec import Unigram
from streamtok.tables import Tables

_CUT_MARGIN = 32  # Context for the normalizers, beside that for the added tokens.


class Mode(NamedTuple):
    """The options of a call that change which stages run."""

    split_special_tokens: bool = False
    normalize: bool = True
    pre_tokenize: bool = True


DEFAULT = Mode()


class Trace(NamedTuple):
    """Ids with their offsets in characters and their tokens, before any framing."""

    ids: "array[int]"
    offsets: list[tuple[int, int]]
    tokens: list[str]


class Encoder:
    """Encodes text with one set of tables, from any number of threads. It adds no special tokens.

    Where a method takes `continues`, that says that the text follows a safe cut, so it is not the start of anything.
    """

    def __init__(self, tables: Tables) -> None:
        spec, model = tables.outline, open_model(tables)
        self._tables = tables
        self.vocab_size, self.max_model_id = model.vocab_size, model.max_id
        self._engine = Engine(model.kernel, max([model.max_id, *(token.id for token in spec.added_tokens)]) + 1)
        self.to_list = self._engine.ints.to_list

        normalizer = Normalizer(spec.normalizers)
        self._normalizers = {True: normalizer, False: Normalizer(())}
        self._version_2_rules = rules = spec.version_2_rules
        raw = {token.content: token for token in spec.added_tokens if not token.normalized}
        # Of the tokens that have one normalized form, the last in this order is matched.
        normalized = [token for token in spec.added_tokens[:: -1 if rules else 1] if token.normalized]
        self._raw_tokens = AddedTokens(raw, rules)
        self._normalized_tokens = {
            key: AddedTokens({step.apply(token.content): token for token in normalized}, rules)
            for key, step in self._normalizers.items()
        }
        steps = steps_of(spec.splitters, tables.get("splitters"))
        respellings = [step for step in steps if not isinstance(step, Scan | Search)]
        last = units(model.joins) if model.joins else None
        self._splitters = {
            True: Splitter(steps, on_bytes=model.on_bytes, units=last),
            False: Splitter(respellings, on_bytes=model.on_bytes, units=last),
        }
        # Whether a piece is the first depends on its offsets, once something may have dropped what stood before it.
        splitter = self._splitters[True]
        may_drop_start = bool(spec.normalizers) and not rules
        self._needs_origins = splitter.divides_before_first or (splitter.prefixes_first and may_drop_start)
        self.context = self._raw_tokens.longest + 2 * self._normalized_tokens[True].longest + _CUT_MARGIN

        self._find_raw = self._raw_tokens.find
        self._find_normalized = self._normalized_tokens[True].find
        self._normalize = normalizer.apply
        self._direct_chain = None if splitter.leading else splitter.chain

    def encode_to_list(self, text: str, mode: Mode = DEFAULT) -> list[int]:
        """The ids as a list. Text without added tokens goes straight to the engine, where the splitters allow."""
        if self._direct_chain is not None and (mode is DEFAULT or mode == DEFAULT):
            text = repair(text)
            if self._find_raw(text) is None:
                normalized = self._normalize(text)
                if self._find_normalized(normalized) is None:
                    return self._engine.encode_to_list(normalized, self._direct_chain)
        return self.to_list(self.encode(text, mode))

    def encode(
        self, text: str, mode: Mode = DEFAULT, *, continues: bool = False, veto: Veto | None = None
    ) -> "array[int]":
        """The ids. `veto` can keep an added token from matching at some place, in text without surrogates."""
        if self._needs_origins:
            return self._encode_traced(text, mode, continues, veto)
        text, ids = repair(text), array("I")
        normalizer, splitter = self._normalizers[mode.normalize], self._splitters[mode.pre_tokenize]
        inner_tokens = self._normalized_tokens[mode.normalize]
        opening = Place.AFTER_CUT if continues else Place.FIRST
        for start, stop, token in self._raw_tokens.split(text, mode.split_special_tokens, veto):
            if token is not None:
                ids.append(token)
                continue
            part = normalizer.apply(text[start:stop], continues and not start)
            if inner_tokens.find(part) is None:
                if part:
                    pieces = splitter.apply(part, Place.LATER if start else opening)
                    self._engine.encode_into(pieces, splitter.chain, ids)
                continue
            if veto:
                return self._encode_traced(text, mode, continues, veto)
            for inner_start, inner_stop, token in inner_tokens.split(part, mode.split_special_tokens):
                if token is not None:
                    ids.append(token)
                else:
                    place = Place.LATER if start or inner_start else opening
                    self._engine.encode_into(splitter.apply(part[inner_start:inner_stop], place), splitter.chain, ids)
        return ids

    def trace(self, text: str, mode: Mode = DEFAULT, *, continues: bool = False) -> Trace:
        """The ids with their offsets and tokens."""
        repaired, restore = repair_traced(text)
        trace = Trace(array("I"), [], [])
        chain, model = self._splitters[mode.pre_tokenize].chain, self._tables.outline.model
        unspelled = model.unk_id if isinstance(model, Unigram) else None
        for piece, token in self._traced_pieces(repaired, mode, continues):
            if token is not None:
                trace.ids.append(token)
                trace.offsets.append(piece.offsets(0, len(piece.text)))
                trace.tokens.append(piece.text)
                continue
            known = len(trace.ids)
            spans = self._engine.trace_into(piece.text, chain, trace.ids)
            trace.offsets.extend(piece.offsets(start, stop) for start, stop in spans)
            trace.tokens.extend(
                piece.text[start:stop] if token == unspelled else self._tokens[token]
                for token, (start, stop) in zip(trace.ids[known:], spans, strict=True)
            )
        return trace._replace(offsets=restore(trace.offsets))

    def normalize(self, text: str) -> str:
        """The text after the normalizer alone."""
        return self._normalize(repair(text))

    def pre_tokenize(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """The pieces that the splitters alone make of the text, with their offsets."""
        text, restore = repair_traced(text)
        pieces = self._splitters[True].trace(Traced(text, range(len(text))), None, False, whole=True) if text else []
        offsets = restore([piece.offsets(0, len(piece.text)) for piece in pieces])
        return [(piece.text, span) for piece, span in zip(pieces, offsets, strict=True)]

    def find_cut(self, text: str, start: int, stop: int, mode: Mode = DEFAULT) -> int | None:
        """A safe cut from `start` to before `stop`, or None. It is at least `context` from both ends of the text."""
        normalizer, inner_tokens = self._normalizers[mode.normalize], self._normalized_tokens[mode.normalize]
        stages = Stages(self._raw_tokens, normalizer, inner_tokens, self._splitters[mode.pre_tokenize], self.context)
        return find_cut(stages, text, start, stop)

    def _encode_traced(self, text: str, mode: Mode, continues: bool, veto: Veto | None) -> "array[int]":
        ids, chain = array("I"), self._splitters[mode.pre_tokenize].chain
        for piece, token in self._traced_pieces(repair(text), mode, continues, veto):
            if token is None:
                self._engine.encode_into([piece.text], chain, ids)
            else:
                ids.append(token)
        return ids

    def _traced_pieces(
        self, text: str, mode: Mode, continues: bool, veto: Veto | None = None
    ) -> Iterator[tuple[Traced, int | None]]:
        """Each added token with its id, and each piece for the engine with None."""
        normalizer, splitter = self._normalizers[mode.normalize], self._splitters[mode.pre_tokenize]
        for start, stop, token in self._raw_tokens.split(text, mode.split_special_tokens, veto):
            if token is not None:
                yield Traced(text[start:stop], range(stop - start), start), token
                continue
            part = Traced(*normalizer.trace(text[start:stop], continues and not start), start)
            inner_veto = veto and _through(part, veto)
            inner = self._normalized_tokens[mode.normalize].split(part.text, mode.split_special_tokens, inner_veto)
            for inner_start, inner_stop, token in inner:
                stretch = part.part(inner_start, inner_stop)
                if token is not None:
                    yield stretch, token
                else:
                    opens = not start and not inner_start
                    is_first = (opens and not continues) if self._version_2_rules else False if continues else None
                    yield from ((piece, None) for piece in splitter.trace(stretch, is_first, continues and opens))

    @cached_property
    def _tokens(self) -> Mapping[int, str]:
        return {number: token for token, number in self._tables.vocab.items()}


def _through(part: Traced, veto: Veto) -> Veto:
    """The veto for places in normalized text."""
    return lambda token, start, stop: veto(token, *part.offsets(start, stop))
