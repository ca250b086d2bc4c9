"""The pool's results and errors are those of the synchronous calls, wherever the work is done."""

import copy
import pickle
from array import array
from contextlib import aclosing
from dataclasses import dataclass
from itertools import count

import anyio
import numpy
import pytest

from streamtok import AsyncTokenizer, InputTooLongError, LoadError, Tokenizer
from streamtok.inputs import assembly
from streamtok.pool import scheduler
from tests.pool.harness import on_every_loop, on_loops, outcome
from tests.support import corpus_sample, generated_texts, load, model_path, reference

ROW_OPTIONS = [
    {},
    {"add_special_tokens": False, "split_special_tokens": True},
    {"max_length": 8},
    {"max_length": 9, "truncation": True, "truncation_side": "left"},
    {"max_length": 30_001, "truncation": "only_first"},
    {"padding": True, "pad_to_multiple_of": 8, "padding_side": "left"},
]


def padded(name):
    tok = copy.copy(load(name))
    tok.pad_token = tok.pad_token or tok.eos_token
    return tok


def document(size=140_000):
    nasty = "".join(generated_texts(100)) + "a\ud800b \ud83d\ude80"
    return (corpus_sample("multilingual", 1, size // 2)[0] + nasty + corpus_sample("code", 1, size)[0])[:size]


@on_every_loop
async def test_ids_equal_the_reference():
    texts = ["", "Hello", *corpus_sample("cjk", 20, 9_000), *corpus_sample("english", 1, 600_000), "a" * 300_000]
    expected = [row.ids for row in reference("gpt2").encode_batch_fast(texts)]
    async with AsyncTokenizer(model_path("gpt2"), workers=2) as pool:
        assert [await pool.encode(text) for text in texts] == expected
        assert await pool.encode_batch(iter(texts)) == expected
        assert [ids async for ids in pool.encode_each(texts)] == expected
        assert [await pool.count_tokens(text) for text in texts] == list(map(len, expected))
        assert await pool.batch_decode(expected) == texts


@pytest.mark.parametrize("name", ["qwen2", "mistral", "bert-uncased", "t5"])
@on_loops("asyncio")
async def test_options_equal_the_synchronous_ones(name):
    tok, long = padded(name), document()
    batch = [*generated_texts(40), long[:5_000], (long[:3_000], "b"), long, ("", ""), "last"]
    async with AsyncTokenizer(tok, workers=2) as pool:
        for options in ROW_OPTIONS:
            for texts in [("hi",), (long[:9_000], "b"), (long,), (long, long[9:]), (long[9:], long)]:
                assert await outcome(pool.encode, *texts, **options) == await outcome(tok.encode, *texts, **options)
            assert await outcome(pool.encode_batch, batch, **options) == await outcome(
                tok.encode_batch, batch, **options
            )
        total = tok.count_tokens(long)
        for limit in (None, 0, 100, total - 1, total, total + 1):
            assert await pool.count_tokens(long, limit=limit) == tok.count_tokens(long, limit=limit)


@pytest.mark.parametrize("name", ["roberta", "bert-uncased"])
@on_loops("uvloop")
async def test_model_inputs_equal_the_synchronous_ones(name, monkeypatch):
    monkeypatch.setattr(assembly, "_SLICE_OFFSETS", 7)
    monkeypatch.setattr(assembly, "_SLICE_TOKENS", 501)
    tok, long = load(name), document(20_000)
    fields = {"return_offsets_mapping": True, "return_special_tokens_mask": True, "return_token_type_ids": True}
    windows = {"max_length": 300, "stride": 20, "truncation": True, "return_overflowing_tokens": True}
    calls = [
        (("short", "pair"), {}),
        (("short",), fields),
        ((long,), {"return_length": True}),
        ((long, "why?"), fields),
        ((long,), {**fields, "max_length": 77, "truncation": True, "truncation_side": "left"}),
        (([*generated_texts(150), long, "z"],), {**fields, **windows, "padding": True}),
        ((generated_texts(150), generated_texts(150, 1)), {"padding": "max_length", "max_length": 64}),
        ((long.split(),), {**fields, "is_split_into_words": True}),
        (([["a", "b"], long.split(), []],), {"is_split_into_words": True, "max_length": 50}),
    ]
    async with AsyncTokenizer(tok, workers=2) as pool:
        for texts, options in calls:
            ours, expected = await pool(*texts, **options), tok(*texts, **options)
            assert dict(ours) == dict(expected)
            assert (ours.tokens(-1), ours.sequence_ids(-1)) == (expected.tokens(-1), expected.sequence_ids(-1))
        assert pickle.loads(pickle.dumps(ours)).tokens(1) == expected.tokens(1)
        options = {"padding": True, "return_tensors": "np"}
        assert (await pool([long, "a"], **options)).input_ids.tolist() == tok([long, "a"], padding=True).input_ids
        assert (await pool.encode(long, return_tensors="np")).tolist() == [tok.encode(long)]


@on_loops("trio")
async def test_errors_equal_the_synchronous_ones():
    tok, long = load("gpt2"), "word " * 40_000
    calls = [
        ("encode", (b"bytes",), {}),
        ("encode", (long,), {"no_such_option": 1}),
        ("encode", (long,), {"padding": True}),
        ("encode", (long,), {"truncation": "only_second", "max_length": 5}),
        ("encode_batch", (long,), {}),
        ("encode_batch", ([long] + ["a"] * 999 + [None],), {}),
        ("encode_batch", ([long], "b"), {}),
        ("encode_batch", ([long], ["b", "c"]), {}),
        ("count_tokens", (long,), {"limit": -1}),
        ("__call__", (long,), {"max_length": 4, "stride": 4, "truncation": True}),
        ("decode", ([1] * 50_000 + [-1],), {"errors": "strict"}),
        ("decode", ([1] * 50_000 + ["a"],), {}),
        ("decode", ([1] * 50_000,), {"errors": "loud"}),
        ("decode", (long,), {}),
        ("apply_chat_template", ([{"role": "user", "content": long}],), {}),
        ("apply_chat_template", ([{"role": "user", "content": long}],), {"chat_template": "{{ raise_exception(1) }}"}),
    ]
    async with AsyncTokenizer(tok, workers=1) as pool:
        for method, arguments, options in calls:
            expected = await outcome(getattr(tok, method), *arguments, **options)
            assert issubclass(expected[0], Exception)
            assert await outcome(getattr(pool, method), *arguments, **options) == expected
        assert pool.stats().pending == pool.stats().restarts == 0


@pytest.mark.parametrize("name", ["qwen2", "mistral", "bert-uncased"])
@on_loops("asyncio")
async def test_decoding_in_slices(name):
    tok = load(name)
    ids = numpy.random.default_rng(0).integers(0, tok.max_token_id + 50, 40_000).tolist()
    async with AsyncTokenizer(tok, workers=1) as pool:
        for options in ({}, {"skip_special_tokens": True, "errors": "ignore", "clean_up_tokenization_spaces": True}):
            expected = tok.decode(ids, **options)
            for source in (ids, iter(ids), array("I", ids), numpy.array(ids), dict(enumerate(ids)).values()):
                assert await pool.decode(source, **options) == expected
        assert await pool.decode(numpy.array(1000)) == tok.decode(1000)
        rows = numpy.array(ids).reshape(100, -1)
        assert await pool.batch_decode(rows) == tok.batch_decode(rows)


@dataclass
class Turn:
    role: str
    content: str


@on_every_loop
async def test_chats_equal_the_synchronous_ones():
    tok = padded("smollm2")
    short = [{"role": "user", "content": "Hi <|im_end|>"}]
    long = [Turn("system", document(70_000)), *(Turn(role, "a <|im_end|>") for role in ["user", "assistant"] * 200)]
    odd = {"pair": (1, 2), "huge": 10**30, "keys": {(1, 2): None, 3: numpy.int64(4)}, "thing": object()}
    calls = [
        (short, {"add_generation_prompt": True}),
        (short, {"tokenize": False}),
        (long, {}),
        (long, {"tokenize": False, "continue_final_message": True}),
        (long, {"allow_control_tokens": True, "return_dict": True, "truncation": True, "max_length": 99}),
        (long[1:], {"token_budget": 100}),
        (long, {"token_budget": 100}),
        ([long, short, long, short], {"padding": True, "return_dict": True}),
        ([short] * 3 + [long], {"tokenize": False}),
        (short, {"chat_template": "{{ [pair, huge, keys, thing, messages] }}", "tokenize": False, **odd}),
    ]
    async with AsyncTokenizer(tok, workers=2) as pool:
        for messages, options in calls:
            expected = await outcome(tok.apply_chat_template, messages, **options)
            assert await outcome(pool.apply_chat_template, messages, **options) == expected
        assert (pool.stats().in_place, pool.stats().in_workers) == (3, 6)
        tensor = await pool.apply_chat_template(long, return_tensors="np")
        assert tensor.tolist() == [tok.apply_chat_template(long)]


@on_loops("asyncio")
async def test_an_edited_tokenizer_and_defaults_assigned_later():
    editor = Tokenizer.builtin().edit()
    new_id = editor.add_token("<tool>", special=True)
    tok, text = editor.build(), "words " * 20_000 + "<tool>"
    async with AsyncTokenizer(tok, workers=1) as pool:
        assert (await pool.encode(text))[-1] == new_id
        pool.tokenizer.truncation_side, tok.model_max_length = "left", 1
        assert await pool.encode(text, truncation=True) == [new_id]
        tok.split_special_tokens, tok.chat_template = True, "{{ messages[0].content | upper }}"
        assert new_id not in await pool.encode(text)
        assert await pool.apply_chat_template([{"role": "user", "content": text}], tokenize=False) == text.upper()
        assert pool.stats().in_workers == 4


@on_loops("asyncio")
async def test_a_subclass_changes_no_result_of_the_pool():
    class Loud(Tokenizer):
        def encode(self, *arguments, **options):
            return [0]

        count_tokens = decode = apply_chat_template = stream = encode

    plain, chat = Tokenizer.builtin(), [{"role": "user", "content": "Hi"}]
    async with AsyncTokenizer(Loud.builtin(), workers=1) as pool:
        for text in ("short", "long " * 30_000):
            assert await pool.encode(text) == plain.encode(text)
            assert await pool.count_tokens(text) == plain.count_tokens(text)
            assert await pool.decode(plain.encode(text)) == text
        assert await pool.apply_chat_template(chat) == plain.apply_chat_template(chat)


@on_loops("asyncio")
async def test_early_exit_sends_only_what_it_needs(monkeypatch):
    sent = []
    monkeypatch.setattr(
        scheduler, "Job", lambda frames, size, job=scheduler.Job: sent.append(size) or job(frames, size)
    )
    tok, text = load("gpt2"), corpus_sample("english", 1, 100_000)[0] * 270
    async with AsyncTokenizer(tok, workers=2) as pool:
        assert await pool.count_tokens(text, limit=8192) == 8193
        for side in ("left", "right"):
            options = {"max_length": 8192, "truncation_side": side}
            assert await pool.encode(text, **options) == tok.encode(text, **options)
    assert 3 * 8192 < sum(sent) < 3 * 8192 * 12


@on_every_loop
async def test_encode_each():
    tok, texts = padded("gpt2"), corpus_sample("english", 30, 5_000)
    read = count()

    def endless():
        for number in read:
            yield texts[number % 30]

    async def async_endless():
        for text in endless():
            yield text

    async def conversation(answered):
        for text in texts[:3]:
            yield text
            await answered.acquire()
        raise OSError("the source broke")

    async with AsyncTokenizer(tok, workers=1, max_input_chars=5_000) as pool:
        for source in (endless, async_endless):
            read = count()
            async with aclosing(pool.encode_each(source())) as rows:
                assert [await anext(rows) for _ in range(300)] == tok.encode_batch(texts * 10)
                await anyio.sleep(0.05)
            assert next(read) < 1_000

        answered, seen = anyio.Semaphore(0), []
        with pytest.raises(OSError, match="the source broke"):
            async for ids in pool.encode_each(conversation(answered)):
                seen.append(ids)
                answered.release()
        assert seen == tok.encode_batch(texts[:3])

        for bad, error in ((None, TypeError), ("x" * 5_001, InputTooLongError)):
            rows = pool.encode_each([*texts[:2], bad], padding=True)
            assert [await anext(rows), await anext(rows)] == tok.encode_batch(texts[:2])
            with pytest.raises(error):
                await anext(rows)
        with pytest.raises(TypeError, match="use encode"):
            await anext(pool.encode_each("one text"))


@on_loops("asyncio")
async def test_a_source_that_does_not_load(tmp_path):
    with pytest.raises(LoadError):
        async with AsyncTokenizer(tmp_path):
            pass
