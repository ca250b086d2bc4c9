"""Runs templates in Jinja's immutable sandbox, in the dialect of `transformers`, with limits on work and size."""

import re
from array import array
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property, lru_cache
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn

from jinja2 import TemplateSyntaxError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import Namespace

from streamtok.chat.template._marked import Marked, check_size, join, mask_of
from streamtok.chat.template.allowance import Allowance
from streamtok.chat.template.compiler import DICT_ATTRIBUTES, NO_UNDERSCORES, Compiler
from streamtok.chat.template.filters import FILTERS, check_widths, percent
from streamtok.chat.template.inspection import loops_over_parts
from streamtok.chat.template.rendered import Rendered
from streamtok.chat.template.tracking import ITEM_SIZE, RUN, call_method, derive
from streamtok.errors import ChatTemplateError, InputTooLongError

CACHED_TEMPLATES = 32
MAX_SOURCE_CHARS = 2**20
MAX_INTEGER_BITS = 2**14

_CALL_STEPS = 16
_ALLOWANCE = "the allowance"  # Not an identifier, so no template can name it.
_PADDING_METHODS = frozenset({"center", "expandtabs", "ljust", "rjust", "zfill"})
_BYTES_METHODS = frozenset({"encode", "to_bytes"})  # No limit here knows about bytes, and no prompt needs them.
_TEXT_METHODS = frozenset(name for name in dir(str) if not name.startswith(("_", "format"))) - _BYTES_METHODS


class _Namespace(Namespace):
    """Jinja's, several times as fast, as it keeps ordinary attributes.

    Python looks up hooks such as `__html__` among those, so none may start with an underscore. The compiler checks
    the names that are assigned later.
    """

    __getattribute__ = object.__getattribute__
    __setitem__ = object.__setattr__

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        vars(self).update(*args, **kwargs)
        if any(isinstance(name, str) and name.startswith("_") for name in vars(self)):
            raise SecurityError(NO_UNDERSCORES)

    def __repr__(self) -> str:
        return f"<Namespace {vars(self)!r}>"


