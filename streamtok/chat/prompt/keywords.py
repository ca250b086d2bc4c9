"""Finds a keyword that was meant as an option, and that the template would ignore in silence."""

import difflib
from collections.abc import Iterable
from functools import lru_cache

from streamtok.chat.options import OPTIONS
from streamtok.chat.template import Template

_LIKE_AN_OPTION = 0.75
_LIKE_A_VARIABLE = 0.9  # Callers pass other models' variables on purpose, and `bos_token` is much like `eos_token`.


def mistyped_keywords(template: Template, keywords: Iterable[str]) -> list[str]:
    """A warning for each keyword that the template never reads, and that nearly spells a name that counts."""
    return [warning for name in keywords if name not in OPTIONS and (warning := _mistyped(template, name))]


@lru_cache(1024)
def _mistyped(template: Template, name: str) -> str | None:
    if name in template.variables:
        return None
    for kind, names, cutoff in (
        ("option", OPTIONS, _LIKE_AN_OPTION),
        ("variable", template.variables, _LIKE_A_VARIABLE),
    ):
        for meant in difflib.get_close_matches(name, sorted(names), 1, cutoff):
            return f"{name!r} is no option, and the chat template never reads it; did you mean the {kind} {meant!r}?"
    return None
