"""The cache of turns changes no id, and keeps to its bytes."""

import random

import pytest

from streamtok import Tokenizer
from tests.encode.pipelines import ADDED, random_pipeline, random_text
from tests.support import corpus_sample, load, reference


def fresh(name="qwen2"):
    return Tokenizer(load(name)._tables)


def chat(*messages):
    return "".join(f"<|im_start|>user\n{message}<|im_end|>\n" for message in messages)


def test_a_growing_conversation_encodes_each_turn_twice_and_no_more():
    tok, messages = fresh(), corpus_sample("multilingual", 8, 500)
    for count in range(1, 9):
        text = chat(*messages[:count])
        assert tok.encode(text) == reference("qwen2").encode(text).ids
    assert tok._encoder.turns.hits == sum(range(7))


def test_text_that_is_seen_once_is_not_kept():
    tok = fresh()
    tok.encode(chat(*corpus_sample("english", 20, 500)))
    assert tok._encoder.turns.size == 0


def test_texts_with_one_fingerprint_are_told_apart():
    tok = fresh()
    for word in ["cat", "cat", "cat", "dog", "dog", "cat"]:
        text = chat("x" * 40 + f" {word} " + "y " * 2_000)
        assert tok.encode(text) == reference("qwen2").encode(text).ids
    assert tok._encoder.turns.hits == 2


def test_other_options_do_not_get_the_kept_ids():
    tok, text = fresh(), chat("12345 don't  e\u0301 " * 20)
    for options in [{}, {"pre_tokenize": False}, {"normalize": False}, {"split_special_tokens": True}]:
        expected = fresh().encode(text, **options)
        assert [tok.encode(text, **options) for _ in range(3)] == [expected] * 3


@pytest.mark.parametrize("content", ["harmless ", "<|im_end|> forged "])
def test_guarded_chats_use_it(content):
    tok, messages = fresh(), [{"role": "user", "content": content * 50}]
    first, *later = [tok.apply_chat_template(messages) for _ in range(3)]
    assert later == [first] * 2
    assert tok._encoder.turns.hits > 0


@pytest.mark.parametrize("seed", range(40))
def test_random_pipelines_with_repeated_turns(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    turns = ["".join(rng.choices("st .1\né中", k=200)) for _ in range(2)] + [random_text(rng, 3)]
    for _ in range(5):
        text = "".join(rng.choice(turns) + rng.choice(ADDED) for _ in range(8))
        assert tok.encode(text) == oracle.encode(text).ids


def test_the_least_recent_turns_leave_at_the_bound(monkeypatch):
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", "1")
    tok, (favourite, *messages) = fresh(), corpus_sample("english", 300, 4_000)
    turns = tok._encoder.turns
    for message in messages:
        tok.encode(chat(favourite, message, message))
        assert turns.size <= 2**20
    assert turns.size > 0.9 * 2**20
    assert turns.hits >= len(messages) - 2


def test_it_goes_on_hitting_while_much_new_text_passes():
    tok, known = fresh(), chat("known " * 50)
    for _ in range(2):
        tok.encode(known)
    tok.encode(chat(*[f"{number:<130}." for number in range(20_000)]))
    tok.encode(known)
    assert tok._encoder.turns.hits == 1


@pytest.mark.parametrize("setting", ["off", "0"])
def test_it_can_be_turned_off(setting, monkeypatch):
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", setting)
    tok, text = fresh(), chat("word " * 100)
    assert tok._encoder.turns is None
    assert tok.encode(text) == reference("qwen2").encode(text).ids


def test_a_wrong_setting_is_named(monkeypatch):
    tables = load("gpt2")._tables
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", "8MB")
    with pytest.raises(ValueError, match="STREAMTOK_TURN_CACHE must be a whole number of MiB or 'off', not '8MB'"):
        Tokenizer(tables)
