"""Run the patterns of `tokenizer.json` through `regex`, with the matches that Oniguruma gives in `tokenizers`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamtok.spec import Regex

if TYPE_CHECKING:
    import regex


def compile_pattern(pattern: str | Regex) -> "regex.Pattern[str]":
    """Compile literal text or a regular expression. One that cannot be matched exactly is a `LoadError`."""
    import regex

    from streamtok.patterns.oniguruma import translate
    from streamtok.patterns.tree import spelled

    source = regex.escape(pattern) if isinstance(pattern, str) else spelled(translate(pattern.source).tree)
    return regex.compile(source, regex.VERSION1)


def find_spans(compiled: "regex.Pattern[str]", text: str) -> Iterator[tuple[int, int]]:
    """The start and stop of each match. An empty text has none, and no empty match touches the match before it."""
    position, last_stop = 0, -1
    while text and position <= len(text):
        for match in compiled.finditer(text, position):
            span = start, stop = match.span()
            if stop != last_stop:
                yield span
            last_stop = stop
            if start == stop:
                # `regex` would look for a longer match at the same place, but Oniguruma moves on.
                position = stop + 1
                break
        else:
            return
