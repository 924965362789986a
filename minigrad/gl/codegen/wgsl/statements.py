"""Translating the statements of a function."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from minigrad.gl.codegen.glsl.types import Type
from minigrad.gl.codegen.wgsl import syntax
from minigrad.gl.codegen.wgsl.expressions import Expressions
from minigrad.gl.codegen.wgsl.syntax import Node, Statement, UntranslatableError, root_of
from minigrad.gl.codegen.wgsl.writer import BOOL, INT, UINT, VOID, spelled

if TYPE_CHECKING:
    from minigrad.gl.codegen.wgsl.module import Module

MAX_UNROLLED_PASSES = 32
MAX_UNROLLED_NODES = 8192


@contextlib.contextmanager
def blaming(statement: Statement) -> Iterator[None]:
    """Give an error the position of this statement, unless it has that of one within."""
    try:
        yield
    except UntranslatableError as error:
        error.position = statement.position if error.position is None else error.position
        raise


class Statements(Expressions):
    """The writer of one function's body."""

    def __init__(self, module: Module, function: syntax.Function, returns: Type, precise: set[str]) -> None:
        super().__init__(module, function)
        self._returns = returns
        self._precise = _with_their_sources(precise, function)
        self._copies = 1  # How many times the unrolled loops around it repeat the present statement.

    def write(self, statements: Sequence[Statement]) -> None:
        """Translate statements, up to the first jump."""
        for statement in statements:
            node = statement.node
            with blaming(statement):
                self.is_precise = bool(self._precise) and not self._precise.isdisjoint(_targets(node))
                self._statement(node)
            if isinstance(node, syntax.Jump):
                return

    @contextlib.contextmanager
    def _scoped(self, head: str = "") -> Iterator[None]:
        outer, self.scope = self.scope, self.scope.new_child()
        with self.block(head):
            yield
        self.scope = outer

    def _block(self, head: str, statements: Sequence[Statement]) -> None:
        with self._scoped(head):
            self.write(statements)

    def _statement(self, node: Node) -> None:
        match node:
            case syntax.Variable():
                self._declare(node)
            case syntax.Block(statements):
                self._block("", statements)
            case syntax.If(condition, yes, no):
                self._block(f"if {self.value_as(condition, BOOL).text}", yes.statements)
                if no.statements:
                    self._block("else", no.statements)
            case syntax.Loop():
                self._loop(node)
            case syntax.Switch(selector, body):
                self._switch(selector, body.statements)
            case syntax.Jump(keyword, None):
                self.emit(f"{keyword};")
            case syntax.Jump("return", Node() as value):
                self.emit(f"return {self.value_as(value, self._returns).text};")
            case _:
                self.locate(node)

    def _declare(self, node: syntax.Variable) -> None:
        kind = self.resolve(node.type)
        value = None if node.value is None else self.value_as(node.value, kind)
        if not node.qualifiers.isdisjoint({"uniform", "buffer", "shared"}) or kind == VOID:
            raise UntranslatableError(f"{node.name} cannot be declared inside a function")
        if "const" in node.qualifiers and value:
            self.scope[node.name] = value
        else:
            self.scope[node.name] = self.variable(value.type if value else kind, value, node.name)

    def _loop(self, loop: syntax.Loop) -> None:
        if unrolled := self._unrolled(loop):
            counter, kind, numbers = unrolled
            self._copies *= len(numbers)
            for number in numbers:
                with self._scoped():
                    self.scope[counter] = self.literal(kind, number)
                    self.write(loop.body.statements)
            self._copies //= len(numbers)
            return
        with self._scoped():
            self.write(loop.start)
            is_tested = self.variable(BOOL, self.literal(BOOL, loop.tests_first))
            with self.block("loop"):
                with contextlib.nullcontext() if loop.tests_first else self.block(f"if {is_tested.text}"):
                    self.emit(f"if !{self.value_as(loop.condition, BOOL).text} {{ break; }}")
                if not loop.tests_first:
                    self.emit(f"{is_tested.text} = true;")
                self._block("", loop.body.statements)
                if loop.step:
                    with self.block("continuing"):
                        self.locate(loop.step)

    def _unrolled(self, loop: syntax.Loop) -> tuple[str, Type, range] | None:
        """The name, the type and the values of its counter, if it is a short loop like `for (int i = 0; i < 4; i++)`.

        The arrays that it indexes can then live in registers. A driver may not unroll it, since wgpu guards loops.
        """
        match loop:
            case syntax.Loop(
                [Statement(syntax.Variable(_, written, counter, Node() as first))],
                syntax.Binary("<", syntax.Name(tested), stop),
                syntax.Assign("+", syntax.Name(stepped), syntax.Literal("1")),
            ) if counter == tested == stepped and syntax.Name(counter) not in stop.walk():
                kind, low, high = self.resolve(written), self.constant(first), self.constant(stop)
            case _:
                return None
        if low is None or high is None or kind not in (INT, UINT) or not 0 <= low < high <= low + MAX_UNROLLED_PASSES:
            return None
        nodes = list(loop.body.walk())
        if self._copies * (high - low) * len(nodes) > MAX_UNROLLED_NODES:
            return None
        return None if any(self._disturbs(node, counter) for node in nodes) else (counter, kind, range(low, high))

    def _disturbs(self, node: Node, counter: str) -> bool:
        """Whether a node may leave a loop's pass early, or change its counter."""
        match node:
            case syntax.Jump(keyword):
                return keyword != "return"
            case syntax.Assign(_, target):
                return root_of(target) == counter
            case syntax.Call(name, arguments):
                return counter in map(root_of, arguments) and self.module.has_out_parameters(name)
        return False

    def _switch(self, selector: Node, statements: list[Statement]) -> None:
        """A case of WGSL never falls through, so each gets a copy of the statements that it would fall into."""
        value = self.value(selector)
        labels = {place: x.node for place, x in enumerate(statements) if isinstance(x.node, syntax.Label)}
        with self.block(f"switch {value.text}"):
            for place, label in labels.items():
                number = None if label.value is None else self.literal(value.type, self.required_constant(label.value))
                head = "default" if number is None else f"case {spelled(value.type)}({number.constant})"
                self._block(head, [x for x in statements[place:] if not isinstance(x.node, syntax.Label)])
            if syntax.Label(None) not in labels.values():
                self.emit("default {}")


def _targets(node: Node) -> Iterator[str]:
    """The variables that a simple statement gives a value to. A function's result is called "return"."""
    match node:
        case syntax.Variable(name=name) | syntax.Jump("return" as name):
            yield name
        case syntax.Block() | syntax.If() | syntax.Loop() | syntax.Switch():
            return
        case syntax.Call(_, arguments):  # Any of them may be an `out` argument.
            yield from map(root_of, arguments)
    yield from (root_of(x.target) for x in node.walk() if isinstance(x, syntax.Assign))


def _with_their_sources(declared: set[str], function: syntax.Function) -> set[str]:
    """The variables that must be precise, and those that they are computed from."""
    if not declared:
        return set()
    nodes = [x.node for x in function.body.walk() if isinstance(x, Statement)]
    steps = [(set(_targets(node)), node) for node in nodes]
    precise, known = set(declared), 0
    while len(precise) > known:
        known = len(precise)
        for targets, node in reversed(steps):
            if targets & precise:
                precise.update(x.name for x in node.walk() if isinstance(x, syntax.Name))
    return precise
