"""Renders a chat template in a sandbox, and records where each character came from and whether it is trusted.

Jinja only parses the template. `compiler`, with `expression_compiler` and `scopes`, turns its tree into the nodes of
our evaluator: `_nodes`, `_expressions`, `_statements`, `_loops`, `_macros` and `_calls`. These work on `_values` that
carry marks, write into one buffer in `_output`, and count their work in `_work`. Most other modules are operations on
values.
"""

from streamtok.chat.template._printing import joined
from streamtok.chat.template._values import attributed, partly_trusted, trusted
from streamtok.chat.template.rendered import Rendered
from streamtok.chat.template.template import CACHED_TEMPLATES, Template, compile_template
from streamtok.errors import TemplateLimitError, TooDear

__all__ = [
    "CACHED_TEMPLATES",
    "Rendered",
    "Template",
    "TemplateLimitError",
    "TooDear",
    "attributed",
    "compile_template",
    "joined",
    "partly_trusted",
    "trusted",
]
