"""Compiles the statements of Jinja's syntax tree into nodes of the evaluator."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.compiler import find_undeclared

from streamtok.chat.template._expressions import Display
from streamtok.chat.template._loops import For, Sieve
from streamtok.chat.template._macros import Definition
from streamtok.chat.template._nodes import Block, Constant, Node, Program, Variable
from streamtok.chat.template._statements import Assign, Captured, Failure, If, Jump, PrintString
from streamtok.chat.template.expression_compiler import ExpressionCompiler, refuse
from streamtok.chat.template.sandbox import SANDBOX
from streamtok.chat.template.scopes import Scope

_NODES_A_STEP = 2


def compile_tree(tree: nodes.Template, source_chars: int) -> tuple[Program, frozenset[str]]:
    """The program, and the names that it may read from its caller."""
    scope = Scope()
    body = _Compiler().template(tree, scope)
    defaults = {sys.intern(name): SANDBOX.globals.get(name, Undefined(name=name)) for name in scope.given}
    return Program(body, scope.frame.size, defaults, source_chars), frozenset(defaults.keys() - SANDBOX.globals)


class _Compiler:
    def __init__(self) -> None:
        self._expressions = ExpressionCompiler()
        self._can_jump = False

    def template(self, tree: nodes.Template, scope: Scope) -> Block:
        blocks: dict[str, nodes.Block] = {}
        for block in tree.find_all(nodes.Block):
            if blocks.setdefault(block.name, block) is not block:
                refuse(f"block {block.name!r} defined twice", block)
        has_self = bool(blocks) and any(name.name == "self" for name in tree.find_all(nodes.Name))
        if has_self:
            scope.symbols.declare_parameter("self")
        scope.symbols.analyze_node(tree)
        return self._block(tree.body, scope, [*scope.entry(), *([self._self(blocks, scope)] if has_self else [])])

    def _self(self, blocks: dict[str, nodes.Block], scope: Scope) -> Node:
        """Sets `self`, through which a template can call its blocks."""
        items: list[Node] = []
        for name, block in blocks.items():
            inner = scope.inner(in_new_frame=True)
            body = Block([self._named_block(block, inner.of_block(block, is_scoped=False))], 1)
            items += Constant(name), Definition(name, (), Block((), 0), (), body, inner.frame.size, {})
        return Assign(scope.variable("self"), Display(dict, items))

    def _block(self, body: Iterable[nodes.Node], scope: Scope, first: Sequence[Node] = ()) -> Block:
        statements, counted = list(first), self._expressions.count
        for statement in body:
            with self._expressions.nested(statement):
                for node in self._statement(statement, scope):
                    node.line = node.line or statement.lineno or 0
                    statements.append(node)
        count, self._expressions.count = self._expressions.count - counted, counted
        return Block(statements, 1 + (count + len(statements)) // _NODES_A_STEP)

    def _scoped(self, body: Iterable[nodes.Node], scope: Scope, can_jump: bool | None = None) -> Block:
        """A block that enters a scope of its own."""
        with self._entered(self._can_jump if can_jump is None else can_jump):
            return self._block(body, scope, list(scope.entry()))

    @contextmanager
    def _entered(self, can_jump: bool) -> Iterator[None]:
        before, self._can_jump = self._can_jump, can_jump
        with self._expressions.conditional(False):
            yield
        self._can_jump = before

    def _statement(self, node: nodes.Node, scope: Scope) -> list[Node]:
        expression = self._expressions.compile
        match node:
            case nodes.Output():
                return [expression(child, scope) for child in node.nodes]
            case nodes.If():
                branches = [node, *node.elif_]
                with self._expressions.conditional(True):
                    tests = [expression(branch.test, scope) for branch in branches]
                    bodies = [branch.body for branch in branches] + ([node.else_] if node.else_ else [])
                    return [If(tests, [self._block(body, scope) for body in bodies])]
            case nodes.For():
                return [self._loop(node, scope)]
            case nodes.Assign():
                return [Assign(expression(node.target, scope), expression(node.node, scope))]
            case nodes.AssignBlock() | nodes.FilterBlock():
                return [self._captured(node, scope)]
            case nodes.Macro():
                return [Assign(scope.variable(node.name), self._macro(node, scope))]
            case nodes.CallBlock():
                return [PrintString(self._expressions.call(node.call, scope, caller=self._macro(node, scope)))]
            case nodes.With():
                inner = _analyzed(node, scope.inner())
                pairs = zip(node.targets, node.values, strict=True)
                setting = [Assign(expression(target, inner), expression(value, scope)) for target, value in pairs]
                return [*setting, self._scoped(node.body, inner)]
            case nodes.Scope():
                return [self._scoped(node.body, _analyzed(node, scope.inner()), can_jump=False)]
            case nodes.Block():
                return [self._named_block(node, scope.of_block(node, is_scoped=node.scoped))]
            case nodes.Break() | nodes.Continue():
                if not self._can_jump:
                    refuse(f"'{type(node).__name__.lower()}' is outside a loop", node)
                return [Jump(isinstance(node, nodes.Break))]
            case nodes.Extends() | nodes.Include() | nodes.Import() | nodes.FromImport():
                return [Failure("a chat template has no loader, so it cannot use another template")]
        refuse("autoescape is for HTML, and chat templates cannot use it", node)

    def _named_block(self, node: nodes.Block, scope: Scope) -> Node:
        if node.required:
            return Failure(f"Required block {node.name!r} not found")
        return self._scoped(node.body, scope, can_jump=False)

    def _captured(self, node: nodes.AssignBlock | nodes.FilterBlock, scope: Scope) -> Node:
        inner, text = _analyzed(node, scope.inner()), Variable(0, scope.frame.add_slot())
        body = self._scoped(node.body, inner)
        with self._expressions.conditional(False):
            result = text if node.filter is None else self._expressions.filtered(node.filter, inner, text)
        if isinstance(node, nodes.FilterBlock):
            return Captured(body, text, PrintString(result))
        return Captured(body, text, Assign(self._expressions.compile(node.target, scope), result))

    def _loop(self, node: nodes.For, scope: Scope) -> Node:
        for name in node.find_all(nodes.Name):
            if name.ctx == "store" and name.name == "loop":
                refuse("Can't assign to special loop variable in for-loop target", name)
        source = self._expressions.compile(node.iter, scope, is_looped=True)
        if node.recursive:
            scope = scope.inner(in_new_frame=True)
        inner, sieve, otherwise = scope.inner(), None, None
        has_blocks = any(block.scoped for block in node.find_all(nodes.Block))
        has_loop = node.recursive or has_blocks or bool(find_undeclared(node.body, ("loop",)))
        if has_loop:
            inner.symbols.declare_parameter("loop")
        _analyzed(node, inner, for_branch="body")
        if node.test:
            sieve = self._sieve(node, node.test, _analyzed(node, scope.inner(), for_branch="test"))
        target, body = self._expressions.compile(node.target, inner), self._scoped(node.body, inner, can_jump=True)
        if node.else_:
            can_jump = self._can_jump and not node.recursive
            otherwise = self._scoped(node.else_, _analyzed(node, scope.inner(), for_branch="else"), can_jump)
        slot = inner.slot("loop") if has_loop else 0
        return For(source, target, sieve, body, otherwise, slot, scope.frame.size if node.recursive else 0)

    def _sieve(self, loop: nodes.For, test: nodes.Node, scope: Scope) -> Sieve:
        counted = self._expressions.count
        with self._expressions.conditional(False):
            parts = self._expressions.compile(loop.target, scope), self._expressions.compile(test, scope)
        return Sieve(*parts, 1 + (self._expressions.count - counted) // _NODES_A_STEP)

    def _macro(self, node: nodes.Macro | nodes.CallBlock, scope: Scope) -> Node:
        inner = _analyzed(node, scope.inner(in_new_frame=True))
        names = [sys.intern(parameter.name) for parameter in node.args]
        if len(set(names)) < len(names):
            refuse("two parameters have the same name", node)
        for name in names:
            inner.slot(name)
        required = names[: len(names) - len(node.defaults)]
        used = find_undeclared(node.body, ("caller", "kwargs", "varargs"))
        if "caller" in used and "caller" in required:
            refuse('the special "caller" argument must be omitted or be given a default', node)
        specials = {name: inner.slot(name) for name in sorted(used) if name == "caller" or name not in names}
        for name in specials:
            inner.symbols.declare_parameter(name)
        defaults: list[Node] = [Constant(Undefined(f"parameter {name!r} was not provided")) for name in required]
        with self._entered(can_jump=False):
            entry, counted = list(inner.entry()), self._expressions.count
            defaults += [self._expressions.compile(default, inner) for default in node.defaults]
            steps = (self._expressions.count - counted) // _NODES_A_STEP
            body = self._block(node.body, inner)
        label = node.name if isinstance(node, nodes.Macro) else None
        return Definition(label, names, Block(entry, steps), defaults, body, inner.frame.size, specials)


def _analyzed(node: nodes.Node, scope: Scope, **options: Any) -> Scope:
    scope.symbols.analyze_node(node, **options)
    return scope
