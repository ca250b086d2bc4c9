"""`from_tiktoken` and `as_tiktoken` against tiktoken. Both read one cache, and downloads come from 127.0.0.1."""

import base64
import functools
import hashlib
import json
import pickle
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tiktoken
from tiktoken_ext import openai_public

from streamtok import LoadError, Tokenizer
from streamtok.formats.openai_encodings import ENCODINGS, encoding_name
from streamtok.spelling import unspell
from tests.formats.samples import texts, write_files
from tests.support import load, model_path

ORIGIN = "https://openaipublic.blob.core.windows.net/"
R50K = "encodings/r50k_base.tiktoken"


@functools.cache
def published():
    """OpenAI's files by their paths. The older ones are rebuilt from GPT-2's vocabulary, to the byte."""
    model = json.loads((model_path("gpt2") / "tokenizer.json").read_bytes())["model"]
    ranks = {unspell(token): rank for token, rank in model["vocab"].items() if rank < 50256}
    spaces = {b" " * size: 50255 + size for size in range(2, 26)}
    r50k, more = (b"".join(b"%s %d\n" % (base64.b64encode(t), i) for t, i in rows.items()) for rows in (ranks, spaces))
    return {
        "gpt-2/encodings/main/encoder.json": json.dumps(model["vocab"]).encode(),
        "gpt-2/encodings/main/vocab.bpe": "\n".join(["#version: 0.2", *model["merges"], ""]).encode(),
        R50K: r50k,
        "encodings/p50k_base.tiktoken": r50k + more,
        "encodings/cl100k_base.tiktoken": (model_path("cl100k") / "cl100k_base.tiktoken").read_bytes(),
        "encodings/o200k_base.tiktoken": (model_path("o200k") / "o200k_base.tiktoken").read_bytes(),
    }


