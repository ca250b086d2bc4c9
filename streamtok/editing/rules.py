"""Keeps the merges of a BPE model while it is edited, and tells which tokens they can make.

Merges within a token happen in the same order in any context as when it stands alone. So a token can be made if and
only if its own symbols merge into it. The kernel answers that too, but its tables take a pass over the whole
vocabulary to build, and here an edit costs only as much as the tokens that it touches.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count, pairwise

from streamtok.editing.notation import Notation

Pair = tuple[str, str]

_NEVER = sys.maxsize


class MergeRules:
    """Pairs of spellings, the best first."""

    def __init__(self, pairs: list[Pair], notation: Notation) -> None:
        self._notation = notation
        self._next_rank = count()
        self._ranks = dict(zip(pairs, self._next_rank, strict=False))
        if len(self._ranks) < len(pairs):  # A pair that is listed twice has its later rank.
            self._ranks = dict(sorted(self._ranks.items(), key=lambda item: item[1]))

    def __len__(self) -> int:
        return len(self._ranks)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._ranks)

    def append(self, pair: Pair) -> None:
        """Add a merge after all others, unless it is there already."""
        if pair not in self._ranks:
            for token in (*pair, self._notation.join(*pair)):
                self._mentions[token].append(pair)
            self._ranks[pair] = next(self._next_rank)

    def drop(self, tokens: Iterable[str]) -> None:
        """Remove every merge that makes or uses one of these tokens."""
        for token in tokens:
            for pair in self._mentions.pop(token, ()):
                self._ranks.pop(pair, None)

    def descendants(self, tokens: set[str]) -> set[str]:
        """The other tokens that some chain of merges leads to from these."""
        found, pending = set(tokens), list(tokens)
        while pending:
            for pair in self._mentions.get(pending.pop(), ()):
                if pair in self._ranks and (product := self._notation.join(*pair)) not in found:
                    found.add(product)
                    pending.append(product)
        return found - tokens

    def makes(self, token: str) -> bool:
        """Whether the merges ever make this token."""
        return len(self.parts(token)) == 1

    def parts(self, token: str) -> list[str]:
        """What the merges make of a token's symbols."""
        parts, rank_of = self._notation.symbols(token), self._ranks.get
        ranks = [rank_of(pair, _NEVER) for pair in pairwise(parts)]
        while ranks and (best := min(ranks)) != _NEVER:
            at = ranks.index(best)
            parts[at : at + 2] = [self._notation.join(parts[at], parts[at + 1])]
            del ranks[at]
            if at > 0:
                ranks[at - 1] = rank_of((parts[at - 1], parts[at]), _NEVER)
            if at < len(ranks):
                ranks[at] = rank_of((parts[at], parts[at + 1]), _NEVER)
        return parts

    @cached_property
    def _mentions(self) -> defaultdict[str, list[Pair]]:
        """The merges that make or use each token; some may have been dropped since."""
        mentions, join = defaultdict(list), self._notation.join
        for pair in self._ranks:
            left, right = pair
            mentions[left].append(pair)
            mentions[right].append(pair)
            mentions[join(left, right)].append(pair)
        return mentions
