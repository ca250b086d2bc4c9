import random

import pytest
import regex

from streamtok.encode.splitters.catalogue import steps_of
from streamtok.encode.splitters.steps import Scan
from streamtok.patterns import known
from streamtok.spec import Regex, Split
from tests.support import corpus_sample, generated_texts

DEEPSEEK = ("DEEPSEEK_NUMBERS", "DEEPSEEK_CJK", "DEEPSEEK")
NAMES = [name for name in vars(known) if name.isupper() and not name.startswith("_")]
CHAINS = [DEEPSEEK, *((name,) for name in NAMES if name not in DEEPSEEK[1:])]
ASCII = [*"aaAAstdmlLrve''    \n\n\r\t\x0b\x1c\x00\x7f11./-", "'ll", "'RE", "1234", "word", "    "]
OTHERS = [*"éÉǅʰ中ひ・ſ\u0301²٣\xa0\u2028\x85«€😊\u200b"]
CJK_EDGES = [*"\u303f\u3040\u3041\u3097\u3099\u309b\u30a0\u30fb\u30ff\u3105\u4dff\u4e00\u9fa5\u9fa6。〇"]


def texts():
    rng = random.Random(0)
    yield from generated_texts(500)
    yield from (text for kind in ("english", "code", "cjk") for text in corpus_sample(kind, 3, 5000))
    for _ in range(4000):  # Mostly ASCII and longer than a window, to reach every edge of the masks.
        parts = rng.sample(ASCII, rng.randint(2, 12)) * 8 + rng.sample(OTHERS, rng.choice((0, 0, 1, 8)))
        yield "".join(rng.choices(parts, k=rng.choice((3, 20, 60, 130))))
    for _ in range(2000):
        yield "".join(rng.choices(rng.sample(CJK_EDGES, 4) + rng.sample(ASCII + OTHERS, 4), k=12))


@pytest.mark.parametrize("names", CHAINS, ids="+".join)
def test_scanners_equal_their_patterns(names):
    sources = [getattr(known, name) for name in names]
    (step,) = steps_of([Split(Regex(source)) for source in sources])
    assert isinstance(step, Scan)
    patterns = [regex.compile("(" + source.replace(r"\z", r"\Z") + ")") for source in sources]
    for text in texts():
        pieces = [text]
        for pattern in patterns:
            pieces = [part for piece in pieces for part in pattern.split(piece) if part]
        assert step.scanner.split(text) == pieces, text
