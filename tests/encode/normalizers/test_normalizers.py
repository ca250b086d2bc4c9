import base64
import bz2
import json
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from streamtok import spec
from streamtok.encode.normalizers import Normalizer
from tests.support import corpus_sample, generated_texts, model_path, unicode_path

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
CHARACTERS = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
AWKWARD = (
    "aeE  \t\r\n\0\x1eé©™ªİ¨\u0301\u0323\u0316\u0344\u0345\u0334\u0f73\u0f71\u1e69\u200d\u200c\u0600\ufe0f"
    "\uff9eｶ中\uf900"
    "\u1100\u1161\u11a8가각\u0915\u094d\u093c\u0958\u09c7\u09be\u0e33\u1b44\u302e\U0001d165\U0001d15e\u1dfb😊🇯\ufdfa"
)
CHAINS = {
    **{form: (spec.UnicodeForm(form),) for form in FORMS},
    "lowercase": (spec.Lowercase(),),
    "accents": (spec.StripAccents(),),
    "nmt": (spec.Nmt(),),
    "uncased": (spec.BertNormalizer(),),
    "cased": (spec.BertNormalizer(lowercase=False),),
    "bert accents": (spec.BertNormalizer(False, False, True, False),),
    "bert lower": (spec.BertNormalizer(True, False, False, True),),
    "strip": (spec.Strip(True, True),),
    "left strip": (spec.Nmt(), spec.Strip(True, False), spec.Prepend("ab")),
    "llama": (spec.Prepend("▁"), spec.Replace(" ", "▁")),
    "clip": (spec.UnicodeForm("NFC"), spec.Replace(spec.Regex(r"\s+"), " "), spec.Lowercase()),
    "literals": (spec.Replace("  ", "\\1"), spec.Replace("e", ""), spec.Replace("aa", "b"), spec.UnicodeForm("NFC")),
    "recomposed": (spec.Nmt(), spec.UnicodeForm("NFKC"), spec.Replace("é ", "!"), spec.UnicodeForm("NFD")),
    "runs": (spec.Replace(spec.Regex("[ae]{3,}"), "<😊>"), spec.Replace(spec.Regex(r"\p{M}++"), "")),
    "not runs": (spec.Replace(spec.Regex("e{2,}?"), "-"), spec.Replace(spec.Regex("(?:a{2})+"), "")),
    "ends": (spec.Replace(spec.Regex(" {2,}"), " "), spec.Replace(spec.Regex(r"\A |[ ▁\t]+\z"), "")),
    "marked ends": (spec.Replace(spec.Regex(r"\A[\s\p{M}]+|\s\s?\z|\A\x00\z"), "<>"),),
    "template": (spec.Replace(spec.Regex(r"\s{2,}|[\n\r\t]"), r"\g<0>"),),
    "empty matches": (spec.Replace(spec.Regex("a*"), "-"),),
    "empty literal": (spec.Replace("", "-"),),
    "anchored": (spec.Replace(spec.Regex("^a| $"), "-"),),
}
NAMES = [*CHAINS, "precompiled", "t5", "albert"]
UNCUTTABLE = {"empty matches", "empty literal", "anchored"}


@cache
def chain(name):
    if name in CHAINS:
        return CHAINS[name]
    stored = json.loads((model_path("flan-t5") / "tokenizer.json").read_bytes())["normalizer"]["normalizers"][0]
    precompiled = spec.Precompiled(base64.b64decode(stored["precompiled_charsmap"]))
    spaces = spec.Replace(spec.Regex(" {2,}"), " ")
    plain = (spec.Replace("''", '"'), spec.UnicodeForm("NFKD"), spec.StripAccents(), spec.Lowercase())
    return {
        "precompiled": (precompiled,),
        "longest": (spec.Precompiled(precompiled.charsmap, longest_match=True),),
        "t5": (precompiled, spec.Strip(False, True), spaces),
        "albert": (*plain, precompiled, spaces),
    }[name]


def oracle(name):
    def build(step):
        if isinstance(step, spec.UnicodeForm):
            return getattr(normalizers, step.form)()
        if isinstance(step, spec.Precompiled):
            return normalizers.Precompiled(step.charsmap)
        values = [tokenizers.Regex(v.source) if isinstance(v, spec.Regex) else v for v in vars(step).values()]
        return getattr(normalizers, type(step).__name__)(*values)

    return normalizers.Sequence([build(step) for step in chain(name)])


def oracle_trace(normalizer, text):
    string = tokenizers.PreTokenizedString(text)
    string.normalize(normalizer.normalize)
    pre_tokenizers.FixedLength(1).pre_tokenize(string)
    splits = string.get_splits(offset_referential="original", offset_type="char")
    return "".join(piece for piece, _, _ in splits), [stop - 1 for _, (_, stop), _ in splits]


