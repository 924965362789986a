"""The syntax tree of a GLSL shader."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field


class UntranslatableError(Exception):
    """The GLSL is invalid, or means something that WGSL cannot say. `position` is that of a token in its statement."""

    position: int | None = None


class Node:
    """A part of the tree."""

    def walk(self) -> Iterator[Node]:
        """This node, and all below it."""
        yield self
        for member in vars(self).values():
            for child in member if isinstance(member, list) else [member]:
                if isinstance(child, Node):
                    yield from child.walk()


@dataclass
class TypeName(Node):
    """A type as it is written. An array has a length for each dimension, which is None in `[]`."""

    name: str
    lengths: list[Node | None]


# Expressions


@dataclass
class Literal(Node):
    """A number, `true` or `false`."""

    text: str


@dataclass
class Name(Node):
    """A variable."""

    name: str


@dataclass
class Unary(Node):
    """`-x`, `+x`, `!x` or `~x`."""

    operator: str
    operand: Node


@dataclass
class Binary(Node):
    """An operator between two operands. The comma is one too."""

    operator: str
    left: Node
    right: Node


@dataclass
class Assign(Node):
    """`x = y`, or with an operator `x += y`. `++x` is `x += 1`, and `x++` is the same but gives the old value."""

    operator: str
    target: Node
    value: Node
    gives_old_value: bool = False


@dataclass
class Choice(Node):
    """`condition ? yes : no`."""

    condition: Node
    yes: Node
    no: Node


@dataclass
class Index(Node):
    """`owner[subscript]`."""

    owner: Node
    subscript: Node


@dataclass
class Field(Node):
    """`owner.name`: a member of a struct or a buffer, or a swizzle."""

    owner: Node
    name: str


@dataclass
class Length(Node):
    """`owner.length()`."""

    owner: Node


@dataclass
class Call(Node):
    """A call of a function."""

    name: str
    arguments: list[Node]


@dataclass
class Construct(Node):
    """`vec2(a, b)`, or with no type the initializer `{a, b}`."""

    type: TypeName | None
    arguments: list[Node]


# Statements


@dataclass
class Statement(Node):
    """An expression, a variable or any node below, with the position of its first token."""

    node: Node
    position: int


@dataclass
class Variable(Node):
    """The declaration of one variable, parameter or member."""

    qualifiers: frozenset[str]
    type: TypeName
    name: str
    value: Node | None = None


@dataclass
class Block(Node):
    """Statements with a scope of their own."""

    statements: list[Statement]


@dataclass
class If(Node):
    """A branch. With no `else`, `no` is empty."""

    condition: Node
    yes: Block
    no: Block


@dataclass
class Loop(Node):
    """A `for`, `while` or `do` loop."""

    start: list[Statement]
    condition: Node
    step: Node | None
    body: Block
    tests_first: bool = True


@dataclass
class Switch(Node):
    """A `switch`, whose body has labels among its statements."""

    selector: Node
    body: Block


@dataclass
class Label(Node):
    """`case value:`, or with no value `default:`."""

    value: Node | None


@dataclass
class Jump(Node):
    """`break`, `continue` or `return`."""

    keyword: str
    value: Node | None


@dataclass(eq=False)
class Function(Node):
    """The definition of one overload."""

    returns: TypeName
    name: str
    parameters: list[Variable]
    body: Block
    precise: set[str]  # The variables that it declares `precise`, with "return" if its result is.
    declared_at: int  # The position of its first prototype, or its own. Code before that does not see it.
    position: int


@dataclass
class Unit:
    """All that a shader declares."""

    variables: list[Statement] = field(default_factory=list)  # A buffer with an instance name is "instance.member".
    functions: dict[str, list[Function]] = field(default_factory=dict)
    structs: dict[str, list[Variable]] = field(default_factory=dict)
    layout: dict[str, Node] = field(default_factory=dict)  # The qualifiers that have a value, such as local_size_x.
    size_position: int | None = None  # Where the workgroup's size was last mentioned.


def root_of(target: Node) -> str:
    """The variable that an expression such as `a[i].x` is a part of. Empty if it is none."""
    while isinstance(target, (Index, Field)):
        target = target.owner
    return target.name if isinstance(target, Name) else ""
