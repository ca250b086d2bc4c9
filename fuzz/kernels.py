"""Fuzz the kernels: python -m fuzz.kernels -max_total_time=60

An input picks a random pipeline and a text, whose ids must be those of `tokenizers`. It then overwrites some of the
tables behind the checksum's back, and the kernels may raise anything but must not crash or hang.
"""

import contextlib
import os
import random
import sys
from functools import cache

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from tests.encode.pipelines import exercise_damaged, random_pipeline

PIPELINES = 200


@cache
def pipeline(seed):
    return random_pipeline(random.Random(seed))


def check(data):
    provider = atheris.FuzzedDataProvider(data)
    tok, oracle = pipeline(provider.ConsumeIntInRange(0, PIPELINES - 1))
    damage = provider.ConsumeUInt(4)
    text = provider.ConsumeBytes(len(data)).decode(errors="ignore")
    assert tok.encode(text) == oracle.encode(text).ids
    if damage % 8 == 0:
        with contextlib.suppress(Exception):
            exercise_damaged(tok, random.Random(damage), text)


if __name__ == "__main__":
    os.environ["STREAMTOK_CACHE"] = "off"
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
