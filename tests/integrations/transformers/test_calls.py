"""`as_transformers()` beside the stock class on the same file."""

import copy
import pickle

import pytest
import tokenizers
import transformers

from tests import support

MODELS = ["gpt2", "bert-uncased", "t5"]


@pytest.mark.parametrize("name", MODELS)
def test_it_is_a_fast_tokenizer_that_needs_no_tokenizers_object(name, monkeypatch):
    stock, texts = support.fast_reference(name), support.generated_texts(50)
    expected = stock(texts)["input_ids"]
    monkeypatch.setattr(tokenizers, "Tokenizer", None)
    ours = support.load(name).as_transformers()
    assert isinstance(ours, transformers.PreTrainedTokenizerFast) and ours.is_fast
    for each in (ours, pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        assert each(texts)["input_ids"] == expected == [each.encode(text) for text in texts]
        assert each.decode(expected, clean_up_tokenization_spaces=False) == stock.decode(expected)
        assert each(texts[9]).word_ids() == stock(texts[9]).word_ids()
        assert each.added_tokens_decoder == stock.added_tokens_decoder
        assert (len(each), each.vocab_size) == (len(stock), stock.vocab_size)
