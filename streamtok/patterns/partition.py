"""Divide all characters into classes, so that an automaton reads a few classes and not a million code points."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from streamtok import unicode
from streamtok.patterns.charsets import CharSet
from streamtok.patterns.program import NoAutomatonError

MAX_CLASSES = 256


class Partition:
    """The fewest classes such that each of the given sets is a union of classes.

    `table` has the class of each code point, and `members` the classes of each set.
    """

    def __init__(self, charsets: Iterable[CharSet]) -> None:
        bits = {members: 1 << index for index, members in enumerate(charsets)}
        flips: dict[int, int] = defaultdict(int, {0: 0, unicode.CODE_POINTS: 0})
        for members, bit in bits.items():
            for edge in members.edges:
                flips[edge] ^= bit
        classes: dict[int, int] = {}
        runs, inside = [], 0
        for start, stop in pairwise(sorted(flips)):
            inside ^= flips[start]
            number = classes.setdefault(inside, len(classes))
            if number == MAX_CLASSES:
                raise NoAutomatonError
            runs.append(number.to_bytes() * (stop - start))
        self.count = len(classes)
        self.table = b"".join(runs)
        self.members = {members: [n for inside, n in classes.items() if inside & bit] for members, bit in bits.items()}
