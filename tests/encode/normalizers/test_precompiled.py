import random
import struct

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import normalizers

from streamtok.encode.normalizers import Normalizer
from streamtok.errors import LoadError
from streamtok.spec import Precompiled
from tests.support import corpus_sample, generated_texts

LEAF = 0x100


def charsmap(units, replacements=b"x\0"):
    trie = [units.get(index, 0) for index in range(1024)]
    return struct.pack("<1025I", 4096, *trie) + replacements


def edge(parent, byte, child, flags=0):
    return {parent ^ byte: (parent ^ byte ^ child) << 10 | flags | byte}


ROOT = {0: 256 << 10}
A_TO_X = ROOT | edge(256, ord("a"), 512, LEAF) | {512: 1 << 31}


@pytest.mark.parametrize("rule", ["nmt_nfkc", "nfkc_cf"])
def test_longest_match_equals_sentencepiece(rule):
    oracle = sentencepiece.SentencePieceNormalizer(
        rule_name=rule, add_dummy_prefix=False, escape_whitespaces=False, remove_extra_whitespaces=False
    )
    stored = sentencepiece_model_pb2.NormalizerSpec.FromString(oracle.serialized_normalizer_spec())
    normalizer = Normalizer((Precompiled(stored.precompiled_charsmap, longest_match=True),))
    characters = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    assert normalizer.apply(characters).split(" ") == oracle.normalize(characters).split(" ")
    for text in generated_texts(1000) + corpus_sample("multilingual", 30, 500):
        result, origins = normalizer.trace(text)
        expected, offsets = oracle.normalize(text, with_offsets=True)
        assert (result, list(origins)) == (expected, list(offsets[:-1])), ascii(text)


def test_graphemes_equal_those_of_tokenizers():
    # Every first byte is a key, so the count of x's shows where short graphemes begin and end.
    units = ROOT | {512: 1 << 31}
    for byte in range(1, 256):
        units |= edge(256, byte, 512, LEAF)
    normalizer, oracle = Normalizer((Precompiled(charsmap(units)),)), normalizers.Precompiled(charsmap(units))
    kinds = "a\r\n\x01\xad©\u0301\u0301\u200d\u200c\u0903\u0600🇯😊\u1100\u1161\u11a8가각क\u094d\u093c"
    rng = random.Random(0)
    for _ in range(20_000):
        text = "".join(rng.choices([*rng.sample(kinds, 4), "\u0301"], k=rng.randint(1, 8)))
        assert normalizer.apply(text) == oracle.normalize_str(text), ascii(text)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\1", "size of its trie"),
        (charsmap(A_TO_X)[:999], "size of its trie"),
        (charsmap(A_TO_X, b"\xff\0"), "not UTF-8"),
        (charsmap({0: 5000 << 10}), "root is outside"),
        (charsmap(ROOT | edge(256, 97, 5000)), "node is outside"),
        (charsmap(ROOT | edge(256, 97, 256)), "longer than 254 bytes"),
        (charsmap(A_TO_X | {512: 1 << 31 | 2}), "no replacement"),
        (charsmap(A_TO_X | {512: 1 << 31 | 1}, "é\0".encode()), "no replacement"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_map_is_refused(data, reason):
    with pytest.raises(LoadError, match=reason):
        Normalizer((Precompiled(data),))


@pytest.mark.parametrize("longest_match", [False, True])
def test_small_maps(longest_match):
    assert Normalizer((Precompiled(b"", longest_match),)).apply("ﬁ") == "ﬁ"
    assert Normalizer((Precompiled(charsmap(A_TO_X, "é中😊".encode()), longest_match),)).apply("ba\0") == "bé中😊\0"
