import json
import pickle
import random
import subprocess
import warnings
from pathlib import Path

import pytest
import tokenizers

from benchmarks import data, peers
from streamtok import LoadError, Tokenizer
from tests.formats.samples import WORDPIECES, builtin_document, from_json, texts, version_2_document, write_files
from tests.support import generated_texts, load, model_path

QUICK = ("gpt2", "bert-uncased", "llama2", "mistral", "flan-t5")
MODELS = [name if name in QUICK else pytest.param(name, marks=pytest.mark.heavy) for name in data.MODELS]


def ask_oracle(*jobs):
    script = Path(__file__).with_name("tokenizers_1.py")
    listed = [{"source": str(source), "target": str(target), "texts": samples} for source, target, samples in jobs]
    done = subprocess.run([peers.interpreter("hf1"), "-I", script], input=json.dumps(listed), text=True, stdout=-1)
    done.check_returncode()
    return json.loads(done.stdout)


def assert_as_reported(tok, samples, report, note=""):
    for i, text in enumerate(samples):
        ids = report["ids"][i]
        assert tok.encode(text) == tok(text, return_offsets_mapping=True).input_ids == ids, (text, note)
        assert tok.encode(text, split_special_tokens=True) == report["split"][i], (text, note)
        assert tok.decode(ids) == report["text"][i], (text, note)
        assert tok.decode(ids, skip_special_tokens=True) == report["skipped"][i], (text, note)
    pair = tok("Hello there", " and more", return_token_type_ids=True)
    assert [pair.input_ids, pair.token_type_ids] == report["pair"], note


@pytest.mark.parametrize("name", MODELS)
def test_a_model_saved_by_tokenizers_1(name, tmp_path):
    """A model in another format goes through our own file, which so is shown to be one that release 1.0 reads."""
    source, target, samples = model_path(name) / "tokenizer.json", tmp_path / "saved.json", texts(150)
    if not source.exists():
        source = Path(load(name).save_pretrained(tmp_path)[-1])
    [report] = ask_oracle((source, target, samples))
    assert json.loads(target.read_bytes())["version"] == "2.0"
    tok = Tokenizer.from_file(target)
    assert_as_reported(tok, samples, report)

    # Release 1.0 has no offsets, and its files no longer say whether they leave out spaces.
    earlier = tokenizers.Tokenizer.from_file(str(source))
    earlier.post_processor = None
    earlier.no_padding()
    earlier.no_truncation()
    for text in samples[:40]:
        ours = tok(text, return_offsets_mapping=True, add_special_tokens=False)
        assert ours.offset_mapping == earlier.encode(text).offsets, repr(text)


def regex(pattern, syntax):
    return {"Regex": {"pattern": pattern, "syntax": syntax}}


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


