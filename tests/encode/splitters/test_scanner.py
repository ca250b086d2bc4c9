import os
import random
import subprocess
import sys
import zlib
from functools import cache

import pytest
from tokenizers import pre_tokenizers

from scripts.make_automata import stored_automata
from streamtok import spec
from streamtok.encode.splitters._scanner import Scanner
from streamtok.encode.splitters.catalogue import STORED_FILE, compile_splitters, steps_of
from streamtok.encode.splitters.dividers import MASKS, masks_of
from streamtok.encode.splitters.splitter import Place, Splitter
from streamtok.encode.splitters.steps import Scan, Search
from streamtok.patterns import known
from streamtok.patterns.behaviors import piece_spans
from streamtok.patterns.search import compile_pattern, find_spans
from streamtok.tables.packing import unpack
from tests.patterns.samples import CHAINS, LETTERS, assert_verdict_holds, chain, damaged, oracle_of, random_split
from tests.support import corpus_sample, generated_texts

MASKED = [chain(*parts) for parts in MASKS]
ASCII = [*"aaAAstdmlLrve''    \n\n\r\t\x0b\x1c\x00\x7f11./-", "'ll", "'RE", "1234", "word", "    "]
OTHERS = [*"éÉǅʰ中ひ・ſ\u0301²٣\xa0\u2028\x85«€😊\u200b"]
CJK_EDGES = [*"\u303f\u3040\u3041\u3097\u3099\u309b\u30a0\u30fb\u30ff\u3105\u4dff\u4e00\u9fa5\u9fa6。〇"]


@cache
def texts():
    rng = random.Random(0)
    samples = generated_texts(500) + [
        text for kind in ("english", "code", "cjk") for text in corpus_sample(kind, 2, 4000)
    ]
    for _ in range(1500):  # Mostly ASCII and longer than a window, to reach every edge of the masks.
        parts = rng.sample(ASCII, rng.randint(2, 12)) * 8 + rng.sample(OTHERS, rng.choice((0, 0, 1, 8)))
        samples.append("".join(rng.choices(parts, k=rng.choice((3, 20, 60, 130)))))
    for _ in range(500):
        samples.append("".join(rng.choices(rng.sample(CJK_EDGES, 4) + rng.sample(ASCII + OTHERS, 4), k=12)))
    for _ in range(8):  # Runs that are longer than a block.
        samples.append("".join(part * rng.choice((1, 70, 700)) for part in rng.choices(ASCII + OTHERS, k=6)))
    return samples


def spans_by_regex(splits, text):
    spans = [(0, len(text))]
    for split in splits:
        pattern = compiled(split.pattern)
        spans = [
            (base + start, base + stop)
            for base, end in spans
            for start, stop in piece_spans(
                find_spans(pattern, text[base:end]), end - base, split.behavior, split.invert
            )
        ]
    return spans


compiled = cache(compile_pattern)


def scanner_of(*parts):
    (step,) = steps_of(chain(*parts))
    return step.scanner


@pytest.mark.parametrize("splitters", [*MASKED, *CHAINS.values()], ids=[*map(str, range(len(MASKED))), *CHAINS])
def test_real_splitters_are_compiled_and_equal_tokenizers(splitters):
    steps, oracle = steps_of(splitters), pre_tokenizers.Sequence(list(map(oracle_of, splitters)))
    assert sum(isinstance(step, Scan) for step in steps) == 1 + any(isinstance(s, spec.ByteLevel) for s in splitters)
    assert not any(isinstance(step, Search) for step in steps)
    splitter = Splitter(steps, on_bytes=False, units=None)
    for text in filter(None, texts()[::3]):
        pieces = steps[-1].apply(splitter.apply(text, Place.FIRST))
        assert pieces == [piece for piece, _ in oracle.pre_tokenize_str(text)], ascii(text)


@pytest.mark.parametrize("dividers", MASKED, ids=range(len(MASKED)))
def test_masks_equal_the_automaton(dividers):
    ((tables,),) = unpack(compile_splitters(dividers))
    assert masks_of(dividers)
    plain, masked = Scanner.of_automaton(tables), Scanner.of_automaton(tables, **masks_of(dividers))
    for text in texts():
        assert masked.spans(text) == plain.spans(text), ascii(text)


def test_the_stored_automata_are_up_to_date():
    stored = {name: zlib.decompress(data) for name, data in unpack(STORED_FILE.read_bytes()).items()}
    assert stored == stored_automata(), "run scripts/make_automata.py"


