import random

import pytest
import tokenizers
from tokenizers import normalizers

from streamtok.errors import LoadError
from streamtok.patterns import known
from streamtok.patterns.search import compile_pattern, find_spans
from streamtok.spec import Regex
from tests.patterns.samples import random_pattern
from tests.support import corpus_sample, generated_texts

CHARACTERS = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
REAL = {
    **{name: getattr(known, name) for name in ("GPT2", "O200K", "TEKKEN", "DEEPSEEK", "QWEN_WITH_MARKS")},
    "cl100k": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$"
    r"|\s*[\r\n]|\s+(?!\S)|\s",
    "kimi": rf"[\p{{Han}}]+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\s+(?!\S)|\s+",
    "bloom": r" ?[^(\s|[.,!?…。，、।۔،])]+",
    "falcon": r"[\p{P}\$\+<=>\^~\|`]+|[0-9][0-9][0-9]",
    "clip": r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    "deepseek coder": r"[\r\n]|\s?[A-Za-zµÀ-ÖØ-öø-ƺ𐐀-𐑏]+|\s?[!-/:-~！-／：-～‘-‟　-。]+|\s+$|[一-龥ࠀ-一가-퟿]+",
    "digits from the right": r"\d{1,3}(?=(?:\d{3})*\b)",
    "empty matches": r"(?=(\d{3})+(?!\d))",
}


def assert_same_matches(source, texts):
    compiled, oracle = compile_pattern(Regex(source)), normalizers.Replace(tokenizers.Regex(source), "<>")
    for text in texts:
        edges = [0, *(edge for span in find_spans(compiled, text) for edge in span), len(text)]
        gaps = [text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
        assert gaps == oracle.normalize_str(text).replace("<>", "\ud800").split("\ud800"), ascii((source, text[:99]))


@pytest.mark.parametrize("name", REAL)
def test_real_patterns(name):
    texts = generated_texts(500) + corpus_sample("multilingual", 20, 500) + corpus_sample("code", 10, 500)
    source = REAL[name]
    oracle = tokenizers.pre_tokenizers.Split(tokenizers.Regex(source), "isolated")
    compiled = compile_pattern(Regex(source))
    for text in texts:
        edges = {0, len(text), *(edge for span in find_spans(compiled, text) for edge in span)}
        assert edges == {0, *(stop for _, (_, stop) in oracle.pre_tokenize_str(text))}, ascii(text)


@pytest.mark.parametrize(
    "members", [r"\p{L}", r"\P{ n_d }", r"\w", r"[\W]", r"[\s\h\p{Han}]", r"[[:punct:]&&\p{^Sm}]", r"(?i:[^a-zσ])"]
)
def test_classes_on_every_code_point(members):
    assert_same_matches(members + "+", [CHARACTERS.replace("<", "")])


def test_generated_patterns_match_alike_or_are_refused():
    rng = random.Random(0)
    texts = ["".join(rng.choices("aaabbAsſßéÉ1 \n{]", k=rng.randint(0, 9))) for _ in range(40)]
    compared = 0
    for _ in range(2000):
        source = random_pattern(rng)
        try:
            tokenizers.Regex(source)
            compile_pattern(Regex(source))
        except Exception as error:
            assert isinstance(error, LoadError) or "Oniguruma" in str(error), source
            continue
        assert_same_matches(source, texts)
        compared += 1
    assert compared > 1400


def test_word_boundaries():
    assert_same_matches(r"\b", ["a² \u200d_é\u0301 \u088f."])
    assert_same_matches(r"\B", ["a² \u200d_é\u0301 \u088f."])


def test_a_str_is_literal():
    assert list(find_spans(compile_pattern("[a. \\"), "x[a. \\ab \\")) == [(1, 6)]


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        (r"(a)\1", r"the escape \1"),
        (r"\X", r"the escape \X"),
        (r"\xc3\xa9", r"the escape \x"),
        (r"\x{110000}", "no character"),
        (r"(?~a)", "the group (?~"),
        (r"(?x) a", "the group (?x"),
        (r"\p{Klingon}", "the property 'Klingon'"),
        (r"(?i)ss", "'ss' under (?i)"),
        (r"(?i)[\p{L}]", "folds to several"),
        (r"(a*)*", "can be empty"),
        (r"a{2,1}", "reversed count"),
        (r"[b-a]", "reversed range"),
        (r"*", "repeat of nothing"),
        (r"(a", "unclosed ("),
        (r"a)", "unmatched )"),
        (r"[a", "unfinished"),
        (r"a{100001}", "repeat count"),
        (r"(a{999}){999}", "more than 200,000"),
        pytest.param(r"\p{L}" * 1000, "more than 200,000", id="large"),
        pytest.param("(" * 30 + "a" + ")+" * 30, "more than 200,000", id="doubling"),
        pytest.param("(" * 5000, "levels of nesting", id="deep groups"),
        pytest.param("[" * 5000, "levels of nesting", id="deep classes"),
    ],
)
def test_what_cannot_be_matched_exactly_is_named(source, construct):
    with pytest.raises(LoadError) as caught:
        compile_pattern(Regex(source))
    assert construct in str(caught.value)


def test_the_deepest_nesting_compiles():
    assert_same_matches("(?:b|" * 39 + r"\p{L}" + ")" * 39, ["aé"])
