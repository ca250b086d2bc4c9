"""A batch gives the ids of its texts alone, on any number of threads."""

import os
import random
import signal
import subprocess
import sys
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest

from streamtok import Tokenizer
from streamtok.encode import batches
from tests.encode.pipelines import random_pipeline, random_text
from tests.support import corpus_sample, generated_texts, load, reference

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists threads and has affinities")


@pytest.fixture
def many_cpus(monkeypatch):
    """Eight threads for even a small batch, whatever the machine has."""
    monkeypatch.setattr(batches, "_recent_cpus", lambda *_: 8)
    monkeypatch.setattr(batches, "_THREAD_SHARE", 64)


def rows_of(ids, bounds):
    assert (ids.typecode, bounds.typecode, bounds[0], bounds[-1]) == ("I", "Q", 0, len(ids))
    return [ids[start:stop].tolist() for start, stop in pairwise(bounds)]


def mixed_texts():
    texts = generated_texts(300, seed=9) + corpus_sample("english", 30, 3_000) + corpus_sample("cjk", 20, 1_000)
    texts += [*corpus_sample("multilingual", 30, 2_000), *corpus_sample("code", 1, 140_000), "", ""]
    random.Random(0).shuffle(texts)
    return texts


def running_threads():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.mark.usefixtures("many_cpus")
@pytest.mark.parametrize("name", ["qwen2", "llama3", "mistral", "bert-uncased"])
def test_batches_equal_the_oracle(name):
    tok, texts = load(name), mixed_texts()
    expected = [row.ids for row in reference(name).encode_batch_fast(texts)]
    for threads in (1, 3, None):
        assert tok.encode_batch(texts, threads=threads) == expected
        assert rows_of(*tok.encode_batch_to_array(texts, threads=threads)) == expected


@pytest.mark.usefixtures("many_cpus")
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("max_length", [5, 600, 20_000])
def test_threads_truncate_each_text_as_if_it_were_alone(max_length, side):
    tok, texts = load("qwen2"), mixed_texts()
    rows = tok.encode_batch(texts, threads=1)
    expected = [row[:max_length] if side == "right" else row[-max_length:] for row in rows]
    assert tok.encode_batch(texts, max_length=max_length, truncation_side=side) == expected


@pytest.mark.usefixtures("many_cpus")
@pytest.mark.parametrize("seed", range(40))
def test_random_pipelines_on_threads(seed):
    rng = random.Random(seed)
    tok, oracle = random_pipeline(rng)
    texts = [random_text(rng, rng.choice((0, 1, 5, 40, 600))) for _ in range(60)]
    assert tok.encode_batch(texts) == [row.ids for row in oracle.encode_batch_fast(texts)]


@pytest.mark.usefixtures("many_cpus")
def test_python_threads_share_one_new_tokenizer():
    tok, texts = Tokenizer(load("bert-uncased")._tables), corpus_sample("multilingual", 20, 20_000)
    chat = "[SEP]".join(texts[:3])

    def work(_):
        offsets = tok(texts[0], return_offsets_mapping=True).offset_mapping
        return tok.encode_batch(texts), tok.encode(chat), offsets

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(work, range(8)))
    oracle = reference("bert-uncased")
    rows = [oracle.encode(text) for text in texts]
    assert results == [([row.ids for row in rows], oracle.encode(chat).ids, rows[0].offsets)] * 8


def test_arrays_hold_pairs_and_padding():
    ids, bounds = load("bert-uncased").encode_batch_to_array(["hi", "hello world"], ["hi", ""], padding=True)
    assert rows_of(ids, bounds) == [[101, 7632, 102, 7632, 102], [101, 7592, 2088, 102, 102]]
    assert load("gpt2").encode_batch_to_array([]) == (array("I"), array("Q", [0]))
    assert load("gpt2").encode_batch_to_array(iter(["", ""])) == (array("I"), array("Q", [0, 0, 0]))


def test_surrogates_and_subclasses_of_str_are_encoded_as_alone():
    class Name(str):
        pass

    tok, texts = load("qwen2"), ["a\ud83d", "\ud83d\ude0a b", Name("hello")]
    assert tok.encode_batch(texts) == [tok.encode(text) for text in ("a\ufffd", "😊 b", "hello")]


@pytest.mark.parametrize("method", ["encode_batch", "encode_batch_to_array", "__call__"])
def test_bad_input_is_named(method):
    call = getattr(load("gpt2"), method)
    with pytest.raises(TypeError, match="text must be a str, not bytes; decode it first"):
        call([*["word " * 1_000] * 300, b"bytes"])
    with pytest.raises(ValueError, match="threads must be at least 1, not 0"):
        call(["a"], threads=0)
    with pytest.raises(TypeError, match="threads must be an integer, not float"):
        call(["a"], threads=2.0)


def test_the_count_of_threads_follows_the_size_the_option_and_the_quota(monkeypatch):
    monkeypatch.setattr(batches, "_recent_cpus", lambda *_: 6)
    asked = [(1_000, None), (100_000, None), (10**7, None), (10**7, 2), (10**7, 100)]
    assert [batches.thread_count(*both) for both in asked] == [1, 3, 6, 2, 6]


@on_linux
def test_a_new_affinity_counts_at_once():
    allowed = os.sched_getaffinity(0)
    batches.thread_count(10**7, None)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert batches.thread_count(10**7, None) == 1
    finally:
        os.sched_setaffinity(0, allowed)


@on_linux
@pytest.mark.usefixtures("many_cpus")
def test_a_signal_ends_a_batch_and_its_threads():
    tok, text = load("gpt2"), corpus_sample("english", 1, 100_000)[0]
    before, during = running_threads(), []

    def interrupt(*_):
        during.append(running_threads())
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        started = time.process_time()
        with pytest.raises(KeyboardInterrupt):
            tok.encode_batch_to_array([text] * 10_000, threads=4)  # Ten seconds or more, if it is not ended.
        assert time.process_time() - started < 3
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    deadline = time.monotonic() + 10
    while running_threads() > before and time.monotonic() < deadline:  # The system lists a joined thread a bit longer.
        time.sleep(0.01)
    assert during[0] - running_threads() >= 3
    assert tok.encode_batch([text, "Hi"]) == [reference("gpt2").encode(text).ids, [17250]]


FORKING = """
import os, sys, threading
from streamtok import Tokenizer
tok, texts = Tokenizer.from_pretrained(sys.argv[1]), [f"text number {i} " * 300 for i in range(100)]
expected, done = tok.encode_batch(texts, threads=1), threading.Event()
def keep_encoding():
    while not done.is_set():
        tok.encode_batch(texts)
threading.Thread(target=keep_encoding).start()
statuses = []
for _ in range(5):
    if not (child := os.fork()):
        os._exit(tok.encode_batch(texts) != expected)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
sys.exit(any(statuses))
"""


def test_a_child_that_is_forked_in_mid_batch_can_encode():
    folder = Path(batches.__file__).parents[1] / "data" / "builtin"
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING, folder], check=True, timeout=120)
