"""Has vLLM choose its tokenizer and its renderer as it would without us, and then puts our classes in front of them.

So every correction that vLLM makes for a single model still applies, and we need to know none of them.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from vllm.config import ModelConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.parser.parser_manager import ParserManager
from vllm.reasoning import ReasoningParserManager
from vllm.renderers.registry import RendererRegistry
from vllm.tokenizers.registry import TokenizerRegistry, get_tokenizer
from vllm.tool_parsers import ToolParserManager

from streamtok.integrations.vllm import NAME, VLLM

_CHOSEN = "_streamtok_is_chosen"
_PARSER = "streamtok.integrations.vllm.parser"


@cache
def install() -> None:
    """Add the hooks and the names, or neither: vLLM would otherwise take a flag and run without us."""
    hooks: list[tuple[type, str, Callable[..., Any]]] = [
        (ModelConfig, "__post_init__", _configure),
        (RendererRegistry, "load_renderer", _load_renderer),
        (EngineArgs, "from_cli_args", _read_flags),
        (ParserManager, "_compose_parser", _compose_parser),
    ]
    for owner, name, method in [(owner, name, _around(vars(owner)[name], hook)) for owner, name, hook in hooks]:
        setattr(owner, name, method)
    TokenizerRegistry.register(NAME, __name__, TokenizerLoader.__name__)
    ToolParserManager.register_lazy_module(NAME, _PARSER, "StreamtokToolParser")
    ReasoningParserManager.register_lazy_module(NAME, _PARSER, "StreamtokReasoningParser")


class TokenizerLoader:
    """Serves the tools of vLLM that load a tokenizer without a model, such as its benchmarks."""

    @staticmethod
    def from_pretrained(name: Any, *args: Any, **options: Any) -> Any:
        """The tokenizer of the mode `auto`. Only a renderer takes one over."""
        return get_tokenizer(name, *args, tokenizer_mode="auto", **options)


def _around(stock: Any, hook: Callable[..., Any]) -> Any:
    if isinstance(stock, classmethod):
        return classmethod(_around(stock.__func__, hook))
    return wraps(stock)(lambda *args, **options: hook(stock, *args, **options))


def _configure(stock: Callable[..., None], model: Any, *args: Any, **options: Any) -> None:
    """vLLM picks the mode of an architecture only if none was asked for."""
    if model.tokenizer_mode.lower() == NAME:
        model.tokenizer_mode = "auto"
        setattr(model, _CHOSEN, True)
    stock(model, *args, **options)


def _load_renderer(stock: Callable[..., Any], registry: Any, mode: str, config: Any, tokenizer: Any) -> Any:
    if not getattr(config.model_config, _CHOSEN, False) or tokenizer is None:
        return stock(registry, mode, config, tokenizer)
    with VLLM.adapting():
        from streamtok.integrations.vllm.renderer import guarded_renderer
        from streamtok.integrations.vllm.trial import try_out

        renderer = guarded_renderer(registry.load_renderer_cls(mode), config, tokenizer)
        if not VLLM.is_tested:
            try_out(renderer)
        return renderer


def _read_flags(stock: Callable[..., Any], cls: type, flags: Namespace) -> Any:
    """Any of our three flags brings the other two, where the command line leaves them open."""
    if not hasattr(flags, "tool_call_parser"):  # It is no server's command line.
        return stock(cls, flags)
    named = {flags.tool_call_parser, flags.reasoning_parser or flags.structured_outputs_config.reasoning_parser}
    named -= {None, ""}
    if NAME in named and flags.tokenizer_mode not in ("auto", NAME):
        raise ValueError(f"the parser {NAME} cannot be combined with --tokenizer-mode {flags.tokenizer_mode}")
    if NAME in named:
        flags.tokenizer_mode = NAME
    if flags.tokenizer_mode == NAME and named <= {NAME}:
        with VLLM.adapting():
            from streamtok.integrations.vllm.parser import suits

        if named or suits(stock(cls, flags)):
            flags.tool_call_parser = flags.reasoning_parser = NAME
            flags.enable_auto_tool_choice = True
    return stock(cls, flags)


def _compose_parser(stock: Callable[..., Any], cls: type, **options: Any) -> Any:
    """vLLM would run one parser on the other's text. Ours reads reasoning and calls in one pass over the ids."""
    named = {options["tool_parser_name"], options["reasoning_parser_name"]} - {None, ""}
    if NAME not in named:
        return stock(cls, **options)
    if len(named) > 1:
        raise TypeError(f"the parser {NAME} reads both reasoning and calls, so it cannot be combined with another")
    with VLLM.adapting():
        from streamtok.integrations.vllm.parser import compose

        return compose(options["is_harmony"], options["tool_strict_level"])
