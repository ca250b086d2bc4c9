import random
from array import array

import anyio
import numpy as np
import pytest

from streamtok import AsyncTokenizer, DecodeError
from streamtok.decode._table import Table
from tests.decode.spelled import ids_of
from tests.support import corpus_sample, generated_texts, load, reference

MODELS = ["gpt2", "roberta", "qwen2", "deepseek", "llama2", "mistral", "bert-uncased", "flan-t5", "xlm-roberta"]
HELLO = [9707, 11, 1879, 0]


@pytest.mark.parametrize("name", MODELS)
def test_text_is_that_of_the_reference(name):
    tok, oracle = load(name), reference(name)
    for text in [*generated_texts(150), *corpus_sample("multilingual", 5, 500), *corpus_sample("code", 5, 500)]:
        ids = oracle.encode(text).ids
        for skip in (False, True):
            expected = oracle.decode(ids, skip_special_tokens=skip)
            assert tok.decode(ids, skip_special_tokens=skip) == expected
            stream = tok.stream(skip_special_tokens=skip)
            assert "".join(map(stream.push, ids)) + stream.finish() == expected


@pytest.mark.parametrize("name", MODELS)
def test_every_token_is_that_of_the_reference(name):
    tok, oracle = load(name), reference(name)
    word = oracle.encode("the", add_special_tokens=False).ids[-1]
    every = range(oracle.get_vocab_size())
    ids = [word] * (2 * len(every))
    ids[::2] = every
    assert tok.decode(ids) == oracle.decode(ids, skip_special_tokens=False)
    firsts = [[token_id, word] for token_id in [*every[:1200], *every[-300:], *random.Random(0).sample(every, 500)]]
    assert tok.batch_decode(firsts) == oracle.decode_batch(firsts, skip_special_tokens=False)


@pytest.mark.parametrize("name", ["mistral-spm", "tekken", "qwen1"])
def test_other_formats_give_the_text_back(name):
    tok = load(name)
    for text in ["Hello,  wörld 😊\n\t根", *corpus_sample("english", 3, 300)]:
        ids = tok.encode(text.strip(), add_special_tokens=False)
        stream = tok.stream(prompt_ids=ids[:1])
        assert tok.decode(ids) == tok.decode(ids[:1]) + stream.push_many(ids[1:]) + stream.finish() == text.strip()


@pytest.mark.parametrize(
    "holder",
    [
        tuple,
        iter,
        lambda ids: array("I", ids),
        lambda ids: list(np.array(ids)),
        lambda ids: np.array(ids[::-1])[::-1],
        lambda ids: np.repeat(np.array(ids, np.int32), 2)[::2],
        *(lambda ids, dtype=dtype: np.array(ids, dtype) for dtype in ("i2", "u2", "i4", "u4", "i8", "u8", ">i4", "O")),
    ],
)
def test_ids_come_in_any_holder(holder):
    tok = load("qwen2")
    assert tok.decode(holder(HELLO)) == tok.stream().push_many(holder(HELLO)) == "Hello, world!"
    assert tok.stream(prompt_ids=holder([11, 9707, *ids_of("qwen2", 0xC3)])).push_many(ids_of("qwen2", 0xA9)) == "é"


def test_single_ids_and_batches():
    tok = load("qwen2")
    assert tok.decode(9707) == tok.decode(np.int64(9707)) == tok.decode(np.array(9707)) == "Hello"
    assert tok.decode([]) == tok.decode(np.array([])) == ""
    assert tok.batch_decode(np.array([HELLO[:2], HELLO[2:]])) == ["Hello,", " world!"]
    assert tok.batch_decode(HELLO) == ["Hello", ",", " world", "!"]


@pytest.mark.parametrize("ids", ["Hello", b"Hello", [1.0], ["1"], None, [HELLO], np.array([HELLO]), np.array([1.5])])
def test_what_is_not_ids_is_a_type_error(ids):
    with pytest.raises(TypeError, match="integer"):
        load("qwen2").decode(ids)


@pytest.mark.parametrize("unknown", [151_900, -1, -100, 2**32 + 11, 10**30, -(10**30)])
def test_errors_covers_unknown_ids(unknown):
    tok, ids = load("qwen2"), [9707, unknown, 0]
    assert tok.decode(ids) == tok.decode_bytes(ids).decode() == "Hello\ufffd!"
    assert tok.decode(ids, errors="ignore") == "Hello!"
    with pytest.raises(DecodeError, match="not in the vocabulary"):
        tok.decode(ids, errors="strict")
    with pytest.raises(DecodeError, match="not in the vocabulary"):
        tok.token_bytes(unknown)


