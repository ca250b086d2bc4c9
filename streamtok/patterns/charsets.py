"""A character class in a pattern is a `CharSet`, and Unicode's properties have the members that Oniguruma gives them.

A set is spelled as plain ranges, so the Unicode version of `regex` plays no part.
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import msgpack

from streamtok import unicode

Range = tuple[int, int]

_BRANCHES = 4
_FEW_RANGES = 6


@dataclass(frozen=True)
class CharSet:
    """The code points at which membership flips, in order."""

    edges: tuple[int, ...] = ()

    @classmethod
    def of(cls, characters: Iterable[str]) -> "CharSet":
        """The set of these characters."""
        return cls.covering((ord(character), ord(character) + 1) for character in characters)

    @classmethod
    def covering(cls, ranges: Iterable[Range]) -> "CharSet":
        """The union of half-open ranges."""
        edges: list[int] = []
        for start, stop in sorted(ranges):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], stop)
            else:
                edges += start, stop
        return cls(tuple(edges))

    def ranges(self) -> list[Range]:
        """The members, as half-open ranges."""
        return list(zip(self.edges[::2], self.edges[1::2], strict=True))

    def __contains__(self, character: str) -> bool:
        return bisect(self.edges, ord(character)) % 2 == 1

    def __invert__(self) -> "CharSet":
        return CharSet(tuple(sorted({*self.edges} ^ {0, unicode.CODE_POINTS})))

    def __or__(self, other: "CharSet") -> "CharSet":
        return CharSet.covering(self.ranges() + other.ranges())

    def __and__(self, other: "CharSet") -> "CharSet":
        return ~(~self | ~other)

    def in_any_case(self) -> "CharSet":
        """The set with the other cases of its members."""
        return self | CharSet.of("".join(others for key, others in other_cases().items() if key in self))

    def spelled(self) -> str:
        """The set in version 1 of `regex`'s syntax."""
        ranges = self.ranges()
        if not ranges:
            return "(?!)"
        if len(ranges) == 1 and ranges[0][1] - ranges[0][0] == 1:
            return _escape(ranges[0][0])
        ascii_count = sum(start < 128 for start, _ in ranges)
        return f"[{_search_tree(ranges[:ascii_count])}{_search_tree(ranges[ascii_count:])}]"


def named(name: str) -> CharSet | None:
    """The property, general category or script of this name, in which case, spaces, `_` and `-` do not count."""
    table = _property_tables().get(name.lower().translate(dict.fromkeys(b" _-")))
    return None if table is None else CharSet(tuple(unicode.table(table)))


@cache
def other_cases() -> dict[str, str]:
    """For each character that has any, the others that match it when case is ignored."""
    return unicode.mapping("other cases")


@cache
def long_folds() -> dict[str, str]:
    """The characters that match several when case is ignored, as ß does ss."""
    return unicode.mapping("long folds")


@cache
def _property_tables() -> dict[str, str]:
    tables: dict[str, str] = msgpack.unpackb(unicode.byte_table("properties"))
    return tables


def _search_tree(ranges: Sequence[Range]) -> str:
    """`regex` tries a class's members one by one, so each group of ranges hides behind a test of its whole span."""
    if len(ranges) <= _FEW_RANGES:
        return "".join(_spell_range(start, stop) for start, stop in ranges)
    size = -(-len(ranges) // _BRANCHES)
    groups = (ranges[start : start + size] for start in range(0, len(ranges), size))
    return "".join(f"[{_spell_range(group[0][0], group[-1][1])}&&[{_search_tree(group)}]]" for group in groups)


def _spell_range(start: int, stop: int) -> str:
    return _escape(start) if stop - start == 1 else f"{_escape(start)}-{_escape(stop - 1)}"


def _escape(code: int) -> str:
    return chr(code) if code >= 128 or chr(code).isalnum() else f"\\x{code:02x}"