@pytest.mark.parametrize("vectors", ["portable", "sse2", "avx2"])
def test_each_kind_of_vector_gives_the_same_pieces(vectors):
    script = """
import sys
from streamtok.encode.splitters import _scanner, catalogue
from streamtok.patterns.known import O200K
from streamtok.spec import Regex, Split
print(_scanner.VECTORS, catalogue.steps_of((Split(Regex(O200K)),))[0].scanner.spans(sys.stdin.buffer.read().decode()))
"""
    text = "".join([*texts()[:900], *map(chr, range(256))])
    environment = {**os.environ, "STREAMTOK_VECTORS": vectors}
    done = subprocess.run([sys.executable, "-c", script], input=text.encode(), env=environment, capture_output=True)
    chosen, _, spans = done.stdout.decode().strip().partition(" ")
    assert spans == str(spans_by_regex(chain(known.O200K), text)), done.stderr
    assert chosen == vectors or vectors != "portable"  # The processor may lack the others.


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_equal_regex(seed):
    rng, automata = random.Random(seed), 0
    for _ in range(25):
        splits = tuple(random_split(rng) for _ in range(rng.choice((1, 1, 2, 3))))
        steps = steps_of(splits)
        if len(steps) == 1 and isinstance(steps[0], Scan):
            automata += 1
            for size in (*range(12), 30, 30, 900):
                text = "".join(rng.choices(rng.sample(LETTERS, rng.randint(2, 8)), k=size))
                assert steps[0].scanner.spans(text) == spans_by_regex(splits, text), ascii((splits, text))
    assert automata > 20


@pytest.mark.parametrize("seed", range(6))
def test_a_verdict_holds_whatever_lies_beyond_the_view(seed):
    rng, verdicts = random.Random(seed), []
    for _ in range(25):
        splits = tuple(random_split(rng) for _ in range(rng.choice((1, 1, 2))))
        if isinstance(step := steps_of(splits)[0], Scan):
            verdicts += [checked_verdict(step.scanner, rng, LETTERS) for _ in range(150)]
    assert min(map(verdicts.count, (True, False, None))) > 100


@pytest.mark.parametrize("dividers", [*MASKED, CHAINS["tiny aya"], CHAINS["chameleon"], CHAINS["raon"]])
def test_verdicts_of_real_patterns(dividers):
    rng, scanner = random.Random(0), scanner_of(*dividers)
    verdicts = [checked_verdict(scanner, rng, ASCII + OTHERS) for _ in range(1500)]
    assert verdicts.count(True) > 200


def checked_verdict(scanner, rng, parts):
    parts = rng.sample(parts, rng.randint(2, 6))
    left, right = ("".join(rng.choices(parts, k=rng.randint(1, 9))) for _ in range(2))
    return assert_verdict_holds(scanner, left, right, rng)


@pytest.mark.parametrize("letter", ["1", "٣"])
def test_a_choice_may_depend_on_text_far_ahead(letter):
    """`regex` would take minutes over each of these, since it reads to the end of the run for every piece."""
    size = 300_001
    thousands = [(0, 1), *((start, start + 3) for start in range(1, size, 3))]
    assert scanner_of(r"\d{1,3}(?=(?:\d{3})*\b)").spans(letter * size) == thousands
    scanner = scanner_of(r"\d+b|\d")
    assert scanner.spans(letter * size + "b") == [(0, size + 1)]
    assert scanner.spans(letter * size + "c") == [(start, start + 1) for start in range(size + 1)]


@pytest.mark.parametrize("source", ["(?<=ab)a", "[ab]{14}a", "a{20000}|b", "|".join(map(chr, range(0x4E00, 0x4F40)))])
def test_a_pattern_without_an_automaton_is_searched_for(source):
    splits = chain(r"\s+", source)
    first, second = steps_of(splits)
    assert (type(first), type(second)) == (Scan, Search)
    text = "abaab" * 9 + " b丁七x"
    assert second.apply(first.apply([text])) == [text[a:b] for a, b in spans_by_regex(splits, text)]


def test_damaged_tables_are_refused_or_harmless():
    rng, refused = random.Random(0), 0
    ((tables,),) = unpack(compile_splitters(chain(known.O200K)))
    for _ in range(300):
        try:
            scanner = Scanner.of_automaton(damaged(tables, rng), rng.choice((None, "o200k")))
        except ValueError:
            refused += 1
            continue
        text = rng.choice(texts())
        edges = [edge for span in scanner.spans(text) for edge in span]
        assert edges == sorted(edges)
        assert max(edges, default=0) <= len(text)
    assert 50 < refused < 250
