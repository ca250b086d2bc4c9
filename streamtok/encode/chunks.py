"""Divide a text into chunks of a bounded number of tokens, as retrieval needs them.

A part of a text may have more tokens alone than it has within the whole. So offsets only suggest where a chunk might
end, and each chunk is encoded alone before it is given out. Only a window a little longer than the chunk is ever read,
which keeps the time linear even in text without a safe cut.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice

import regex

from streamtok.encode.encoder import Encoder, Mode

_CLOSERS = r"""[\p{Pe}\p{Pf}"']{0,3}"""
_WORD_END = r"(?<=\S)(?=\s)"
# A chunk ends where one of these matches, the best first: a paragraph, a sentence, a line, a word, a clause in CJK.
_ENDS = [
    regex.compile(source, regex.REVERSE)
    for source in (
        r"(?<=\n[ \t\r]{0,8}\n|\u2029)(?![\r\n])",
        rf"(?<=[\p{{Sentence_Terminal}}…]{_CLOSERS})(?=[^\S\r\n])"
        rf"|(?<=[\p{{Sentence_Terminal}}…]{_CLOSERS}\r?\n)"
        rf"|(?<=[。！？]{_CLOSERS})(?=[\p{{L}}\p{{N}}\p{{Ps}}\p{{Pi}}])",
        r"(?<=\n)",
        _WORD_END,
        r"(?<=[，、；：])(?=[\p{L}\p{N}])",
    )
]
_WORD_ENDS = regex.compile(_WORD_END)
_CODE_POINTS = regex.compile("[\ud800-\udbff][\udc00-\udfff]|.", regex.DOTALL)
_GRAPHEMES = regex.compile("[\ud800-\udbff][\udc00-\udfff]|\\X")
_TRIES = 3
_MARGIN = 32

Offsets = Sequence[tuple[int, int]]


class Chunker:
    """Makes chunks of at most `max_tokens` tokens, each of which repeats up to `overlap` tokens of the one before."""

    def __init__(self, encoder: Encoder, mode: Mode, max_tokens: int, overlap: int) -> None:
        if overlap >= max_tokens:
            raise ValueError(f"overlap must be less than max_tokens ({max_tokens}), not {overlap}")
        self._encoder, self._mode, self._max_tokens, self._overlap = encoder, mode, max_tokens, overlap
        self._enough = max_tokens - (max_tokens - overlap) // 4

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and stop of each chunk."""
        start = done = 0
        size = 4 * self._max_tokens
        while done < len(text):
            window, offsets = self._window(text, start, size + size // 4 + _MARGIN)
            if len(offsets) <= self._max_tokens:
                yield start, len(text)
                return
            size = offsets[self._max_tokens][0]
            if end := self._end(window, offsets, done - start):
                done = start + end
                yield start, done
                start += self._next_start(window[:end], offsets)
            elif start < done:  # The overlap leaves no room for the next character.
                start = done
            else:
                raise ValueError(
                    f"the character {text[start]!a} at index {start} takes more than max_tokens={self._max_tokens}"
                )

    def _window(self, text: str, start: int, size: int) -> tuple[str, Offsets]:
        """Text from `start` on, and its tokens' offsets: all of it, or so much that its end lies past the chunk's."""
        while True:
            window = text[start : start + size]
            offsets = self._encoder.trace(window, self._mode).offsets
            if start + size >= len(text) or (
                len(offsets) > self._max_tokens and offsets[self._max_tokens][0] + _MARGIN <= size
            ):
                return window, offsets
            size *= 2

    def _end(self, window: str, offsets: Offsets, done: int) -> int | None:
        """Where the chunk at the start of the window ends, which is past `done`."""
        earliest, latest = max(offsets[self._enough - 1][1], done + 1), offsets[self._max_tokens][0]
        for ends in _ENDS:
            matches = (match.end() for match in ends.finditer(window, max(earliest - _MARGIN, 0), latest + 1))
            for end in islice((end for end in matches if earliest <= end <= latest), _TRIES):
                if self._enough <= self._count(window[:end]) <= self._max_tokens:
                    return end
        for characters in (_GRAPHEMES, _CODE_POINTS):
            for end in _thinned([end for end in _edges(characters, window, done, latest) if end > done][::-1]):
                if self._count(window[:end]) <= self._max_tokens:
                    return end
        first = next(match.end() for match in _CODE_POINTS.finditer(window, done))
        return first if self._count(window[:first]) <= self._max_tokens else None

    def _next_start(self, chunk: str, offsets: Offsets) -> int:
        """Where in this chunk the next starts: at a word if that keeps half of the overlap, else at a character."""
        if not self._overlap:
            return len(chunk)
        count = bisect_left(offsets, len(chunk), key=lambda span: span[0])
        earliest = max(offsets[max(count - self._overlap, 0)][0], 1)
        words = (match.end() for match in _WORD_ENDS.finditer(chunk, earliest - 1))
        for start in islice(words, _TRIES):
            if 2 * start <= earliest + len(chunk) and self._count(chunk[start:]) <= self._overlap:
                return start
        starts = [start for start in _edges(_GRAPHEMES, chunk, 0, len(chunk)) if start >= earliest]
        return next((start for start in _thinned(starts) if self._count(chunk[start:]) <= self._overlap), len(chunk))

    def _count(self, text: str) -> int:
        return len(self._encoder.encode(text, self._mode))


def _edges(characters: "regex.Pattern[str]", text: str, start: int, stop: int) -> list[int]:
    """The ends of the characters from `start` on, up to `stop`."""
    return [end for match in characters.finditer(text, start, stop + 2) if (end := match.end()) <= stop]


def _thinned(places: Sequence[int]) -> Iterator[int]:
    """Yield the first few places, then others at growing intervals, and always the last."""
    index = 0
    while index < len(places) - 1:
        yield places[index]
        index += 1 + index // 4
    yield from places[-1:]
