"""Replaces `AutoTokenizer.from_pretrained` on the class itself, so that earlier imports of the class see it too."""

import functools
import warnings
from typing import Any, Self

from transformers import AutoTokenizer

from streamtok import LoadError
from streamtok.integrations.transformers.backend import LOCK
from streamtok.integrations.transformers.building import from_stock

_patches: dict["AutoTokenizerPatch", Any] = {}
"""The patches in force, each with the method that was there before the first."""


class AutoTokenizerPatch:
    """Is in force from its making until `undo`, or the end of its `with` block. Patches may overlap in any order."""

    def __init__(self) -> None:
        with LOCK:
            stock = next(iter(_patches.values()), vars(AutoTokenizer)["from_pretrained"])
            if not _patches:
                AutoTokenizer.from_pretrained = classmethod(_patched(stock.__func__))
            _patches[self] = stock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def undo(self) -> None:
        """End this patch. `AutoTokenizer` is as it was once no other is in force."""
        with LOCK:
            stock = _patches.pop(self, None)
            if stock is not None and not _patches:
                AutoTokenizer.from_pretrained = stock


def _patched(load: Any) -> Any:
    @functools.wraps(load)
    def from_pretrained(cls: type, pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        stock = load(cls, pretrained_model_name_or_path, *inputs, **options)
        try:
            return from_stock(stock)
        except LoadError as error:
            warnings.warn(f"{pretrained_model_name_or_path} keeps its stock tokenizer: {error}", stacklevel=2)
            return stock

    return from_pretrained
