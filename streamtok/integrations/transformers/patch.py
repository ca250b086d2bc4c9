"""Replaces `AutoTokenizer.from_pretrained` on the class itself, so that earlier imports of the class see it too."""

import functools
import threading
import warnings
from typing import Any, Self

from transformers import AutoTokenizer

from streamtok import LoadError
from streamtok.integrations.transformers.building import from_stock

_lock = threading.Lock()
_patches: set["AutoTokenizerPatch"] = set()


class AutoTokenizerPatch:
    """Is in force from its making until `undo`, or the end of its `with` block. Patches may overlap in any order."""

    _stock: Any

    def __init__(self) -> None:
        with _lock:
            if not _patches:
                AutoTokenizerPatch._stock = vars(AutoTokenizer)["from_pretrained"]
                _install(classmethod(_patched(AutoTokenizerPatch._stock.__func__)))
            _patches.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def undo(self) -> None:
        """End this patch. `AutoTokenizer` is as it was once no other is in force."""
        with _lock:
            if _patches == {self}:
                _install(AutoTokenizerPatch._stock)
            _patches.discard(self)


def _install(method: Any) -> None:
    AutoTokenizer.from_pretrained = method  # type: ignore[method-assign]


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
