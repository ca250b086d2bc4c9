import random
from collections import Counter

import pytest

from streamtok import Tokenizer
from streamtok.tables import Tables
from tests.encode.pipelines import exercise_damaged, random_pipeline, random_text


def test_any_changed_or_missing_byte_is_noticed():
    image = bytes(Tokenizer.builtin()._tables.image)
    rng = random.Random(0)
    for at in [*range(24), *rng.sample(range(len(image)), 50)]:
        for damaged in (image[:at], image[:at] + bytes([image[at] ^ 1]) + image[at + 1 :]):
            with pytest.raises(ValueError, match="tables"):
                Tables(damaged)


def test_damage_under_a_right_checksum_does_not_crash():
    outcomes = Counter()
    for seed in range(40):
        rng = random.Random(seed)
        tok, _ = random_pipeline(rng)
        for _ in range(15):
            try:
                exercise_damaged(tok, rng, random_text(rng, 60))
                outcomes["ran"] += 1
            except ValueError:
                outcomes["refused"] += 1
    assert min(outcomes["ran"], outcomes["refused"]) > 50
