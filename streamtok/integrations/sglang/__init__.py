"""The plug-in behind the name `streamtok` for SGLang's tokenizer backend, tool parser and reasoning parser.

SGLang runs `register` in each of its processes, whatever the flags. So these hooks pass all else through untouched, and
`register` never raises. The rest of this package is imported once a flag has chosen it.
"""

import logging
import pkgutil
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from typing import Any

from streamtok.integrations.versions import Host

NAME = "streamtok"
SGLANG = Host("sglang", tested=("1.0",))

_STOCK_BACKEND = "huggingface"
_PARSER_FLAGS = ("tool_call_parser", "reasoning_parser")


def register() -> None:
    """Make our flags known to SGLang. This is the entry point in the group `sglang.srt.plugins`."""
    hooks: dict[str, Any] = {
        "hf_transformers.tokenizer.get_tokenizer": _load,
        "hf_transformers.processor.get_processor": _load,
        "server_args.ServerArgs.add_cli_args": _add_cli_args,
        "server_args.ServerArgs.from_cli_args": _read_flags,
    }
    try:
        with SGLANG.adapting():
            add_hooks(hooks)
    except Exception as error:
        logging.getLogger("sglang.streamtok").warning("--tokenizer-backend streamtok is not available: %s", error)


def add_hooks(hooks: Mapping[str, Callable[..., Any]]) -> None:
    """Register all of these around their targets in `sglang.srt`, or raise. SGLang itself would run on without one."""
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    for target in hooks:
        pkgutil.resolve_name(f"sglang.srt.{target}")
    for target, hook in hooks.items():
        HookRegistry.register(f"sglang.srt.{target}", hook, HookType.AROUND)


def _add_cli_args(stock: Callable[..., Any], parser: ArgumentParser, *args: Any, **options: Any) -> Any:
    result = stock(parser, *args, **options)
    for action in parser._actions:
        if action.dest in ("tokenizer_backend", *_PARSER_FLAGS) and action.choices:
            action.choices = [*action.choices, NAME]
    return result


def _read_flags(stock: Callable[..., Any], cls: type, flags: Namespace) -> Any:
    """Either parser's flag brings the other two."""
    named = {getattr(flags, name) for name in _PARSER_FLAGS} - {None}
    if NAME in named:
        if len(named) > 1 or flags.tokenizer_backend not in (_STOCK_BACKEND, NAME):
            raise ValueError(f"the parser {NAME} cannot be combined with another parser or tokenizer backend")
        flags.tokenizer_backend = flags.tool_call_parser = flags.reasoning_parser = NAME
    return stock(cls, flags)


def _load(stock: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A tokenizer, or the processor of a multimodal model, which holds one."""
    if options.get("tokenizer_backend") != NAME:
        return stock(*args, **options)
    loaded = stock(*args, **options | {"tokenizer_backend": _STOCK_BACKEND})
    with SGLANG.adapting():
        from streamtok.integrations.sglang.tokenizer import take_over

        take_over(getattr(loaded, "tokenizer", loaded))
    return loaded
