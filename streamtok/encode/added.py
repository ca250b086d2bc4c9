"""Added tokens are found in the text before the model sees it. The leftmost match wins, and then the longest."""

from collections.abc import Callable, Iterator, Mapping

from streamtok import unicode
from streamtok.encode._finder import Finder
from streamtok.spec import AddedToken

Veto = Callable[[AddedToken, int, int], bool]
"""Given a token and where it was found, says whether that is only text."""


class AddedTokens:
    """Some added tokens, by the text that each is matched as."""

    def __init__(self, tokens: Mapping[str, AddedToken], version_2_rules: bool = False) -> None:
        self._version_2_rules = version_2_rules
        self._tokens = list(tokens.values())
        self.find = Finder({text: index for index, text in enumerate(tokens)}).find
        self.longest = max(map(len, tokens), default=0)
        self._strips = any(token.lstrip or token.rstrip for token in self._tokens)

    def split(
        self, text: str, split_special_tokens: bool, veto: Veto | None = None
    ) -> Iterator[tuple[int, int, int | None]]:
        """The text as `(start, stop, id)`, where the stretches between tokens have no id. None is empty."""
        done = at = 0
        while match := self._next_match(text, at, veto):
            start, stop, token = match
            at = stop
            if split_special_tokens and token.special:
                continue
            if token.single_word and _is_in_word(text, start, stop):
                at = start + 1 if self._version_2_rules else stop
                continue
            if token.lstrip:
                while start > done and unicode.has(text[start - 1], unicode.SPACE):
                    start -= 1
                start = max(start, done)
            if token.rstrip:
                stop = max(stop, done)
                while stop < len(text) and unicode.has(text[stop], unicode.SPACE):
                    stop += 1
            if start > done:
                yield done, start, None
            if stop > start:
                yield start, stop, token.id
            done = stop
            at = stop if self._version_2_rules else at
        if done < len(text):
            yield done, len(text), None

    def _next_match(self, text: str, at: int, veto: Veto | None) -> tuple[int, int, AddedToken] | None:
        """A match that is vetoed hides nothing: neither a shorter token at its start, nor one that starts within it."""
        while match := self.find(text, at):
            start, stop, index = match
            while veto and veto(self._tokens[index], start, stop):
                shorter = self.find(text[start : stop - 1])
                if shorter is None or shorter[0]:
                    at = start + 1
                    break
                stop, index = start + shorter[1], shorter[2]
            else:
                return start, stop, self._tokens[index]
        return None

    def cut(self, before: str, after: str) -> tuple[str, str] | None:
        """Of the text on both sides of a position, what no token can take; None if one might reach the position."""
        if min(len(before), len(after)) <= self.longest or (self._strips and unicode.has(before[-1], unicode.SPACE)):
            return None
        window, middle = before + after, len(before)
        start, stop, at = self.longest, len(window) - self.longest, 0  # The far ends may be in tokens that are cut off.
        while (match := self.find(window, at)) and match[0] <= middle:
            start, at = max(start, match[1]), match[0] + 1
        before, after = window[start:middle], window[middle : min(match[0], stop) if match else stop]
        if self._strips:
            before, after = before.lstrip(), after.rstrip()
        return (before, after) if before and after else None


def _is_in_word(text: str, start: int, stop: int) -> bool:
    return any(unicode.has(char, unicode.WORD) for char in text[max(start - 1, 0) : start] + text[stop : stop + 1])
