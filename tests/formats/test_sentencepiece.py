import io
import sys

import pytest
from sentencepiece import SentencePieceProcessor

from streamtok import LoadError, Tokenizer
from tests.formats.samples import assert_same_ids, texts, train_sentencepiece, write_files
from tests.support import load, model_path, reference

PLAIN = {"add_special_tokens": False, "split_special_tokens": True}
SYMBOLS = ("<tag>", "a<tag>b <tag> <tag><tag>", "<tag>s", " <ctl> x", "<0x41>", "▁ a▁▁b ▁", "  a   b  ")


def test_mistral_equals_sentencepiece():
    oracle = SentencePieceProcessor(str(model_path("mistral-spm") / "tokenizer.model"))
    tok = load("mistral-spm")
    assert_same_ids(tok, oracle.encode, "[REFERENCE_DOC_1]", "a[REFERENCE_DOC_10]b [REFERENCE_DOC_2] c", **PLAIN)
    for ids in map(oracle.encode, texts()):
        assert tok.decode(ids) == oracle.decode(ids)
    assert (tok.vocab_size, tok.bos_token_id, tok.eos_token_id, tok.unk_token_id) == (32768, 1, 2, 0)
    assert tok.encode("[INST]Hi[/INST]") == [1, 3, *oracle.encode("Hi"), 4]


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": True, "user_defined_symbols": ["<tag>", "<tag>s"], "control_symbols": ["<ctl>"]},
        {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "split_by_whitespace": False},
        {"normalization_rule_name": "identity", "add_dummy_prefix": False, "user_defined_symbols": ["<tag>", "\n"]},
        {"normalization_rule_name": "nfkc_cf", "byte_fallback": True},
    ],
    ids=range(5),
)
def test_trained_models_equal_sentencepiece(model_type, options):
    data = train_sentencepiece(model_type=model_type, **options)
    oracle = SentencePieceProcessor(model_proto=data)
    assert_same_ids(Tokenizer.from_file(io.BytesIO(data)), oracle.encode, *SYMBOLS, **PLAIN)


def test_the_config_can_keep_the_prefix_to_the_start(tmp_path):
    data = (model_path("mistral-spm") / "tokenizer.model").read_bytes()
    write_files(tmp_path, {"tokenizer.model": data, "tokenizer_config.json": {"legacy": False, "add_eos_token": True}})
    text = "Hi[INST]there"
    assert Tokenizer.from_pretrained(tmp_path).encode(text) == [*reference("mistral").encode(text).ids, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "char"}, "only BPE and Unigram"),
        ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix"),
        ({"user_defined_symbols": ["\n"]}, "shields the piece"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(LoadError, match=message):
        Tokenizer.from_file(io.BytesIO(train_sentencepiece(**options)))


def test_a_denormalizer_is_refused(tmp_path):
    (tmp_path / "rules.tsv").write_text("61\t62\n")
    with pytest.raises(LoadError, match="has a denormalizer"):
        Tokenizer.from_file(io.BytesIO(train_sentencepiece(denormalization_rule_tsv=str(tmp_path / "rules.tsv"))))


def test_a_family_that_shifts_the_ids_is_refused(tmp_path):
    write_files(
        tmp_path, {"sentencepiece.bpe.model": train_sentencepiece(), "config.json": {"model_type": "xlm-roberta"}}
    )
    with pytest.raises(LoadError, match="'xlmroberta', whose ids are not those"):
        Tokenizer.from_pretrained(tmp_path)


def test_a_file_that_is_cut_off_anywhere_is_refused():
    data = train_sentencepiece(normalization_rule_name="identity")
    for size in range(20, 400):
        with pytest.raises(LoadError, match="cut off"):
            Tokenizer.from_file(io.BytesIO(data[:size]))


def test_without_protobuf_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf.message", None)
    with pytest.raises(LoadError, match=r"pip install protobuf"):
        Tokenizer.from_file(io.BytesIO(train_sentencepiece(vocab_size=777)))
