import base64
import io
import json
import unicodedata

import pytest
import tiktoken
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tiktoken_ext import openai_public

from streamtok import LoadError, Tokenizer
from tests.formats.samples import assert_same_ids, builtin_ranks, from_json, rank_file, tekken_document
from tests.support import load, model_path, reference


@pytest.mark.parametrize("name", ["cl100k", "o200k"])
def test_openai_encodings_equal_tiktoken(name, monkeypatch):
    rows = map(bytes.split, (model_path(name) / f"{name}_base.tiktoken").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    oracle = tiktoken.Encoding(**getattr(openai_public, f"{name}_base")())
    tok = load(name)
    ends = ("a\n  ", "a \n\n \t", "a\n <|endoftext|>\n ", "<|endofprompt|><|fim_middle|>")
    assert_same_ids(tok, lambda text: oracle.encode(text, allowed_special="all"), *ends)
    assert (tok.max_token_id, tok.eos_token_id) == (oracle.max_token_value, oracle.eot_token)


def test_qwen():
    tok, oracle = load("qwen1"), reference("qwen2")
    assert (len(tok), tok.eod_id, tok.im_start_id, tok.im_end_id) == (151851, 151643, 151644, 151645)
    assert tok.encode("Hello, world!<|extra_204|>") == [9707, 11, 1879, 0, 151850]
    text = unicodedata.normalize("NFD", "Việt 12345 <|im_start|>")
    assert tok.encode(text) == oracle.encode(text).ids


def test_llama3_is_known_by_content_however_it_is_saved():
    data = (model_path("llama3-original") / "tokenizer.model").read_bytes()
    tok = Tokenizer.from_file(io.BytesIO(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n"))
    assert tok.get_vocab() == reference("llama3").get_vocab()
    assert_same_ids(tok, lambda text: reference("llama3").encode(text).ids)


@pytest.mark.parametrize(
    "pattern",
    [
        openai_public.r50k_pat_str,
        r"\p{L}+",
        r"\pL{1,2}+|\s+$|^.|[^\s\p{L}$]{2}?|\n",
        r"(?:he|l){1,2}+|[\x80-\xff]+|(?s:..)",
        r"(?i)(?P<word>the)|\d{1,3}+|\S",
    ],
)
def test_other_rank_files_take_a_pattern_in_tiktokens_dialect(pattern):
    special = {"<|im_end|>": 2000, "<s>": 1000}
    oracle = tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=builtin_ranks(), special_tokens=special)
    tok = Tokenizer.from_file(io.BytesIO(rank_file()), pattern=pattern, special_tokens=special)
    assert_same_ids(tok, lambda text: oracle.encode(text, allowed_special="all"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (rank_file(), {}, "not known.*pattern="),
        (rank_file() + b"YWJj", {"pattern": "."}, "line 854 is not"),
        (rank_file() + b"YQ== 900\n", {"pattern": "."}, "twice"),
        (rank_file() + b"enp6eg== 5\n", {"pattern": "."}, "the id 5 to both"),
        (rank_file().replace(b"YQ== 97\n", b""), {"pattern": "."}, "byte 0x61"),
        (rank_file(), {"pattern": ".", "special_tokens": {"<s>": 5}}, "'<s>' gets the id 5"),
        (rank_file(), {"pattern": "[[:alpha:]]"}, "not supported"),
    ],
    ids=range(7),
)
def test_refusals(data, options, message):
    with pytest.raises(LoadError, match=message):
        Tokenizer.from_file(io.BytesIO(data), **options)


def test_tekken_equals_mistral_common():
    tok, oracle = load("tekken"), Tekkenizer.from_file(model_path("tekken") / "tekken.json")
    assert_same_ids(tok, lambda text: oracle.encode(text, bos=True, eos=False), split_special_tokens=True)
    assert tok.convert_ids_to_tokens(range(1000)) == list(map(oracle.id_to_piece, range(1000)))
    assert (len(tok), tok.eos_token_id, tok.pad_token_id) == (oracle.n_words, oracle.eos_id, oracle.pad_id)


def test_tekken_with_listed_special_tokens(tmp_path):
    names = ["<unk>", "<s>", "</s>", "[THINK]"]
    listed = [{"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)]
    (tmp_path / "tekken.json").write_text(json.dumps(tekken_document(special_tokens=listed)))
    tok, oracle = Tokenizer.from_pretrained(tmp_path), Tekkenizer.from_file(tmp_path / "tekken.json")
    assert_same_ids(tok, lambda text: oracle.encode(text, bos=True, eos=False), split_special_tokens=True)
    assert tok.encode("[THINK]<SPECIAL_4>") == [1, 3, 4]


def test_tekken_with_too_few_tokens():
    with pytest.raises(LoadError, match="default_vocab_size is 700"):
        from_json(tekken_document(vocab=[]))
