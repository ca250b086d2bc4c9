import copy
from array import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import generated_texts, load, reference


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("name", ["gpt2", "roberta", "llama3", "bert-uncased", "t5"])
def test_every_way_to_encode_agrees_with_the_reference(name, special):
    tok, texts = load(name), generated_texts(60, seed=1)
    expected = [reference(name).encode(text, add_special_tokens=special) for text in texts]
    ids = [encoding.ids for encoding in expected]
    assert [tok.encode(text, add_special_tokens=special) for text in texts] == ids
    assert [tok.encode(text, add_special_tokens=special, truncation=False) for text in texts] == ids
    assert [list(tok.encode_to_array(text, add_special_tokens=special)) for text in texts] == ids
    assert tok.encode_batch(iter(texts), add_special_tokens=special) == ids
    assert tok(np.array(texts, dtype=object), add_special_tokens=special).input_ids == ids
    assert [tok.tokenize(text, add_special_tokens=special) for text in texts] == [each.tokens for each in expected]
    pair = reference(name).encode("one", "two", add_special_tokens=special).ids
    assert tok.encode("one", "two", add_special_tokens=special) == pair
    assert tok.encode_batch([("one", "two")], add_special_tokens=special) == [pair]
    assert tok.encode_batch(["one"], ["two"], add_special_tokens=special) == [pair]


def test_offsets_are_in_characters_of_the_original_text():
    assert load("gpt2")("a😊 b", return_offsets_mapping=True).offset_mapping == [(0, 1), (1, 2), (1, 2), (2, 4)]
    batch = load("bert-uncased")("a\x00b\u200bc", add_special_tokens=False, return_offsets_mapping=True)
    assert (batch.tokens(), batch.offset_mapping) == (["abc"], [(0, 5)])


def test_special_tokens_can_be_split_by_call_or_by_default():
    tok, as_text = copy.copy(load("qwen2")), [27, 91, 318, 6213, 91, 29]
    assert tok.encode("<|im_end|>", split_special_tokens=True) == as_text
    assert tok.encode("<|im_end|>") == [151_645]
    tok.split_special_tokens = True
    assert (tok.encode("<|im_end|>"), tok.count_tokens("<|im_end|>")) == (as_text, 6)
    assert tok.encode("<|im_end|>", split_special_tokens=False) == [151_645]


def test_stages_can_be_run_or_skipped():
    tok, oracle, text = load("bert-uncased"), reference("bert-uncased"), "Héllo, wörld"
    assert tok.normalize(text) == oracle.normalizer.normalize_str(text)
    assert tok.pre_tokenize(text) == oracle.pre_tokenizer.pre_tokenize_str(text)
    assert tok.tokenize("Hello world", normalize=False) == ["[UNK]", "world"]
    assert tok.tokenize("Hello,", pre_tokenize=False) == ["hello", "##,"]


@pytest.mark.parametrize(
    "make", [lambda: array("I", [7] * 6), lambda: np.full(6, 7, np.int32), lambda: np.full((2, 6), 7, np.uint32)[1]]
)
def test_encode_to_array_fills_a_buffer(make):
    tok, out = load("qwen2"), make()
    with pytest.raises(ValueError, match="room for 6 ids, not 8"):
        tok.encode_to_array("Hello, world!" * 2, out=out)
    assert len(tok.encode_to_array("", out=out)) == 0
    assert list(out) == [7] * 6
    assert tok.encode_to_array("Hello, world!", out=out).tolist() == [9707, 11, 1879, 0]
    assert list(out) == [9707, 11, 1879, 0, 7, 7]


@pytest.mark.parametrize(
    "out", [bytes(64), np.zeros(9), np.zeros(9, np.float32), np.zeros(9, ">u4"), np.zeros(20, np.uint32)[::2], [0] * 9]
)
def test_encode_to_array_refuses_other_buffers(out):
    with pytest.raises(TypeError):
        load("qwen2").encode_to_array("Hello", out=out)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tok: tok.encode(["a"]), TypeError, "encode_batch"),
        (lambda tok: tok.encode(b"a"), TypeError, "decode it first"),
        (lambda tok: tok.encode("a", False), TypeError, "not bool"),
        (lambda tok: tok.encode("a", stride=1), TypeError, "no option 'stride'"),
        (lambda tok: tok.encode_batch("abc"), TypeError, "list of texts"),
        (lambda tok: tok(None), TypeError, "not NoneType"),
        (lambda tok: tok(["a", None]), TypeError, "not NoneType"),
        (lambda tok: tok(["a", "b"], "cd"), TypeError, "must be a list too"),
        (lambda tok: tok(["a", "b"], ["c"]), ValueError, "2 texts but 1"),
        (lambda tok: tok("a b", is_split_into_words=True), TypeError, "list of words"),
        (lambda tok: tok.count_tokens("a", limit=-1), ValueError, "at least 0"),
        (lambda tok: tok.index_by_token_count("a", 1.5), TypeError, "integer"),
        (lambda tok: list(tok.encode_chunks([b"a"])), TypeError, "a chunk must be a str"),
    ],
)
def test_wrong_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(load("gpt2"))


def test_threads_with_different_options_get_their_own_results():
    tok, text = load("gpt2"), "word " * 40
    ids, lengths = tok.encode(text), [8, None] * 200
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda length: tok.encode(text, max_length=length), lengths))
    assert results == [ids[:length] for length in lengths]
