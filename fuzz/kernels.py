"""Fuzz the kernels: python -m fuzz.kernels -max_total_time=60

An input picks a random pipeline and a text, whose ids, offsets and words must be those of `tokenizers`, alone, in
batches on threads, and as repeated turns. It then overwrites some of the tables behind the checksum's back, and the
kernels may raise anything but must not crash or hang.
"""

import contextlib
import os
import random
import sys
from functools import cache

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from tests.encode.pipelines import ADDED, exercise_damaged, random_pipeline

PIPELINES = 200


@cache
def pipeline(seed):
    return random_pipeline(random.Random(seed))


def check(data):
    provider = atheris.FuzzedDataProvider(data)
    tok, oracle = pipeline(provider.ConsumeIntInRange(0, PIPELINES - 1))
    damage = provider.ConsumeUInt(4)
    text = provider.ConsumeBytes(len(data)).decode(errors="ignore")
    expected = oracle.encode(text)
    assert tok.encode(text) == expected.ids
    batch = tok(text, return_offsets_mapping=True)
    assert (batch.offset_mapping, batch.word_ids(), batch.tokens()) == (
        expected.offsets,
        expected.word_ids,
        expected.tokens,
    )
    if damage % 8 == 1:
        turns = ADDED[damage % len(ADDED)].join([text * 8] * 3)
        assert tok.encode(turns) == oracle.encode(turns).ids
    if damage % 8 == 2:
        copies, limit = 1 + 70_000 // (len(text) + 100), 1 + damage % 97
        rows = tok.encode_batch([text, " " * 100] * copies, max_length=limit)
        assert rows[::2] == [expected.ids[:limit]] * copies
    if damage % 8 == 0:
        with contextlib.suppress(Exception):
            exercise_damaged(tok, random.Random(damage), text)


if __name__ == "__main__":
    os.environ["STREAMTOK_CACHE"] = "off"
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
