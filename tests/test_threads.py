"""Threads may share a tokenizer, and cannot crash a stream. These tests bite hardest on a Python without the GIL."""

import copy
import itertools
import random
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from streamtok import DecodeError, Tokenizer, push_all
from tests.chat.speakers import CALLS, TOOLS, encode, message_of, model, prompt_of, written
from tests.support import generated_texts, model_path, reference

THREADS = 8
CHANNELS = {"reasoning": ("<think>", "</think>")}

IMPORT_EVERY_KERNEL = """
import importlib, pathlib, sys, streamtok
root = pathlib.Path(streamtok.__file__).parent
for kernel in root.rglob("*.so"):
    importlib.import_module(".".join(kernel.relative_to(root.parent).parts).partition(".cpython")[0].removesuffix(".so"))
tok = streamtok.Tokenizer.builtin()
tok.apply_chat_template([{"role": "user", "content": "Hi"}])
print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def together(work):
    """The results of `work(index)` on threads that start at the same moment."""
    barrier = threading.Barrier(THREADS)

    def run(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(run, range(THREADS)))


def test_no_kernel_turns_the_gil_on():
    done = subprocess.run([sys.executable, "-c", IMPORT_EVERY_KERNEL], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (str(not sysconfig.get_config_var("Py_GIL_DISABLED")), "")


@pytest.mark.parametrize("name", ["gpt2", "bert-uncased", "t5"])
def test_a_new_tokenizer_equals_the_oracle_on_every_thread(name):
    """All its caches and lazy tables are filled while the threads race."""
    tok, texts = Tokenizer.from_pretrained(model_path(name)), generated_texts(60)
    texts.append(" ".join(texts) * 5)
    expected = reference(name).encode_batch(texts)
    ids, offsets = [row.ids for row in expected], [row.offsets for row in expected]

    def work(_):
        assert [tok.encode(text) for text in texts] == ids
        batch = tok(texts, return_offsets_mapping=True)
        assert (batch["input_ids"], batch["offset_mapping"]) == (ids, offsets)
        return ["".join([*map(stream.push, row), stream.finish()]) for row in ids for stream in [tok.stream()]]

    assert together(work) == [[tok.decode(row) for row in ids]] * THREADS


def test_chats_and_options_give_what_they_give_alone():
    turns = [{"role": "user", "content": text + " again" * 40} for text in generated_texts(30)]

    def work(tok):
        chats = [tok.apply_chat_template(turns[:count]) for count in range(1, len(turns))]
        return chats, [tok.encode(turns[0]["content"], truncation=True, max_length=size) for size in range(1, 100)]

    shared = Tokenizer.builtin()
    assert together(lambda _: work(shared)) == [work(Tokenizer.builtin())] * THREADS


def test_a_list_may_change_while_it_is_decoded():
    tok = Tokenizer.builtin()
    (letter,) = tok.encode("a", add_special_tokens=False)
    ids = []

    def work(index):
        rng = random.Random(index)
        for _ in range(200):
            if index % 2:
                for _ in range(10):
                    ids[:] = [letter] * rng.choice((0, 1, 1, 60))
            else:
                assert set(tok.decode(ids)) <= {"a"}
                assert all(set(delta.text) <= {"a"} for delta in tok.delta_stream().push_many(ids))

    together(work)


@pytest.mark.parametrize("errors", ["replace", "strict"])
def test_a_stream_that_threads_share_loses_no_id(errors):
    tok = Tokenizer.builtin()
    letters = [token_id for letter in "ab" for token_id in tok.encode(letter, add_special_tokens=False)]
    stream = tok.stream(stop=["ab" * 40 + "!"], errors=errors)  # So much is held back that the tape grows and moves.

    def work(_):
        pieces = []
        for _ in range(1000):
            pieces += stream.push(letters[0]), stream.push_many(letters), *push_all([stream], letters[1:])
            copy.copy(stream).finish()
        return "".join(pieces)

    text = "".join([*together(work), stream.finish()])
    assert (text.count("a"), text.count("b"), len(text)) == (2000 * THREADS, 2000 * THREADS, 4000 * THREADS)


@pytest.mark.parametrize("errors", ["replace", "strict"])
def test_a_stream_of_deltas_survives_threads(errors):
    tok = Tokenizer.builtin()
    ids = tok.encode("So <think>é 😊 hm</think> <thin and STO 中文", add_special_tokens=False)
    stream = tok.delta_stream(channels=CHANNELS, stop=["STOP!"], errors=errors)

    def work(index):
        rng, given = random.Random(index), 0
        for token_id in itertools.islice(itertools.cycle(ids), 4000):
            with suppress(DecodeError):
                deltas = stream.push(token_id) if rng.random() < 0.8 else stream.push_many([token_id, ids[0]])
                given += sum(len(delta.token_ids) for delta in deltas)
            if rng.random() < 0.05:
                with suppress(DecodeError):
                    copy.copy(stream).finish()
        return given

    assert 0 < sum(together(work)) <= stream.token_count


@pytest.mark.parametrize("kind", CALLS)
def test_a_reply_stream_survives_threads(kind):
    """Its deltas are nonsense and its calls may raise, but the tokenizer is none the worse."""
    tok = model(kind)
    options = {"prompt_ids": prompt_of(tok, tools=TOOLS), "tools": TOOLS}
    message = message_of(
        "Well.", "Hm.", [(TOOLS[0]["function"]["name"], {"city": 'Li"ma ' * 20, "days": [1, {"a": 2}]})]
    )
    ids = encode(tok, written(tok, message)[1])[:-2]
    expected = tok.parse_reply(ids, **options)["tool_calls"][0]["function"]
    streams = [tok.reply_stream(**options) for _ in range(20)]

    def work(_):
        for stream, token_id in itertools.product(streams, ids):
            with suppress(Exception):
                stream.push(token_id)
        return tok.parse_reply(ids, **options)["tool_calls"][0]["function"]

    assert together(work) == [expected] * THREADS
