import copy

import numpy as np
import pytest

from streamtok import Tokenizer
from tests.support import fast_reference, load, model_path, reference

ROLES = ["bos", "eos", "unk", "pad", "cls", "sep", "mask"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("gpt2", "bpe"), ("qwen2", "bpe"), ("mistral", "bpe"), ("bert-cased", "wordpiece"), ("t5", "unigram")],
)
def test_look_ups(name, kind):
    tok, oracle = load(name), reference(name)
    vocab = oracle.get_vocab()
    assert tok.kind == kind
    assert tok.get_vocab() == vocab
    assert tok.get_vocab(with_added_tokens=False) == oracle.get_vocab(with_added_tokens=False)
    assert (len(tok), tok.vocab_size) == (oracle.get_vocab_size(), oracle.get_vocab_size(with_added_tokens=False))
    assert tok.max_token_id == max(vocab.values())
    assert tok.convert_tokens_to_ids(vocab) == list(vocab.values())
    assert tok.convert_ids_to_tokens(np.array(list(vocab.values()))) == list(vocab)
    tokens = oracle.encode("Hello there, tokenization!", add_special_tokens=False).tokens
    assert tok.convert_tokens_to_string(tokens) == oracle.decoder.decode(tokens)


def test_what_is_not_in_the_vocabulary():
    bert, qwen = load("bert-uncased"), load("qwen2")
    assert "##ing" in bert
    assert "no such token" not in bert
    assert 5 not in bert
    assert bert.convert_tokens_to_ids("no such token") == 100
    assert qwen.convert_tokens_to_ids("no such token") is None
    assert qwen.convert_ids_to_tokens([-1, 151_900, 0]) == [None, None, "!"]
    assert qwen.convert_ids_to_tokens(np.int64(0)) == "!"
    with pytest.raises(TypeError, match="must be a str"):
        bert.convert_tokens_to_ids([5])


def test_ids_with_holes():
    tok = load("cl100k")
    assert (tok.vocab_size, len(tok), tok.max_token_id) == (100_256, 100_261, 100_276)


@pytest.mark.parametrize("name", ["gpt2", "roberta", "qwen2", "bert-uncased", "xlm-roberta"])
def test_special_tokens_are_those_of_auto_tokenizer(name):
    from transformers import AutoTokenizer

    tok, oracle = load(name), AutoTokenizer.from_pretrained(model_path(name))
    # Qwen's class in transformers invents an unknown token, which the published config sets to null.
    for role in set(ROLES) - ({"unk"} if name == "qwen2" else set()):
        assert getattr(tok, f"{role}_token") == getattr(oracle, f"{role}_token")
        assert getattr(tok, f"{role}_token_id") == getattr(oracle, f"{role}_token_id")
    assert set(tok.all_special_ids) == set(oracle.all_special_ids)
    assert tok.model_input_names == oracle.model_input_names
    assert tok.model_max_length == oracle.model_max_length


def test_chatml_ids():
    qwen, bert = load("qwen2"), load("bert-uncased")
    assert (qwen.eod_id, qwen.im_start_id, qwen.im_end_id) == (151_643, 151_644, 151_645)
    assert (bert.eod_id, bert.im_start_id, bert.im_end_id, bert.eos_token_id) == (None, None, None, None)
    assert bert.convert_ids_to_tokens([101, 7592, 102], skip_special_tokens=True) == ["hello"]


def test_special_ids_do_not_unpack_the_vocabulary():
    tok = Tokenizer.from_pretrained(model_path("bert-uncased"))
    assert (tok.cls_token_id, len(tok), tok(["a", "b c"], padding=True).input_ids[0][-1]) == (101, 30_522, 0)
    assert "vocab" not in vars(tok._tables)


def test_assigning_a_role():
    tok = copy.copy(load("gpt2"))
    tok.pad_token_id = np.int64(0)
    assert tok.pad_token == "!"
    tok.pad_token = tok.eos_token
    assert tok.pad_token_id == 50_256
    for name, value, error in [
        ("pad_token", "[PAD]", ValueError),
        ("pad_token_id", -1, ValueError),
        ("pad_token", 0, TypeError),
    ]:
        with pytest.raises(error):
            setattr(tok, name, value)
    assert tok.pad_token_id == 50_256
    assert load("gpt2").pad_token is None
    tok.pad_token = None
    assert tok.pad_token_id is None


@pytest.mark.parametrize(
    ("option", "usual", "other"),
    [
        ("do_lower_case", True, False),
        ("strip_accents", None, False),
        ("tokenize_chinese_chars", True, False),
        ("do_basic_tokenize", True, False),
        ("split_special_tokens", False, True),
        ("continuing_subword_prefix", "##", "@@"),
        ("max_input_chars_per_word", 100, 7),
        ("mask_token", "[MASK]", "[unused0]"),
    ],
)
def test_bert_options_are_readable(option, usual, other):
    assert getattr(load("bert-uncased"), option) == usual
    assert getattr(Tokenizer.from_pretrained(model_path("bert-uncased"), **{option: other}), option) == other


@pytest.mark.parametrize("name", ["gpt2", "roberta", "llama3", "bert-cased"])
@pytest.mark.parametrize("texts", [["one two"], ["one two", "three"]])
def test_pair_helpers(name, texts):
    tok, oracle = load(name), fast_reference(name)
    ids = [tok.encode(text, add_special_tokens=False) for text in texts]
    expected = oracle(*texts, return_token_type_ids=True, return_special_tokens_mask=True)
    assert tok.build_inputs_with_special_tokens(*ids) == expected.input_ids
    assert tok.create_token_type_ids_from_sequences(*ids) == expected.token_type_ids
    assert tok.get_special_tokens_mask(*ids) == expected.special_tokens_mask
    assert (
        tok.get_special_tokens_mask(expected.input_ids, already_has_special_tokens=True) == expected.special_tokens_mask
    )
    assert tok.num_special_tokens_to_add(len(texts) == 2) == oracle.num_special_tokens_to_add(len(texts) == 2)


@pytest.mark.parametrize("token", [b"Hello", None, 5])
def test_a_token_of_another_type_is_named(token):
    with pytest.raises(TypeError, match=f"must be a str, not {type(token).__name__}"):
        load("gpt2").convert_tokens_to_ids(token)


def test_repr():
    assert repr(load("gpt2")) == "<Tokenizer: bpe, 50,257 tokens>"
