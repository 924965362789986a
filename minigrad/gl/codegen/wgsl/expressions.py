"""Translating expressions: finding what each name means, and keeping GLSL's order and short circuits."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

import numpy as np

from minigrad.gl.codegen.glsl.conditions import integer
from minigrad.gl.codegen.glsl.types import BUILT_IN, Type
from minigrad.gl.codegen.wgsl import operators, syntax
from minigrad.gl.codegen.wgsl.built_ins import ATOMICS, call_atomic, call_built_in
from minigrad.gl.codegen.wgsl.operators import can_convert, cast, convert
from minigrad.gl.codegen.wgsl.syntax import Node, UntranslatableError
from minigrad.gl.codegen.wgsl.writer import (
    BOOL,
    FLOAT,
    INT,
    SCALARS,
    UINT,
    VOID,
    Place,
    Term,
    Writer,
    is_numeric,
    length_of,
    spelled,
)

if TYPE_CHECKING:
    from minigrad.gl.codegen.wgsl.module import Module

_LANE_NAMES = ("xyzw", "rgba", "stpq")
MEMORY_BARRIERS = frozenset({"memoryBarrier", "memoryBarrierBuffer", "groupMemoryBarrier"})  # Those that cover buffers.
_NOTHING = Term("", VOID)


class Expressions(Writer):
    """A writer that knows the variables in scope."""

    def __init__(self, module: Module, function: syntax.Function | None = None) -> None:
        super().__init__(module.structs)
        self.module = module
        self.function = function
        self.scope: collections.ChainMap[str, Term | Place] = collections.ChainMap()

    def value(self, node: Node) -> Term:
        """Compute an expression."""
        return self.load(self.locate(node))

    def value_as(self, node: Node, kind: Type) -> Term:
        """Compute an expression or an initializer in braces, for something of this type."""
        if isinstance(node, syntax.Construct) and node.type is None:
            types = operators.part_types(self, kind, len(node.arguments))
            return operators.from_parts(self, kind, list(map(self.value_as, node.arguments, types)))
        value = self.value(node)
        return convert(self, value, operators.sized_like(kind, value.type))

    def constant(self, node: Node) -> int | None:
        """The value of an integer expression, if it is known now."""
        with self.aside():
            return self.value(node).constant

    def required_constant(self, node: Node) -> int:
        """The value of an integer expression that must be known now."""
        number = self.constant(node)
        if number is None:
            raise UntranslatableError("expected a constant that is computed from scalar integers alone")
        return number

    def resolve(self, written: syntax.TypeName) -> Type:
        """A type, with its lengths computed."""
        kind = BUILT_IN.get(written.name, Type(written.name))
        if kind.base not in SCALARS and kind != VOID:
            self.module.declare_struct(written.name)
        lengths = ["" if node is None else str(self.required_constant(node)) for node in written.lengths]
        if not all(length == "" or int(length) > 0 for length in lengths):
            raise UntranslatableError("an array needs a length of 1 or more")
        return kind._replace(lengths=tuple(lengths))

    def locate(self, node: Node) -> Term | Place:
        """Compute an expression, but leave a variable or a part of one unread."""
        match node:
            case syntax.Literal(text):
                return self._number(text)
            case syntax.Name(name):
                return self._variable(name)
            case syntax.Field(syntax.Name(owner), name) if self._is_global(owner, name):
                return self._variable(f"{owner}.{name}")
            case syntax.Field(owner, name):
                return self._field(self.locate(owner), name)
            case syntax.Index(owner, subscript):
                return self._item(self.locate(owner), self.value(subscript))
            case syntax.Length(owner):
                return self._length(self.locate(owner))
            case syntax.Unary(operator, operand):
                return operators.unary(self, operator, self.value(operand))
            case syntax.Binary(",", left, right):
                self.locate(left)
                return self.value(right)._replace(constant=None)
            case syntax.Binary("&&", left, right):
                return self._choose(left, right, syntax.Literal("false"))
            case syntax.Binary("||", left, right):
                return self._choose(left, syntax.Literal("true"), right)
            case syntax.Binary(operator, left, right):
                return operators.binary(self, operator, self.value(left), self.value(right))
            case syntax.Choice(condition, yes, no):
                return self._choose(condition, yes, no)
            case syntax.Assign():
                return self._assign(node)
            case syntax.Construct(syntax.TypeName() as written, arguments):
                return operators.construct(self, self.resolve(written), [self.value(x) for x in arguments])
            case syntax.Call(name, arguments):
                return self._call(name, arguments)
        raise UntranslatableError("expected an expression")

    def _number(self, text: str) -> Term:
        text = text.lower()
        if text in ("true", "false"):
            return self.literal(BOOL, text == "true")
        try:
            if text.startswith("0x") or text.removesuffix("u").isdecimal():
                return self.literal(UINT if text.endswith("u") else INT, integer(text))
            with np.errstate(over="ignore"):
                return self.literal(FLOAT, float(np.float32(text.removesuffix("f"))))
        except ValueError:
            raise UntranslatableError(
                f"{text} is not a float, an int or a uint, which is all that WebGPU has"
            ) from None

    def _is_global(self, owner: str, member: str) -> bool:
        return owner not in self.scope and self.module.has_variable(f"{owner}.{member}")

    def _variable(self, name: str) -> Term | Place:
        found = self.scope[name] if name in self.scope else self.module.variable(name)
        if isinstance(found, Term) and found.constant is not None:
            return self.literal(found.type, found.constant)  # Each function has its own literals.
        return found

    def _field(self, owner: Term | Place, name: str) -> Term | Place:
        kind = owner.type
        if not kind.lengths and name in self.structs.get(kind.base, ()):
            return owner._replace(text=f"{owner.text}.field_{name}", type=self.structs[kind.base][name])
        size = kind.shape[0] if kind.shape else 1
        names = next((names for names in _LANE_NAMES if set(name) <= set(names[:size])), None)
        if names is None or len(name) > 4 or not is_numeric(kind) or len(kind.shape) == 2:
            raise UntranslatableError(f"a {kind} has no field {name}")
        shape = (len(name),) if len(name) > 1 else ()
        if not kind.shape:
            return operators.spread(self, self.load(owner), shape) if shape else owner
        own_lanes = owner.lanes if isinstance(owner, Place) and owner.lanes else "xyzw"
        lanes = "".join(own_lanes[names.index(letter)] for letter in name)
        if isinstance(owner, Term):
            return Term(f"{owner.text}.{lanes}", Type(kind.base, shape))
        if shape:
            return owner._replace(type=Type(kind.base, shape), lanes=lanes)
        return owner._replace(text=f"{owner.text}.{lanes}", type=Type(kind.base), lanes="")

    def _item(self, owner: Term | Place, subscript: Term) -> Term | Place:
        if subscript.type not in (INT, UINT):
            raise UntranslatableError(f"a subscript is an int or a uint, and not a {subscript.type}")
        kind, number = owner.type.item(), subscript.constant
        is_unsized = isinstance(owner, Place) and bool(owner.length)
        if number is not None and (number < 0 or (not is_unsized and number >= length_of(owner.type))):
            # In an unrolled loop, a branch that is never taken may have this. WGSL would refuse it as a constant.
            subscript = self.let(subscript.type, f"{subscript.text} + {spelled(subscript.type)}({operators.ZERO})")
        if isinstance(owner, Place) and is_unsized:
            is_inside = f"{cast(self, subscript, 'uint').text} < {owner.length}"
            return owner._replace(text=f"{owner.text}[{subscript.text}]", type=kind, length="", is_inside=is_inside)
        if isinstance(owner, Place) and owner.lanes:
            owner = self.load(owner)
        length_of(owner.type)  # It refuses a scalar.
        text = f"{owner.text}[{subscript.text if subscript.constant is None else subscript.constant}]"
        return owner._replace(text=text, type=kind) if isinstance(owner, Place) else self.let(kind, text)

    def _length(self, owner: Term | Place) -> Term:
        if isinstance(owner, Place) and owner.length:
            return self.let(INT, f"i32({owner.length})")
        return self.literal(INT, length_of(owner.type))

    def _choose(self, condition: Node, *branches: Node) -> Term:
        """Compute only one of two branches."""
        test = self.value_as(condition, BOOL)
        values, steps = [], []
        for branch in branches:
            with self.aside() as lines:
                values.append(self.value(branch))
            steps.append(lines)
        yes, no = values
        kind = no.type if can_convert(yes.type, no.type) else yes.type
        if None not in (test.constant, yes.constant, no.constant):
            return convert(self, yes if test.constant else no, kind)

        result = None if kind == VOID else self.variable(kind)
        for head, value, lines in zip((f"if {test.text}", "else"), values, steps, strict=True):
            with self.block(head):
                self.emit(*lines)
                if result:
                    self.store(result, convert(self, value, kind))
        return self.load(result) if result else _NOTHING

    def _assign(self, node: syntax.Assign) -> Term:
        place = self.locate(node.target)
        new = old = self.value(node.value)
        if node.operator:
            old = self.load(place)
            new = operators.binary(self, node.operator, old, new)
        new = convert(self, new, place.type)
        self.store(place, new)
        return old if node.gives_old_value else new._replace(constant=None)

    def _call(self, name: str, nodes: list[Node]) -> Term:
        places, arguments = [], []
        for node in nodes:
            places.append(self.locate(node))
            is_atomic_target = name in ATOMICS and len(places) == 1
            arguments.append(_NOTHING if is_atomic_target else self.load(places[-1]))
        if name in ATOMICS and nodes:
            return call_atomic(self, name, places[0], arguments[1:])
        if name == "barrier" and not nodes:
            self.emit(*["storageBarrier();"] * self.module.shares_through_buffers, "workgroupBarrier();")
            return _NOTHING
        if name in MEMORY_BARRIERS or name == "memoryBarrierShared":  # In WGSL, `barrier` does their work.
            return _NOTHING
        callee = self.module.function(name, [x.type for x in arguments], self.function, self.is_precise)
        if callee is None:
            return call_built_in(self, name, arguments)

        # GLSL copies an `out` argument back after the call. So a temporary is right, and never aliases another.
        passed, copied_back = [], []
        for (kind, direction), place, argument in zip(callee.parameters, places, arguments, strict=True):
            if direction == "in":
                passed.append(convert(self, argument, kind).text)
            else:
                temporary = self.variable(kind, convert(self, argument, kind) if direction == "inout" else None)
                passed.append(f"&{temporary.text}")
                copied_back.append((place, temporary))
        text = f"{callee.name}({', '.join(passed)})"
        if callee.returns == VOID:
            self.emit(f"{text};")
        result = _NOTHING if callee.returns == VOID else self.let(callee.returns, text)
        for place, temporary in copied_back:
            self.store(place, convert(self, self.load(temporary), place.type))
        return result
