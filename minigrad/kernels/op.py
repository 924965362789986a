"""KernelOp, an op that traces its body for each description of its inputs, and the op that is its gradient."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dispatch import backend_for, execute
from minigrad.core.dtypes import Array, DType, float32
from minigrad.core.layout import Shape
from minigrad.core.op import Attrs, Call, Op, Registry, Rule
from minigrad.core.state import Override, lock, state
from minigrad.core.tracebacks import shorten
from minigrad.core.value import Data, Value
from minigrad.declare import snapshot
from minigrad.gl.codegen.key import hashable
from minigrad.kernels.as_gl_kernel import DerivedKernel
from minigrad.kernels.guessing import fitting_shapes
from minigrad.kernels.node import KernelNode
from minigrad.kernels.outside import Variables
from minigrad.kernels.tracing import InputSpec, Traced, trace
from minigrad.tape.backward import grad
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.operands import as_operand, common_dtype, scalar, with_constants_moved

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_TRACES = 256  # For each op.


class KernelOp(Op):
    """An op from `kernel`."""

    def __init__(self, body: Callable[..., Any]) -> None:
        if isinstance(body, type) or not callable(body) or not hasattr(body, "__name__"):
            raise TypeError(f"kernel: got {type(body).__name__}: give a function of tensors")
        super().__init__(body)
        self.body = body
        self.kernels = {"cpu": self._reference, "gl": DerivedKernel(self)}
        self._declared_kernels = dict(self.kernels)
        self._derived_rule = Rule(body, asks=(), saves=self.inputs)  # KernelNode knows it by its identity.
        self.rules = dict.fromkeys(self.inputs, self._derived_rule)
        self._gradient_ops: dict[int, GradientOp] = {}
        self._traces: dict[Hashable, Traced] = {}
        self._version = -1  # Of the registry, when those were made.
        self._variables = self._traced_under = Variables(body)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """Run the op, and record it on the tape."""
        try:
            return self._apply(*self.bind(args, kwargs))
        except Exception as error:
            shorten(error)
            raise

    def _apply(self, operands: Sequence[Any], attrs: Attrs) -> Tensor:
        tensors = self._as_tensors(with_constants_moved(operands))
        attrs = {name: self._attribute(name, value) for name, value in attrs.items()}
        values = [None if x is None else x._value for x in tensors]
        parents = [x._history() if x is not None and state.grad_enabled else None for x in tensors]

        traced = self.traced(values, attrs, [parent is not None for parent in parents])
        outputs = self._execute(traced, values, attrs)
        results = [wrap(out) for out in outputs]
        if any(parents):
            self._record(traced, values, attrs, results, parents)
        return traced.as_returned(results)  # type: ignore[no-any-return]

    def _as_tensors(self, operands: Sequence[Any]) -> list[Tensor | None]:
        tensors: list[Tensor | None] = []
        for operand in operands:
            if isinstance(operand, float):  # It keeps its digits if it meets float64, as in the plain function.
                dtype = common_dtype(self.name, [x for x in operands if x is not None])
                tensors.append(wrap(scalar(operand, np.promote_types(dtype, float32))))
            else:
                tensors.append(None if operand is None else as_operand(self.name, operand))
        return tensors

    def _attribute(self, name: str, value: Any) -> Any:
        if is_tensor(value):
            raise TypeError(f"{self.name}: the attribute {name} is a tensor: make it a positional parameter")
        return snapshot(value)

    def traced(self, inputs: Sequence[Value | None], attrs: Attrs, requires_grad: Sequence[bool] = ()) -> Traced:
        """What the body does for inputs like these. It runs again only if something that it uses may have changed."""
        flags = requires_grad or [False] * len(inputs)
        specs: list[InputSpec] = [
            None if x is None else (x.shape, x.dtype, x.data.device, flag)
            for x, flag in zip(inputs, flags, strict=True)
        ]
        key = *specs, *map(hashable, attrs.values()), state.grad_enabled, state.in_float64, state.device
        variables = self.variables()
        if self._version != Registry.version or variables is not self._traced_under:
            self._traces, self._version, self._traced_under = {}, Registry.version, variables
        traced = self._traces.get(key) if variables.cover(attrs) else None
        if traced is None or not all(captured.is_unchanged for captured in traced.captured):
            traced = trace(self, self.body, specs, attrs)
            variables.forget_changed()
            with lock:
                if len(self._traces) >= MAX_TRACES:
                    del self._traces[next(iter(self._traces))]
                self._traces[key] = traced
        return traced

    def variables(self) -> Variables:
        """What the body reads from outside. It is the same object for as long as none of that changes."""
        if not self._variables.are_unchanged:
            self._variables = Variables(self.body)
        return self._variables

    def _execute(self, traced: Traced, values: Sequence[Value | None], attrs: Attrs) -> Sequence[Value]:
        if self.kernels != self._declared_kernels and (inputs := self._for_own_kernel(traced, values, attrs)):
            self.returns_tuple = traced.returns_tuple
            return execute(self, inputs, attrs)
        outputs = execute(traced.program, traced.inputs(values), traced.attrs)
        return [Value(out.data, layout) for out, layout in zip(outputs, traced.layouts, strict=True)]

    def _for_own_kernel(self, traced: Traced, values: Sequence[Value | None], attrs: Attrs) -> list[Value]:
        """The inputs, if the backend for them has a kernel from `register_kernel`. Otherwise none."""
        inputs = [x for x in values if x is not None]
        backend = backend_for(Call(self, inputs, attrs, traced.program.outputs(inputs, attrs))).name
        if self.kernels[backend] is self._declared_kernels.get(backend):
            return []
        if None in values[: len(inputs)]:
            raise TypeError(f"{self.name}: its {backend!r} kernel cannot take None before a tensor: give a tensor")
        return inputs

    def _record(
        self, traced: Traced, values: list[Any], attrs: Attrs, results: list[Tensor], parents: list[Any]
    ) -> None:
        own_rules = {position for position, name in enumerate(self.inputs) if not self.has_derived_rule(name)}
        behind = [reached | {p for p in own_rules if parents[p] is not None} for reached in traced.leads_to]
        reached = frozenset().union(*behind)
        parents = [parent if position in reached else None for position, parent in enumerate(parents)]
        node = KernelNode(self, traced, values, attrs, [result._value for result in results], parents)
        for position, result in enumerate(results):
            if behind[position] and result.dtype.kind == "f":
                result._edge = node, position

    def has_derived_rule(self, input: str) -> bool:
        """Whether the gradient for an input comes from the body."""
        return self.rules[input] is self._derived_rule

    def gradient_op(self, results: int) -> GradientOp:
        """The gradient kernel that takes the gradients of so many results."""
        if results not in self._gradient_ops:
            self._gradient_ops[results] = GradientOp(self, results)
        return self._gradient_ops[results]

    def simple_example(self, attrs: Attrs) -> tuple[list[Array], Attrs]:
        """Its first declared example, or else ones in shapes that the body takes."""
        if self.examples is not None:
            return super().simple_example(attrs)
        attrs = {name: 1 for name in self.attributes if name not in self.defaults} | attrs
        shapes = next(fitting_shapes(self, attrs), [(8,)] * len(self.inputs))
        return [np.ones(shape, float32) for shape in shapes], attrs

    # What dispatch and `gl.call` ask of any op. They may leave out the last inputs.

    def padded(self, inputs: Sequence[Value]) -> list[Value | None]:
        """The inputs, with None for those that were left out."""
        return [*inputs, *[None] * (len(self.inputs) - len(inputs))]

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """A placeholder for each result."""
        traced = self.traced(self.padded(inputs), attrs)
        pairs = zip(traced.program.outputs(inputs, attrs), traced.layouts, strict=True)
        return [Value(Data(layout.shape, out.dtype, out.data.device)) for out, layout in pairs]

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """The shape and dtype of the one result."""
        out, *others = self.outputs([x for x in inputs if x is not None], attrs)
        if others:
            raise TypeError(f"gl.call cannot run {self.name}, which has several outputs: use gl.launch")
        return out.shape, out.dtype

    @Override(queue=None, trace=None, grad_enabled=False, device="cpu")
    def _reference(self, *arrays: Array, **attrs: Any) -> Any:
        operands, attrs = self.bind(arrays, attrs)
        values = [None if x is None else x._value for x in self._as_tensors(operands)]
        traced = self.traced(values, attrs)
        program = traced.program
        returned = program.kernels["cpu"](*[x.array() for x in traced.inputs(values)], **traced.attrs)
        pairs = zip(returned if program.returns_tuple else [returned], traced.layouts, strict=True)
        results = tuple(result.reshape(layout.shape) for result, layout in pairs)
        return results if traced.returns_tuple else results[0]


class GradientOp(KernelOp):
    """From the gradients of an op's results and from its inputs, the gradients of those inputs.

    Its attribute `wrt` names the inputs. The default is all that are floats. One gradient is a tensor, not a tuple.
    """

    def __init__(self, op: KernelOp, results: int) -> None:
        self.forward = op
        self._results = results
        self._wrt = _unused("wrt", op)
        names = [_unused("dy" if results == 1 else f"dy{number}", op) for number in range(results)]
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        parameters += [_plain(parameter) for parameter in op.parameters.values()]
        parameters.append(inspect.Parameter(self._wrt, inspect.Parameter.KEYWORD_ONLY, default=None))

        def body(*tensors: Tensor | None, **attrs: Any) -> Any:
            return self._gradients(tensors[:results], tensors[results:], attrs)

        body.__name__ = body.__qualname__ = f"{op.__name__.lstrip('_')}_grad"
        body.__module__, body.__doc__ = op.__module__, f"Gradient of {op.name}, from its inputs."
        body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        super().__init__(body)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """Run the op. If it is given the gradients of further results, its twin for that many runs instead."""
        more = len(args) - len(self.inputs)
        if more > 0:
            return self.forward.gradient_op(self._results + more)(*args, **kwargs)
        return super().__call__(*args, **kwargs)

    def __reduce__(self) -> Any:
        return KernelOp.gradient_op, (self.forward, self._results)

    def for_inputs(self, wrt: tuple[str, ...], tensors: Sequence[Tensor | None], attrs: Attrs) -> Sequence[Tensor]:
        """The gradient of each input in `wrt`."""
        is_default = wrt == _floats_among(self.forward.inputs, tensors[self._results :])
        found: Any = self(*tensors, **attrs, **{self._wrt: None if is_default else wrt})
        return [found] if is_tensor(found) else found

    def simple_example(self, attrs: Attrs) -> tuple[list[Array], Attrs]:
        """That of the op, after ones as the gradient of its first result."""
        arrays, own = self.forward.simple_example(self.forward_attributes(attrs))
        return [np.ones(self.upstream_shape(arrays, own), float32), *arrays], own | attrs

    def forward_attributes(self, attrs: Attrs) -> Attrs:
        """Those of some attributes that the op itself has."""
        return {name: value for name, value in attrs.items() if name != self._wrt}

    def upstream_shape(self, arrays: Sequence[Array], attrs: Attrs) -> Shape:
        """The shape of the op's first result for these inputs."""
        op = self.forward
        inputs = [Value(Data(x.shape, x.dtype, "cpu")) for x in arrays]
        return op.outputs(inputs, op.bind(tuple(inputs), attrs)[1])[0].shape

    def variables(self) -> Variables:
        """Those of its op."""
        return self.forward.variables()

    def _gradients(self, grads: Sequence[Tensor | None], inputs: Sequence[Any], attrs: Attrs) -> Any:
        op = self.forward
        wrt = attrs.pop(self._wrt) or _floats_among(op.inputs, inputs)
        if not wrt or not set(wrt) <= set(_floats_among(op.inputs, inputs)):
            raise ValueError(f"{self.name}: {self._wrt} is {wrt!r}: give a tuple of names of inputs that are floats")
        inputs = [
            x.detach().requires_grad_() if name in wrt and not x.requires_grad else x
            for name, x in zip(op.inputs, inputs, strict=True)
        ]
        with Override(grad_enabled=True):
            returned = op.body(*self._spread(inputs, wrt, attrs), **attrs)
        results = [returned] if is_tensor(returned) else returned
        pairs = [(y, dy) for y, dy in zip(results, grads, strict=False) if dy is not None and y.requires_grad]
        chosen = [inputs[op.inputs.index(name)] for name in wrt]
        seeds = [dy.expand(y.shape) for y, dy in pairs]
        found = grad([y for y, _ in pairs], chosen, seeds, create_graph=state.grad_enabled, materialize_grads=True)
        return found if len(found) > 1 else found[0]

    def _spread(self, inputs: list[Any], wrt: Sequence[str], attrs: Attrs) -> list[Any]:
        """The inputs of an elementwise body, broadcast beforehand. A weight then needs one sum for all of its uses."""
        op = self.forward
        if len({x.shape for x in inputs if x is not None}) == 1:
            return inputs

        def traced_on(tensors: list[Any]) -> Traced:
            return op.traced([None if x is None else x._value for x in tensors], attrs)

        plain = traced_on(inputs)
        with contextlib.suppress(Exception):  # The body may count on the shapes that it was given.
            shape = plain.layouts[0].shape
            spread = [x.expand(shape) if name in wrt else x for name, x in zip(op.inputs, inputs, strict=True)]
            if plain.program.is_elementwise:
                other = traced_on(spread)
                if other.program.is_elementwise and (other.formula(), other.layouts) == (
                    plain.formula(),
                    plain.layouts,
                ):
                    return spread
        return inputs


def _floats_among(names: Sequence[str], tensors: Sequence[Tensor | None]) -> tuple[str, ...]:
    return tuple(name for name, x in zip(names, tensors, strict=True) if x is not None and x.dtype.kind == "f")


def _unused(name: str, op: Op) -> str:
    while name in op.parameters:
        name += "_"
    return name


def _plain(parameter: inspect.Parameter) -> inspect.Parameter:
    if parameter.kind is parameter.POSITIONAL_ONLY:
        return parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD)
    return parameter
