import copy
import pickle

import pytest

from tests.support import load

A, B, C, CLS, SEP, PAD = 1037, 1038, 1039, 101, 102, 0


def test_sides_and_length_can_be_assigned():
    tok = copy.copy(load("bert-uncased"))
    tok.padding_side = tok.truncation_side = "left"
    tok.model_max_length = 4
    assert tok.encode_batch(["a", "a b c"], padding="max_length", truncation=True) == [
        [PAD, CLS, A, SEP],
        [CLS, B, C, SEP],
    ]
    assert (load("bert-uncased").padding_side, load("bert-uncased").model_max_length) == ("right", 512)
    with pytest.raises(ValueError, match="'left', 'right'"):
        tok.padding_side = "top"


def test_a_model_without_a_limit_is_not_truncated():
    tok = copy.copy(load("bert-uncased"))
    tok.model_max_length = int(1e30)
    assert len(tok.encode("a " * 600, truncation=True)) == 602
    assert pickle.loads(pickle.dumps(tok)).model_max_length == int(1e30)


def test_with_padding_and_truncation_leave_the_original_alone():
    tok = load("bert-uncased")
    fixed = tok.with_padding(length=4, direction="left").with_truncation(4)
    assert fixed._tables is tok._tables
    assert fixed.encode("a") == fixed("a").input_ids == list(fixed.encode_to_array("a")) == [PAD, CLS, A, SEP]
    assert fixed.encode("a b c") == [CLS, A, B, SEP]
    assert fixed("a").attention_mask == [0, 1, 1, 1]
    assert pickle.loads(pickle.dumps(fixed)).encode("a") == [PAD, CLS, A, SEP]
    assert (tok.encode("a"), tok.encode("a b c")) == ([CLS, A, SEP], [CLS, A, B, C, SEP])


def test_a_call_overrides_the_defaults():
    fixed = load("bert-uncased").with_padding(length=4).with_truncation(4)
    assert fixed.encode("a", padding=False) == [CLS, A, SEP]
    assert fixed.encode("a b c", truncation=False) == [CLS, A, B, C, SEP]
    assert fixed.encode("a b c", max_length=3) == [CLS, A, SEP]
    assert fixed.count_tokens("a b c") == 5


def test_with_padding_takes_a_pad_token():
    tok = load("gpt2")
    for padded in (
        tok.with_padding(pad_id=0),
        tok.with_padding(pad_token="!"),
        tok.with_padding(pad_id=0, pad_token="!"),
    ):
        assert padded.encode_batch(["a", "a b"]) == [[64, 0], [64, 275]]
    with pytest.raises(ValueError, match="no pad token"):
        tok.with_padding()
    with pytest.raises(ValueError, match="just one"):
        tok.with_padding(pad_id=0, pad_token="a")


def test_chat_template_can_be_read_and_assigned():
    tok = copy.copy(load("qwen2"))
    assert "<|im_start|>" in tok.chat_template
    for template in ("{{ messages }}", {"default": "a", "tool_use": "b"}, None):
        tok.chat_template = template
        assert tok.chat_template == template