def awkward_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(rng.sample(AWKWARD, 6), k=rng.choice((2, 4, 9, 40)))) for _ in range(count)]


@pytest.mark.parametrize("name", [*FORMS, "lowercase", "accents", "nmt", "uncased", "cased", "precompiled"])
def test_every_code_point(name):
    normalizer, expected = Normalizer(chain(name)), oracle(name)
    for start in range(0, len(CHARACTERS), 4096):
        text = CHARACTERS[start : start + 4096]
        assert normalizer.apply(text).split(" ") == expected.normalize_str(text).split(" ")


def test_strip_knows_all_white_space():
    normalizer, expected = Normalizer(chain("strip")), oracle("strip")
    assert [c for c in CHARACTERS[:0x3100] if normalizer.apply(c) != expected.normalize_str(c)] == []


@pytest.mark.parametrize("name", NAMES)
def test_text_and_offsets(name):
    normalizer, expected = Normalizer(chain(name)), oracle(name)
    for text in generated_texts(200) + awkward_texts(1000) + corpus_sample("multilingual", 10, 300):
        result, origins = normalizer.trace(text)
        assert (result, list(origins)) == oracle_trace(expected, text), ascii(text)
        assert normalizer.apply(text) == result
        assert not isinstance(origins, range) or origins == range(len(result))


@pytest.mark.parametrize("name", [*FORMS, "uncased", "precompiled"])
def test_unicode_conformance_inputs(name):
    lines = bz2.decompress(unicode_path("NormalizationTest.txt.bz2").read_bytes()).decode().splitlines()
    fields = {field for line in lines if line[0] not in "#@" for field in line.split(";")[:5] if " " in field}
    samples = ["".join(chr(int(code, 16)) for code in field.split()) for field in sorted(fields)]
    normalizer, expected = Normalizer(chain(name)), oracle(name)
    for start in range(0, len(samples), 20):
        text = " ".join(samples[start : start + 20])
        result, origins = normalizer.trace(text)
        assert (result, list(origins)) == oracle_trace(expected, text), ascii(text)


@pytest.mark.parametrize("name", [*NAMES, "longest"])
def test_a_cut_holds_whatever_lies_beyond_the_windows(name):
    normalizer, rng = Normalizer(chain(name)), random.Random(1)
    cuts = 0
    for text in generated_texts(200) + awkward_texts(3000):
        place, reach = rng.randint(0, len(text)), rng.randint(1, 8)
        if windows := normalizer.cut(text[max(0, place - reach) : place], text[place : place + reach]):
            left, right = normalizer.apply(text[:place]), normalizer.apply(text[place:], True)
            assert left + right == normalizer.apply(text), ascii((text, place))
            assert all(windows), ascii((text, place))
            assert left.endswith(windows[0]), ascii((text, place))
            assert right.startswith(windows[1]), ascii((text, place))
            cuts += 1
    assert (cuts == 0) == (name in UNCUTTABLE)


@pytest.mark.parametrize("name", [name for name in [*NAMES, "longest"] if name not in UNCUTTABLE])
@pytest.mark.parametrize("words", ["quick brown", "быстрая лиса", "한국어 문장 하나"])
def test_word_boundaries_are_cuts(name, words):
    windows = words, " " + words
    normalizer = Normalizer(chain(name))
    left, right = normalizer.cut(*windows)
    assert normalizer.apply(windows[0], True).endswith(left)
    assert normalizer.apply(windows[1], True).startswith(right)


@pytest.mark.parametrize("text", ["plain", "café", "“quoted” " * 9, "中文" * 20_000, "বাংলা", "😊 a\u0316"], ids=len)
def test_normal_text_is_not_copied(text):
    normalizer = Normalizer(chain("NFC"))
    assert normalizer.apply(text) is text
    assert normalizer.trace(text) == (text, range(len(text)))


@pytest.mark.parametrize("name", ["NFC", "NFKD", "uncased", "precompiled"])
def test_a_million_marks(name):
    text = "a" + "\u0301\u0316\U0001d16d\U0001d165" * 250_000
    assert Normalizer(chain(name)).apply(text).split("\u0316") == oracle(name).normalize_str(text).split("\u0316")


@pytest.mark.parametrize("name", ["NFKC", "uncased", "t5", "longest", "clip"])
def test_surrogates_pass_through(name):
    assert Normalizer(chain(name)).apply("a\ud800b\udfff") == "a\ud800b\udfff"


def test_a_million_characters_that_nearly_end_the_text():
    text = "▁" * 1_000_000 + "a"
    assert Normalizer(chain("ends")).apply(f" {text}▁ ") == text


def test_threads_fill_one_table_together():
    texts = [CHARACTERS[start : start + 40_000] for start in range(0, 40_000, 5000)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(Normalizer(chain("lowercase")).apply, texts))
    assert results == [oracle("lowercase").normalize_str(text) for text in texts]
