"""A parsed pattern is a tree of these nodes, and its leaves are sets of characters and anchors."""

from dataclasses import dataclass

from streamtok.patterns.charsets import CharSet


@dataclass(frozen=True)
class Series:
    """Matches its parts one after another."""

    parts: tuple["Tree", ...]


@dataclass(frozen=True)
class Choice:
    """Matches the first of its options with which the rest of the pattern matches too."""

    options: tuple["Tree", ...]


@dataclass(frozen=True)
class Repeat:
    """Matches its body from `least` to `most` times. Only a body that is never empty may match more than once."""

    body: "Tree"
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True)
class Atomic:
    """Matches as its body alone would, and gives nothing back for the sake of what follows."""

    body: "Tree"


@dataclass(frozen=True)
class Look:
    """Consumes nothing, and asserts that its body does or does not match next to this place."""

    body: "Tree"
    behind: bool = False
    negated: bool = False


@dataclass(frozen=True)
class Anchor:
    """An assertion such as `$`. `source` says it in the syntax of `regex`, and `meaning` says it in other nodes."""

    source: str
    meaning: "Tree"


Tree = CharSet | Series | Choice | Repeat | Atomic | Look | Anchor

_NEWLINE = CharSet.of("\n")
_START, _END = Look(~CharSet(), behind=True, negated=True), Look(~CharSet(), negated=True)
ANCHORS = {
    "^": Anchor(
        r"(?:\A|(?<=\n)(?!\Z))", Choice((_START, Series((Look(_NEWLINE, behind=True), Look(_END, negated=True)))))
    ),
    "$": Anchor(r"(?=\n|\Z)", Look(~_NEWLINE, negated=True)),
    r"\A": Anchor(r"\A", _START),
    r"\z": Anchor(r"\Z", _END),
    r"\Z": Anchor(r"(?=\n?\Z)", Look(Series((Repeat(_NEWLINE, 0, 1), _END)))),
}


def word_boundary(word: CharSet, *, negated: bool) -> Tree:
    """The tree that matches where a word starts or ends or, if `negated`, everywhere else."""
    after_word = Series((Look(word, behind=True), Look(word, negated=not negated)))
    elsewhere = Series((Look(word, behind=True, negated=True), Look(word, negated=negated)))
    return Choice((after_word, elsewhere))


def literal(text: str) -> Tree:
    """The tree that matches this text."""
    return Series(tuple(map(CharSet.of, text)))


def spelled(tree: Tree) -> str:
    """The tree in version 1 of `regex`'s syntax."""
    match tree:
        case CharSet():
            return tree.spelled()
        case Series(parts):
            return "".join(map(spelled, parts))
        case Choice(options):
            return f"(?:{'|'.join(map(spelled, options))})"
        case Repeat(body, least, most, lazy):
            return f"(?:{spelled(body)}){{{least},{'' if most is None else most}}}{'?' * lazy}"
        case Atomic(body):
            return f"(?>{spelled(body)})"
        case Look(body, behind, negated):
            return f"(?{'<' * behind}{'!' if negated else '='}{spelled(body)})"
        case Anchor(source):
            return source
