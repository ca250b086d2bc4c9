"""Turn the splitters of a spec into steps. Dividers in a row become one step, whose automaton is kept in the tables."""

import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from streamtok import spec
from streamtok.encode.splitters._scanner import Scanner
from streamtok.encode.splitters.dividers import Divider, literals_of, masks_of, name_of
from streamtok.encode.splitters.steps import SEPARATOR, MarkSpaces, Prefix, Scan, Search, SpellBytes, SplitStep
from streamtok.patterns import known
from streamtok.tables.packing import pack, unpack

STORED_FILE = Path(__file__).parents[2] / "data" / "automata.msgpack"  # Written by scripts/make_automata.py.
SEPARATION = spec.Split(SEPARATOR, "Removed")

_Respelling = Prefix | MarkSpaces | SpellBytes


@lru_cache(maxsize=8)
def compile_splitters(splitters: tuple[spec.Splitter, ...], version_2: bool = False) -> bytes:
    """The section of the tables with the automata of these splitters."""
    runs = [stage for stage in _stages(splitters) if isinstance(stage, list)]
    stored = unpack(STORED_FILE.read_bytes())
    found = [stored.get(stored_name(run, version_2)) for run in runs]
    if not all(found):
        from streamtok.encode.splitters.automata import compile_runs

        compiled = compile_runs([run for run, data in zip(runs, found, strict=True) if not data], version_2)
    return pack([unpack(zlib.decompress(data)) if data else next(compiled) for data in found])


def stored_name(run: Sequence[Divider], version_2: bool) -> bytes:
    """The key of a run's automaton in `STORED_FILE`. A `Split` divides text alike in both versions."""
    return pack((name_of(run), version_2 and not all(isinstance(divider, spec.Split) for divider in run)))


def steps_of(splitters: tuple[spec.Splitter, ...], section: memoryview | None = None) -> list[SplitStep]:
    """What the splitters do, in order. `section` is what `compile_splitters` made of them."""
    compiled = unpack(section or compile_splitters(splitters))
    try:
        return _opened(splitters, iter(compiled))
    except (TypeError, StopIteration):
        raise ValueError("the splitters' tables are damaged") from None


def _opened(splitters: tuple[spec.Splitter, ...], compiled: Iterator[Any]) -> list[SplitStep]:
    steps: list[SplitStep] = []
    for stage in _stages(splitters):
        if not isinstance(stage, list):
            steps.append(stage)
            continue
        automata = next(compiled)
        for dividers, automaton in zip([stage] if len(automata) == 1 else [[s] for s in stage], automata, strict=True):
            steps.append(
                Scan(Scanner.of_automaton(automaton, **masks_of(dividers))) if automaton else _search(dividers[0])
            )
    return steps


def units(joins: bytes) -> Scan:
    """The step that divides text wherever no token of the vocabulary can span."""
    return Scan(Scanner.of_joins(joins))


def _stages(splitters: Sequence[spec.Splitter]) -> list[_Respelling | list[Divider]]:
    """Each step that respells, and each run of dividers between those."""
    stages: list[_Respelling | list[Divider]] = []
    for part in chain.from_iterable(map(_parts_of, splitters)):
        run = stages[-1] if stages and isinstance(stages[-1], list) else None
        if not isinstance(part, Divider):
            stages.append(part)
            if run and isinstance(part, SpellBytes):  # The two may run as `ScanAndSpell`.
                stages.append([SEPARATION])
        elif run:
            run.append(part)
        else:
            stages.append([part])
    return stages


def _parts_of(splitter: spec.Splitter) -> Iterator[_Respelling | Divider]:
    match splitter:
        case spec.ByteLevel(add_prefix_space, use_regex):
            if add_prefix_space:
                yield Prefix(" ")
            if use_regex:
                yield spec.Split(spec.Regex(known.GPT2))
            yield SpellBytes()
        case spec.Metaspace(marker, scheme, split):
            yield MarkSpaces(marker)
            if scheme != "never":
                yield Prefix(marker, first_only=scheme == "first")
            if split:
                yield spec.Split(marker, "MergedWithNext")
        case _:
            yield splitter


def _search(split: Divider) -> Search:
    """The step for a pattern that has no automaton."""
    assert isinstance(split, spec.Split)
    if (literals := literals_of(split.pattern)) is not None:
        pattern, chars = re.compile("|".join(map(re.escape, literals))), frozenset("".join(literals))
        return Search(
            lambda text: (match.span() for match in pattern.finditer(text)),
            split.behavior,
            split.invert,
            lambda before, after: False if chars and chars.isdisjoint((before[-1], after[0])) else None,
        )

    from streamtok.patterns.search import compile_pattern, find_spans

    return Search(partial(find_spans, compile_pattern(split.pattern)), split.behavior, split.invert, lambda a, b: None)
