"""A whole shader in WGSL. Starting from `main`, each function and global is translated when it is first used."""

from __future__ import annotations

import math
from typing import NamedTuple

from minigrad.core.layout import ceil_div
from minigrad.gl.codegen.glsl.types import Type
from minigrad.gl.codegen.wgsl import syntax
from minigrad.gl.codegen.wgsl.built_ins import ATOMICS, written_in_glsl
from minigrad.gl.codegen.wgsl.expressions import MEMORY_BARRIERS, Expressions
from minigrad.gl.codegen.wgsl.operators import can_convert, cast
from minigrad.gl.codegen.wgsl.statements import Statements, blaming
from minigrad.gl.codegen.wgsl.syntax import Statement, UntranslatableError, Variable, root_of
from minigrad.gl.codegen.wgsl.writer import INT, SCALARS, UINT, VOID, Place, Term, length_of, spelled

_UVEC3 = Type("uint", (3,))
_INPUTS = {
    "gl_GlobalInvocationID": ("global_invocation_id", _UVEC3),
    "gl_LocalInvocationID": ("local_invocation_id", _UVEC3),
    "gl_WorkGroupID": ("workgroup_id", _UVEC3),
    "gl_LocalInvocationIndex": ("local_invocation_index", UINT),
}


class UniformSlot(NamedTuple):
    """Where a uniform's numbers lie, without gaps, among the words at binding 0."""

    word: int
    scalar: str
    size: int
    has_default: bool  # Then one more word follows, which is 0 if the value in its declaration is wanted.


class BufferSlot(NamedTuple):
    """A buffer that the shader uses."""

    block: int  # Its position among the shader's blocks. Its binding is one more.
    is_read_only: bool
    stride: int  # The bytes of an element, or of the whole if it has a fixed size. No less may be bound.
    length_word: int  # The word at binding 0 that holds the number of its elements.


class Callee(NamedTuple):
    """The WGSL name of a function, the type and direction of each parameter, and the type of its result."""

    name: str
    parameters: list[tuple[Type, str]]
    returns: Type


