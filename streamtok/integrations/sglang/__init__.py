"""The plug-in behind `sglang serve --model-path MODEL --tokenizer-backend streamtok`.

SGLang runs `register` in each of its processes, whatever the backend. So the hooks pass every other backend through
untouched, and `register` never raises. Our tokenizer is imported once the backend has been chosen.
"""

import logging
import pkgutil
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from streamtok.integrations.versions import Host

BACKEND = "streamtok"
SGLANG = Host("sglang", tested=("1.0",))

_STOCK_BACKEND = "huggingface"
_logger = logging.getLogger("sglang.streamtok")


def register() -> None:
    """Make the backend known to SGLang. This is the entry point in the group `sglang.srt.plugins`."""
    hooks = {
        "sglang.srt.hf_transformers.tokenizer.get_tokenizer": _get_tokenizer,
        "sglang.srt.hf_transformers.processor.get_processor": _get_processor,
        "sglang.srt.server_args.ServerArgs.add_cli_args": _add_cli_args,
    }
    try:
        with SGLANG.adapting():
            from sglang.srt.plugins.hook_registry import HookRegistry, HookType

            for target in hooks:  # All or none: SGLang would otherwise take the flag and run without us.
                pkgutil.resolve_name(target)
            for target, hook in hooks.items():
                HookRegistry.register(target, hook, HookType.AROUND)
    except Exception as error:
        _logger.warning("--tokenizer-backend streamtok is not available: %s", error)


def _add_cli_args(stock: Callable[..., Any], parser: ArgumentParser, *args: Any, **options: Any) -> Any:
    result = stock(parser, *args, **options)
    for action in parser._actions:
        if action.dest == "tokenizer_backend" and action.choices:
            action.choices = [*action.choices, BACKEND]
    return result


def _get_tokenizer(stock: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if options.get("tokenizer_backend") != BACKEND:
        return stock(*args, **options)
    tokenizer = stock(*args, **options | {"tokenizer_backend": _STOCK_BACKEND})
    with SGLANG.adapting():
        from streamtok.integrations.sglang.tokenizer import take_over

        return take_over(tokenizer)


def _get_processor(stock: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if options.get("tokenizer_backend") == BACKEND:
        _logger.warning("A multimodal model's prompts are made by its own processor, without streamtok's guard.")
        options["tokenizer_backend"] = _STOCK_BACKEND
    return stock(*args, **options)
