"""Added tokens are found in the text before the model sees it. The leftmost match wins, and then the longest."""

from collections.abc import Mapping

from streamtok import unicode
from streamtok.encode._added import AddedFinder
from streamtok.spec import AddedToken


class AddedTokens:
    """Some added tokens, by the text that each is matched as."""

    def __init__(self, tokens: Mapping[str, AddedToken], version_2_rules: bool = False) -> None:
        self.kernel = AddedFinder(tokens, version_2_rules)
        self.find, self.split = self.kernel.finder.find, self.kernel.split
        self.longest = max(map(len, tokens), default=0)
        self._strips = any(token.lstrip or token.rstrip for token in tokens.values())

    def cut(self, before: str, after: str) -> tuple[str, str] | None:
        """Trim the texts before and after a position to the parts that no added token can cover.

        The result is None if a token might reach the position itself.
        """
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
