"""Tries the integration on a small tokenizer beside the stock class, for a release of the host that is not tested."""

from typing import Any

import tokenizers
from transformers import TokenizersBackend

from streamtok import Tokenizer
from streamtok.integrations.transformers.building import from_stock


def compare_with_stock() -> None:
    """Raise an error unless the usual calls give what the stock class gives."""
    described = tokenizers.Tokenizer.from_str(Tokenizer.builtin().to_json())
    stock, other = (TokenizersBackend(tokenizer_object=described, pad_token="<|im_end|>") for _ in range(2))
    if _results(from_stock(other)) != _results(stock):
        raise RuntimeError("its tokenizers give other results than ours")


def _results(tok: Any) -> list[object]:
    texts = ["Hello, wörld!<|im_end|>", "A longer text, which has to be cut short."]
    batch = tok(texts, texts[::-1], padding=True, truncation=True, max_length=16, return_offsets_mapping=True)
    return [
        dict(batch),
        batch.word_ids(1),
        dict(tok(texts[0], text_target=texts[1])),
        tok.encode(texts[0]),
        tok.tokenize(texts[0]),
        tok.batch_decode(batch["input_ids"], skip_special_tokens=True),
    ]