class _Dict:
    """The class itself would hand out `dict.update` and other ways to change the data."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training. It only scopes what it holds."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        check_widths(map(int, re.findall(r"\d+", format_spec)))
        return super().format_field(value, format_spec)


class _Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = Compiler
    concat = staticmethod(join)
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[_Generation, loopcontrols])
        self.filters = FILTERS
        self.globals.update(
            raise_exception=_raise_exception, strftime_now=_strftime_now, namespace=_Namespace, dict=_Dict()
        )
        del self.globals["lipsum"]

    def charge_loop(self, context: Context, items: Any) -> Any:
        return context.parent[_ALLOWANCE].loop(items)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _BYTES_METHODS and super().is_safe_attribute(obj, attr, value)

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind is str or kind is Marked) and attribute in _TEXT_METHODS:
            return getattr(obj, attribute)
        if kind is _Namespace and attribute in (values := obj.__dict__):
            return values[attribute]
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is dict and type(argument) is str and argument not in DICT_ATTRIBUTES:
            return obj[argument] if argument in obj else self.undefined(obj=obj, name=argument)
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(function)
        if kind is BuiltinMethodType or (kind is MethodType and isinstance(function.__self__, str)):
            kwargs.pop("_loop_vars", None)
            kwargs.pop("_block_vars", None)
            if not isinstance(function.__self__, str):
                return function(*args, **kwargs)
            if function.__name__ in _PADDING_METHODS:
                check_widths([*args, *kwargs.values()])
            return call_method(function.__self__, function.__name__, *args, **kwargs)
        context.parent[_ALLOWANCE].charge(_CALL_STEPS)
        if isinstance(function, LoopContext):  # A recursive loop.
            args = tuple(self.charge_loop(context, items) for items in args)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            return percent(left, right)
        if isinstance(left, int) and isinstance(right, int):
            bits = (abs(left) - 1).bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > MAX_INTEGER_BITS:
                raise ChatTemplateError(f"the chat template makes a number of more than {MAX_INTEGER_BITS:,} bits")
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                check_size(len(repeated) * times * (1 if isinstance(repeated, str) else ITEM_SIZE))
        return derive(self.binop_table[operator], left, right)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        general = super().wrap_str_format(value)
        if general is None or type(value.__self__) not in (str, Marked):
            return general

        def fill(form: str, /, *args: Any, **kwargs: Any) -> str:
            formatter = _Formatter(self)
            return formatter.vformat(form, (), *args) if by_map else formatter.vformat(form, args, kwargs)

        by_map = value.__name__ == "format_map"
        return lambda *args, **kwargs: derive(fill, value.__self__, *args, **kwargs)


def _raise_exception(message: object) -> NoReturn:
    raise ChatTemplateError(f"the chat template refuses these messages: {message}")


def _strftime_now(form: str) -> str:
    return datetime.now().strftime(form)


_SANDBOX = _Sandbox()


class Template:
    """A compiled template, for any number of threads. Whatever goes wrong in it is a `ChatTemplateError`."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_SOURCE_CHARS:
            raise ChatTemplateError(f"the chat template is longer than {MAX_SOURCE_CHARS:,} characters")
        try:
            tree = _SANDBOX.parse(source)
            literals = [node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)]
            self._template = _SANDBOX.from_string(tree)
        except TemplateSyntaxError as error:
            raise ChatTemplateError(f"line {error.lineno} of the chat template is not valid: {error.message}") from None
        except (RecursionError, SyntaxError, ValueError, MemoryError) as error:
            raise ChatTemplateError(f"the chat template cannot be compiled: {error}") from None
        self._source = source
        self.literals = frozenset(literals)
        self.text = "\0".join([source, *literals])
        """The source, and its literals with their escapes undone."""

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names that the template may read from its caller."""
        return frozenset(meta.find_undeclared_variables(_SANDBOX.parse(self._source)))

    @cached_property
    def loops_over_parts(self) -> bool:
        """Whether the template loops over the parts of a message's content."""
        return loops_over_parts(_SANDBOX.parse(self._source))

    def quotes(self, word: str) -> bool:
        """Whether the source holds this word in quotes."""
        return f"'{word}'" in self._source or f'"{word}"' in self._source

    def render(
        self, variables: Mapping[str, Any], *, max_chars: int | None = None, max_steps: int | None = None
    ) -> Rendered:
        """The text, with its runs. If it has more than `max_chars` characters, that is an `InputTooLongError`."""
        text = self._run(variables)
        if max_chars is not None and len(text) > max_chars:
            raise InputTooLongError(f"the prompt is longer than the limit of {max_chars:,} characters")
        runs = array("I")
        for run in RUN.finditer(mask_of(text) or "\0" * len(text)):
            runs.extend((run.end(), *divmod(ord(run[1]), 2)))
        return Rendered(str(text), runs)

    def _run(self, variables: Mapping[str, Any]) -> str:
        allowance = Allowance(len(variables["messages"]))
        context = self._template.new_context({**_SANDBOX.globals, **variables, _ALLOWANCE: allowance}, shared=True)
        try:
            return join(self._template.root_render_func(context))
        except ChatTemplateError:
            raise
        except Exception as error:
            where = self._line_of(error)
            raise ChatTemplateError(f"the chat template failed{where}: {type(error).__name__}: {error}") from error

    def _line_of(self, error: Exception) -> str:
        where, trace = "", error.__traceback__
        while trace:
            if trace.tb_frame.f_globals.get("__jinja_template__") is self._template:
                where = f" at line {self._template.get_corresponding_lineno(trace.tb_lineno)}"
            trace = trace.tb_next
        return where


compile_template = lru_cache(CACHED_TEMPLATES)(Template)
"""The template of a source, compiled once."""
