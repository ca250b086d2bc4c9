"""The tokenizer that SGLang gets: the one that it loaded and corrected itself, taken over with all its attributes.

So `additional_stop_token_ids` is SGLang's own, and `decode` takes `spaces_between_special_tokens` as it did before.
"""

import copy
import logging
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry
from transformers import PythonBackend, TokenizersBackend

from streamtok import LoadError
from streamtok.integrations.guarded import GuardedTokenizer
from streamtok.integrations.sglang import SGLANG, add_hooks, parser, prompts

_PROBE = "Hello, wörld 世界 123\n"


class SGLangTokenizer(GuardedTokenizer):
    """Tells xgrammar of the model's vocabulary, which SGLang asks of any tokenizer that has `init_xgrammar`."""

    logger = logging.getLogger("sglang.streamtok")
    chat_control_tokens: Any = None  # The release of transformers that SGLang pins does not have this setting yet.
    _logits: int | None = None
    _model_stop_ids: list[int] | None = None

    def init_xgrammar(self) -> Any:
        """The vocabulary for xgrammar, as wide as the model's logits, and no stop tokens besides the model's."""
        from xgrammar import TokenizerInfo

        if hasattr(self._engine_class, "init_xgrammar"):
            return self._engine_class.init_xgrammar(self)
        return TokenizerInfo.from_huggingface(self, vocab_size=self._logits, stop_token_ids=self._model_stop_ids), None


def take_over(tokenizer: Any) -> None:
    """Guard a tokenizer in place. One of another kind, such as Mistral's, may stay if it finds no tokens in text."""
    _install()
    if not isinstance(tokenizer, PythonBackend | TokenizersBackend):
        end = tokenizer.eos_token_id
        if tokenizer.encode(tokenizer.decode([end])).count(end) > tokenizer.encode("a").count(end):
            raise LoadError(f"streamtok cannot guard the chats of a {type(tokenizer).__name__}")
    elif not isinstance(tokenizer, GuardedTokenizer):
        stock = None if SGLANG.is_tested else copy.copy(tokenizer)
        if SGLangTokenizer.take_over(tokenizer).lays_out_chats and stock and _results(tokenizer) != _results(stock):
            raise RuntimeError("its results differ from the stock tokenizer's")


@cache
def _install() -> None:
    add_hooks(
        prompts.HOOKS | parser.HOOKS | {"constrained.xgrammar_backend.XGrammarGrammarBackend.__init__": _describe}
    )
    HookRegistry.apply_hooks()
    parser.register()


def _describe(
    stock: Callable[..., None],
    backend: Any,
    tokenizer: Any,
    vocab_size: int,
    model_eos_token_ids: Iterable[int] | None = None,
    *args: Any,
    **options: Any,
) -> None:
    """SGLang tells `init_xgrammar` nothing of the model, and turns grammars off if the widths differ."""
    if isinstance(tokenizer, SGLangTokenizer):
        tokenizer._logits = vocab_size
        tokenizer._model_stop_ids = None if model_eos_token_ids is None else list(model_eos_token_ids)
    stock(backend, tokenizer, vocab_size, model_eos_token_ids, *args, **options)


def _results(tokenizer: Any) -> tuple[Any, ...]:
    messages, template = [{"role": "user", "content": _PROBE}], "{{ messages[0].content }}"
    ids = tokenizer.encode(tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False))
    return ids, tokenizer([_PROBE])["input_ids"], tokenizer.batch_decode([ids], spaces_between_special_tokens=False)
