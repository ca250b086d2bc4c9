"""Marks the few parts of a call's data that may form control tokens, as the template's own text may."""

from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from streamtok.chat.template import partly_trusted, trusted

TRUSTED_ROLES = {
    role: trusted(role)
    for role in ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython", "observation")
}
"""Templates build tokens from these, as in `'<|' + role + '|>'`. Any other role is data."""


class Trust(NamedTuple):
    """Which control tokens in a message's text count: the caller's `tokens`, and the markers of a reply."""

    find: Callable[[str, int], tuple[int, int, int] | None]
    is_marker: Callable[[str], bool]
    tokens: Container[str]

    def mark(self, text: str, origin: int, takes_markers: bool) -> Any:
        """The text of a message, as the template gets it."""
        spans, match = [], self.find(text, 0)
        while match:
            start, stop, _ = match
            if text[start:stop] in self.tokens or (takes_markers and self.is_marker(text[start:stop])):
                spans.append((start, stop))
            match = self.find(text, stop)
        return partly_trusted(text, origin, spans)


NO_TRUST = Trust(lambda *_: None, lambda _: False, ())


def mark_variables(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's variables. Those that name a token, as `bos_token` does, or that are one word, are trusted."""
    return {
        name: trusted(value) if type(value) is str and (name.endswith("_token") or value.isalnum()) else value
        for name, value in variables.items()
    }
