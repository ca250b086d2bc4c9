"""Defines a compiled chat template."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from streamtok.chat.template.compiler import compile_tree
from streamtok.chat.template.inspection import loops_over_parts
from streamtok.chat.template.rendered import Rendered
from streamtok.chat.template.sandbox import SANDBOX
from streamtok.errors import ChatTemplateError

CACHED_TEMPLATES = 32
MAX_SOURCE_CHARS = 2**20


class Template:
    """A compiled template, for any number of threads. Whatever goes wrong in it is a `ChatTemplateError`."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_SOURCE_CHARS:
            raise ChatTemplateError(f"the chat template is longer than {MAX_SOURCE_CHARS:,} characters")
        try:
            tree = SANDBOX.parse(source)
            literals = [node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)]
            self._program, variables = compile_tree(tree, len(source))
        except TemplateSyntaxError as error:
            raise ChatTemplateError(f"line {error.lineno} of the chat template is not valid: {error.message}") from None
        except (AssertionError, RecursionError, ValueError, MemoryError) as error:
            raise ChatTemplateError(f"the chat template cannot be compiled: {error}") from None
        self._source = source
        self.variables = variables
        """The names that the template may read from its caller."""
        self.literals = frozenset(literals)
        """The strings that the template has in quotes."""
        self.text = "\0".join([source, *literals])
        """The source, and its literals with their escapes undone."""

    @cached_property
    def loops_over_parts(self) -> bool:
        """Whether the template loops over the parts of a message's content."""
        return loops_over_parts(SANDBOX.parse(self._source))

    def quotes(self, word: str) -> bool:
        """Whether the source holds this word in quotes."""
        return f"'{word}'" in self._source or f'"{word}"' in self._source

    def render(
        self, variables: Mapping[str, Any], *, max_chars: int | None = None, max_steps: int | None = None
    ) -> Rendered:
        """The text, with its runs.

        It stops with an `InputTooLongError` as soon as the text passes `max_chars`, or a string on the way to it has
        several times as many. It stops with `TooDear` after about `max_steps` steps of roughly ten nanoseconds.

        >>> from streamtok.chat.template import attributed
        >>> rendered = Template("<user>{{ text|trim }}").render({"text": attributed(" Hi ", 7)})
        >>> rendered.text, rendered.runs.tolist()
        ('<user>Hi', [6, 0, 1, 8, 7, 0])
        """
        return tuple.__new__(Rendered, self._program.render(variables, max_chars, max_steps))


compile_template = lru_cache(CACHED_TEMPLATES)(Template)
"""The template of a source, compiled once."""
