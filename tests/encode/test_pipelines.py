import random

import pytest

from streamtok.encode.budgets import spans
from streamtok.encode.encoder import Mode
from tests.encode.pipelines import random_pipeline, random_text


@pytest.mark.parametrize("seed", range(300))
def test_random_pipelines_equal_tokenizers(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    for size in (0, 1, 1, 2, 3, 5, 8, 8, 13, 30, 30, 200):
        text = random_text(rng, size)
        mode = Mode(split_special_tokens=rng.random() < 0.2)
        oracle.encode_special_tokens = mode.split_special_tokens
        expected = oracle.encode(text)
        assert tok._encoder.encode_to_list(text, mode) == expected.ids, text
        trace = tok._encoder.trace(text, mode)
        assert (list(trace.ids), trace.offsets) == (expected.ids, expected.offsets), text
        assert (list(trace.words), tok._encoder.tokens(trace)) == (expected.word_ids, expected.tokens), text


@pytest.mark.parametrize("seed", range(300))
def test_every_safe_cut_keeps_the_ids(seed):
    rng = random.Random(seed)
    encoder = random_pipeline(rng)[0]._encoder
    text = random_text(rng, 400)
    mode = Mode(*(rng.random() < chance for chance in (0.2, 0.9, 0.9)))
    parts = [(text[start:stop], start > 0) for start, stop in spans(encoder, text, 1, mode)]
    whole = list(encoder.encode(text, mode))
    assert [token for part, goes_on in parts for token in encoder.encode(part, mode, continues=goes_on)] == whole
    assert [token for part, goes_on in parts for token in encoder.trace(part, mode, continues=goes_on).ids] == whole
