"""Fuzz the kernels: python -m fuzz.kernels -max_total_time=60

An input picks a random pipeline and a text, whose ids, offsets and words must be those of `tokenizers`, alone, in
batches on threads, as repeated turns and under a veto. It then overwrites some of the tables behind the checksum's
back, and the kernels may raise anything but must not crash or hang.
"""

import contextlib
import os
import random
import sys
from array import array
from functools import cache, partial
from itertools import chain

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from streamtok.encode import Veto
    from streamtok.encode.encoder import DEFAULT
    from tests.encode.pipelines import ADDED, exercise_damaged, random_pipeline

PIPELINES = 200


@cache
def pipeline(seed):
    return random_pipeline(random.Random(seed))


def check_veto(tok, text, rng):
    """The single pass gives what the trace does, even if the runs end too soon. Runs out of order must not crash it."""
    runs = [(rng.randrange(len(text) + 9), 0, rng.randrange(2)) for _ in range(rng.randrange(9))]
    tok._encoder.place(Veto(range(1 << 21), text, array("I", chain(*runs))), DEFAULT, False, "a")
    veto = partial(Veto, range(1 << 21), text, array("I", chain(*sorted(runs))))
    placed = tok._encoder.place(veto(), DEFAULT, False, "a")
    assert placed == tok._encoder.trace(text, veto=veto())[:2]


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
        assert tok._encoder.preparers[DEFAULT].encode_to_list(turns, salt="a") == oracle.encode(turns).ids
    if damage % 8 == 3:
        check_veto(tok, text, random.Random(damage))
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
