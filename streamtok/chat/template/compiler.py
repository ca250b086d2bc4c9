"""Compiles a template so that its literals are trusted strings, and whatever joins or cuts strings keeps their marks.

It also writes the commonest steps inline, such as reading a key of a message: in Jinja's sandbox they take most of the
time.
"""

from collections.abc import Iterable
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame

DICT_ATTRIBUTES = frozenset(dir(dict))
NO_UNDERSCORES = "the names in a namespace cannot start with an underscore"

_LOOP_ATTRIBUTES = frozenset({"first", "last", "index", "index0", "revindex", "revindex0", "length"})

_IMPORTS = (
    "from streamtok.chat.template._marked import add, join, show",
    "from streamtok.chat.template.tracking import add_any, cut, to_text, trusted",
)


class Compiler(CodeGenerator):
    """Jinja's code generator. The environment must not optimize, as folding constants would drop their marks."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._literals: dict[str, str] = {}

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        """The module, with each literal as a constant of it."""
        for modifier in node.find_all(nodes.EvalContextModifier):
            self.fail("autoescape is for HTML, and chat templates cannot use it", modifier.lineno)
        for target in node.find_all(nodes.NSRef):
            if target.attr.startswith("_"):
                self.fail(NO_UNDERSCORES, target.lineno)
        for loop in list(node.find_all(nodes.For)):
            charge = nodes.EnvironmentAttribute("charge_loop")
            loop.iter = nodes.Call(charge, [nodes.ContextReference(), loop.iter], [], None, None, lineno=loop.lineno)
        super().visit_Template(node, frame)
        for line in (*_IMPORTS, *(f"{name} = trusted({text!r})" for text, name in self._literals.items())):
            self.writeline(line)

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        """Each piece by itself, with its marks."""
        for child in node.nodes:
            self.start_write(frame, child)
            self._shown(child, frame)
            self.end_write(frame)

    def visit_TemplateData(self, node: nodes.TemplateData, frame: Frame) -> None:
        """The text between tags."""
        self._literal(node.data)

    def visit_Const(self, node: nodes.Const, frame: Frame) -> None:
        """A literal."""
        if isinstance(node.value, str) and node.value:
            self._literal(node.value)
        else:
            super().visit_Const(node, frame)

    def visit_Add(self, node: nodes.Add, frame: Frame) -> None:  # type: ignore[override]
        """A whole chain of `+` as one call."""
        operands: list[nodes.Expr] = [node]
        while isinstance(first := operands[0], nodes.Add):
            operands[:1] = first.left, first.right
        self._call("add(add_any, ", operands, frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """A chain of `~`."""
        self.write("join((")
        for child in node.nodes:
            self._shown(child, frame)
            self.write(", ")
        self.write("))")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        """A call. Those that we put in need no sandbox."""
        if isinstance(node.node, nodes.EnvironmentAttribute):
            self._call(f"environment.{node.node.name}(", node.args, frame)
        else:
            super().visit_Call(node, frame, forward_caller=forward_caller)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        """`a.b`, where an attribute goes before a key."""
        if node.attr in DICT_ATTRIBUTES:
            super().visit_Getattr(node, frame)
        elif node.attr in _LOOP_ATTRIBUTES and isinstance(node.node, nodes.Name) and node.node.name == "loop":
            self._shortcut(node.node, f"_.{node.attr}", "is LoopContext", f"getattr(_, {node.attr!r})", frame)
        else:
            self._key(node.node, node.attr, "getattr", frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        """`a[b]`, where a key goes before an attribute."""
        if isinstance(node.arg, nodes.Slice):
            self.write("cut(")
            self.visit(node.node, frame)
            bounds = (node.arg.start, node.arg.stop, node.arg.step)
            self._call(", slice(", [bound or nodes.Const(None) for bound in bounds], frame)
            self.write(")")
        elif isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str):
            self._key(node.node, node.arg.value, "getitem", frame)
        else:
            super().visit_Getitem(node, frame)

    def _literal(self, text: str) -> None:
        self.write(self._literals.setdefault(text, f"literal_{len(self._literals)}"))

    def _shown(self, node: nodes.Expr, frame: Frame) -> None:
        if isinstance(node, nodes.TemplateData):
            self.visit(node, frame)
        else:
            self._call("show(to_text, ", [node], frame)

    def _call(self, opening: str, arguments: Iterable[nodes.Expr], frame: Frame) -> None:
        self.write(opening)
        for argument in arguments:
            self.visit(argument, frame)
            self.write(", ")
        self.write(")")

    def _key(self, owner: nodes.Expr, key: str, method: str, frame: Frame) -> None:
        self._shortcut(owner, f"_[{key!r}]", f"is dict and {key!r} in _", f"{method}(_, {key!r})", frame)

    def _shortcut(self, owner: nodes.Expr, quick: str, type_test: str, general: str, frame: Frame) -> None:
        self.write(f"({quick} if type(_ := ")
        self.visit(owner, frame)
        self.write(f") {type_test} else environment.{general})")
