"""Runs the tokenizers of `transformers` on our kernels. Only this module can be imported without that library."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from streamtok import Tokenizer
from streamtok.integrations.versions import Host

if TYPE_CHECKING:
    from streamtok.integrations.transformers.patch import AutoTokenizerPatch
    from streamtok.integrations.transformers.tokenizer import TransformersTokenizer

TRANSFORMERS = Host("transformers", tested=("5.25", "5.27"))


def patch_transformers() -> "AutoTokenizerPatch":
    """Make `AutoTokenizer.from_pretrained` give tokenizers that run on our kernels, with the same ids as before.

    One that we cannot follow exactly loads as before, with a warning. In a `with` statement the patch ends with the
    block; the tokenizers that were loaded under it keep working.
    """
    _check_host()
    from streamtok.integrations.transformers.patch import AutoTokenizerPatch

    return AutoTokenizerPatch()


def adapt(tok: Tokenizer, settings: Mapping[str, Any]) -> "TransformersTokenizer":
    """The work of `Tokenizer.as_transformers`. `settings` are the content of its `tokenizer_config.json`."""
    _check_host()
    with TRANSFORMERS.adapting():
        from streamtok.integrations.transformers.building import from_streamtok

        return from_streamtok(tok, settings)


@cache
def _check_host() -> None:
    with TRANSFORMERS.adapting():
        from streamtok.integrations.transformers.trial import compare_with_stock

        if not TRANSFORMERS.is_tested:
            compare_with_stock()
