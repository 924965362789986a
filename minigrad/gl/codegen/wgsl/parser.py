"""From the tokens of preprocessed GLSL to its syntax tree, by recursive descent."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from minigrad.gl.codegen.glsl.keywords import MEMORY_QUALIFIERS, PRECISION_QUALIFIERS
from minigrad.gl.codegen.glsl.tokens import ASSIGNMENTS, Tokens, is_directive
from minigrad.gl.codegen.glsl.types import BUILT_IN
from minigrad.gl.codegen.wgsl import syntax
from minigrad.gl.codegen.wgsl.syntax import Block, Node, Statement, TypeName, UntranslatableError, Variable

Item = TypeVar("Item")

_STORAGE = frozenset({"const", "in", "out", "inout", "uniform", "buffer", "shared"})
_QUALIFIERS = MEMORY_QUALIFIERS | PRECISION_QUALIFIERS | _STORAGE | {"layout"}

# From the loosest binding to the tightest.
_LEVELS = ["||", "^^", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}


def parse(tokens: Tokens) -> syntax.Unit:
    """The tree of a whole shader."""
    parser = _Parser(tokens)
    while parser.word:
        parser.top_level()
    return parser.unit


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.unit = syntax.Unit()
        self._tokens = tokens
        self._position = 0
        self._precise: set[str] = set()  # Of the function that is being read.
        self._precise_globals: set[str] = set()
        self._first_declared: dict[tuple[object, ...], int] = {}
        self._is_in_function = False

    @property
    def word(self) -> str:
        """The next word, which is empty at the end."""
        return self._tokens.words[self._position]

    def _error(self, message: str) -> UntranslatableError:
        error = UntranslatableError(message)
        error.position = self._position
        return error

    def _take(self) -> str:
        word = self.word
        if not word:
            raise self._error("the shader ends too early")
        self._position += 1
        return word

    def _accept(self, word: str) -> bool:
        is_next = self.word == word
        self._position += is_next
        return is_next

    def _expect(self, word: str) -> None:
        if not self._accept(word):
            raise self._error(f"expected {word!r}, but found {self.word!r}")

    def _name(self) -> str:
        if not self.word.isidentifier():
            raise self._error(f"expected a name, but found {self.word!r}")
        return self._take()

    def _list_before(self, end: str, read: Callable[[], Item]) -> list[Item]:
        """Items with commas between them, and the word that ends them."""
        items: list[Item] = []
        while not self._accept(end):
            if items:
                self._expect(",")
            items.append(read())
        return items

    def _list_in_brackets(self, read: Callable[[], Item]) -> list[Item]:
        self._expect("(")
        self._accept("void")
        return self._list_before(")", read)

    # Declarations

    def top_level(self) -> None:
        """Read a function, a buffer, or some variables."""
        if self._skip_what_has_no_effect():
            return
        start = self._position
        self._precise = self._precise_globals
        qualifiers = self._qualifiers()
        if self._accept(";"):  # As after `layout(local_size_x = 64) in`.
            return
        if "buffer" in qualifiers:
            self.unit.variables.append(Statement(self._buffer(qualifiers), start))
        elif self._is_function():
            self._function(qualifiers)
        else:
            self.unit.variables += [Statement(variable, start) for variable in self._variables(qualifiers)]

    def _skip_what_has_no_effect(self) -> bool:
        if is_directive(self.word):
            if self.word.lstrip("# ").startswith(("version", "pragma", "extension")):
                return bool(self._take())
            raise self._error(self.word)
        if self._accept("precision"):
            while self._take() != ";":
                pass
            return True
        return self._accept(";")

    def _qualifiers(self) -> frozenset[str]:
        found = set()
        while self.word in _QUALIFIERS:
            if self.word == "layout":
                self._layout()
            else:
                found.add(self._take())
        return frozenset(found)

    def _layout(self) -> None:
        self._expect("layout")
        self._expect("(")
        while not self._accept(")"):
            name = self._name()
            if name in ("row_major", "offset"):
                raise self._error(f"WebGPU has no layout({name}): leave it out")
            if name.startswith("local_size"):
                self.unit.size_position = self._position
            if self._accept("="):
                self.unit.layout[name] = self._assignment()
            self._accept(",")

    def _buffer(self, qualifiers: frozenset[str]) -> Variable:
        self._name()
        (member,) = self._members()  # `find_blocks` has refused any other number.
        name = member.name if self.word == ";" else f"{self._name()}.{member.name}"
        self._expect(";")
        return Variable(qualifiers | member.qualifiers, member.type, name)

    def _members(self) -> list[Variable]:
        self._expect("{")
        members = []
        while not self._accept("}"):
            members += self._variables(self._qualifiers())
        return members

    def _type(self) -> TypeName:
        if not self._accept("struct"):
            return TypeName(self._name(), self._lengths())
        name = f"unnamed{self._position}" if self.word == "{" else self._name()
        members = self._members()
        if self._is_in_function and any(isinstance(x, syntax.Name) for member in members for x in member.type.walk()):
            raise self._error(f"the lengths in {name} have names: declare that struct outside all functions")
        if self.unit.structs.setdefault(name, members) != members:
            raise self._error(f"two structs are called {name}: rename one")
        return TypeName(name, self._lengths())

    def _lengths(self) -> list[Node | None]:
        lengths: list[Node | None] = []
        while self._accept("["):
            lengths.append(None if self.word == "]" else self._expression())
            self._expect("]")
        return lengths

    def _after_type(self) -> int:
        """The position after a name and its square brackets."""
        words, position = self._tokens.words, self._position + bool(self.word)
        while words[position] == "[":
            position = min(self._tokens.closing(position) + 1, len(words) - 1)
        return position

    def _is_declaration(self) -> bool:
        if self.word in _QUALIFIERS or self.word == "struct":
            return True
        return self.word.isidentifier() and self._tokens.words[self._after_type()].isidentifier()

    def _is_function(self) -> bool:
        name = self._after_type()
        return self._tokens.words[name + 1 : name + 2] == ["("]

    def _variables(self, qualifiers: frozenset[str]) -> list[Variable]:
        """The rest of a declaration, with its semicolon."""
        if "precise" in qualifiers and not self._is_declaration():  # `precise a, b;` marks earlier variables.
            while not self._accept(";"):
                self._precise.add(self._take())
            return []
        shared = self._type()
        return self._list_before(";", lambda: self._variable(qualifiers, shared))

    def _variable(self, qualifiers: frozenset[str], shared: TypeName) -> Variable:
        variable = self._declarator(qualifiers, shared, self._name())
        variable.value = self._initializer() if self._accept("=") else None
        return variable

    def _parameter(self) -> Variable:
        qualifiers, kind = self._qualifiers(), self._type()
        return self._declarator(qualifiers, kind, self._name() if self.word.isidentifier() else "")

    def _declarator(self, qualifiers: frozenset[str], shared: TypeName, name: str) -> Variable:
        if "precise" in qualifiers:
            self._precise.add(name)
        return Variable(qualifiers, TypeName(shared.name, self._lengths() + shared.lengths), name)

    def _initializer(self) -> Node:
        if not self._accept("{"):
            return self._assignment()
        items = []
        while not self._accept("}"):
            items.append(self._initializer())
            if self.word != "}":
                self._expect(",")
        return syntax.Construct(None, items)

    def _function(self, qualifiers: frozenset[str]) -> None:
        self._precise = self._precise_globals | ({"return"} if "precise" in qualifiers else set())
        returns, name = self._type(), self._name()
        parameters = self._list_in_brackets(self._parameter)
        position = self._position
        signature = name, *[(x.type.name, len(x.type.lengths)) for x in parameters]
        declared_at = self._first_declared.setdefault(signature, position)
        if not self._accept(";"):
            self._is_in_function = True
            function = syntax.Function(returns, name, parameters, self._block(), self._precise, declared_at, position)
            self._is_in_function = False
            self.unit.functions.setdefault(name, []).append(function)

    # Statements

    def _block(self) -> Block:
        self._expect("{")
        statements = []
        while not self._accept("}"):
            statements += self._statements()
        return Block(statements)

    def _statements(self) -> list[Statement]:
        """One statement, or one for each variable of a declaration."""
        start = self._position
        if self._skip_what_has_no_effect():
            return []
        if node := self._control_flow():
            return [Statement(node, start)]
        if self._is_declaration():
            return [Statement(variable, start) for variable in self._variables(self._qualifiers())]
        return [Statement(self._expression_before(";"), start)]

    def _control_flow(self) -> Node | None:
        if self.word == "{":
            return self._block()
        if self._accept("if"):
            condition, yes = self._in_brackets(), self._body()
            return syntax.If(condition, yes, self._body() if self._accept("else") else Block([]))
        if self._accept("for"):
            self._expect("(")
            start = self._statements()
            condition = syntax.Literal("true") if self._accept(";") else self._expression_before(";")
            step = None if self._accept(")") else self._expression_before(")")
            return syntax.Loop(start, condition, step, self._body())
        if self._accept("while"):
            return syntax.Loop([], self._in_brackets(), None, self._body())
        if self._accept("do"):
            body = self._body()
            self._expect("while")
            return syntax.Loop([], self._expression_before(";"), None, body, tests_first=False)
        if self._accept("switch"):
            return syntax.Switch(self._in_brackets(), self._block())
        if self._accept("case"):
            return syntax.Label(self._expression_before(":"))
        if self._accept("default"):
            self._expect(":")
            return syntax.Label(None)
        if self.word in ("break", "continue", "return"):
            return syntax.Jump(self._take(), None if self._accept(";") else self._expression_before(";"))
        return None

    def _body(self) -> Block:
        return self._block() if self.word == "{" else Block(self._statements())

    # Expressions

    def _in_brackets(self) -> Node:
        self._expect("(")
        return self._expression_before(")")

    def _expression_before(self, end: str) -> Node:
        node = self._expression()
        self._expect(end)
        return node

    def _expression(self) -> Node:
        node = self._assignment()
        while self._accept(","):
            node = syntax.Binary(",", node, self._assignment())
        return node

    def _assignment(self) -> Node:
        node = self._binary(0)
        if self._accept("?"):
            return syntax.Choice(node, self._expression_before(":"), self._assignment())
        if self.word in ASSIGNMENTS:
            return syntax.Assign(self._take().removesuffix("="), node, self._assignment())
        return node

    def _binary(self, loosest: int) -> Node:
        node = self._unary()
        while (level := _PRECEDENCE.get(self.word, -1)) >= loosest:
            node = syntax.Binary(self._take(), node, self._binary(level + 1))
        return node

    def _unary(self) -> Node:
        if self.word in ("++", "--"):
            return syntax.Assign(self._take()[0], self._unary(), syntax.Literal("1"))
        if self.word in ("+", "-", "!", "~"):
            return syntax.Unary(self._take(), self._unary())
        node = self._primary()
        while True:
            if self._accept("["):
                node = syntax.Index(node, self._expression_before("]"))
            elif self._accept("."):
                name = self._name()
                is_method = name == "length" and self.word == "(" and not self._arguments()
                node = syntax.Length(node) if is_method else syntax.Field(node, name)
            elif self.word in ("++", "--"):
                node = syntax.Assign(self._take()[0], node, syntax.Literal("1"), gives_old_value=True)
            else:
                return node

    def _primary(self) -> Node:
        if self.word == "(":
            return self._in_brackets()
        if self.word in ("true", "false") or self.word.lstrip(".")[:1].isdecimal():
            return syntax.Literal(self._take())
        if (self.word in BUILT_IN or self.word in self.unit.structs) and self._tokens.words[self._after_type()] == "(":
            return syntax.Construct(self._type(), self._arguments())
        name = self._name()
        return syntax.Call(name, self._arguments()) if self.word == "(" else syntax.Name(name)

    def _arguments(self) -> list[Node]:
        return self._list_in_brackets(self._assignment)
