"""Real vocabularies, real text and nasty strings for the tests.

Data is fetched on first use. A test that cannot get it fails in CI (`CI=true`), and skips with the reason elsewhere.
"""

import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from benchmarks import data

if TYPE_CHECKING:
    import tokenizers
    import transformers

    from streamtok import Tokenizer

NO_SHARED_FOLDER = "needs the folder `shared` beside the checkout"

_FRAGMENTS = (
    ("a", "I", "the", "Hello", " world", "tokenization", "HTTPServer", "camelCase", "snake_case", "unaffable"),
    (" ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", " \n ", "\x0b", "\x0c", "\x1c", "\x85"),
    ("\xa0", "\u1680", "\u2003", "\u2028", "\u202f", "\u3000", "\u200b", "\u200d", "\ufeff", "\xad", "\u180e"),
    ("'s", "'S", "'t", "'re", "'VE", "'m", "'ll", "'Ll", "'d", "'", "’s", "'ſ", "n't"),
    ("0", "7", "42", "123", "1234567", "3.14", "1,000", "٣٤", "²", "½", "Ⅷ", "１２", "𝟘"),
    (".", ",", "!", "?!", "...", "-", "--", "/", "\\", "()", "{}", '"', "$", "^", "_", "#", "##", "。", "、", "«", "—"),
    ("é", "e\u0301", "\u0301", "a\u0323\u0307", "a\u0307\u0323", "Å", "\u212b", "ß", "İ", "ı", "ǅ", "ﬁ", "ΟΔΟΣ", "™"),
    ("中", "中文", "你好世界", "根", "𠮷", "\uf900", "日本語", "ひらがな", "ｶﾞ", "한국어", "\u1112\u1161\u11ab"),
    ("Привет", "مرحبا", "שלום", "नमस्ते", "สวัสดี", "Việt", "Kantō", "ελληνικά"),
    ("😊", "🚀", "🌶️", "👍🏽", "👨‍👩‍👧", "🇯🇵", "❤"),
    ("\x00", "\x01", "\x7f", "\ufffd", "\ue000", "\uffff", "\U0010ffff", "▁", "▁▁", "Ġ", "<0x0A>", "</w>"),
    ("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "<|eot_id|>", "<think>", "</think>", "<|", "|>"),
    ("<s>", "</s>", "<unk>", "<pad>", "<mask>", " <mask> ", "[CLS]", "[SEP]", "[MASK]", "[UNK]", "[INST]", "<", "["),
)


def model_path(name: str) -> Path:
    """The folder with a model's tokenizer files; the names are those of `benchmarks.data.MODELS`."""
    return _required(data.model_path, name)


def unicode_path(name: str) -> Path:
    """One of Unicode's test files: NormalizationTest.txt.bz2 or emoji-test.txt."""
    return _required(data.unicode_path, name)


def templates_path() -> Path:
    """The folder of real chat templates."""
    return _required(lambda _: data.templates_path(), "templates")


def shared_file(relative: str) -> Path:
    """A file of the optional folder beside the checkout. Without that folder the test skips, even in CI."""
    if not data.SHARED.exists():
        pytest.skip(NO_SHARED_FOLDER)
    path = data.SHARED / relative
    assert path.exists(), f"{path} is missing"
    return path


@cache
def load(name: str) -> "Tokenizer":
    """Our tokenizer for a model. All tests share it, so assign only to a `copy.copy` of it."""
    from streamtok import Tokenizer

    return Tokenizer.from_pretrained(model_path(name))


@cache
def reference(name: str) -> "tokenizers.Tokenizer":
    """The oracle for a model that has a `tokenizer.json`, without any truncation or padding stored there."""
    import tokenizers

    oracle = tokenizers.Tokenizer.from_file(str(model_path(name) / "tokenizer.json"))
    oracle.no_truncation()
    oracle.no_padding()
    return oracle


@cache
def fast_reference(name: str) -> "transformers.PreTrainedTokenizerFast":
    """The oracle for batches, on the same `tokenizer.json` and with our special tokens and `model_max_length`."""
    from transformers import PreTrainedTokenizerFast

    tok = load(name)
    file = str(model_path(name) / "tokenizer.json")
    oracle = PreTrainedTokenizerFast(tokenizer_file=file, model_max_length=tok.model_max_length)
    for role, token in tok.special_tokens_map.items():  # Passed to the constructor, they would lose flags like lstrip.
        setattr(oracle, role, token)
    return oracle


def corpus_sample(kind: str, count: int, size: int) -> list[str]:
    """`count` texts of `size` characters from all over "english", "code", "cjk" or "multilingual"; always the same."""
    path = _required(data.corpus_path, kind)
    span = 4 * size + 8  # Bytes that hold `size` whole characters wherever they start.
    rng = random.Random(kind)
    texts = []
    with path.open("rb") as file:
        for _ in range(count):
            file.seek(rng.randrange(max(1, path.stat().st_size - span)))
            texts.append(file.read(span).decode(errors="ignore")[:size])
    return texts


def generated_texts(count: int, seed: int = 0) -> list[str]:
    """Short strings made of what tokenizers get wrong. They hold no surrogates, which the oracles refuse."""
    rng = random.Random(seed)
    texts = []
    for _ in range(count):
        # A few kinds of fragment a text, so that rare neighbours meet often.
        kinds = [*_FRAGMENTS[:2], *rng.sample(_FRAGMENTS, rng.randint(1, 4))]
        repeats = rng.choices((1, 2, 3, 17, 70), (90, 5, 3, 1.5, 0.5), k=rng.choice((0, 1, 2, 3, 5, 8, 8, 13, 13, 30)))
        texts.append("".join(rng.choice(rng.choice(kinds)) * times for times in repeats))
    return texts


_failures: dict[str, str] = {}


def _required(fetch: Callable[[str], Path], name: str) -> Path:
    if name not in _failures:  # Without a network, one attempt is enough.
        try:
            return fetch(name)
        except data.UnavailableError as error:
            _failures[name] = str(error)
    if os.environ.get("CI") == "true":
        pytest.fail(_failures[name], pytrace=False)
    pytest.skip(_failures[name])
