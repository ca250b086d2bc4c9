"""Split patterns for tests, both real and random, and the checks that the tests share with the fuzzer."""

import tokenizers
from tokenizers import pre_tokenizers

from streamtok.errors import LoadError
from streamtok.patterns import known
from streamtok.patterns.oniguruma import translate
from streamtok.spec import BertSplit, ByteLevel, Digits, Punctuation, Regex, Split

_BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
_CLIP = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
_CJK = "[一-龥\u3040-\u309f\u30a0-\u30ff]"
_WORD = rf"(?:(?:(?!{_CJK})\p{{L}})\p{{M}}*)+"
_THOUSANDS = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
_SPACES_BY_POWERS = "|".join(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1)) + r"|\s{1,2}(?!\S)|\s{1}"


def chain(*parts):
    """Splitters in a row, of which a `str` is a pattern whose matches stand apart."""
    return tuple(Split(Regex(part)) if isinstance(part, str) else part for part in parts)


CHAINS = {
    "bloom": chain(_BLOOM),
    "viking": chain(_BLOOM, Digits(individual=True)),
    "clip": chain(Split(Regex(_CLIP), "Removed", invert=True), ByteLevel()),
    "falcon": chain(Punctuation("Contiguous"), ByteLevel(), Digits(), "[0-9][0-9][0-9]"),
    "deepseek coder": chain(r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-퟿]+", Digits(individual=True)),
    "deepseek llm": chain(r"[\r\n]", r"\s?[A-Za-zµÀ-Ö]+", r"\s?[!-/:-~！-／]+", r"\s+$", "[一-龥]+", Digits()),
    "chameleon": chain("<sentinel:[0-9]+>", "(IMGIMG)((A|B|C){1,4})Z", r"([\t\n]|    |  )", r"\p{N}", known.GPT2),
    "jais 2": chain(known.LLAMA3.replace(r"\s+(?!\S)|\s+", _SPACES_BY_POWERS)),
    "tiny aya": chain(r"\d{1,3}(?=(?:\d{3})*\b)", known.O200K),
    "superbpe": chain(r"\p{N}+", r"(?=(\d{3})+(?!\d))"),
    "raon": chain(rf" ?{_CJK}+| ?{_WORD}(?: {_WORD})*|{_THOUSANDS}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s+(?!\S)|\s+"),
    "possessive": chain(r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s+$|\s"),
    "word boundaries": chain(Split(Regex(r"\b\w+\b|^#+"), "MergedWithPrevious")),
}

BEHAVIORS = ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")
LETTERS = "aaabbAsſé1 \n{中😊"
_ATOMS = ["a", "a", "b", "S", " ", r"\n", ".", "[ab]", "[^a]", r"\s", r"\d", "[]a-]", r"\x{e9}", r"\u0061", "{", "]"]
_ASSERTIONS = ["^", "$", r"\A", r"\z", r"\Z", "(?<=a)", "(?<!b)"]


def random_pattern(rng, depth=0):
    """A pattern in Oniguruma's dialect. Some are refused."""
    parts = []
    for _ in range(rng.randint(0 if depth else 1, 3)):
        kind = rng.random()
        if kind < 0.15:
            parts.append(rng.choice([*_ASSERTIONS, "(?i)", "(?m)", "|", "|"]))
            continue
        atom = rng.choice(_ATOMS)
        if kind < 0.4 and depth < 2:
            opening = rng.choice(["(", "(?:", "(?>", "(?=", "(?!", "(?i:", "(?-i:", "(?m:"])
            atom = opening + "|".join(random_pattern(rng, depth + 1) for _ in range(rng.randint(1, 2))) + ")"
        repeat = rng.choice(["?", "*", "+", "{2}", "{1,2}", "{,2}", "{2,}"]) + rng.choice(["", "", "?", "+"])
        parts.append(atom + repeat * (rng.random() < 0.4))
    return "".join(parts)


def random_split(rng):
    """A `Split` with a few random alternatives, none of which is refused."""
    while True:
        source = "|".join(random_pattern(rng) for _ in range(rng.randint(1, 3)))
        try:
            translate(source), tokenizers.Regex(source)
        except Exception as error:
            assert isinstance(error, LoadError) or "Oniguruma" in str(error), source
            continue
        return Split(Regex(source), rng.choice((*BEHAVIORS, "Isolated")), rng.random() < 0.25)


def oracle_of(splitter):
    match splitter:
        case Split(pattern, behavior, invert):
            return pre_tokenizers.Split(
                tokenizers.Regex(pattern.source), behavior.replace("With", "_with_").lower(), invert
            )
        case ByteLevel(add_prefix_space, use_regex):
            return pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
        case Digits(individual):
            return pre_tokenizers.Digits(individual)
        case Punctuation(behavior):
            return pre_tokenizers.Punctuation(behavior.lower())
        case BertSplit():
            return pre_tokenizers.BertPreTokenizer()
    return getattr(pre_tokenizers, type(splitter).__name__)()


def assert_verdict_holds(scanner, left, right, rng):
    """Returns the scanner's verdict on the position between two texts, of which it sees only a part."""
    verdict = scanner.verdict(left[-rng.randint(1, 9) :], right[: rng.randint(1, 9)])
    if verdict is not None:
        cut, whole = len(left), scanner.spans(left + right)
        apart = scanner.spans(left) + [(cut + start, cut + stop) for start, stop in scanner.spans(right)]
        divided = [part for a, b in whole for part in ([(a, cut), (cut, b)] if a < cut < b else [(a, b)])]
        assert apart == (whole if verdict else divided), ascii((left, right))
    return verdict


def damaged(tables, rng):
    """An automaton's tables with one of them changed."""
    index = rng.randrange(len(tables))
    if isinstance(table := tables[index], int):
        table = rng.choice((0, 1, table + 1, 5000))
    else:
        data = bytearray(table)
        data[rng.randrange(len(data))] = rng.choice((0, 1, 2, 255))
        table = bytes(data[: rng.choice((None, None, None, rng.randrange(len(data))))])
    return (*tables[:index], table, *tables[index + 1 :])
