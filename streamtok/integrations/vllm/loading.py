"""Chooses between our tokenizer and renderer and the stock ones. A model's answers never depend on the choice.

vLLM loads the tokenizer as it would without us, with all its corrections for single models, and we take over the
result. What we cannot follow exactly stays with vLLM, and the log says why.
"""

from typing import Any

from vllm.logger import init_logger
from vllm.renderers.registry import renderer_from_config
from vllm.tokenizers.hf import HfTokenizer, get_cached_tokenizer
from vllm.tokenizers.registry import get_tokenizer

from streamtok import LoadError
from streamtok.integrations.guarded import for_serving
from streamtok.integrations.transformers.tokenizer import TransformersTokenizer
from streamtok.integrations.vllm import VLLM
from streamtok.integrations.vllm.renderer import GuardedRenderer
from streamtok.integrations.vllm.trial import try_out

OWN_MODES = {
    "Alpamayo2Super": "alpamayo2_super",
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "HYV4VLForConditionalGeneration": "hy_v4",
    "Inkling2ForConditionalGeneration": "inkling",
    "Inkling2LoopForConditionalGeneration": "inkling",
    "InklingForCausalLM": "inkling",
    "InklingForConditionalGeneration": "inkling",
    "KimiK31ForConditionalGeneration": "kimi_k3",
    "KimiK3ForConditionalGeneration": "kimi_k3",
    "MoonshotKimiaForCausalLM": "kimi_audio",
}
"""The architectures whose chats vLLM lays out with code of its own. It picks their mode only if none was asked for."""

_logger = init_logger("vllm.streamtok")


def load_tokenizer(name: Any, *args: Any, **options: Any) -> Any:
    """The tokenizer that the mode `auto` gives, on our kernels if we can follow it."""
    stock = get_tokenizer(name, *args, tokenizer_mode="auto", **options)
    with VLLM.adapting():
        try:
            return get_cached_tokenizer(for_serving(_without_cache(stock)))
        except LoadError as error:
            _logger.warning("streamtok cannot take over the tokenizer of %s: %s", name, error)
            return stock


def load_renderer(config: Any, tokenizer: Any) -> Any:
    """Our renderer, or the one that vLLM would have chosen."""
    model = config.model_config
    own_mode = "terratorch" if model.model_impl == "terratorch" else OWN_MODES.get(model.architecture)
    has_own_renderer = own_mode or getattr(model.hf_text_config, "unlimited_ocr2", False)
    if has_own_renderer or not isinstance(tokenizer, TransformersTokenizer):
        _logger.warning("%s runs on vLLM's own tokenizer and renderer, without streamtok's guard.", model.model)
        model.tokenizer_mode = own_mode or "auto"
        return renderer_from_config(config)
    renderer = GuardedRenderer(config, tokenizer)
    if not VLLM.is_tested:
        try_out(renderer)
    _logger.info("streamtok encodes, guards and decodes for %s.", model.model)
    return renderer


def _without_cache(tokenizer: Any) -> Any:
    """The tokenizer inside vLLM's caching subclass, whose copies would all be stock tokenizers again."""
    if isinstance(tokenizer, HfTokenizer):
        rebuild, arguments, *_ = tokenizer.__reduce_ex__(4)
        if rebuild is get_cached_tokenizer:
            arguments[0].name_or_path = tokenizer.name_or_path
            return arguments[0]
    return tokenizer
