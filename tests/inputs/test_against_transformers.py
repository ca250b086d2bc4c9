"""Random calls, with every field and option, give what `transformers` gives."""

import copy
import random

import pytest

from tests.support import corpus_sample, fast_reference, generated_texts, load

MODELS = [
    "gpt2",
    "roberta",
    "qwen2",
    "llama3",
    "mistral",
    "bert-uncased",
    "bert-cased",
    "bert-multilingual",
    "xlm-roberta",
]
FLAGS = [
    "add_special_tokens",
    "split_special_tokens",
    "return_attention_mask",
    "return_token_type_ids",
    "return_special_tokens_mask",
    "return_offsets_mapping",
    "return_overflowing_tokens",
    "return_length",
]
CALLS = 150

pytestmark = pytest.mark.filterwarnings("ignore:`max_length` is ignored")


def both(name):
    ours, theirs = copy.copy(load(name)), fast_reference.__wrapped__(name)  # The tests assign to both.
    if ours.pad_token is None:
        ours.pad_token = ours.eos_token
    theirs.pad_token = ours.pad_token
    return ours, theirs


def random_options(rng):
    options = {flag: rng.random() < 0.5 for flag in FLAGS}
    options["max_length"] = rng.choice([8, 11, 12, 13, 16, 24, 33, 64])
    options["truncation"] = rng.choice([None, False, True, True, "longest_first", "only_first", "only_second"])
    options["padding"] = rng.choice([False, False, True, "longest", "max_length", "do_not_pad"])
    options["padding_side"] = rng.choice([None, "left", "right"])
    options["pad_to_multiple_of"] = rng.choice([None, None, None, 4])
    options["stride"] = rng.choice([0, 0, 1, 3])
    if options["padding"] == "do_not_pad" and options["truncation"] is None:
        options["truncation"] = False
    return options


def random_arguments(rng, texts, *, words):
    def text():
        return rng.choice(texts).split(" ") if words else rng.choice(texts)

    count = rng.randint(1, 4)
    return rng.choice(
        [
            (text(),),
            (text(), text()),
            ([text() for _ in range(count)],),
            ([text() for _ in range(count)], [text() for _ in range(count)]),
            ([(text(), text()) for _ in range(count)],),
        ]
    )


def agree(ours, theirs, arguments, options):
    """Whether there was a result to compare: what we refuse, the oracle must refuse too."""
    if not options.get("return_overflowing_tokens"):
        options["stride"] = 0  # Without windows we ignore a stride that would make the oracle panic.
    try:
        got = ours(*arguments, **options)
    except ValueError:
        with pytest.raises(BaseException, match=r"stride|Truncation|multiple of"):
            theirs(*arguments, **options)
        return False
    expected = theirs(*arguments, **options)
    rows = range(len(expected.encodings))
    if "overflow_to_sample_mapping" in got and 1 not in ours.create_token_type_ids_from_sequences([0], [0]):
        # The oracle forgets the template in later windows, and gives a type id that these models do not have.
        got.pop("token_type_ids", None)
        expected.pop("token_type_ids", None)
    assert dict(got) == dict(expected), (arguments, options)
    assert list(got) == list(expected)
    assert [got.tokens(i) for i in rows] == [expected.tokens(i) for i in rows], (arguments, options)
    assert [got.word_ids(i) for i in rows] == [expected.word_ids(i) for i in rows], (arguments, options)
    for row in {rows[0], rows[-1]}:
        tokens = range(len(expected.tokens(row)) + 2)
        spans = [got.token_to_chars(row, token) for token in tokens]
        assert spans == [expected.token_to_chars(row, token) for token in tokens], (arguments, options)
        places = [(row, char, text) for text in (0, 1) for char in range(0, 80, 3)]
        found = [got.char_to_token(*place) for place in places]
        assert found == [expected.char_to_token(*place) for place in places], (arguments, options)
    return True


@pytest.mark.parametrize("name", MODELS)
def test_random_calls(name):
    ours, theirs = both(name)
    rng = random.Random(name)
    texts = [text[:60] for text in generated_texts(200, seed=4)]
    texts += corpus_sample("english", 40, 70) + corpus_sample("multilingual", 40, 40) + corpus_sample("cjk", 20, 15)
    compared = 0
    for _ in range(CALLS):
        ours.truncation_side = theirs.truncation_side = rng.choice(["left", "right"])
        ours.padding_side = theirs.padding_side = rng.choice(["left", "right"])
        options = random_options(rng) | {"is_split_into_words": rng.random() < 0.15}
        compared += agree(ours, theirs, random_arguments(rng, texts, words=options["is_split_into_words"]), options)
    assert compared > CALLS // 2


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["roberta", "qwen2", "mistral", "bert-uncased", "xlm-roberta"])
def test_long_texts_that_are_encoded_only_in_part(name, side):
    ours, theirs = both(name)
    ours.truncation_side = theirs.truncation_side = side
    first, second, third = corpus_sample("multilingual", 3, 6_000)
    for max_length in (200, 201, 701):  # The oracle builds every pair of windows, so short ones take it minutes.
        for arguments in [(first,), (first, second[:4_000]), (second[:4_000], third), ("Why?", third)]:
            options = {"max_length": max_length, "return_offsets_mapping": True, "return_token_type_ids": True}
            assert agree(ours, theirs, arguments, options)


@pytest.mark.parametrize("name", ["roberta", "bert-uncased"])
def test_sequence_ids_of_question_answering_windows(name):
    ours, theirs = both(name)
    ours.truncation_side = theirs.truncation_side = ours.padding_side = theirs.padding_side = "right"
    arguments = (["Who?", "Where is it?"], corpus_sample("english", 2, 300))
    options = {"truncation": "only_second", "max_length": 32, "stride": 8, "padding": "max_length"}
    options |= {"return_overflowing_tokens": True, "return_token_type_ids": True}
    got, expected = ours(*arguments, **options), theirs(*arguments, **options)
    assert dict(got) == dict(expected)
    rows = range(len(got.input_ids))
    assert len(rows) > 2
    assert [got.sequence_ids(i) for i in rows] == [expected.sequence_ids(i) for i in rows]
