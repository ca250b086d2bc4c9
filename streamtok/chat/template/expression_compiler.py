"""Compiles the expressions of Jinja's syntax tree into nodes of the evaluator. Every literal is trusted."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from jinja2 import TemplateSyntaxError, Undefined, nodes

from streamtok.chat.template import _operators
from streamtok.chat.template._calls import Apply, Arguments, Call, MethodCall
from streamtok.chat.template._expressions import (
    Choice,
    Comparison,
    Concat,
    Display,
    Field,
    Item,
    Logic,
    Not,
    Slice,
    Sum,
    TypeTest,
)
from streamtok.chat.template._nodes import Constant, Node
from streamtok.chat.template._statements import Failure, NamespaceField, Unpacking
from streamtok.chat.template._values import trusted
from streamtok.chat.template.filters import FILTERS
from streamtok.chat.template.predicates import TESTS, TYPE_TESTS
from streamtok.chat.template.sandbox import NO_UNDERSCORES
from streamtok.chat.template.scopes import Scope

MAX_NESTING = 250

_BINARY = {
    "-": _operators.subtract,
    "*": _operators.multiply,
    "/": _operators.divide,
    "//": _operators.floor_divide,
    "%": _operators.modulo,
    "**": _operators.power,
}


def refuse(reason: str, node: nodes.Node) -> NoReturn:
    """Report that the template is not valid at this node."""
    raise TemplateSyntaxError(reason, node.lineno)


class ExpressionCompiler:
    """Compiles the expressions of one template. `count` grows with each, so that a block can tell what it costs."""

    def __init__(self) -> None:
        self.count = self._depth = 0
        self._is_conditional = False

    @contextmanager
    def nested(self, node: nodes.Node) -> Iterator[None]:
        """Go one level deeper. The evaluator recurses as deep as the tree is, and checks its stack only at calls."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            refuse(f"it is nested more than {MAX_NESTING} levels deep", node)
        yield
        self._depth -= 1

    @contextmanager
    def conditional(self, is_conditional: bool) -> Iterator[None]:
        """Directly under an `if`, Jinja lets an unknown filter or test pass until it is reached."""
        before, self._is_conditional = self._is_conditional, is_conditional
        yield
        self._is_conditional = before

    def compile(self, node: nodes.Node, scope: Scope, *, is_looped: bool = False) -> Node:
        """The node for an expression or for the target of an assignment. `is_looped` says that a `for` takes it."""
        self.count += 1
        with self.nested(node):
            if isinstance(node, nodes.Call):
                compiled = self.call(node, scope, is_looped=is_looped)
            else:
                compiled = self._compile(node, scope)
        compiled.line = node.lineno or 0
        return compiled

    def call(self, node: nodes.Call, scope: Scope, *, caller: Node | None = None, is_looped: bool = False) -> Node:
        """The node for a call, which may pass on the body of a `call` block."""
        arguments = self._arguments(node, scope, caller)
        if isinstance(method := node.node, nodes.Getattr):
            return MethodCall(self.compile(method.node, scope), method.attr, arguments, is_looped)
        return Call(self.compile(node.node, scope), arguments)

    def filtered(self, node: nodes.Filter, scope: Scope, text: Node) -> Node:
        """The filters of a `set` block or a `filter` block, on the block's text."""
        with self.nested(node):
            subject = self.filtered(node.node, scope, text) if isinstance(node.node, nodes.Filter) else text
        return self._applied(node, scope, subject)

    def _compile(self, node: nodes.Node, scope: Scope) -> Node:
        def child(part: nodes.Node | None) -> Node:
            return Constant(None) if part is None else self.compile(part, scope)

        match node:
            case nodes.Name():
                return scope.variable(node.name)
            case nodes.TemplateData(data=value) | nodes.Const(value=value):
                return Constant(trusted(sys.intern(value)) if isinstance(value, str) else value)
            case nodes.Neg(node=nodes.Const(value=int(number))):
                return Constant(-number)
            case nodes.Getattr():
                return Field(child(node.node), sys.intern(node.attr), False)
            case nodes.Getitem(arg=nodes.Const(value=str(key))):
                return Field(child(node.node), sys.intern(key), True)
            case nodes.Getitem(arg=nodes.Slice() as bounds):
                return Slice(child(node.node), child(bounds.start), child(bounds.stop), child(bounds.step))
            case nodes.Getitem():
                return Item(child(node.node), child(node.arg))
            case nodes.NSRef():
                if node.attr.startswith("_"):
                    refuse(NO_UNDERSCORES, node)
                return NamespaceField(scope.variable(node.name), sys.intern(node.attr))
            case nodes.Tuple(ctx="store" | "param"):
                return Unpacking(map(child, node.items))
            case nodes.List() | nodes.Tuple():
                kind = list if isinstance(node, nodes.List) else tuple
                if (texts := _texts(node.items)) is not None:
                    return Constant(trusted(kind(texts)) if texts else kind())
                return Display(kind, map(child, node.items))
            case nodes.Dict():
                return Display(dict, [child(part) for pair in node.items for part in (pair.key, pair.value)])
            case nodes.Add():
                rest = []
                while isinstance(node, nodes.Add):
                    rest.append(node.right)
                    node = node.left
                return Sum(child(node), map(child, reversed(rest)))
            case nodes.Concat():
                return Concat(map(child, node.nodes))
            case nodes.And() | nodes.Or():
                return Logic(child(node.left), child(node.right), isinstance(node, nodes.Or))
            case nodes.BinExpr():
                return Apply(_BINARY[node.operator], child(node.left), Arguments([child(node.right)]))
            case nodes.Not():
                return Not(child(node.node))
            case nodes.UnaryExpr():
                sign = _operators.negative if isinstance(node, nodes.Neg) else _operators.positive
                return Apply(sign, child(node.node), Arguments([]))
            case nodes.Compare():
                return Comparison(child(node.expr), [each.op for each in node.ops], [child(e.expr) for e in node.ops])
            case nodes.CondExpr():
                hint = f"the inline if-expression on line {node.lineno} is false, and has no else"
                with self.conditional(True):
                    otherwise = Constant(Undefined(hint)) if node.expr2 is None else child(node.expr2)
                    return Choice(child(node.test), child(node.expr1), otherwise)
            case nodes.Filter() | nodes.Test():
                return self._applied(node, scope, child(node.node))
        refuse(f"a {type(node).__name__.lower()} cannot stand here", node)

    def _applied(self, node: nodes.Filter | nodes.Test, scope: Scope, subject: Node) -> Node:
        kind, functions = ("filter", FILTERS) if isinstance(node, nodes.Filter) else ("test", TESTS)
        arguments = self._arguments(node, scope)
        if node.name not in functions:
            if not self._is_conditional:
                refuse(f"No {kind} named {node.name!r}.", node)
            return Failure(f"No {kind} named {node.name!r} found.")
        has_arguments = node.args or node.kwargs or node.dyn_args or node.dyn_kwargs
        if kind == "test" and node.name in TYPE_TESTS and not has_arguments:
            return TypeTest(subject, TYPE_TESTS[node.name])
        return Apply(functions[node.name], subject, arguments)

    def _arguments(
        self, node: nodes.Call | nodes.Filter | nodes.Test, scope: Scope, caller: Node | None = None
    ) -> Arguments:
        keywords: list[Any] = node.kwargs
        values = [self.compile(value, scope) for value in (*node.args, *(keyword.value for keyword in keywords))]
        names = [sys.intern(keyword.key) for keyword in keywords]
        if caller is not None:
            values.append(caller)
            names.append("caller")
        if len(set(names)) < len(names):
            refuse("a keyword argument is repeated", node)
        starred = (None if part is None else self.compile(part, scope) for part in (node.dyn_args, node.dyn_kwargs))
        return Arguments(values, names, *starred)


def _texts(items: list[nodes.Expr]) -> list[str] | None:
    """The items, if all are literal strings."""
    texts = [item.value for item in items if isinstance(item, nodes.Const) and isinstance(item.value, str)]
    return texts if len(texts) == len(items) else None
