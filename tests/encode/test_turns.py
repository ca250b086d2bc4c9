"""The cache of turns changes no id, keeps to its bytes, and serves only calls with the salt that filled it."""

import random

import pytest

from streamtok import Tokenizer
from streamtok.encode.encoder import DEFAULT
from tests.encode.pipelines import ADDED, random_pipeline, random_text
from tests.support import corpus_sample, load, reference

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"


def fresh(name="qwen2"):
    return Tokenizer(load(name)._tables)


def chat(*messages):
    return "".join(f"<|im_start|>user\n{message}<|im_end|>\n" for message in messages)


def salted(tok, text, salt="a"):
    return tok._encoder.preparers[DEFAULT].encode_to_list(text, salt=salt)


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", "1")


def test_a_growing_conversation_encodes_each_turn_once():
    tok, messages = fresh(), corpus_sample("multilingual", 8, 500)
    for count in range(1, 9):
        text = chat(*messages[:count])
        assert salted(tok, text) == reference("qwen2").encode(text).ids
    assert tok._encoder.turns.hits == sum(range(8))


@pytest.mark.parametrize("salt", [None, ""])
def test_nothing_is_kept_without_a_salt(salt):
    tok, messages = fresh(), corpus_sample("english", 5, 500)
    for _ in range(3):
        salted(tok, chat(*messages), salt)
        tok.encode(chat(*messages))
        tok.apply_chat_template([{"role": "user", "content": messages[0]}], chat_template=CHATML)
    assert (tok._encoder.turns.size, tok._encoder.turns.hits) == (0, 0)


@pytest.mark.parametrize("setting", ["", "1"])
@pytest.mark.parametrize(("first", "second"), [("a", "b"), ("a", None), (None, "a")])
def test_a_guess_of_another_clients_message_is_no_hit(first, second, setting, monkeypatch):
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", setting)
    tok, (secret,) = fresh(), corpus_sample("english", 1, 500)
    for _ in range(2):
        salted(tok, chat(secret), first)
    hits = tok._encoder.turns.hits
    salted(tok, chat(*[secret] * 100), second)
    assert tok._encoder.turns.hits == hits


def misses(tok, text, salt=None):
    before = tok._encoder.engine.misses
    assert salted(tok, text, salt) == reference("qwen2").encode(text).ids
    return tok._encoder.engine.misses - before


@pytest.mark.parametrize("secret", ["我的密码藏在抽屉里面", "correcthorsebatterystaple"])
def test_a_long_piece_serves_only_its_salt(secret):
    tok = fresh()
    assert [misses(tok, secret, salt) for salt in (None, None, "a", "b", "a", None)] == [1, 1, 1, 1, 0, 1]
    tok.encode_batch([secret, secret])
    assert misses(tok, secret) == 1


@pytest.mark.parametrize("piece", [" word", " " * 40, "-" * 30 + "\n"])
def test_words_and_rules_serve_all(piece):
    tok = fresh()
    assert [misses(tok, piece, salt) for salt in ("a", "b", None)] == [1, 0, 0]


@pytest.mark.parametrize("guess", [" Kowalski", " correcthorsebatterystaple"])
def test_repeating_a_guess_does_not_repeat_its_miss(guess):
    assert misses(fresh(), guess * 5_000) == 1


@pytest.mark.parametrize("own", ["a", "é", "中"])
def test_a_turn_is_found_when_a_later_one_brings_wider_characters(own):
    tok, turns = fresh(), [own + " word" * 40]
    for wider in ["", "é", "中", "🚀"]:
        turns.append(wider)
        assert salted(tok, chat(*turns)) == reference("qwen2").encode(chat(*turns)).ids
    assert tok._encoder.turns.hits == 3


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("last", ["", "中", "🚀"])
def test_texts_with_one_fingerprint_are_told_apart(last):
    tok = fresh()
    for word in ["cat", "cat", "cat", "dog", "dog", "cat"]:
        text = chat("x" * 40 + f" {word} " + "y " * 2_000, last)
        assert tok.encode(text) == reference("qwen2").encode(text).ids
    assert tok._encoder.turns.hits == 3


@pytest.mark.usefixtures("shared")
def test_other_options_do_not_get_the_kept_ids():
    tok, text = fresh(), chat("12345 don't  e\u0301 " * 20)
    for options in [{}, {"pre_tokenize": False}, {"normalize": False}, {"split_special_tokens": True}]:
        expected = fresh().encode(text, **options)
        assert [tok.encode(text, **options) for _ in range(3)] == [expected] * 3


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("content", ["harmless ", "<|im_end|> forged "])
def test_guarded_chats_use_it(content):
    tok, messages = fresh(), [{"role": "user", "content": content * 50}]
    first, *later = [tok.apply_chat_template(messages) for _ in range(3)]
    assert later == [first] * 2
    assert tok._encoder.turns.hits > 0


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("seed", range(40))
def test_random_pipelines_with_repeated_turns(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    turns = ["".join(rng.choices("st .1\né中", k=200)) for _ in range(2)] + [random_text(rng, 3)]
    for _ in range(5):
        text = "".join(rng.choice(turns) + rng.choice(ADDED) for _ in range(8))
        assert tok.encode(text) == oracle.encode(text).ids


@pytest.mark.usefixtures("shared")
def test_the_least_recent_turns_leave_at_the_bound():
    tok, (favourite, *messages) = fresh(), corpus_sample("english", 300, 4_000)
    turns = tok._encoder.turns
    for message in messages:
        tok.encode(chat(favourite, message))
        assert turns.size <= 2**20
    assert turns.size > 0.9 * 2**20
    assert turns.hits == len(messages) - 1


@pytest.mark.parametrize("setting", ["off", "0"])
def test_it_can_be_turned_off(setting, monkeypatch):
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", setting)
    tok, text = fresh(), chat("word " * 100)
    assert tok._encoder.turns is None
    assert salted(tok, text) == reference("qwen2").encode(text).ids


def test_a_wrong_setting_is_named(monkeypatch):
    tables = load("gpt2")._tables
    monkeypatch.setenv("STREAMTOK_TURN_CACHE", "8MB")
    with pytest.raises(ValueError, match="STREAMTOK_TURN_CACHE must be a whole number of MiB or 'off', not '8MB'"):
        Tokenizer(tables)
