"""These normalizers insert, drop or replace stretches of text: `Prepend`, `Strip` and `Replace`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from streamtok.encode.normalizers.chain import Traced
from streamtok.patterns import search
from streamtok.spec import Regex

if TYPE_CHECKING:
    from streamtok.patterns.oniguruma import Translation

_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


class PrependText:
    """Put a prefix, which takes the offsets of the first character, before any text that is not empty."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def apply(self, text: str, continues: bool = False) -> str:
        """See `Step`."""
        return text if continues or not text else self._prefix + text

    def trace(self, text: str, continues: bool = False) -> Traced:
        """See `Step`."""
        if continues or not text:
            return text, range(len(text))
        return self._prefix + text, [*[0] * len(self._prefix), *range(len(text))]

    def separates(self, before: str, after: str) -> bool:
        """See `Step`."""
        return True


class StripEnds:
    """Drop white space at the ends."""

    def __init__(self, left: bool, right: bool) -> None:
        self._left = _WHITE_SPACE if left else ""
        self._right = _WHITE_SPACE if right else ""

    def apply(self, text: str, continues: bool = False) -> str:
        """See `Step`."""
        return (text if continues else text.lstrip(self._left)).rstrip(self._right)

    def trace(self, text: str, continues: bool = False) -> Traced:
        """See `Step`."""
        start = 0 if continues else len(text) - len(text.lstrip(self._left))
        text = text[start:].rstrip(self._right)
        return text, list(range(start, start + len(text))) if start else range(len(text))

    def separates(self, before: str, after: str) -> bool:
        """See `Step`."""
        return before not in _WHITE_SPACE


class ReplaceText:
    """Replace a literal that is not empty."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = old, new

    def apply(self, text: str, continues: bool = False) -> str:
        """See `Step`."""
        return text.replace(self._old, self._new)

    def trace(self, text: str, continues: bool = False) -> Traced:
        """See `Step`."""
        spans = []
        stop = 0
        while (start := text.find(self._old, stop)) >= 0:
            stop = start + len(self._old)
            spans.append((start, stop))
        return _splice(text, spans, self._new)

    def separates(self, before: str, after: str) -> bool:
        """See `Step`."""
        return before + after not in self._old


class ReplacePattern:
    """Replace the matches of a regular expression."""

    def __init__(self, pattern: Regex, shape: "Translation", new: str) -> None:
        self._compiled = search.compile_pattern(pattern)
        self._shape = shape
        self._new = new
        self._template = new.replace("\\", "\\\\")

    def apply(self, text: str, continues: bool = False) -> str:
        """See `Step`."""
        if self._shape.may_be_empty:
            return self.trace(text)[0]
        return self._compiled.sub(self._template, text)

    def trace(self, text: str, continues: bool = False) -> Traced:
        """See `Step`."""
        return _splice(text, search.find_spans(self._compiled, text), self._new)

    def separates(self, before: str, after: str) -> bool:
        """No match can cross a character that the pattern never consumes."""
        shape = self._shape
        return not (shape.may_be_empty or shape.looks_around or (before in shape.alphabet and after in shape.alphabet))


class ReplaceAtEnds:
    r"""Replace the matches of a pattern such as `\A | +\z`, which are never empty, without reading the middle."""

    def __init__(self, pattern: Regex, shape: "Translation", new: str) -> None:
        self._compiled = search.compile_pattern(pattern)
        self._alphabet = shape.alphabet
        self._new = new

    def apply(self, text: str, continues: bool = False) -> str:
        """See `Step`."""
        edges = [0, *(edge for span in self._spans(text, continues) for edge in span), len(text)]
        return self._new.join(text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))

    def trace(self, text: str, continues: bool = False) -> Traced:
        """See `Step`."""
        return _splice(text, self._spans(text, continues), self._new)

    def separates(self, before: str, after: str) -> bool:
        """See `Step`."""
        return before not in self._alphabet

    def _spans(self, text: str, continues: bool) -> list[tuple[int, int]]:
        tail = len(text)
        while tail and text[tail - 1] in self._alphabet:
            tail -= 1
        head = None if continues else self._compiled.match(text)
        spans = [head.span()] if head else []
        tail = max(tail, head.end() if head else 0)
        # Behind one more character, the tail cannot be taken for the start of the text.
        if last := self._compiled.search(" " + text[tail:], 1):
            spans.append((tail + last.start() - 1, len(text)))
        return spans


def _splice(text: str, spans: Iterable[tuple[int, int]], new: str) -> Traced:
    """Put `new`, which takes the offsets of the last character that it replaces, in the place of each span."""
    kept = []
    origins: list[int] = []
    done = 0
    for start, stop in spans:
        kept.append(text[done:start])
        origins += range(done, start)
        origins += [stop - 1] * len(new)
        done = stop
    if not kept:
        return text, range(len(text))
    origins += range(done, len(text))
    return new.join([*kept, text[done:]]), origins
