"""The plug-in behind `vllm serve MODEL --tokenizer-mode streamtok`.

vLLM runs `register` in each of its processes, whatever the mode. So it only adds two names to vLLM's registries, and
never raises. The other modules of this package are imported once the mode has been chosen.
"""

import logging
from typing import Any

from streamtok.integrations.versions import Host

MODE = "streamtok"
VLLM = Host("vllm", tested=("0.35",))


def register() -> None:
    """Make the mode known to vLLM. This is the entry point in the group `vllm.general_plugins`."""
    try:
        with VLLM.adapting():
            from vllm.renderers.registry import RENDERER_REGISTRY
            from vllm.tokenizers.registry import TokenizerRegistry

            if MODE not in TokenizerRegistry.tokenizers:
                RENDERER_REGISTRY.register(MODE, __name__, make_renderer.__name__)
                TokenizerRegistry.register(MODE, __name__, TokenizerLoader.__name__)
    except Exception as error:
        logging.getLogger("vllm.streamtok").warning("--tokenizer-mode streamtok is not available: %s", error)


class TokenizerLoader:
    """What vLLM's registry takes for a tokenizer class."""

    @staticmethod
    def from_pretrained(name: Any, *args: Any, **options: Any) -> Any:
        """The model's tokenizer on our kernels, or the stock one with a warning."""
        with VLLM.adapting():
            from streamtok.integrations.vllm.loading import load_tokenizer
        return load_tokenizer(name, *args, **options)


def make_renderer(config: Any, tokenizer: Any) -> Any:
    """What vLLM's registry takes for a renderer class."""
    with VLLM.adapting():
        from streamtok.integrations.vllm.loading import load_renderer

        return load_renderer(config, tokenizer)
