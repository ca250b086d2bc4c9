"""Turn the splitters of a spec into steps, and give each step that divides text its rule for safe cuts."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

from streamtok import spec, unicode
from streamtok.encode.splitters._scanner import Scanner
from streamtok.encode.splitters.steps import MarkSpaces, Prefix, Scan, Search, Span, SpellBytes, SplitStep
from streamtok.patterns import known

_LETTERS = (unicode.UPPER, unicode.LOWER, unicode.CASELESS)
_WHITE = (unicode.BLANK, unicode.NEWLINE)

_KNOWN: dict[str, tuple[str, dict[str, Any]]] = {
    known.GPT2: ("gpt2", {"contractions": True}),
    known.QWEN: ("cl100k", {"contractions": True, "max_digits": 1}),
    known.QWEN_WITH_MARKS: ("cl100k", {"contractions": True, "max_digits": 1, "marks_are_letters": True}),
    known.LLAMA3: ("cl100k", {"contractions": True, "max_digits": 3}),
    known.CL100K: ("cl100k", {"contractions": True, "max_digits": 3, "whole_trailing_space": True}),
    known.O200K: ("o200k", {"contractions": True, "max_digits": 3}),
    known.TEKKEN: ("o200k", {"max_digits": 1}),
    known.DEEPSEEK_NUMBERS: ("numbers", {"max_digits": 3}),
}
_DEEPSEEK = (known.DEEPSEEK_NUMBERS, known.DEEPSEEK_CJK, known.DEEPSEEK)
_LITERAL = r"(?:[^\\^$.|?*+()\[\]{}]|\\[\\^$.|?*+()\[\]{}])++"
_GAPLESS = ("gpt2", "cl100k", "o200k")  # These match all of any text, so keeping the matches keeps everything.


def steps_of(splitters: Sequence[spec.Splitter]) -> list[SplitStep]:
    """What the splitters do, in order."""
    steps: list[SplitStep] = []
    while splitters:
        if tuple(map(_isolated_pattern, splitters[: len(_DEEPSEEK)])) == _DEEPSEEK:
            steps.append(Scan(Scanner("deepseek", max_digits=3), _after_word_or_beside_number))
            splitters = splitters[len(_DEEPSEEK) :]
        else:
            steps += _steps_of_one(splitters[0])
            splitters = splitters[1:]
    return steps


def _steps_of_one(splitter: spec.Splitter) -> list[SplitStep]:
    match splitter:
        case spec.Split():
            return [_split(splitter)]
        case spec.ByteLevel(add_prefix_space, use_regex):
            prefix: list[SplitStep] = [Prefix(" ")] if add_prefix_space else []
            return [*prefix, *([_known(known.GPT2)] if use_regex else []), SpellBytes()]
        case spec.Metaspace(marker, scheme, split):
            prefix = [] if scheme == "never" else [Prefix(marker, first_only=scheme == "first")]
            return [MarkSpaces(marker), *prefix, *([_before_each(marker)] if split else [])]
        case spec.BertSplit():
            scanner = Scanner("words", isolated=unicode.PUNCTUATION)
            return [Scan(scanner, partial(_beside, unicode.SPACE | unicode.PUNCTUATION))]
        case spec.WhitespaceSplit():
            return [Scan(Scanner("words"), partial(_beside, unicode.SPACE))]
        case spec.Whitespace():
            return [Scan(Scanner("word runs"), partial(_beside, unicode.SPACE))]
        case spec.Digits(individual):
            scanner = Scanner("numbers", isolated=unicode.NUMERIC, max_digits=1 if individual else 0)
            return [Scan(scanner, partial(_beside if individual else _at_edge, unicode.NUMERIC))]
        case spec.Punctuation(behavior):
            return [Search(_find_punctuation, behavior, False, partial(_away_from, unicode.PUNCTUATION))]


def units(joins: bytes) -> Scan:
    """The step that divides text wherever no token of the vocabulary can span."""
    return Scan(Scanner("units", joins=joins), lambda a, b: not joins[a.encode()[-1] << 8 | b.encode()[0]])


def _split(split: spec.Split) -> SplitStep:
    pattern = split.pattern
    if isinstance(pattern, str):
        return _at_literals([pattern], split)
    source = _source(pattern)
    keeps_matches = split.behavior == "Removed" and split.invert
    if source in _KNOWN and (split.behavior == "Isolated" or (keeps_matches and _KNOWN[source][0] in _GAPLESS)):
        return _known(source)
    if re.fullmatch(f"{_LITERAL}(?:\\|{_LITERAL})*", pattern.source):
        return _at_literals([re.sub(r"\\(.)", r"\1", text) for text in re.findall(_LITERAL, pattern.source)], split)

    from streamtok.patterns.search import compile_pattern, find_spans

    return Search(partial(find_spans, compile_pattern(pattern)), split.behavior, split.invert, lambda a, b: None)


def _source(pattern: spec.Regex) -> str:
    return pattern.source.replace("\r", r"\r").replace("\n", r"\n")


def _isolated_pattern(splitter: spec.Splitter) -> str | None:
    match splitter:
        case spec.Split(pattern=spec.Regex() as pattern, behavior="Isolated"):
            return _source(pattern)
    return None


def _at_literals(literals: list[str], split: spec.Split) -> Search:
    pattern, chars = re.compile("|".join(map(re.escape, literals))), frozenset("".join(literals))
    return Search(
        lambda text: (match.span() for match in pattern.finditer(text)),
        split.behavior,
        split.invert,
        lambda a, b: False if chars and chars.isdisjoint((a, b)) else None,
    )


def _known(source: str) -> Scan:
    family, options = _KNOWN[source]
    return Scan(Scanner(family, **options), _outside_numbers if family == "numbers" else _after_word)


def _before_each(marker: str) -> Scan:
    return Scan(Scanner("marker", marker=marker), lambda a, b: b == marker)


@cache
def _punctuation() -> re.Pattern[str]:
    chars = "".join(chr(code) for code, flags in enumerate(unicode.classes()) if flags & unicode.PUNCTUATION)
    return re.compile(f"[{re.escape(chars)}]")


def _find_punctuation(text: str) -> Iterator[Span]:
    return (match.span() for match in _punctuation().finditer(text))


def _after_word(a: str, b: str) -> bool | None:
    """In all the known patterns, a piece ends before a space that follows a visible character, and after a word."""
    if b == " " and unicode.class_of(a) not in _WHITE:
        return True
    goes_on = b == "'" or unicode.class_of(b) in (*_LETTERS, unicode.MARK)
    return True if unicode.class_of(a) in _LETTERS and not goes_on else None


def _outside_numbers(a: str, b: str) -> bool | None:
    numbers = (unicode.class_of(a) == unicode.NUMBER) + (unicode.class_of(b) == unicode.NUMBER)
    return None if numbers == 2 else numbers == 1


def _after_word_or_beside_number(a: str, b: str) -> bool | None:
    beside_number = _outside_numbers(a, b)
    return _after_word(a, b) if beside_number is False else beside_number


def _beside(flags: int, a: str, b: str) -> bool:
    return unicode.has(a, flags) or unicode.has(b, flags)


def _at_edge(flags: int, a: str, b: str) -> bool:
    return unicode.has(a, flags) != unicode.has(b, flags)


def _away_from(flags: int, a: str, b: str) -> bool | None:
    return None if _beside(flags, a, b) else False
