"""Gives each variable of a template a slot. Which names a scope has, and how they start, is Jinja's own analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jinja2 import Undefined, nodes
from jinja2.idtracking import VAR_LOAD_ALIAS, VAR_LOAD_RESOLVE, VAR_LOAD_UNDEFINED, Symbols

from streamtok.chat.template._calls import Apply, Arguments
from streamtok.chat.template._expressions import Choice
from streamtok.chat.template._nodes import Constant, Given, Node, Variable
from streamtok.chat.template._statements import Assign

_UNSET = "%r is not set yet"


def _is_unset(_: object, value: object) -> bool:
    return isinstance(value, Undefined) and value._undefined_hint == _UNSET % (value._undefined_name,)


@dataclass
class Frame:
    """The slots of the template's top level, a macro or a recursive loop."""

    depth: int = 0
    size: int = 1  # Slot 0 holds the frame around this one.

    def add_slot(self) -> int:
        """A new slot."""
        self.size += 1
        return self.size - 1


@dataclass
class Scope:
    """The names that a part of the template defines. All scopes share `given`, the index of each caller's variable."""

    frame: Frame = field(default_factory=Frame)
    symbols: Symbols = field(default_factory=Symbols)
    given: dict[str, int] = field(default_factory=dict)
    parent: "Scope | None" = None
    context: "Scope | None" = None
    """For a `block`: the scope whose variables it sees in place of the caller's."""
    _slots: dict[str, int] = field(default_factory=dict)

    def inner(self, *, in_new_frame: bool = False) -> "Scope":
        """A scope inside this one. Its names must be analyzed before it is used."""
        frame = Frame(self.frame.depth + 1) if in_new_frame else self.frame
        return Scope(frame, Symbols(self.symbols), self.given, self, self.context)

    def of_block(self, block: nodes.Block, *, is_scoped: bool) -> "Scope":
        """The scope of a `block`, which sees only the top level unless it is scoped."""
        context = self
        while not is_scoped and context.parent:
            context = context.parent
        if not is_scoped and context.context:
            context = context.context
        scope = Scope(self.frame, Symbols(), self.given, None, context)
        scope.symbols.analyze_node(block)
        return scope

    def slot(self, name: str) -> int:
        """The slot of one of this scope's own names."""
        if name not in self._slots:
            self._slots[name] = self.frame.add_slot()
        return self._slots[name]

    def variable(self, name: str) -> Node:
        """The node that reads a name here. For a name that this scope sets, it is also the target."""
        self.symbols.ref(name)  # This fails where Jinja's compiler does.
        return self._find(name, self.frame.depth)

    def entry(self) -> Iterator[Node]:
        """The statements that give this scope's variables their first values."""
        for name, reference in self.symbols.refs.items():
            action, _ = self.symbols.loads[reference]
            if action == VAR_LOAD_RESOLVE:
                source = self._from_outside(name, self.frame.depth)
            elif action == VAR_LOAD_ALIAS and self.parent:
                source = self.parent._find(name, self.frame.depth)
            elif action == VAR_LOAD_UNDEFINED:
                source = Constant(Undefined(_UNSET % name, name=name))
            else:
                continue
            if name in self.symbols.stores:
                yield Assign(Variable(0, self.slot(name)), source)

    def _find(self, name: str, depth: int) -> Node:
        if owner := self._setter(name):
            return Variable(depth - owner.frame.depth, owner.slot(name))
        return self._from_outside(name, depth)

    def _setter(self, name: str) -> "Scope | None":
        if name in self.symbols.stores:
            return self
        return self.parent._setter(name) if self.parent else None

    def _from_outside(self, name: str, depth: int) -> Node:
        given = Given(self.given.setdefault(name, len(self.given)))
        if self.context is None:
            return given
        seen = self.context._find(name, depth)
        return Choice(Apply(_is_unset, seen, Arguments([])), given, seen)
