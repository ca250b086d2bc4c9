"""Build the machine that splits text at the matches of one program.

A backward state is the set of steps that are *live*: those that would lead to a match from the character at hand. That
answers every branch, so a forward state need only be the node that the one successful attempt has reached.
"""

from itertools import pairwise

from streamtok.patterns.behaviors import JOINED
from streamtok.patterns.machine import DROPPED, INSIDE, OPENS, Effort, Machine, Move, Numbering, minimized
from streamtok.patterns.partition import Partition
from streamtok.patterns.program import ACCEPT, FAIL, Program
from streamtok.spec import Behavior

_AT_START, _IN_GAP = -1, -2  # Where the forward pass is when it is in no match.

Targets = dict[int, int]
"""For each node, where it leads at some place in the text: to a live step, to `ACCEPT` or to `FAIL`."""


def machine_of(program: Program, behavior: Behavior, invert: bool, partition: Partition, effort: Effort) -> Machine:
    """The machine of one `Split`."""
    return minimized(_Builder(program, behavior, invert, partition, effort).machine(), effort)


class _Builder:
    """Sets of nodes are bit masks. The *view* of a character is the set of glances that match just after it."""

    def __init__(self, program: Program, behavior: Behavior, invert: bool, partition: Partition, effort: Effort):
        self.program, self.behavior, self.invert, self.effort = program, behavior, invert, effort
        self.consumers, glances = [0] * partition.count, [0] * partition.count
        self.chained = 0  # The steps that lead to the step numbered just before them, as in a long literal.
        self.leading_to: dict[int, int] = {}
        for node, (members, after) in program.steps.items():
            effort.spend(len(partition.members[members]))
            for number in partition.members[members]:
                self.consumers[number] |= 1 << node
            if after == node - 1 and after in program.steps:
                self.chained |= 1 << node
            else:
                self.leading_to[after] = self.leading_to.get(after, 0) | 1 << node
        for node, members in program.glances.items():
            for number in partition.members[members]:
                glances[number] |= 1 << node
        self.views = Numbering(0)
        self.view_after = [self.views[matching] for matching in glances]
        self.asked = [program.start, *(node for node in self.leading_to if node not in program.steps)]
        self.place_of = {node: place for place, node in enumerate(self.asked)}
        mentioned = {program.start, *self.leading_to, *(node for branch in program.branches for node in branch)}
        self.watched = mentioned & program.steps.keys()

    def machine(self) -> Machine:
        states = Numbering(0)
        choices: Numbering[tuple[tuple[int, ...], ...]] = Numbering()
        earlier, choice_of = [], []
        for live in states:
            work = len(self.program.branches) + len(self.watched) + len(self.program.glances) + len(self.leading_to)
            self.effort.spend(len(self.views) * work + len(self.consumers) * (1 + self.program.size // 1024))
            targets = [self.targets(live, view) for view in self.views]
            succeeding = [self.succeeding(live, found) for found in targets]
            earlier.append([states[succeeding[v] & c] for v, c in zip(self.view_after, self.consumers, strict=True)])
            choice_of.append(choices[tuple(tuple(found[node] for node in self.asked) for found in targets)])

        hints: Numbering[tuple[int, int]] = Numbering()
        backward = [[(state, hints[number, choice_of[state]]) for number, state in enumerate(row)] for row in earlier]
        places, by_number, forward = Numbering((_AT_START, 0)), list(choices), []
        for node, view in places:
            self.effort.spend(len(hints))
            row: list[Move | None] = []
            for number, choice in hints:
                move = self.move(node, number, by_number[choice][view])
                row.append(move and (places[move[0], self.view_after[number]], move[1]))
            forward.append(row)
        return Machine(backward, forward)

    def targets(self, live: int, view: int) -> Targets:
        targets = {node: node if live >> node & 1 else FAIL for node in self.watched}
        targets[FAIL], targets[ACCEPT] = FAIL, ACCEPT
        for node in self.program.glances:
            targets[node] = ACCEPT if view >> node & 1 else FAIL
        for node, test, yes, no in self.program.branches:
            targets[node] = targets[no if targets[test] == FAIL else yes]
        return targets

    def succeeding(self, live: int, targets: Targets) -> int:
        """The steps after which the rest matches from here."""
        steps = live << 1 & self.chained
        for after, before in self.leading_to.items():
            if targets[after] != FAIL:
                steps |= before
        return steps

    def move(self, node: int, number: int, chosen: tuple[int, ...]) -> Move | None:
        """The next node and the label, for a character of class `number` where the asked nodes lead to `chosen`."""
        in_match = node >= 0
        step = chosen[self.place_of[node]] if node in self.place_of else node
        if step == FAIL or (step > ACCEPT and not self.consumers[number] >> step & 1):
            return None
        parts = []  # For each match or gap that starts here, whether it is a match.
        if step <= ACCEPT:
            step = chosen[0]
            if step > ACCEPT:
                parts = [True]
            elif in_match:  # An empty match may not touch the match before it.
                parts = [False]
            elif step == ACCEPT:
                parts = [True, False]
            elif node == _AT_START:
                parts = [False]
        after = self.program.steps[step][1] if step > ACCEPT else _IN_GAP
        if self.behavior == "Removed" and (step > ACCEPT) != self.invert:
            return after, DROPPED
        kinds = [kind != self.invert for kind in (in_match, *parts)]
        joined = all(pair in JOINED[self.behavior] for pair in pairwise(kinds))
        return after, INSIDE if joined and node != _AT_START else OPENS
