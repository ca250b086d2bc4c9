"""Sets up Jinja in the dialect of `transformers`. We use its parser, and its rules for which attributes are safe."""

from datetime import datetime
from typing import Any, NoReturn

from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from streamtok.errors import ChatTemplateError

NO_UNDERSCORES = "the names in a namespace cannot start with an underscore"

_BYTES_METHODS = frozenset({"encode", "to_bytes"})  # No limit here knows about bytes, and no prompt needs them.


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training. It only scopes what it holds."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _BYTES_METHODS and not isinstance(obj, bytes) and super().is_safe_attribute(obj, attr, value)


class _Constructor:
    """Stands for `dict` or `namespace`. The evaluator knows these by identity, and makes the value itself."""

    def __call__(self) -> NoReturn:
        raise TypeError("only a template can call this")


class _DictConstructor(_Constructor):
    """The class `dict` itself would hand out `dict.update` and other ways to change the data."""

    fromkeys = staticmethod(dict.fromkeys)


def _raise_exception(message: object) -> NoReturn:
    raise ChatTemplateError(f"the chat template refuses these messages: {message}")


def strftime_now(format: str) -> str:
    """The local time, as a template asks for it."""
    return datetime.now().strftime(format)


make_dict, make_namespace = _DictConstructor(), _Constructor()

SANDBOX = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
SANDBOX.globals.update(
    raise_exception=_raise_exception, strftime_now=strftime_now, namespace=make_namespace, dict=make_dict
)
del SANDBOX.globals["lipsum"]
