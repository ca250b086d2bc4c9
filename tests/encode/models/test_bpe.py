import io
import random
from base64 import b64encode
from itertools import pairwise, product

import pytest
import tiktoken
import tokenizers
from tokenizers import models, pre_tokenizers

from streamtok import LoadError, Tokenizer
from streamtok.loading import compile_spec
from streamtok.spec import BPE, Spec
from streamtok.spelling import spell
from tests.encode.pipelines import pair, random_bpe, random_text
from tests.support import load, reference


@pytest.mark.parametrize("seed", range(150))
def test_merges_across_characters_equal_tokenizers(seed):
    """Parts of characters merge with their neighbours here, which is where a shortcut could go wrong."""
    rng = random.Random(seed)
    oracle = tokenizers.Tokenizer(random_bpe(rng, on_bytes=True))
    oracle.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tok, oracle = pair(oracle)
    texts = [random_text(rng, size) for size in (2, 3, 5, 8, 20, 100) for _ in range(12)]
    assert [tok.encode(text) for text in texts * 2] == [oracle.encode(text).ids for text in texts * 2]


@pytest.mark.parametrize("seed", range(40))
def test_any_ranks_equal_tiktoken(seed):
    rng = random.Random(seed)
    samples = ("".join(rng.choices("abé", k=rng.randint(1, 4))).encode() for _ in range(150))
    tokens = sorted({sample[: rng.randint(2, 6)] for sample in samples} - {b"a", b"b"})
    rng.shuffle(tokens)
    ranks = {token: rank for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), *tokens])}
    file = b"".join(b"%s %d\n" % (b64encode(token), rank) for token, rank in ranks.items())
    tok = Tokenizer.from_file(io.BytesIO(file), pattern=r"\S+|\s", special_tokens={})
    oracle = tiktoken.Encoding("random", pat_str=r"\S+|\s", mergeable_ranks=ranks, special_tokens={})
    text = " ".join("".join(rng.choices("abé", k=rng.choice((2, 4, 9, 30, 90)))) for _ in range(200))
    assert tok.encode(text) == oracle.encode_ordinary(text)


@pytest.mark.parametrize(("ignore_merges", "ids"), [(False, [3, 2]), (True, [4])])
def test_a_token_that_no_merge_reaches(ignore_merges, ids):
    vocab = {"a": 0, "b": 1, "c": 2, "ab": 3, "abc": 4}
    tok, _ = pair(tokenizers.Tokenizer(models.BPE(vocab, [("a", "b")], ignore_merges=ignore_merges)))
    assert tok.encode("abc") == ids


def test_merges_that_tie_go_leftmost_first():
    vocab = {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4}
    tok = Tokenizer(compile_spec(Spec(BPE(vocab, ranks={"bc": 7, "ab": 7}))))
    assert tok.encode("abc") == [4, 2]


def test_a_merge_of_unknown_tokens_is_refused():
    with pytest.raises(LoadError, match=r"model\.merges.*'ab'"):
        compile_spec(Spec(BPE({"a": 0, "b": 1}, [("a", "b")])))


@pytest.mark.parametrize("seed", range(30))
def test_pieces_longer_than_a_window_equal_tokenizers(seed):
    rng = random.Random(seed)
    tok, oracle = pair(tokenizers.Tokenizer(random_bpe(rng, on_bytes=False)))
    for text in (random_text(rng, 3000), random_text(rng, 2) * 5000):
        expected = oracle.encode(text)
        trace = tok._encoder.trace(text)
        assert (tok.encode(text), trace.offsets) == (expected.ids, expected.offsets)


def test_the_end_of_a_long_piece_can_change_its_start():
    """Each merge ranks before the one to its left, so the last letter decides how all the others pair up."""
    letters = [chr(0x4E00 + number) for number in range(6001)]
    merges = list(pairwise(letters))[::-1]
    vocab = {token: number for number, token in enumerate([*letters, *map("".join, merges)])}
    tok, oracle = pair(tokenizers.Tokenizer(models.BPE(vocab, merges)))
    for text in ("".join(letters), "".join(letters[:-1])):
        assert tok.encode(text) == oracle.encode(text).ids


@pytest.mark.parametrize("text", ["。\U0006c000", "\u0902\U0006c000", "█\U00052000", "。\x04\U0006c000"])
def test_a_character_before_a_lead_byte_that_has_no_token(text):
    assert load("smollm2").encode(text) == reference("smollm2").encode(text).ids


@pytest.mark.parametrize("seed", range(60))
def test_any_missing_bytes_equal_tokenizers(seed):
    """Dropping a byte brings together bytes that never meet in UTF-8."""
    rng = random.Random(seed)
    letters = "a \x80ĀЀ\u0800\u0820\u3000\u3002\U00020000\U00060820"
    used = sorted(set(spell(letters.encode())))
    tokens = rng.sample(used, len(used) - rng.randint(1, 3))
    merges = []
    for _ in range(120):
        left, right = rng.choices(tokens[: rng.choice((len(used), 99))], k=2)
        if left + right not in tokens:
            merges.append((left, right))
            tokens.append(left + right)
    oracle = tokenizers.Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges))
    oracle.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tok, oracle = pair(oracle)
    texts = ["".join(chars) for chars in product(letters, repeat=3)]
    assert [tok.encode(text) for text in texts] == [found.ids for found in oracle.encode_batch_fast(texts)]