def test_errors_covers_broken_bytes_and_spares_their_neighbours():
    tok, ids = load("mistral"), ids_of("mistral", "a", 0xC3, 0xA9, 0xF0, 0x9F, "b")
    assert tok.decode_bytes(ids) == b"a\xc3\xa9\xf0\x9fb"
    assert tok.decode(ids) == "aé\ufffdb"
    assert tok.decode(ids, errors="ignore") == "aéb"
    with pytest.raises(DecodeError, match="f0 9f"):
        tok.decode(ids, errors="strict")
    with pytest.raises(ValueError, match="'replace', 'ignore' or 'strict'"):
        tok.decode([], errors="backslashreplace")


def test_token_bytes_are_those_in_the_middle_of_a_text():
    assert load("qwen2").token_bytes(51461) == b" \xe6\xa0"
    assert load("mistral").token_bytes(reference("mistral").token_to_id("▁world")) == b" world"
    assert load("bert-uncased").token_bytes(reference("bert-uncased").token_to_id("##ing")) == b"ing"


def test_spaces_are_cleaned_up_only_on_request():
    tok, text = load("gpt2"), "I do not know , it 's x . y ; is n't it ?"
    ids = reference("gpt2").encode(text).ids
    assert tok.decode(ids) == text
    assert tok.decode(ids, clean_up_tokenization_spaces=True) == "I do not know, it's x. y ; isn't it?"
    assert tok.batch_decode([ids], clean_up_tokenization_spaces=True) == ["I do not know, it's x. y ; isn't it?"]


def test_a_list_that_shrinks_while_it_is_read():
    class Shrinking:
        def __index__(self):
            ids.clear()
            return 1

    ids = [Shrinking(), *range(1000)]
    with pytest.raises(ValueError, match="changed"):
        load("gpt2").decode(ids)


@pytest.mark.parametrize(
    ("offsets", "size", "edge"), [([], 16, 0), ([0, 1], 16, 0), ([2, 1], 32, 0), ([0, 1], 32, 1), ([0], 16, 9)]
)
def test_damaged_sections_are_refused(offsets, size, edge):
    with pytest.raises(ValueError, match="damaged"):
        Table(memoryview(array("I", offsets)), memoryview(bytes(size)), edge)


@pytest.mark.parametrize("errors", ["replace", "ignore", "strict"])
def test_unknown_ids_can_be_skipped_whatever_errors_says(errors):
    tok, options = load("qwen2"), {"unknown_ids": "skip", "errors": errors}
    ids = [9707, 151_900, *ids_of("qwen2", 0xC3), -1, *ids_of("qwen2", 0xA9)]
    assert tok.decode(ids, **options) == tok.stream(**options).push_many(ids) == "Helloé"
    assert (tok.batch_decode([ids], **options), tok.decode_bytes(ids, **options)) == (["Helloé"], "Helloé".encode())
    deltas = [(delta.text, delta.token_ids) for delta in tok.iter_deltas(ids, **options)]
    assert deltas == [("Hello", ids[:1]), ("é", ids[1:]), ("", [])]
    assert tok.stream(prompt_ids=ids[:4], **options).push(ids[4]) == "é"


def test_skipping_unknown_ids_leaves_bytes_to_errors():
    ids = [151_900, *ids_of("qwen2", 0xFF)]
    assert load("qwen2").decode(ids, unknown_ids="skip") == "\ufffd"
    with pytest.raises(DecodeError, match="bytes ff"):
        load("qwen2").decode(ids, unknown_ids="skip", errors="strict")


def test_the_pool_skips_unknown_ids():
    async def decode():
        async with AsyncTokenizer(load("qwen2"), workers=1) as pool:
            short = await pool.decode([9707, 151_900], unknown_ids="skip")
            return [short, *await pool.batch_decode([[9707, 151_900] * 20_000], unknown_ids="skip")]

    assert anyio.run(decode) == ["Hello", "Hello" * 20_000]


@pytest.mark.parametrize(("name", "word"), [("qwen2", "Hello"), ("mistral", "▁Hello")])
def test_an_empty_string_is_no_token(name, word):
    assert load(name).convert_tokens_to_string([word, ""]) == load(name).convert_tokens_to_string(["", word]) == "Hello"


@pytest.mark.parametrize("name", ["qwen2", "mistral", "cl100k"])
def test_the_bytes_of_the_whole_vocabulary(name):
    tok = load(name)
    known = set(tok.get_vocab().values())
    expected = [tok.token_bytes(token_id) if token_id in known else b"" for token_id in range(max(known) + 1)]
    assert tok.vocab_bytes() == expected
    assert (tok.vocab_bytes(len(expected) + 2), tok.vocab_bytes(5)) == ([*expected, b"", b""], expected[:5])
    for size in -1, 2**40:
        with pytest.raises(ValueError, match="size"):
            tok.vocab_bytes(size)


@pytest.mark.parametrize("name", ["qwen2", "mistral", "deepseek"])
def test_special_token_ids_are_those_of_the_reference(name):
    added = reference(name).get_added_tokens_decoder()
    assert load(name).special_token_ids == sorted(token_id for token_id, token in added.items() if token.special)
