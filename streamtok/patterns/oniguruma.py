"""Parse a pattern in Oniguruma's dialect, as `tokenizers` compiles it, into a tree.

Every class is worked out here, case included, so only groups, repeats and assertions are left to whatever runs the
tree. A construct that could then match differently is refused.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, NoReturn

from streamtok.errors import LoadError
from streamtok.patterns import charsets
from streamtok.patterns.charsets import CharSet
from streamtok.patterns.tree import ANCHORS, Atomic, Choice, Look, Repeat, Series, Tree, word_boundary

MAX_DEPTH = 40
MAX_REPEAT = 100_000
MAX_SIZE = 200_000  # Ranges of characters, with repeats written out.

_CONTROLS = dict(zip("tnrfvae", "\t\n\r\f\v\a\x1b", strict=True))
_SHORTHANDS = {"s": "space", "d": "digit", "w": "word", "h": "xdigit"}
_ENDS = {r"\A", r"\z"}
_POSIX_CLASSES = "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit|word"
# Outside brackets, Oniguruma takes these for word characters too.
_LATIN_1_WORDS = CharSet.of("²³¹¼½¾")


@dataclass(frozen=True)
class Translation:
    """A parsed pattern, and what is known of its matches, which all stay in `alphabet`.

    `least_run` is n if they are just the whole runs of n or more characters of the alphabet, and else 0.
    `only_at_ends` says that each is tied to the start or the end of the text, and that nothing else is asserted.
    """

    tree: Tree
    least_run: int
    alphabet: CharSet
    may_be_empty: bool
    looks_around: bool
    only_at_ends: bool


class _Node(NamedTuple):
    tree: Tree
    size: int = 1
    may_be_empty: bool = False
    is_set: bool = False
    least_run: int = 0
    at_an_end: bool = False


@lru_cache(maxsize=32)
def translate(source: str) -> Translation:
    """Parse a pattern, or raise a `LoadError` that names the construct in the way."""
    parser = _Parser(source)
    node = parser.alternatives(frozenset(), 0)
    if parser.at < len(source):
        parser.refuse("an unmatched )")
    alphabet = CharSet.covering(parser.consumed)
    only_at_ends = node.at_an_end and parser.assertions <= _ENDS
    return Translation(node.tree, node.least_run, alphabet, node.may_be_empty, bool(parser.assertions), only_at_ends)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self.consumed: list[charsets.Range] = []
        self.assertions: set[str] = set()
        self.caseless_run = ""
        self.work = 0

    def refuse(self, construct: str) -> NoReturn:
        shown = self.source if len(self.source) <= 200 else self.source[:200] + "..."
        raise LoadError(
            f"the pattern {shown!r} has {construct} before position {self.at}, which streamtok cannot match exactly "
            "as Oniguruma does; write the pattern without it"
        )

    def take(self, syntax: str) -> re.Match[str] | None:
        found = re.compile(syntax, re.DOTALL).match(self.source, self.at)
        if found:
            self.at = found.end()
        return found

    def character(self) -> str:
        return (self.take(".") or self.refuse("an unfinished class or escape"))[0]

    def check_limits(self, *, size: int = 0, depth: int = 0) -> None:
        if size > MAX_SIZE:
            self.refuse(f"more than {MAX_SIZE:,} characters and ranges")
        if depth > MAX_DEPTH:
            self.refuse(f"more than {MAX_DEPTH} levels of nesting")

    def charge(self, members: CharSet) -> CharSet:
        self.work += 1 + len(members.edges) // 2
        self.check_limits(size=self.work)
        return members

    def alternatives(self, flags: frozenset[str], depth: int) -> _Node:
        self.check_limits(depth=depth)
        nodes = [self.sequence(flags, depth)]
        while self.take(r"\|"):
            self.caseless_run = ""
            nodes.append(self.sequence(flags, depth))
        size = sum(node.size for node in nodes)
        self.check_limits(size=size)
        if len(nodes) == 1:
            return nodes[0]
        return _Node(
            Choice(tuple(node.tree for node in nodes)),
            size,
            any(node.may_be_empty for node in nodes),
            at_an_end=all(node.at_an_end for node in nodes),
        )

    def sequence(self, flags: frozenset[str], depth: int) -> _Node:
        nodes = []
        while not self.take(r"(?=[|)]|\Z)"):
            nodes.append(self.repeats(self.atom(flags, depth), depth))
        if len(nodes) == 1:
            return nodes[0]
        return _Node(
            Series(tuple(node.tree for node in nodes)),
            sum(node.size for node in nodes) or 1,
            all(node.may_be_empty for node in nodes),
            at_an_end=any(node.at_an_end for node in nodes),
        )

    def repeats(self, node: _Node, depth: int) -> _Node:
        # After a count, + repeats again and is not possessive; after an exact count, ? means optional and not lazy.
        while found := self.take(r"([?*+])([?+]?)|\{([0-9]+)\}|\{(?!,\})([0-9]*),([0-9]*)\}(\??)"):
            sign, greed, exact, low, high, lazy = found.groups("")
            if sign:
                low, high = {"?": ("0", "1"), "*": ("0", ""), "+": ("1", "")}[sign]
            low, high = exact or low or "0", exact or high
            if any(len(count) > 9 or int(count) > MAX_REPEAT for count in (low, high or "0")):
                self.refuse(f"a repeat count over {MAX_REPEAT:,}")
            least = int(low)
            if high and int(high) < least:
                self.refuse(f"the reversed count {found[0]}")
            if node.may_be_empty and high != "1":
                self.refuse("a repeat of something that can be empty")
            depth += 1
            size = node.size * (least + 1)  # `regex` writes out the required copies, and one more for the loop.
            self.check_limits(size=size, depth=depth)
            is_run = node.is_set and not high and "?" not in greed + lazy
            repeat = Repeat(node.tree, least, int(high) if high else None, "?" in greed + lazy)
            tree = Atomic(repeat) if greed == "+" else repeat
            node = _Node(tree, size, node.may_be_empty or not least, least_run=least if is_run else 0)
        return node

    def atom(self, flags: frozenset[str], depth: int) -> _Node:
        if self.take(r"\("):
            return self.group(flags, depth + 1)
        if found := self.take(r"[$^]|\\[AzZbB]"):
            self.assertions.add(found[0])
            anchor = ANCHORS.get(found[0]) or word_boundary(self.word(), negated=found[0] == r"\B")
            return _Node(anchor, may_be_empty=True, at_an_end=found[0] in _ENDS)
        if self.take(r"[?*+]|\{(?:[0-9]+,?[0-9]*|,[0-9]+)\}"):
            self.refuse("a repeat of nothing")
        if self.take(r"\."):
            members = ~CharSet.of("" if "m" in flags else "\n")
        elif self.take(r"\["):
            members = self.bracket(depth + 1, ignore_case="i" in flags)
        elif (shorthand := self.shorthand(in_brackets=False)) is not None:
            members = shorthand
        else:
            return self.consume(self.cases(self.literal()) if "i" in flags else CharSet.of(self.literal()))
        self.caseless_run = ""
        return self.consume(members)

    def consume(self, members: CharSet) -> _Node:
        ranges = self.charge(members).ranges()
        self.consumed += ranges
        return _Node(members, len(ranges) or 1, is_set=True)

    def word(self) -> CharSet:
        return self.charge(self.named("word") | _LATIN_1_WORDS)

    def group(self, flags: frozenset[str], depth: int) -> _Node:
        opening = "?:"
        if found := self.take(r"\?(?=[-im])([im]*)(?:-([im]*))?([:)])"):
            flags = flags.union(found[1]).difference(found[2] or "")
            if found[3] == ")":  # The options last to the end of the enclosing group, and take its | with them.
                return self.alternatives(flags, depth)
        elif found := self.take(r"\?(?:[:>=!]|<[=!])"):
            opening = found[0]
        elif not self.take(r"\?<[A-Za-z_]\w*>") and (found := self.take(r"[?*].?")):
            self.refuse(f"the group ({found[0]}")
        node = self.alternatives(flags, depth)
        if not self.take(r"\)"):
            self.refuse("an unclosed (")
        if opening in ("?:", "?>"):
            return node._replace(tree=Atomic(node.tree)) if opening == "?>" else node
        self.assertions.add(opening)
        return _Node(Look(node.tree, "<" in opening, "!" in opening), node.size, may_be_empty=True)

    def bracket(self, depth: int, *, ignore_case: bool = False) -> CharSet:
        self.check_limits(depth=depth)
        negated = self.take(r"\^")
        members = ~CharSet()
        ranges = [] if self.take(r"(?=&&)") else self.bracket_item(depth)  # Even a ] is a member if it comes first.
        while True:
            if found := self.take(r"\]|&&"):
                members = self.charge(members & CharSet.covering(ranges))
                if found[0] == "]":
                    break
                ranges = []
            else:
                ranges += self.bracket_item(depth)
        if ignore_case:
            members = members.in_any_case()
            if not negated and any(character in members for character in charsets.long_folds()):
                self.refuse("a class under (?i) with a character, such as ß, that folds to several")
        return ~members if negated else members

    def bracket_item(self, depth: int) -> list[charsets.Range]:
        members: CharSet | None
        if found := self.take(rf"\[:(\^?)({_POSIX_CLASSES}):\]"):
            members = self.named("posixpunct" if found[2] == "punct" else found[2])
            members = ~members if found[1] else members
        elif self.take(r"\[:[^\]]*:\]"):
            self.refuse("an unknown POSIX class")
        else:
            members = self.bracket(depth + 1) if self.take(r"\[") else self.shorthand(in_brackets=True)
        is_range = r"-(?!\]|&&)"
        if members is not None:
            if self.take(is_range):
                self.refuse("a range that starts at a class")
            return self.charge(members).ranges()
        first = last = self.literal()
        if self.take(is_range):
            if self.take(r"\["):
                self.refuse("a range that ends at a class")
            last = self.literal()
        if last < first:
            self.refuse("a reversed range")
        return self.charge(CharSet((ord(first), ord(last) + 1))).ranges()

    def shorthand(self, *, in_brackets: bool) -> CharSet | None:
        if found := self.take(r"\\([sdwhSDWH])"):
            name, negated = _SHORTHANDS[found[1].lower()], found[1].isupper()
        elif found := self.take(r"\\([pP])\{(\^?)([^}]*)\}"):
            name, negated = found[3], (found[1] == "P") != bool(found[2])
        else:
            return None
        members = self.named(name)
        if not in_brackets and members == self.named("word"):
            members |= _LATIN_1_WORDS
        return ~members if negated else members

    def named(self, name: str) -> CharSet:
        return charsets.named(name) or self.refuse(f"the property {name[:40]!r}")

    def literal(self) -> str:
        if found := self.take(r"\\(?:x\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})|x([0-7][0-9a-fA-F]))"):
            code = int(found[1] or found[2] or found[3], 16)
            if code > 0x10FFFF or 0xD800 <= code < 0xE000:
                self.refuse(f"{found[0]}, which is no character,")
            return chr(code)
        if found := self.take(r"\\(0[0-7]{0,2})"):
            return chr(int(found[1], 8))
        if not self.take(r"\\"):
            return self.character()
        character = self.character()
        if character.isascii() and character.isalnum():
            return _CONTROLS.get(character) or self.refuse(f"the escape \\{character}")
        return character

    def cases(self, character: str) -> CharSet:
        """What a literal matches under (?i)."""
        self.caseless_run = self.caseless_run[-2:] + character
        others, folds = charsets.other_cases(), charsets.long_folds()
        run = [letter + others.get(letter, "") for letter in self.caseless_run]
        spells_fold = any(
            len(fold) <= len(run) and all(map(str.__contains__, run[-len(fold) :], fold)) for fold in folds.values()
        )
        if character in folds or spells_fold:
            self.refuse(f"{self.caseless_run!r} under (?i), where one character can match several (as ß does ss),")
        return CharSet.of(run[-1])
