import random

import pytest
import regex

from streamtok import known_patterns
from streamtok.encode.splitters.catalogue import steps_of
from streamtok.encode.splitters.steps import Scan
from streamtok.spec import Regex, Split
from tests.support import corpus_sample, generated_texts

PATTERNS = [name for name in vars(known_patterns) if name.isupper() and not name.startswith("_")]
ASCII = [*"aaAAstdmlLrve''    \n\n\r\t\x0b\x1c\x00\x7f11./-", "'ll", "'RE", "1234", "word", "    "]
OTHERS = [*"éÉǅʰ中ひ・ſ\u0301²٣\xa0\u2028\x85«€😊\u200b"]


def texts():
    rng = random.Random(0)
    yield from generated_texts(500)
    yield from (text for kind in ("english", "code", "cjk") for text in corpus_sample(kind, 3, 5000))
    for _ in range(4000):  # Mostly ASCII and longer than a window, to reach every edge of the masks.
        parts = rng.sample(ASCII, rng.randint(2, 12)) * 8 + rng.sample(OTHERS, rng.choice((0, 0, 1, 8)))
        yield "".join(rng.choices(parts, k=rng.choice((3, 20, 60, 130))))


@pytest.mark.parametrize("name", PATTERNS)
def test_scanners_equal_their_patterns(name):
    source = getattr(known_patterns, name)
    (step,) = steps_of(Split(Regex(source)))
    assert isinstance(step, Scan)
    pattern = regex.compile("(" + source.replace(r"\z", r"\Z") + ")")
    for text in texts():
        assert step.scanner.split(text) == [piece for piece in pattern.split(text) if piece], text
