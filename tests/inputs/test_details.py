"""Words, characters and tokens of a finished call."""

import pickle
import random

import anyio
import pytest
import tokenizers

from streamtok import AsyncTokenizer, Tokenizer
from streamtok.encode.encoder import Encoder
from streamtok.inputs import BatchEncoding
from streamtok.tables import Tables
from tests.encode.pipelines import pair, random_pipeline, random_text
from tests.support import corpus_sample, load, reference


def test_words_and_characters_need_no_offsets_mapping():
    batch = load("bert-uncased")("Tokenization, yes", "Héllo")
    assert batch.word_ids() == [None, 0, 0, 1, 2, None, 0, None]
    assert batch.token_to_chars(2) == (5, 12)
    assert (batch.token_to_chars(0, 6).start, batch.token_to_chars(0, 6).end) == (0, 5)
    assert [batch.token_to_chars(token) for token in (0, 5, 99)] == [None] * 3
    assert [batch.char_to_token(char) for char in (0, 6, 13, 10**30)] == [1, 2, None, None]
    assert batch.char_to_token(0, 1, sequence_index=1) == 6


def test_wrong_indices_are_named():
    batch = load("gpt2")(["a", "b c"])
    assert batch.word_ids(-1) == [0, 1]
    with pytest.raises(IndexError, match="no row 2 among the 2"):
        batch.word_ids(2)
    with pytest.raises(ValueError, match="char_index must be at least 0"):
        batch.char_to_token(0, -1)


def test_a_pickle_keeps_words_and_characters():
    twin = pickle.loads(pickle.dumps(load("roberta")(["a", "Hello  world"], padding=True)))
    assert (twin.word_ids(1), twin.token_to_chars(1, 3), twin.char_to_token(1, 7)) == (
        [None, 0, 1, 2, None],
        (7, 12),
        3,
    )


def test_an_older_pickle_and_a_chat_say_why_they_have_no_words():
    older = BatchEncoding(*load("gpt2")("a").__reduce__()[1][:3])
    chat = load("qwen2").apply_chat_template([{"role": "user", "content": "Hi"}], return_dict=True)
    assert (older.tokens(), chat.tokens()[0]) == (["a"], "<|im_start|>")
    for batch in (older, chat, pickle.loads(pickle.dumps(chat))):
        with pytest.raises(ValueError, match="knows no words or characters"):
            batch.word_ids()


def test_tokens_of_a_long_row_neither_trace_nor_unpack_the_vocabulary(monkeypatch):
    text = corpus_sample("multilingual", 1, 60_000)[0] + "<|im_end|>"
    expected, tables = reference("qwen2").encode(text).tokens, Tables(load("qwen2")._tables.image)
    batch = Tokenizer(tables)(text)
    monkeypatch.delattr(Encoder, "trace")
    monkeypatch.delattr(Tables, "spec")
    assert batch.tokens() == expected


@pytest.mark.parametrize("seed", range(60))
def test_tokens_of_random_pipelines(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    texts = [random_text(rng, size) for size in (0, 3, 8, 30)]
    batch = tok(texts)
    assert [batch.tokens(row) for row in range(4)] == [oracle.encode(text).tokens for text in texts]


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "mistral", "flan-t5", "bert-uncased"])
def test_offsets_are_the_same_from_the_piece_cache(name):
    texts = [
        *corpus_sample("english", 2, 3_000),
        *corpus_sample("multilingual", 2, 2_000),
        *corpus_sample("cjk", 2, 900),
    ]
    expected = [row.offsets for row in reference(name).encode_batch(texts)]
    assert load(name)(texts * 2, return_offsets_mapping=True).offset_mapping == expected * 2


def test_the_space_that_opens_a_window_is_not_trimmed():
    oracle = tokenizers.Tokenizer.from_str(reference("gpt2").to_str())
    oracle.post_processor = tokenizers.processors.ByteLevel(add_prefix_space=True, trim_offsets=True)
    tok, oracle = pair(oracle)
    oracle.enable_truncation(2, stride=1)
    first = oracle.encode("one two three")
    expected = [row.offsets for row in (first, *first.overflowing)]
    batch = tok("one two three", max_length=2, stride=1, return_overflowing_tokens=True, return_offsets_mapping=True)
    assert batch.offset_mapping == expected == [[(0, 3), (4, 7)], [(3, 7), (8, 13)]]
    assert [batch.token_to_chars(1, token) for token in range(2)] == expected[1]


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_pool_gives_the_same_details(side):
    tok, texts = load("mistral"), [*corpus_sample("english", 1, 150_000), *corpus_sample("cjk", 40, 2_000)]
    options = {"max_length": 9_000, "truncation_side": side}

    async def call():
        async with AsyncTokenizer(tok, workers=1) as pool:
            return await pool(texts, threads=2, **options), await pool.encode_batch_to_array(texts, **options)

    (theirs, arrays), ours = anyio.run(call), tok(texts, **options)
    assert arrays == tok.encode_batch_to_array(texts, **options)
    for row in (0, 1, 40):
        assert theirs.word_ids(row) == ours.word_ids(row)
        assert theirs.tokens(row) == ours.tokens(row)
        assert tuple(theirs.token_to_chars(row, 500)) == ours.token_to_chars(row, 500)
