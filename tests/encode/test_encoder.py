import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers

from streamtok.encode.budgets import spans
from tests.encode.pipelines import pair
from tests.support import corpus_sample, generated_texts, load, model_path, reference, shared_file

BPE_MODELS = ["gpt2", "roberta", "smollm2", "qwen2", "llama3", "deepseek", "llama2", "mistral"]
MODELS = [*BPE_MODELS, "bert-uncased", "bert-multilingual", "flan-t5", "xlm-roberta"]
KINDS = ("english", "code", "cjk", "multilingual")


def assert_equals_reference(name, texts):
    tok = load(name)
    for text, expected in zip(texts, reference(name).encode_batch_fast(texts), strict=True):
        ids = tok.encode(text)
        assert ids == expected.ids, text[:200]
        assert tok.decode(ids) == reference(name).decode(ids, skip_special_tokens=False), text[:200]


@pytest.mark.parametrize("name", MODELS)
def test_real_and_generated_text(name):
    assert_equals_reference(name, [*generated_texts(1500), *(t for k in KINDS for t in corpus_sample(k, 25, 4000))])


@pytest.mark.parametrize("name", BPE_MODELS)
def test_every_code_point(name):
    chars = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    assigned = 0x33000  # Past here nearly nothing has a class, so neighbours of one kind will do.
    texts = ["".join(f"a{char}1{char} " for char in chars[at : at + 256]) for at in range(0, assigned, 256)]
    texts += ["a".join(chars[at : at + 256]) for at in range(assigned, len(chars), 256)]
    tok = load(name)
    for text, expected in zip(texts, reference(name).encode_batch_fast(texts), strict=True):
        assert tok.encode(text) == expected.ids, hex(ord(text[2]))


@pytest.mark.parametrize(
    ("vectors", "name"), [("gpt-2", "gpt2"), ("qwen2", "qwen2"), ("llama-spm", "llama2"), ("bert-bge", "bert-uncased")]
)
def test_llama_cpp_vectors(vectors, name):
    texts = shared_file(f"llama-cpp-vectors/{vectors}.gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = shared_file(f"llama-cpp-vectors/{vectors}.gguf.out").read_text().splitlines()
    for text, line in zip(texts[:-1], lines, strict=True):
        assert load(name).encode(text, add_special_tokens=False) == list(map(int, line.split())), text


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("qwen2", "Hello, world!", [9707, 11, 1879, 0]),
        ("qwen2", "a\u088f's", [64, 156, 95, 237, 6, 82]),
        ("qwen2", "a\ud800b", [64, 5691, 65]),
        ("qwen2", "\ud83d\ude80", [145836]),
        ("bert-uncased", "Kantō", [26044, 2080]),
        ("bert-uncased", "a" * 101, [100]),
    ],
    ids=range(6),
)
def test_known_traps(name, text, ids):
    assert load(name).encode(text, add_special_tokens=False) == ids


@pytest.mark.parametrize(
    ("name", "text", "offsets"),
    [
        ("gpt2", "a😊 b", [(0, 1), (1, 2), (1, 2), (2, 4)]),
        ("gpt2", "a\ud83d\ude0a b", [(0, 1), (1, 3), (1, 3), (3, 5)]),
        ("bert-uncased", "a\x00b\u200bc", [(0, 5)]),
    ],
    ids=range(3),
)
def test_offsets_count_the_original_characters(name, text, offsets):
    assert load(name)(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping == offsets


@pytest.mark.parametrize("char", [" ", "a", "^", "中", "\n"], ids=ascii)
@pytest.mark.parametrize("name", ["qwen2", "mistral"])
def test_a_million_of_one_character(name, char):
    text = char * 1_000_000
    assert load(name).encode(text) == reference(name).encode_batch_fast([text])[0].ids


def test_thousands_of_added_tokens_that_contain_one_another():
    rng = random.Random(0)
    oracle = tokenizers.Tokenizer.from_file(str(model_path("gpt2") / "tokenizer.json"))
    oracle.add_tokens(["".join(rng.choices("<>|abc中", k=rng.randint(2, 9))) for _ in range(9000)])
    tok, oracle = pair(oracle)
    assert len(tok) > 56_000
    text = "".join(rng.choices("<>|abc中 d", k=50_000))
    assert tok.encode(text) == oracle.encode(text).ids


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_long_distinct_words_do_not_grow_the_caches():
    program = """
import re, sys, streamtok
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
tok = streamtok.Tokenizer.builtin()
word = lambda number: "".join(chr(97 + int(digit)) for digit in str(number)) + "q" * 100_000
for number in range(10): tok.encode(word(number))
before = peak()
for number in range(10, 600): tok.encode(word(number))
print(peak() - before)
"""
    kilobytes = int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert kilobytes < 10_000


def test_threads_share_a_tokenizer():
    tok = load("qwen2")
    texts = [text for kind in KINDS for size in (100, 40_000) for text in corpus_sample(kind, 4, size)]
    expected = [encoding.ids for encoding in reference("qwen2").encode_batch_fast(texts)]
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(tok.encode, texts * 10)) == expected * 10


@pytest.mark.parametrize("name", [*MODELS, "o200k", "tekken", "mistral-spm"])
@pytest.mark.parametrize("kind", KINDS)
def test_real_text_has_safe_cuts(name, kind):
    encoder = load(name)._encoder
    text = corpus_sample(kind, 1, 20_000)[0] + "".join(generated_texts(100))
    parts = list(spans(encoder, text, 100))
    assert len(parts) > 50
    ids = [token for start, stop in parts for token in encoder.encode(text[start:stop], continues=start > 0)]
    assert ids == encoder.encode_to_list(text)


@pytest.mark.parametrize("name", ["deepseek", "mistral", "xlm-roberta"])
def test_a_thread_with_a_small_stack(name):
    text = "Hello, 世界 12345 e\u0301 " * 2000
    script = f"""
import sys, threading, streamtok
tok = streamtok.Tokenizer.from_pretrained({str(model_path(name))!r})
text = sys.stdin.buffer.read().decode()
threading.stack_size(64 << 10)
threading.Thread(target=lambda: print(tok.encode(text))).start()
"""
    done = subprocess.run([sys.executable, "-c", script], input=text.encode(), capture_output=True, check=True)
    assert done.stdout.decode().strip() == str(reference(name).encode(text).ids)
