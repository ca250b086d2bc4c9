import base64
import io
import json
import pickle
import unicodedata

import pytest
import tiktoken
import tokenizers
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tiktoken_ext import openai_public

from streamtok import LoadError, Tokenizer
from streamtok.patterns import known
from tests.formats.samples import assert_same_ids, builtin_ranks, from_json, rank_file, tekken_document, write_files
from tests.support import load, model_path, reference, shared_file

UPPER, LOWER = (rf"[{cases}\p{{Lm}}\p{{Lo}}\p{{M}}&&[^\p{{Han}}]]" for cases in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
KIMI_PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        *(rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}{a}{LOWER}{b}(?i:'s|'t|'re|'ve|'m|'ll|'d)?" for a, b in ("*+", "+*")),
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    ]
)


def ranks_of(file):
    return {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, file.read_bytes().splitlines())}


@pytest.mark.parametrize("name", ["cl100k", "o200k"])
def test_openai_encodings_equal_tiktoken(name, monkeypatch):
    ranks = ranks_of(model_path(name) / f"{name}_base.tiktoken")
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    oracle = tiktoken.Encoding(**getattr(openai_public, f"{name}_base")())
    tok = load(name)
    ends = ("a\n  ", "a \n\n \t", "a\n <|endoftext|>\n ", "<|endofprompt|><|fim_middle|>")
    assert_same_ids(tok, lambda text: oracle.encode(text, allowed_special="all"), *ends)
    assert (tok.max_token_id, tok.eos_token_id) == (oracle.max_token_value, oracle.eot_token)


def test_harmony_has_two_names_for_one_id(monkeypatch):
    file = model_path("o200k") / "o200k_base.tiktoken"
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks_of(file))
    harmony = openai_public.o200k_harmony()
    tok = Tokenizer.from_file(file, special_tokens=harmony["special_tokens"])
    oracle = tiktoken.Encoding(**harmony)
    text = "<|start|>a<|endofprompt|><|reserved_200018|><|reserved_201087|><|return|>"
    assert_same_ids(tok, lambda text: oracle.encode(text, allowed_special="all"), text)
    assert (len(tok), tok.decode([200018])) == (oracle.n_vocab, "<|endofprompt|>")
    assert tok.encode(text, split_special_tokens=True) == oracle.encode_ordinary(text)


def test_two_names_for_one_id_survive(tmp_path):
    tok = Tokenizer.from_file(io.BytesIO(rank_file()), pattern=".", special_tokens={"<a>": 853, "<b>": 853, "<c>": 854})
    with pytest.warns(UserWarning, match="<b>"):
        tok.save_pretrained(tmp_path)
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("<a><c>").ids == [853, 854]
    for twin in (pickle.loads(pickle.dumps(tok)), Tokenizer.from_pretrained(tmp_path), tok.edit().build()):
        assert (twin.encode("<a><b><c>"), twin.decode([853])) == ([853, 853, 854], "<a>")


def test_llama4():
    file = model_path("llama4-original") / "tokenizer.model"
    oracle = tiktoken.Encoding("llama4", pat_str=known.O200K, mergeable_ranks=ranks_of(file), special_tokens={})
    tok = load("llama4-original")
    assert_same_ids(tok, lambda text: [200000, *oracle.encode(text)], split_special_tokens=True)
    ids = {"eot": 200008, "python_start": 200016, "image_start": 200080, "patch": 200092}
    ids |= {"reasoning_thinking_end": 201143, "reserved_special_token_903": 202047}
    assert tok.encode("".join(f"<|{name}|>" for name in ids), add_special_tokens=False) == list(ids.values())
    assert (len(tok), tok.eos_token_id) == (202048, 200001)


def test_kimi(tmp_path):
    folder = shared_file("vocabularies/kimi-k2")
    listed = json.loads((folder / "tokenizer_config.json").read_bytes())["added_tokens_decoder"]
    special = {listed.get(str(i), {}).get("content", f"<|reserved_token_{i}|>"): i for i in range(163584, 163840)}
    ranks = ranks_of(folder / "tiktoken.model")
    oracle = tiktoken.Encoding("kimi", pat_str=KIMI_PATTERN, mergeable_ranks=ranks, special_tokens=special)
    for tok in (
        Tokenizer.from_pretrained(folder),
        Tokenizer.from_file(io.BytesIO((folder / "tiktoken.model").read_bytes())),
    ):
        assert_same_ids(tok, lambda text: oracle.encode(text, allowed_special="all"), "".join(special))
        assert (tok.encode("<|im_user|>"), tok.eos_token, len(tok)) == ([163587], "[EOS]", 163840)

    later = {"added_tokens_decoder": {"163600": {"content": "<|im_end|>", "special": True}}}
    write_files(tmp_path, {"tiktoken.model": (folder / "tiktoken.model").read_bytes(), "tokenizer_config.json": later})
    assert Tokenizer.from_pretrained(tmp_path).encode("<|im_end|><|reserved_token_163586|>") == [163600, 163586]


def test_a_config_may_move_a_known_special_token(tmp_path):
    listed = {"151650": {"content": "<|im_end|>", "special": True}}
    data = (model_path("qwen1") / "qwen.tiktoken").read_bytes()
    write_files(tmp_path, {"qwen.tiktoken": data, "tokenizer_config.json": {"added_tokens_decoder": listed}})
    assert Tokenizer.from_pretrained(tmp_path).encode("<|im_start|><|im_end|>") == [151644, 151650]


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
