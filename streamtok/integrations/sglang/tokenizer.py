"""The tokenizer that SGLang gets: the one that it loaded and corrected itself, taken over with all its attributes.

So `additional_stop_token_ids` is SGLang's own, and `decode` takes `spaces_between_special_tokens` as it did before.
"""

import logging
from collections.abc import Iterable
from functools import cache
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from streamtok import LoadError
from streamtok.integrations.guarded import GuardedTokenizer, RenderedChat, for_serving
from streamtok.integrations.sglang import SGLANG

_PROBE = "Hello, wörld 世界 123\n"
_logger = logging.getLogger("sglang.streamtok")


class SGLangTokenizer(GuardedTokenizer):
    """SGLang hands the text of a chat straight back to `encode`, which gives the guard's ids for it."""

    chat_control_tokens: Any = None  # The release of transformers that SGLang pins does not have this setting yet.
    _logits: int | None = None
    _model_stop_ids: list[int] | None = None

    def encode(self, text: Any, *args: Any, **options: Any) -> Any:
        """The ids of a text, as in `transformers`."""
        if isinstance(text, RenderedChat) and not args and options.keys() <= {"add_special_tokens"}:
            return text.ids(add_special_tokens=options.get("add_special_tokens", True))
        return super().encode(text, *args, **options)

    def init_xgrammar(self) -> tuple[Any, None]:
        """The vocabulary for xgrammar, as wide as the model's logits, and no stop tokens besides the model's."""
        from xgrammar import TokenizerInfo

        return TokenizerInfo.from_huggingface(self, vocab_size=self._logits, stop_token_ids=self._model_stop_ids), None


def take_over(stock: Any) -> Any:
    """Our tokenizer in the place of a stock one, or the stock one with a warning."""
    try:
        tokenizer = SGLangTokenizer.take_over(for_serving(stock))
    except LoadError as error:
        _logger.warning("This model runs on SGLang's own tokenizer, without streamtok's guard: %s", error)
        return stock
    _hook_grammars()
    if not SGLANG.is_tested:
        _compare(tokenizer, stock)
    return tokenizer


@cache
def _hook_grammars() -> None:
    """SGLang tells `init_xgrammar` nothing of the model, and turns grammars off if the widths differ."""

    def describe_model(
        backend: Any,
        tokenizer: Any,
        vocab_size: int,
        model_eos_token_ids: Iterable[int] | None = None,
        *_: Any,
        **__: Any,
    ) -> None:
        if isinstance(tokenizer, SGLangTokenizer):
            tokenizer._logits = vocab_size
            tokenizer._model_stop_ids = None if model_eos_token_ids is None else list(model_eos_token_ids)

    target = "sglang.srt.constrained.xgrammar_backend.XGrammarGrammarBackend.__init__"
    HookRegistry.register(target, describe_model, HookType.BEFORE)
    HookRegistry.apply_hooks()


def _compare(ours: Any, stock: Any) -> None:
    def results(tokenizer: Any) -> tuple[Any, ...]:
        messages, template = [{"role": "user", "content": _PROBE}], "{{ messages[0].content }}"
        ids = tokenizer.encode(tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False))
        return ids, tokenizer([_PROBE])["input_ids"], tokenizer.batch_decode([ids], spaces_between_special_tokens=False)

    if results(ours) != results(stock):
        raise RuntimeError("its results differ from the stock tokenizer's")
