"""Small files in every format, and the comparison that the tests of formats share."""

import base64
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamtok
from streamtok import Tokenizer
from streamtok.patterns.known import GPT2
from streamtok.spelling import unspell
from tests.support import corpus_sample, generated_texts

BUILTIN = Path(streamtok.__file__).parent / "data" / "builtin"
WORDPIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "hello",
    "Hello",
    "world",
    "##s",
    "e",
    "é",
    ",",
    "中",
    "##中",
]


def texts(generated: int = 300) -> list[str]:
    real = [text for kind in ("english", "code", "cjk", "multilingual") for text in corpus_sample(kind, 8, 600)]
    return real + generated_texts(generated, seed=10)


def assert_same_ids(tok: Tokenizer, oracle: Callable[[str], list[int]], *more: str, **options: Any) -> None:
    for text in (*more, *texts()):
        assert tok.encode(text, **options) == oracle(text), repr(text)


def builtin_document() -> dict[str, Any]:
    return json.loads((BUILTIN / "tokenizer.json").read_bytes())


def version_2_document() -> dict[str, Any]:
    """The built-in tokenizer as `tokenizers` 1.0 saves it."""
    document = builtin_document()
    document["model"]["byte_level"] = True
    split = {"type": "Split", "pattern": {"Regex": {"pattern": GPT2, "syntax": "fancy_regex"}}, "behavior": "Isolated"}
    added = [token | {"control": False} for token in document["added_tokens"]]
    return document | {"version": "2.0", "pre_tokenizer": split, "post_processor": None, "added_tokens": added}


def builtin_ranks() -> dict[bytes, int]:
    return {unspell(token): rank for token, rank in builtin_document()["model"]["vocab"].items()}


def rank_file() -> bytes:
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in builtin_ranks().items())


def tekken_document(**more: Any) -> dict[str, Any]:
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for token, rank in builtin_ranks().items()
    ]
    config = {"pattern": r"\s?\p{L}+|\s+|.", "default_vocab_size": 700, "default_num_special_tokens": 30}
    return {"config": config | {"version": "v7", "num_vocab_tokens": len(vocab)}, "vocab": vocab, **more}


def from_json(document: object, **options: Any) -> Tokenizer:
    return Tokenizer.from_file(io.BytesIO(json.dumps(document).encode()), **options)


def write_files(folder: Path, files: dict[str, object]) -> Path:
    """Bytes and text are written as they are, and anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def write_gguf(path: Path, architecture: str, metadata: dict[str, Any], **writer_options: Any) -> Path:
    """Keys without a dot are those of `tokenizer.ggml`."""
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.get_type([] if isinstance(value, bytes) else value)
        writer.add_key_value(key if "." in key else f"tokenizer.ggml.{key}", value, kind)
    writer.add_tensor("weights", np.zeros(4096, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def gguf_metadata(document: dict[str, Any], pre: str) -> dict[str, Any]:
    """A byte-level `tokenizer.json` as llama.cpp's converter stores it."""
    entries = {i: (token, 1) for token, i in document["model"]["vocab"].items()}
    entries |= {token["id"]: (token["content"], 3 if token["special"] else 4) for token in document["added_tokens"]}
    rows = [entries.get(i, (f"[PAD{i}]", 5)) for i in range(max(entries) + 10)]
    return {
        "model": "gpt2",
        "pre": pre,
        "tokens": [token for token, _ in rows],
        "token_type": [kind for _, kind in rows],
        "merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in document["model"]["merges"]],
    }


def train_sentencepiece(**options: Any) -> bytes:
    import sentencepiece

    model = io.BytesIO()
    lines = (Path(__file__).parents[2] / "scripts" / "builtin_text.txt").read_text(encoding="utf-8").splitlines()
    settings = {"vocab_size": 800, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **settings)
    return model.getvalue()