PATTERNS = (r"\w+|\W", r"\b.", r"[\w-]+", r"\d{2}+", r"^.|.$", r"(?i)the|[^\W\d]{2}", r"\s+(?!\S)|\p{L}{2}?", "[0-9]")
SPLITS = (
    *(split(regex(pattern, syntax)) for pattern in PATTERNS for syntax in ("oniguruma", "fancy_regex")),
    split(regex(r"(?s).{3}", "fancy_regex")),
    split(regex(r"\p{L}+", "fancy_regex"), "Removed", invert=True),
    split({"String": " "}, "MergedWithPrevious"),
    *({"type": kind} for kind in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer", "Punctuation", "Digits")),
    {"type": "FixedLength", "length": 3},
)
NORMALIZERS = (
    *(None, None, {"type": "NFKC"}, {"type": "Lowercase"}, {"type": "Nmt"}, {"type": "Prepend", "prepend": "I"}),
    {"type": "Strip", "strip_left": True, "strip_right": False},
    {"type": "Replace", "pattern": regex(r"^a|\W$", "fancy_regex"), "content": ""},
)
ADDED = ("<s>", "</s>", "ell", "Hello", "HELLO", "lo w", "\n\n", "  ", "café", "the", "he", "Ġx", "42", "2")


def random_document(rng):
    document = version_2_document()
    model = document["model"]
    model["byte_level"] = rng.random() < 0.5
    splits = rng.sample(SPLITS, rng.choice((0, 1, 1, 2)))
    document["piece_normalizer"] = rng.choice((None, {"type": "PrefixSpace"}))
    may_normalize = True
    if not model["byte_level"]:
        model["vocab"]["[UNK]"] = len(model["vocab"])
        model["unk_token"] = "[UNK]"
        document["decoder"] = {"type": "Metaspace", "replacement": "Ġ", "prepend_scheme": "always"}
        prepend, match = rng.choice(("always", "first", "never")), rng.choice(("only_space", "any_unicode"))
        metaspace = {"type": "Metaspace", "replacement": "Ġ", "prepend": prepend, "whitespace_match": match}
        document["piece_normalizer"] = metaspace
        divides = rng.random() < 0.6
        splits = [split({"String": "Ġ"}, "MergedWithNext")] * divides + splits
        may_normalize = match == "only_space" or (divides and prepend == "always")
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": splits}
    document["normalizer"] = rng.choice(NORMALIZERS)
    for content in rng.sample(ADDED, 6):
        flags = {flag: rng.random() < 0.3 for flag in ("single_word", "lstrip", "rstrip", "special", "control")}
        normalized = may_normalize and content.strip() != "" and rng.random() < 0.4
        document["added_tokens"].append({"id": 0, "content": content, "normalized": normalized, **flags})
    if rng.random() < 0.5:
        single = [{"ids": [1, 2], "type_id": 1}, {"seq": "A"}]
        pair = [*single, {"ids": [3]}, {"seq": "B", "type_id": 2}, {"ids": [4], "type_id": 1}]
        document["post_processor"] = {"type": "TemplateProcessing", "single": single, "pair": pair}
    return document


def test_random_pipelines(tmp_path):
    jobs = []
    for seed in range(60):
        rng = random.Random(seed)
        words = (*ADDED, " ", " ", "\n", "a", "x", "orld", "²", "\u200d", "\x01", "1234")
        samples = [*generated_texts(10, seed), *("".join(rng.choices(words, k=6)) for _ in range(30))]
        source = write_files(tmp_path, {f"{seed}.json": random_document(rng)}) / f"{seed}.json"
        jobs.append((source, tmp_path / f"{seed}.saved.json", samples))
    for (source, target, samples), report in zip(jobs, ask_oracle(*jobs), strict=True):
        tok = Tokenizer.from_file(target)
        assert_as_reported(tok, samples, report, source)
        with warnings.catch_warnings(action="ignore"):
            tok.save_pretrained(tmp_path / "again")
        assert_as_reported(Tokenizer.from_pretrained(tmp_path / "again"), samples[-10:], last(report, 10), source)


def last(report, count):
    return {key: rows if key == "pair" else rows[-count:] for key, rows in report.items()}


# The first two planes hold all that the two releases' Unicode tables disagree on, but for new ideographs.
CHARACTERS = [chr(code) for code in (*range(0xD800), *range(0xF900, 0x20000), *range(0x32000, 0x34000))]
SINGLE_WORD = {"id": 0, "content": "ab", "single_word": True, "normalized": False, "special": False}
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
UNICODE_PARTS = (
    *({"normalizer": {"type": kind}} for kind in ("NFC", "NFKC", "NFKD", "Lowercase")),
    {"normalizer": BERT | {"strip_accents": None}},
    *({"pre_tokenizer": {"type": kind}} for kind in ("BertPreTokenizer", "Digits", "Whitespace")),
    {"added_tokens": [SINGLE_WORD | {"lstrip": False, "rstrip": False}]},
)


@pytest.mark.parametrize("part", UNICODE_PARTS, ids=lambda part: str(part)[:40])
def test_characters_follow_the_newer_tables(part, tmp_path):
    document = version_2_document() | part
    if "pre_tokenizer" in part:  # Each piece is one id.
        document |= {"decoder": None, "model": {"type": "WordPiece", "vocab": {"?": 0}, "unk_token": "?"}}
        document["model"] |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    rng = random.Random(0)
    # Marks that only the newer tables order, and scripts in which composites compose again.
    composing = "a\u0301\u0316\u07fd\u0897\U000105d2\u0307\U000113c2\U000113c5\U000113b8\U0001611e\U00016121\U0001611f"
    composing += "\U00016d63\U00016d67\U00016d68\U0001138b\U000113c7"
    samples = ["".join(f"ab{character} {character}ab " for character in CHARACTERS)]
    samples += ["".join(rng.choices(composing, k=5)) for _ in range(500)]
    source = write_files(tmp_path, {"source.json": document}) / "source.json"
    [report] = ask_oracle((source, tmp_path / "saved.json", samples))
    assert Tokenizer.from_file(tmp_path / "saved.json").encode_batch(samples) == report["ids"]


def test_mistral_without_a_post_processor(tmp_path):
    ask_oracle((model_path("mistral") / "tokenizer.json", tmp_path / "saved.json", []))
    tok = from_json(json.loads((tmp_path / "saved.json").read_bytes()) | {"post_processor": None})
    assert tok.encode("Hello world") == pickle.loads(pickle.dumps(tok)).encode("Hello world") == [23325, 2294]


def test_roles(tmp_path):
    roles = {"eos_token": "<|im_start|>", "pad_token": "e", "image_token": "<|im_end|>", "bos_token": "absent"}
    write_files(tmp_path, {"tokenizer.json": version_2_document() | {"role_to_token": roles}})
    tok = Tokenizer.from_pretrained(tmp_path)
    assert tok.special_tokens_map == {role: token for role, token in roles.items() if role != "bos_token"}
    assert tok.encode("Hello") == Tokenizer.builtin().encode("Hello")
    write_files(tmp_path, {"tokenizer_config.json": {"eos_token": "<|endoftext|>"}})
    assert Tokenizer.from_pretrained(tmp_path).eos_token == "<|endoftext|>"


def test_wordpiece_without_a_limit_on_words():
    vocab = {token: i for i, token in enumerate(WORDPIECES)}
    model = {"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    tok = from_json({"version": "2.0", "model": model | {"max_input_chars_per_word": None}})
    assert tok.encode("hello" + "s" * 500) == [5] + [8] * 500


@pytest.mark.parametrize("version", ["3.0", "2.1", "", 2, ["1.0"]])
def test_an_unknown_version_is_named(version):
    for document in (builtin_document(), {"model": {}}):
        with pytest.raises(LoadError) as error:
            from_json(document | {"version": version})
        assert f"version is {version!r}" in str(error.value)


ANY_SPACE = {"type": "Metaspace", "replacement": "▁", "prepend": "never", "whitespace_match": "any_unicode"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"piece_normalizer": {"type": "Reverse"}}, "piece_normalizer has the type 'Reverse'"),
        ({"piece_normalizer": ANY_SPACE, "added_tokens": [{"content": "ab"}]}, "whitespace_match"),
        ({"version": "1.0", "piece_normalizer": {"type": "PrefixSpace"}}, "piece_normalizer is a part of version"),
        ({"post_normalizer": {}}, "post_normalizer is not a part"),
        ({"role_to_token": {"eos_token": 2}}, "role_to_token.eos_token must be a string"),
        ({"pre_tokenizer": split(regex("a", "pcre"))}, "syntax must be one of"),
        *(
            ({"pre_tokenizer": split(regex(pattern, syntax))}, "the pattern has")
            for pattern in ("[a-z--b]", "a(?i)b|c", "(?m).", r".\Z", "[[:alpha:]]", r"\p{Word}", r"(?i:a(b)\p{Lu})")
            for syntax in ("oniguruma", "fancy_regex")
        ),
    ],
)
def test_what_is_refused(change, message):
    with pytest.raises(LoadError, match=message):
        from_json(version_2_document() | change)
