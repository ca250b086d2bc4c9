import copy
import pickle
import sys
from functools import partial

import numpy as np
import pytest

from streamtok.inputs import BatchEncoding
from tests.support import corpus_sample, load

TEXTS = ["hello world", "hi"]
IDS = [[101, 7592, 2088, 102], [101, 7632, 102, 0]]
MASK = [[1, 1, 1, 1], [1, 1, 1, 0]]


def test_a_batch_is_a_mapping_with_attributes():
    batch = load("bert-uncased")(TEXTS, padding=True)
    assert isinstance(batch, BatchEncoding)
    assert {**batch} == {"input_ids": IDS, "token_type_ids": [[0] * 4] * 2, "attention_mask": MASK}
    assert batch.input_ids is batch["input_ids"]
    assert not hasattr(batch, "labels")
    batch["labels"] = [0, 1]
    assert batch.labels == [0, 1]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda batch: pickle.loads(pickle.dumps(batch))])
def test_a_batch_is_copied_and_pickled_with_its_tokens(duplicate):
    batch = load("bert-uncased")(TEXTS, padding=True)
    twin = duplicate(batch)
    assert twin == batch
    assert twin.tokens(1) == ["[CLS]", "hi", "[SEP]", "[PAD]"]
    assert twin.sequence_ids(1) == [None, 0, None, None]


def test_a_pickle_leaves_the_tokenizer_out():
    assert len(pickle.dumps(load("gpt2")(TEXTS))) < 1_000


def test_an_empty_batch_has_empty_fields():
    assert load("roberta")([], padding=True) == {"input_ids": [], "attention_mask": []}


def test_numpy():
    batch = load("bert-uncased")(TEXTS, padding=True, return_tensors="np", return_offsets_mapping=True)
    assert batch.input_ids.dtype == np.int64
    assert batch.input_ids.tolist() == IDS
    assert batch.offset_mapping.shape == (2, 4, 2)
    empty = load("gpt2")("", return_tensors="np").input_ids
    assert (empty.shape, empty.dtype) == ((1, 0), np.int64)


@pytest.mark.parametrize("side", ["left", "right"])
def test_matrices_hold_what_the_lists_do(side):
    texts = [*corpus_sample("english", 300, 900), ""]
    options = {"padding": True, "padding_side": side, "pad_to_multiple_of": 8, "max_length": 128, "truncation": True}
    options |= dict.fromkeys(["return_length", "return_special_tokens_mask", "return_overflowing_tokens"], True)
    for pairs, with_offsets in [(None, False), (["Why?"] * len(texts), True)]:
        call = partial(load("bert-uncased"), texts, pairs, return_offsets_mapping=with_offsets, **options)
        lists, matrices = call(), call(return_tensors="np")
        assert list(matrices) == list(lists)
        assert all(np.array_equal(matrices[name], lists[name]) for name in lists)


def test_ragged_rows_say_how_to_fix_it():
    with pytest.raises(ValueError, match="padding=True"):
        load("bert-uncased")(TEXTS, return_tensors="np")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        load("gpt2")("hi", return_tensors="pt")


@pytest.mark.heavy
def test_pytorch_tensors_go_into_a_model():
    import torch
    from transformers import BertConfig, BertModel

    batch = load("bert-uncased")(TEXTS, padding=True, return_tensors="pt")
    assert batch.input_ids.dtype == torch.int64
    assert batch.input_ids.tolist() == IDS
    model = BertModel(BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8))
    assert model(**batch.to("cpu")).last_hidden_state.shape == (2, 4, 8)
    assert batch.to("meta").attention_mask.device.type == "meta"
    assert load("bert-uncased").encode(TEXTS[0], return_tensors="pt").tolist() == IDS[:1]


@pytest.mark.heavy
def test_tensorflow_tensors():
    import tensorflow as tf

    batch = load("bert-uncased")(TEXTS, padding=True, return_tensors="tf")
    assert isinstance(batch.input_ids, tf.Tensor)
    assert batch.input_ids.dtype == tf.int32
    assert batch.input_ids.numpy().tolist() == IDS
    assert batch.attention_mask.numpy().tolist() == MASK
