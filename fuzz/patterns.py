"""Fuzz the scanners: python -m fuzz.patterns -max_total_time=60

An input picks a chain of splitters, real or random, and a text. The pieces must be those of `tokenizers`, and a verdict
on a cut must hold. The scanner's tables are then damaged, and must be refused or do no harm.
"""

import contextlib
import random
import sys
from functools import cache

import atheris

with atheris.instrument_imports(include=["streamtok"]):
    from streamtok.encode.splitters._scanner import Scanner
    from streamtok.encode.splitters.catalogue import compile_splitters
    from streamtok.encode.splitters.dividers import MASKS, masks_of
    from streamtok.tables.packing import unpack

from tokenizers import pre_tokenizers

from tests.patterns.samples import CHAINS, assert_verdict_holds, chain, damaged, oracle_of, random_split

REAL = [*(chain(*parts) for parts in MASKS), *(CHAINS[name] for name in ("viking", "chameleon", "tiny aya", "raon"))]
CHOICES = 256
SHORT = 14  # On longer text, the oracle may backtrack without end under a random pattern.


@cache
def subject(number):
    """The tables, the scanner and the oracle of one chain."""
    rng = random.Random(number)
    while True:
        dividers = REAL[number] if number < len(REAL) else tuple(random_split(rng) for _ in range(rng.randint(1, 3)))
        ((tables, *others),) = unpack(compile_splitters(dividers))
        if tables and not others:
            oracle = pre_tokenizers.Sequence(list(map(oracle_of, dividers)))
            return tables, Scanner.of_automaton(tables, **masks_of(dividers)), oracle


def check(data):
    provider = atheris.FuzzedDataProvider(data)
    number = provider.ConsumeIntInRange(0, CHOICES - 1)
    tables, scanner, oracle = subject(number)
    rng = random.Random(provider.ConsumeUInt(4))
    text = provider.ConsumeBytes(len(data)).decode(errors="ignore")
    cut = rng.randint(0, len(text))
    text = text[:cut] + text[cut : cut + 2] * rng.choice((1, 1, 1, 400)) + text[cut + 2 :]
    if number < len(REAL) or len(text) <= SHORT:
        assert scanner.split(text) == [piece for piece, _ in oracle.pre_tokenize_str(text) if piece]
    assert_verdict_holds(scanner, text[:cut], text[cut:], rng)
    with contextlib.suppress(ValueError):
        harmed = Scanner.of_automaton(damaged(tables, rng), rng.choice((None, "o200k", "words")))
        harmed.split(text)
        harmed.verdict(text[:cut], text[cut:])


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
