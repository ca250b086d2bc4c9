"""OpenAI's encodings by name, as tiktoken offers them, and the fetching of their files through tiktoken's cache.

A file is used only if it has its known SHA-256, whether it comes from the cache or from a download.
"""

import hashlib
import io
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streamtok.atomic import replacing
from streamtok.errors import LoadError
from streamtok.patterns import tiktoken as patterns

_ORIGIN = "https://openaipublic.blob.core.windows.net"
_TIMEOUT = 30
_MAX_BYTES = 16 << 20

# Each file's path at the origin, and its SHA-256.
_GPT2_VOCAB = "gpt-2/encodings/main/encoder.json", "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783"
_GPT2_MERGES = "gpt-2/encodings/main/vocab.bpe", "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"
_R50K = "encodings/r50k_base.tiktoken", "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930"
_P50K = "encodings/p50k_base.tiktoken", "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069"
_CL100K = "encodings/cl100k_base.tiktoken", "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
_O200K = "encodings/o200k_base.tiktoken", "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"


class OpenAIEncoding(NamedTuple):
    """An encoding's files, the size of its model, its pattern as tiktoken writes it, and its special tokens."""

    file: tuple[str, str]
    vocab_size: int
    pattern: str
    special: Mapping[str, int]
    merges: tuple[str, str] | None = None


def _tokens(**ids: int) -> dict[str, int]:
    return {f"<|{name}|>": token_id for name, token_id in ids.items()}


_R50K_SPECIAL = _tokens(endoftext=50256)
_EDIT_SPECIAL = _R50K_SPECIAL | _tokens(fim_prefix=50281, fim_middle=50282, fim_suffix=50283)
_CL100K_SPECIAL = _tokens(endoftext=100257, fim_prefix=100258, fim_middle=100259, fim_suffix=100260, endofprompt=100276)
_O200K_SPECIAL = _tokens(endoftext=199999, endofprompt=200018)
_HARMONY_SPECIAL = {
    **_O200K_SPECIAL,
    **_tokens(startoftext=199998, constrain=200003, channel=200005, start=200006, end=200007, message=200008),
    "<|return|>": 200002,
    "<|call|>": 200012,
    **{f"<|reserved_{i}|>": i for i in (200000, 200001, 200004, 200009, 200010, 200011, *range(200013, 201088))},
}
ENCODINGS = {
    "gpt2": OpenAIEncoding(_GPT2_VOCAB, 50257, patterns.R50K, _R50K_SPECIAL, _GPT2_MERGES),
    "r50k_base": OpenAIEncoding(_R50K, 50256, patterns.R50K, _R50K_SPECIAL),
    "p50k_base": OpenAIEncoding(_P50K, 50280, patterns.R50K, _R50K_SPECIAL),
    "p50k_edit": OpenAIEncoding(_P50K, 50280, patterns.R50K, _EDIT_SPECIAL),
    "cl100k_base": OpenAIEncoding(_CL100K, 100256, patterns.CL100K, _CL100K_SPECIAL),
    "o200k_base": OpenAIEncoding(_O200K, 199998, patterns.O200K, _O200K_SPECIAL),
    "o200k_harmony": OpenAIEncoding(_O200K, 199998, patterns.O200K, _HARMONY_SPECIAL),
}

# The models of each encoding. A name that ends in * stands for all that start so, and the first match counts.
_MODELS = {
    "o200k_harmony": "gpt-oss-*",
    "o200k_base": "o1 o1-* o3 o3-* o4-mini o4-mini-* gpt-5* gpt-4.5-* gpt-4.1 gpt-4.1-* gpt-4o gpt-4o-* chatgpt-4o-* "
    "ft:gpt-4o*",
    "cl100k_base": "gpt-4 gpt-4-* gpt-3.5 gpt-3.5-turbo gpt-3.5-turbo-* gpt-35-turbo gpt-35-turbo-* davinci-002 "
    "babbage-002 text-embedding-ada-002 text-embedding-3-small text-embedding-3-large ft:gpt-4* ft:gpt-3.5-turbo* "
    "ft:davinci-002* ft:babbage-002*",
    "p50k_base": "text-davinci-002 text-davinci-003 code-davinci-001 code-davinci-002 code-cushman-001 "
    "code-cushman-002 davinci-codex cushman-codex",
    "p50k_edit": "text-davinci-edit-001 code-davinci-edit-001",
    "r50k_base": " ".join(
        f"{size} text-{size}-001 text-similarity-{size}-001 text-search-{size}-doc-001"
        for size in ("ada", "babbage", "curie", "davinci")
    )
    + " code-search-ada-code-001 code-search-babbage-code-001",
    "gpt2": "gpt-2",
}


class UnknownEncodingError(LoadError, KeyError, ValueError):
    """tiktoken raises a `KeyError` for an unknown model and a `ValueError` for an unknown encoding; this is both."""

    __str__ = LoadError.__str__


class WrongHashError(LoadError, ValueError):
    """A download is not the known file. tiktoken raises a `ValueError` for that."""


def encoding_name(name: str) -> str:
    """The encoding that has this name, or that the model of this name uses."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    for encoding, models in _MODELS.items():
        for model in (encoding, *models.split()):
            if name == model or (model.endswith("*") and name.startswith(model[:-1])):
                return encoding
    raise UnknownEncodingError(f"{name!r} is no known encoding or OpenAI model; name one of {', '.join(ENCODINGS)}")


def identify(vocab_size: int, added: Mapping[str, int]) -> str | None:
    """The name of the encoding that has a model of this size and just these added tokens."""
    return next((name for name, one in ENCODINGS.items() if (one.vocab_size, one.special) == (vocab_size, added)), None)


def fetch(path: str, sha256: str) -> io.BytesIO:
    """One of an encoding's files. A download is kept in the cache, unless that cannot be written."""
    folder = _cache_folder()
    entry = Path(folder, hashlib.sha1(f"{_ORIGIN}/{path}".encode(), usedforsecurity=False).hexdigest())
    with suppress(OSError):
        if folder and _has_hash(data := entry.read_bytes(), sha256):
            return io.BytesIO(data)
    url = f"{os.environ.get('STREAMTOK_TIKTOKEN_MIRROR', '').rstrip('/') or _ORIGIN}/{path}"
    data = _download(url, f"put it at {entry}" if folder else "set TIKTOKEN_CACHE_DIR to a folder that has it")
    if not _has_hash(data, sha256):
        raise WrongHashError(f"{url}: the download does not have the SHA-256 {sha256}; it is damaged, or another file")
    if folder:
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            with replacing(entry) as file:
                file.write(data)
    return io.BytesIO(data)


def _cache_folder() -> str:
    """tiktoken's rule. An empty name turns the cache off."""
    default = os.environ.get("DATA_GYM_CACHE_DIR", str(Path(tempfile.gettempdir(), "data-gym-cache")))
    return os.environ.get("TIKTOKEN_CACHE_DIR", default)


def _has_hash(data: bytes, sha256: str) -> bool:
    return hashlib.sha256(data).hexdigest() == sha256


def _download(url: str, advice: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            data: bytes = response.read(_MAX_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise LoadError(f"{url}: could not be downloaded ({error}); to work offline, {advice}") from error
    return data