class Module:
    """The translation of a shader: its `text`, and what a driver must bind."""

    def __init__(self, unit: syntax.Unit, all_writable: bool) -> None:
        self.structs: dict[str, dict[str, Type]] = {}
        self.uniforms: dict[str, UniformSlot] = {}
        self.buffers: list[BufferSlot] = []
        self.words = 1  # At binding 0. The first is always zero.
        self.shared_bytes = 0
        self._unit = unit
        self._all_writable = all_writable
        self._declared = {x.node.name: (x, x.node) for x in unit.variables if isinstance(x.node, Variable)}
        self._variables: dict[str, Term | Place] = {}
        # By function, and whether the caller is precise. None while it is being translated.
        self._callees: dict[tuple[syntax.Function, bool], Callee | None] = {}
        self._sections: list[str] = []
        self._inputs: list[str] = []
        self._entry = Expressions(self)  # It sets the globals, and then calls `main`.

        bodies = [function.body for overloads in unit.functions.values() for function in overloads]
        calls = [node for body in bodies for node in body.walk() if isinstance(node, syntax.Call)]
        self._atomic_roots = {root_of(call.arguments[0]) for call in calls if call.name in ATOMICS and call.arguments}
        self.shares_through_buffers = any(call.name in MEMORY_BARRIERS for call in calls)

        self.group_size = self._group_size()
        for name, (_, variable) in self._declared.items():
            if variable.value and not variable.qualifiers & {"const", "uniform"}:  # It may call a function.
                self.variable(name)
        main = self.function("main", [])
        if main is None:
            raise UntranslatableError("there is no function main()")
        self._entry.emit(f"{main.name}();")
        uniforms = f"@group(0) @binding(0) var<uniform> uniforms: array<vec4<u32>, {ceil_div(self.words, 4)}>;\n"
        head = f"@compute @workgroup_size({self.group_size})\nfn main({', '.join(self._inputs)})"
        self.text = "\n".join([uniforms, *self._sections, f"{head} {{\n{self._entry.text()}}}\n"])

    def _group_size(self) -> int:
        layout = self._unit.layout
        sizes = [layout.get(f"local_size_{axis}", syntax.Literal("1")) for axis in "xyz"]
        size, *others = map(self._entry.required_constant, sizes)
        if not any(name.startswith("local_size") for name in layout) or others != [1, 1] or size < 1:
            error = UntranslatableError("Workgroups have one dimension: declare only `layout(local_size_x = ...) in;`")
            error.position = self._unit.size_position
            raise error
        lanes = [self._entry.literal(UINT, number) for number in (size, 1, 1)]
        self._variables |= {f"gl_WorkGroupSize.{axis}": lane for axis, lane in zip("xyz", lanes, strict=True)}
        self._variables["gl_WorkGroupSize"] = self._private("gl_WorkGroupSize", self._entry.assemble(_UVEC3, lanes))
        return size

    def declare_struct(self, name: str) -> None:
        """Make sure that a struct is in `structs` and in the text."""
        if name in self.structs:
            return
        if name not in self._unit.structs:
            raise UntranslatableError(f"WebGPU has no type {name}")
        self.structs[name] = fields = {x.name: self._entry.resolve(x.type) for x in self._unit.structs[name]}
        members = ", ".join(f"field_{field}: {spelled(kind)}" for field, kind in fields.items())
        self._sections.append(f"struct {spelled(Type(name))} {{ {members} }}\n")

    # Variables

    def has_variable(self, name: str) -> bool:
        """Whether there is such a global."""
        return name in self._declared or name in self._variables

    def variable(self, name: str) -> Term | Place:
        """A global. One that is a constant integer has no text."""
        if name not in self._variables:
            if name in _INPUTS:
                built_in, kind = _INPUTS[name]
                self._inputs.append(f"@builtin({built_in}) {built_in}: {spelled(kind)}")
                self._variables[name] = self._private(name, Term(built_in, kind))
            elif name in self._declared:
                statement, variable = self._declared[name]
                with blaming(statement), self._entry.at_top_level():
                    self._variables[name] = self._global(statement, variable)
            else:
                raise UntranslatableError(f"{name} is not declared")
        return self._variables[name]

    def _global(self, statement: Statement, variable: Variable) -> Term | Place:
        kind, qualifiers = self._entry.resolve(variable.type), variable.qualifiers
        if "buffer" in qualifiers:
            return self._buffer(statement, variable, kind)
        if "shared" in qualifiers:
            return self._declare("workgroup", variable.name, kind)
        value = None if variable.value is None else self._entry.value_as(variable.value, kind)
        if "uniform" in qualifiers:
            return self._private(variable.name, self._uniform(variable.name, value.type if value else kind, value))
        if value is None:
            return self._declare("private", variable.name, kind)
        if "const" in qualifiers and value.constant is not None:
            return value
        return self._private(variable.name, value)._replace(is_writable="const" not in qualifiers)

    def _private(self, name: str, value: Term) -> Place:
        place = self._declare("private", name, value.type)
        self._entry.store(place, value)
        return place._replace(is_writable=False)

    def _declare(self, space: str, name: str, kind: Type, attributes: str = "") -> Place:
        place, scalar = Place(f"g{len(self._sections)}_{name.replace('.', '_')}", kind), ""
        if space == "private":
            self._entry.refuse_huge(kind)
        if space == "workgroup":
            self.shared_bytes += self._entry.bytes_of(kind)
        if space != "private" and name.partition(".")[0] in self._atomic_roots:
            if kind._replace(lengths=()) not in (INT, UINT):
                raise UntranslatableError(f"on WebGPU, atomics need plain ints or uints: declare {name} as those")
            place, scalar = place._replace(form="atomic"), f"atomic<{SCALARS[kind.base]}>"
        elif space.startswith("storage") and kind.base == "bool":
            place, scalar = place._replace(form="words"), "u32"
        self._sections.append(f"{attributes}var<{space}> {place.text}: {spelled(kind, scalar)};\n")
        return place

    def _buffer(self, statement: Statement, variable: Variable, kind: Type) -> Place:
        blocks = [other for other, declared in self._declared.values() if "buffer" in declared.qualifiers]
        block = next(number for number, other in enumerate(blocks) if other is statement)
        is_writable, is_unsized = "readonly" not in variable.qualifiers, kind.lengths[:1] == ("",)
        is_read_only = not (is_writable or self._all_writable)
        space = f"storage, {'read' if is_read_only else 'read_write'}"
        place = self._declare(space, variable.name, kind, f"@group(0) @binding({block + 1}) ")
        if variable.qualifiers & {"coherent", "volatile"} and self._atomic_roots and place.form != "atomic":
            raise UntranslatableError("on WebGPU, workgroups see only each other's atomics: use a second launch")
        word = self._new_words(1)
        stride = self._entry.bytes_of(kind.item() if is_unsized else kind)
        self.buffers.append(BufferSlot(block, is_read_only, stride, word))
        return place._replace(is_writable=is_writable, length=_word(word) if is_unsized else "")

    def _new_words(self, count: int) -> int:
        self.words += count
        return self.words - count

    def _uniform(self, name: str, kind: Type, default: Term | None) -> Term:
        """Read a uniform. As in OpenGL, each field of a struct is one of its own, such as `lights[0].power`."""
        out = self._entry
        if kind.base in self.structs:
            if kind.lengths:
                parts = {f"{name}[{number}]": kind.item() for number in range(length_of(kind))}
            else:
                parts = {f"{name}.{field}": own for field, own in self.structs[kind.base].items()}
            defaults = out.parts(default) if default else [None] * len(parts)
            return out.assemble(kind, list(map(self._uniform, parts, parts.values(), defaults)))
        size = math.prod([*kind.shape, *map(int, kind.lengths)])
        word = self._new_words(size + bool(default))
        self.uniforms[name] = UniformSlot(word, kind.base, size, bool(default))
        given = self._from_words(kind, list(range(word, word + size)))
        if default is None:
            return given
        chosen = out.variable(kind, default)
        with out.block(f"if {_word(word + size)} != 0u"):
            out.store(chosen, given)
        return out.load(chosen)

    def _from_words(self, kind: Type, words: list[int]) -> Term:
        """A value from the first words of a list, which are taken off it."""
        out = self._entry
        if kind.shape or kind.lengths:
            return out.assemble(kind, [self._from_words(kind.item(), words) for _ in range(length_of(kind))])
        word = Term(_word(words.pop(0)), UINT)
        return out.let(kind, f"bitcast<f32>({word.text})") if kind.base == "float" else cast(out, word, kind.base)

    # Functions

    def has_out_parameters(self, name: str) -> bool:
        """Whether some function of this name may change an argument."""
        overloads = [*self._unit.functions.get(name, ()), *written_in_glsl().get(name, ())]
        return any(_direction(x) != "in" for function in overloads for x in function.parameters)

    def function(
        self, name: str, arguments: list[Type], caller: syntax.Function | None = None, is_precise: bool = False
    ) -> Callee | None:
        """The overload that takes these arguments, if one is written in GLSL."""
        own = self._unit.functions.get(name, [])
        if caller is not None:
            is_built_in = caller not in self._unit.functions.get(caller.name, ())
            own = [] if is_built_in else [function for function in own if function.declared_at <= caller.position]
        for overloads in own, written_in_glsl().get(name, []):
            if function := self._choose(overloads, arguments):
                key = function, is_precise
                if key not in self._callees:
                    self._callees[key] = None
                    self._callees[key] = self._translate(function, is_precise)
                if self._callees[key] is None:
                    raise UntranslatableError(f"{name} calls itself")
                return self._callees[key]
        return None

    def _parameters(self, function: syntax.Function) -> list[tuple[Type, str]]:
        return [(self._entry.resolve(x.type), _direction(x)) for x in function.parameters]

    def _choose(self, overloads: list[syntax.Function], arguments: list[Type]) -> syntax.Function | None:
        """The overload that needs the fewest conversions."""
        fitting: dict[object, tuple[int, syntax.Function]] = {}
        for function in overloads:
            if len(function.parameters) == len(arguments):
                pairs = list(zip(self._parameters(function), arguments, strict=True))
                if all(_can_pass(given, *parameter) for parameter, given in pairs):
                    # Two of built_ins.glsl can be alike for scalars. Then the first counts.
                    fitting.setdefault(tuple(pairs), (sum(kind != given for (kind, _), given in pairs), function))
        fewest = min((count for count, _ in fitting.values()), default=0)
        best = [function for count, function in fitting.values() if count == fewest]
        if len(best) > 1:
            raise UntranslatableError(f"several functions called {best[0].name} fit: convert the arguments")
        return best[0] if best else None

    def _translate(self, function: syntax.Function, is_precise: bool) -> Callee:
        name = f"f{len(self._callees)}_{function.name}"
        callee = Callee(name, self._parameters(function), self._entry.resolve(function.returns))
        results = {"return", *[x.name for x in function.parameters if _direction(x) != "in"]}
        body = Statements(self, function, callee.returns, function.precise | (results if is_precise else set()))
        signature = []
        for number, (parameter, (kind, direction)) in enumerate(
            zip(function.parameters, callee.parameters, strict=True)
        ):
            if direction == "in":
                signature.append(f"p{number}: {spelled(kind)}")
                body.scope[parameter.name] = body.variable(kind, Term(f"p{number}", kind), parameter.name)
            else:
                signature.append(f"p{number}: ptr<function, {spelled(kind)}>")
                body.scope[parameter.name] = Place(f"(*p{number})", kind)
        with body.block(""):
            body.write(function.body.statements)
        head = f"fn {name}({', '.join(signature)})"
        if callee.returns != VOID:  # GLSL lets a function end without a value.
            head += f" -> {spelled(callee.returns)}"
            body.emit(f"return {spelled(callee.returns)}();")
        self._sections.append(f"{head} {{\n{body.text()}}}\n")
        return callee


def _direction(parameter: Variable) -> str:
    reads, writes = (bool(parameter.qualifiers & {way, "inout"}) for way in ("in", "out"))
    return "inout" if reads and writes else "out" if writes else "in"


def _can_pass(given: Type, declared: Type, direction: str) -> bool:
    return can_convert(declared, given) if direction == "out" else can_convert(given, declared)


def _word(number: int) -> str:
    return f"uniforms[{number // 4}][{number % 4}]"