def entry_of(path):
    return hashlib.sha1((ORIGIN + path).encode()).hexdigest()


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module", autouse=True)
def mirror(tmp_path_factory):
    """A folder that is served in place of OpenAI's host, and a cache that has every file."""
    served, cache = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("tiktoken")
    write_files(cache, {entry_of(path): data for path, data in published().items()})
    handler = functools.partial(QuietHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMTOK_TIKTOKEN_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        patch.setenv("TIKTOKEN_CACHE_DIR", str(cache))
        patch.setattr("tiktoken.load.read_file", lambda url: pytest.fail(f"tiktoken's cache lacks {url}"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield served
        server.shutdown()


@functools.cache
def both(name):
    return Tokenizer.from_tiktoken(name).as_tiktoken(), tiktoken.Encoding(**getattr(openai_public, name)())


def outcome(call, encoding):
    try:
        result = call(encoding)
    except Exception as error:
        return type(error), error.args if isinstance(error, KeyError) else None
    return (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result


@pytest.mark.parametrize("name", openai_public.ENCODING_CONSTRUCTORS)
def test_every_encoding(name):
    ours, oracle = both(name)
    attributes = ["name", "n_vocab", "max_token_value", "eot_token", "special_tokens_set"]
    for attribute in [*attributes, "_special_tokens", "_pat_str", "_mergeable_ranks"]:
        assert getattr(ours, attribute) == getattr(oracle, attribute), attribute
    assert repr(ours) == repr(oracle)
    for text in ["a".join(sorted(oracle.special_tokens_set)), *texts(60)]:
        assert ours.encode(text, allowed_special="all") == oracle.encode(text, allowed_special="all"), repr(text)
        assert ours.encode_ordinary(text) == oracle.encode_ordinary(text), repr(text)


def test_every_public_member_is_there():
    ours, oracle = both("r50k_base")
    assert {name for name in dir(ours) if name[0] != "_"} == {name for name in dir(oracle) if name[0] != "_"}


def test_every_model_has_tiktokens_encoding():
    names = [*tiktoken.model.MODEL_TO_ENCODING, *(f"{start}x" for start in tiktoken.model.MODEL_PREFIX_TO_ENCODING)]
    assert [encoding_name(name) for name in names] == [tiktoken.encoding_name_for_model(name) for name in names]
    assert list(map(encoding_name, ENCODINGS)) == list(ENCODINGS)
    assert Tokenizer.from_tiktoken("gpt-4-0613").encode("Hello world") == [9906, 1917]


@pytest.mark.parametrize("error", [LoadError, KeyError, ValueError])
def test_an_unknown_name(error):
    with pytest.raises(error, match=r"^'gpt-4x' is no known encoding"):
        Tokenizer.from_tiktoken("gpt-4x")


MIXED = "a<|endoftext|> b <|fim_prefix|>é<|endofprompt|"
ARGUMENTS = [
    {},
    {"allowed_special": "all"},
    {"disallowed_special": ()},
    {"disallowed_special": None},
    {"allowed_special": {"<|endoftext|>"}},
    {"allowed_special": {"<|endoftext|>", "b"}, "disallowed_special": ()},
    {"allowed_special": frozenset({"<|fim_prefix|>", "<|endoftext|>"})},
    {"allowed_special": "all", "disallowed_special": ["<|fim_prefix|>"]},
    {"disallowed_special": {" b"}},
    {"allowed_special": ["<|endoftext|>"]},
]


@pytest.mark.parametrize("options", ARGUMENTS, ids=str)
@pytest.mark.parametrize("text", [MIXED, "plain", "", "a\ud83d\ude0a\ud800", None, b"a", ("a", "b")], ids=ascii)
def test_encoding_gives_the_same_results_and_errors(text, options):
    ours, oracle = both("cl100k_base")
    for call in [
        lambda e: e.encode(text, **options),
        lambda e: e.encode_to_numpy(text, **options),
        lambda e: e.encode_batch(["a", text], **options),
        lambda e: e.encode_with_unstable(text, **options)[0],
        lambda e: e.encode_ordinary(text),
        lambda e: e.encode_ordinary_batch([text, MIXED], num_threads=1),
        lambda e: e.encode_batch([], num_threads=0),
    ]:
        assert outcome(call, ours) == outcome(call, oracle)


def test_a_disallowed_token_is_named_as_tiktoken_names_it():
    message = r"^Encountered text corresponding to disallowed special token '<\|endoftext\|>'\.\n"
    for encoding in both("cl100k_base"):
        with pytest.raises(ValueError, match=message):
            encoding.encode(MIXED)


@pytest.mark.parametrize(
    "ids",
    [
        *([], [9906, 100257, 1917], [76460, 232, 57668], [76460], [232, 64], (64, 65), range(60, 70), b"ab"),
        *(np.array([64, 65]), [64, 100256], [10**6], [-1], [10**6, 2**32], [2**70], [1.0], ["a"], [None], [[1]]),
        *(5, None, "ab", {1}, {1: 2}),
    ],
)
def test_decoding_gives_the_same_results_and_errors(ids):
    ours, oracle = both("cl100k_base")
    for call in [
        lambda e: e.decode(ids),
        lambda e: e.decode(ids, "strict"),
        lambda e: e.decode(ids, errors="backslashreplace"),
        lambda e: e.decode_bytes(ids),
        lambda e: e.decode_tokens_bytes(ids),
        lambda e: e.decode_with_offsets(ids),
        lambda e: e.decode_batch([[64], ids], errors="ignore"),
        lambda e: e.decode_bytes_batch([ids]),
        lambda e: e.is_special_token(ids),
        lambda e: [e.is_special_token(i) for i in ids],
    ]:
        assert outcome(call, ours) == outcome(call, oracle)


@pytest.mark.parametrize("token", ["a", " world", b"\xf0\x9f", "<|endoftext|>", "no such", b"\xff\xfe\xfd", "", 5])
def test_single_tokens(token):
    ours, oracle = (outcome(lambda e: e.encode_single_token(token), each) for each in both("cl100k_base"))
    assert ours == oracle


@pytest.mark.parametrize("name", ["r50k_base", "cl100k_base"])
def test_unstable_ends(name):
    ours, oracle = both(name)
    assert ours.token_byte_values() == oracle.token_byte_values()
    for text in [
        "hello fanta",
        "a\n\n",
        "x.\n \t",
        "中文",
        "go 😊",
        "it'",
        "12345",
        "a<|endoftext|>",
        "<|endoftext|>\n\n",
    ]:
        results = [each.encode_with_unstable(text, allowed_special="all") for each in (ours, oracle)]
        assert (results[0][0], sorted(results[0][1])) == (results[1][0], sorted(results[1][1])), repr(text)


def test_any_tokenizer_has_the_interface_and_none_of_its_defaults():
    tok = load("llama3")
    encoding = pickle.loads(pickle.dumps(tok.with_truncation(1).as_tiktoken()))
    assert encoding.encode("Hello world<|eot_id|>", allowed_special={"<|eot_id|>"}) == [9906, 1917, 128009]
    assert (encoding.name, encoding.n_vocab, len(encoding.special_tokens_set)) == ("streamtok", 128256, 256)
    with pytest.raises(KeyError):
        encoding.eot_token  # noqa: B018


def test_a_download_is_checked_and_kept(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "new"))
    entry = tmp_path / "new" / entry_of(R50K)
    with pytest.raises(LoadError, match=f"127.0.0.1.*404.*put it at {entry}"):
        Tokenizer.from_tiktoken("r50k_base")
    write_files(mirror, {R50K: published()[R50K][:-11]})
    with pytest.raises(ValueError, match="does not have the SHA-256"):
        Tokenizer.from_tiktoken("r50k_base")
    assert not entry.exists()

    write_files(mirror, {R50K: published()[R50K]})
    for _ in ("the cache is empty", "its entry is damaged"):
        assert Tokenizer.from_tiktoken("davinci").encode("Hello") == [15496]
        assert entry.read_bytes() == published()[R50K]
        entry.write_bytes(b"damaged")

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    monkeypatch.chdir(tmp_path)
    assert Tokenizer.from_tiktoken("davinci").encode("Hello") == [15496]
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
