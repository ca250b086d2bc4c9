"""Renders a chat template in a sandbox, and records where each character came from and whether it is trusted."""

from streamtok.chat.template._marked import join as joined
from streamtok.chat.template.allowance import TemplateLimitError
from streamtok.chat.template.rendered import Rendered
from streamtok.chat.template.sandbox import CACHED_TEMPLATES, Template, compile_template
from streamtok.chat.template.tracking import attributed, partly_trusted, trusted

__all__ = [
    "CACHED_TEMPLATES",
    "Rendered",
    "Template",
    "TemplateLimitError",
    "attributed",
    "compile_template",
    "joined",
    "partly_trusted",
    "trusted",
]
