"""Turn a pattern's tree into a program, a graph in which every choice is a question about the text that follows.

There are three kinds of node. A *step* consumes one character of a set. A *branch* asks whether its test node would
match from here, and goes on to one of two nodes. A *glance* matches if the previous character is in a set.

Branches say all that backtracking can: `a|b` is "if `a` and the rest match, go to `a`, else to `b`", and `(?=a)` is "if
`a` matches, go on, else fail". An atomic group is built twice, and its branches test the copy that ends with the group.
"""

from graphlib import TopologicalSorter

from streamtok.patterns.charsets import CharSet
from streamtok.patterns.tree import Anchor, Atomic, Choice, Look, Repeat, Series, Tree

FAIL, ACCEPT = 0, 1
MAX_NODES = 10_000

Copies = tuple[int, ...]
"""One node for the pattern itself, and one more for each atomic group around it, the innermost last."""


class NoAutomatonError(Exception):
    """The pattern looks behind by more than one character, or its automaton would be too large."""


class Program:
    """The nodes of one pattern, by number. `branches` lists each branch after those that it leads to or tests."""

    def __init__(self, tree: Tree) -> None:
        self.size = 2
        self.steps: dict[int, tuple[CharSet, int]] = {}
        self.glances: dict[int, CharSet] = {}
        self._branches: dict[int, tuple[int, int, int]] = {}
        (self.start,) = self._build(tree, (ACCEPT,))
        order = TopologicalSorter(self._branches).static_order()
        self.branches = [(node, *self._branches[node]) for node in order if node in self._branches]

    def charsets(self) -> set[CharSet]:
        """Every set that the program tells from its complement."""
        return {members for members, _ in self.steps.values()} | {*self.glances.values()}

    def _build(self, tree: Tree, then: Copies) -> Copies:
        """The nodes that match `tree` and go on to `then`."""
        match tree:
            case CharSet():
                nodes = self._new(len(then))
                self.steps.update((node, (tree, after)) for node, after in zip(nodes, then, strict=True))
                return nodes
            case Series(parts):
                for part in reversed(parts):
                    then = self._build(part, then)
                return then
            case Choice(options):
                nodes = self._build(options[-1], then)
                for option in reversed(options[:-1]):
                    nodes = self._prefer(self._build(option, then), nodes, self._new(len(then)))
                return nodes
            case Repeat():
                return self._repeat(tree, then)
            case Atomic(body):
                return self._build(body, (*then, ACCEPT))[:-1]
            case Look(body, behind, negated):
                test = self._glance(body) if behind else self._build(body, (ACCEPT,))[0]
                nodes = self._new(len(then))
                for node, after in zip(nodes, then, strict=True):
                    self._branches[node] = (test, FAIL, after) if negated else (test, after, FAIL)
                return nodes
            case Anchor(_, meaning):
                return self._build(meaning, then)

    def _repeat(self, repeat: Repeat, then: Copies) -> Copies:
        def either(again: Copies, nodes: Copies) -> Copies:
            return self._prefer(then, again, nodes) if repeat.lazy else self._prefer(again, then, nodes)

        entry, required = then, repeat.least
        if repeat.most is None:
            loop = self._new(len(then))
            body = self._build(repeat.body, loop)
            either(body, loop)
            entry, required = (body, required - 1) if required else (loop, 0)
        else:
            for _ in range(repeat.most - required):
                entry = either(self._build(repeat.body, entry), self._new(len(then)))
        for _ in range(required):
            entry = self._build(repeat.body, entry)
        return entry

    def _prefer(self, first: Copies, second: Copies, nodes: Copies) -> Copies:
        for node, yes, no in zip(nodes, first, second, strict=True):
            self._branches[node] = (first[-1], yes, no)
        return nodes

    def _glance(self, body: Tree) -> int:
        members = CharSet()
        for option in body.options if isinstance(body, Choice) else (body,):
            if not isinstance(option, CharSet):
                raise NoAutomatonError
            members |= option
        (node,) = self._new(1)
        self.glances[node] = members
        return node

    def _new(self, count: int) -> Copies:
        self.size += count
        if self.size > MAX_NODES:
            raise NoAutomatonError
        return tuple(range(self.size - count, self.size))
