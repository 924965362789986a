"""Op, the one record of an operation, and Call, one use of it."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from minigrad.core.dtypes import Array, DType, float32
from minigrad.core.layout import Shape
from minigrad.core.value import Data, Value

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Kernel = Callable[..., Any]
Attrs = dict[str, Any]


class Rule(NamedTuple):
    """The gradient for one input: a function, the names that it asks for, and those of them that are tensors."""

    function: Callable[..., Tensor]
    asks: tuple[str, ...]
    saves: tuple[str, ...]


class Op:
    """An operation: a NumPy reference, a shape rule, a kernel per backend and a gradient rule per input.

    Ops are made by `kernel`, `elementwise`, `reduction` and `shader`. Call one as you would its reference, on tensors.
    """

    __name__: str

    handoff = False  # May run in NumPy when its inputs are small and still on the host.
    in_place = False  # Its kernels overwrite the first input, which dispatch copies unless it is donated.
    is_view = False  # It has no kernel: its body maps a layout to a layout.
    is_slice = False  # It is a view of some elements, each once, so its gradient can be added just to those.
    returns_tuple = False  # It has several outputs, which its kernels and rules see as a tuple.
    domain: Any = None
    kinks: Sequence[float] = ()
    examples: Callable[[np.random.Generator], Sequence[tuple[Any, ...]]] | None = None
    _unchecked: frozenset[str] = frozenset()  # The inputs whose gradients `check_op` leaves alone.
    check: Callable[..., None] | None = None  # Looks at inputs that are on the host, and raises.

    def __init__(self, reference: Callable[..., Any]) -> None:
        functools.update_wrapper(self, reference)
        self.name = reference.__name__.lstrip("_") or "_"  # So that a wrapper can have the plain name.
        self.parameters = inspect.signature(reference).parameters
        for parameter in self.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"{self.name}: {parameter} is not allowed: GLSL needs a name for every parameter")
        self.inputs = tuple(name for name, p in self.parameters.items() if p.kind is not p.KEYWORD_ONLY)
        self.attributes = tuple(name for name in self.parameters if name not in self.inputs)
        self.defaults = {name: p.default for name, p in self.parameters.items() if p.default is not p.empty}
        if not self.inputs:
            raise TypeError(f"{self.name}: an op needs at least one positional parameter, for a tensor")
        self.kernels: dict[str, Kernel] = {"cpu": reference}
        self._declared_kernels: dict[str, Kernel] = {}  # What `kernels` held before any was replaced.
        self.rules: dict[str, Rule] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """Run the op, and record it on the tape."""
        raise NotImplementedError

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Op: ...
    @overload
    def __get__(self, instance: Tensor, owner: type | None = None) -> Callable[..., Tensor]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<op {self.name}({', '.join(self.parameters)})>"

    def __reduce__(self) -> str:
        return self.__name__  # Copied and pickled by name, like the function that it decorates.

    def gradient(self, input: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
        """Declare the gradient rule for one input.

        The rule's parameters name what it needs: `grad`, `out`, any input or attribute, or the shape of an
        input `x` as `x_shape`. Only that is saved.
        """
        self._require_input("gradient", input)

        def declare(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
            asks = tuple(inspect.signature(function).parameters)
            known = ("grad", "out", *self.parameters, *(f"{name}_shape" for name in self.inputs))
            for name in asks:
                if name not in known:
                    raise TypeError(f"{self.name}: the rule for {input!r} asks for {name!r}: it may ask for {known}")
                if name in ("grad", "out") and name in self.parameters:
                    raise TypeError(f"{self.name}: rules reserve the name {name!r}: rename that parameter of the op")
            saves = tuple(name for name in asks if name == "out" or name in self.inputs)
            self.rules[input] = Rule(function, asks, saves)
            Registry.version += 1
            return function

        return declare

    def skip_gradient_check(self, input: str) -> None:
        """Tell `check_op` that an input has no rule on purpose, or has one that is not its slope."""
        self._require_input("skip_gradient_check", input)
        self._unchecked |= {input}

    def _require_input(self, method: str, input: str) -> None:
        if input not in self.inputs:
            raise ValueError(f"{self.name}.{method}: {input!r} is not an input: give one of {self.inputs}")

    def bind(self, args: tuple[Any, ...], kwargs: Attrs) -> tuple[Sequence[Any], Attrs]:
        """Sort the arguments of a call into inputs and attributes, and fill in the defaults."""
        if len(args) == len(self.inputs) and tuple(kwargs) == self.attributes:
            return args, kwargs
        # PyTorch calls the first two inputs "input" and "other".
        aliases = dict(zip(("input", "other"), self.inputs, strict=False))
        kwargs = {name if name in self.parameters else aliases.get(name, name): x for name, x in kwargs.items()}
        positional = dict(zip(self.parameters, args, strict=False))
        given = self.defaults | positional | kwargs
        has_too_many = len(args) > len(positional)
        has_one_twice = not positional.keys().isdisjoint(kwargs)
        if has_too_many or has_one_twice or given.keys() != self.parameters.keys():
            got = ", ".join([f"{len(args)} positional arguments", *kwargs])
            raise TypeError(f"{self.name}: takes ({', '.join(self.parameters)}), but got {got}")
        return [given[name] for name in self.inputs], {name: given[name] for name in self.attributes}

    def simple_example(self, attrs: Attrs) -> tuple[list[Array], Attrs]:
        """Inputs and attributes to show the op with. Those in `attrs` are kept."""
        if self.examples is None:
            return [np.ones(8, float32)] * len(self.inputs), attrs
        arrays, own = split_example(self.examples(np.random.default_rng(0))[0])
        return arrays, own | attrs

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """A placeholder for each result."""
        shape, dtype = self.infer(inputs, attrs)
        return (Value(Data(shape, dtype, self.place(inputs, attrs))),)

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """The shape and dtype of the one result."""
        raise NotImplementedError

    def place(self, inputs: Sequence[Value], attrs: Attrs) -> str:
        """The device of the result: that of the first input which is not on "cpu"."""
        for value in inputs:
            if value.data.device != "cpu":
                return value.data.device
        return "cpu"

    def conform(self, result: Any, shape: Shape, dtype: DType) -> Array:
        """What the reference returned, as the array that the shape rule promised."""
        array = np.asarray(result, dtype)
        if result is None or array.shape != shape:
            got = "None" if result is None else f"shape {array.shape}"
            raise RuntimeError(f"{self.name}: its NumPy body returned {got}: it must return shape {shape}")
        return array

    def pull(self, rule: Rule, arguments: Attrs, shapes: Sequence[Shape], attrs: Attrs) -> Tensor:
        """Run a gradient rule: pull the gradient of the output back to one input."""
        return rule.function(**arguments)


def split_example(example: tuple[Any, ...]) -> tuple[list[Any], Attrs]:
    """The inputs of a declared example, and the attributes that may follow them."""
    *inputs, last = example
    return (inputs, last) if isinstance(last, dict) else ([*inputs, last], {})


@dataclass(slots=True, eq=False)
class Call:
    """One use of an op. Its outputs are placeholders until a backend has run it."""

    op: Op
    inputs: Sequence[Value]
    attrs: Attrs
    outputs: Sequence[Value]

    @property
    def out(self) -> Value:
        """The first output, which for most ops is the only one."""
        return self.outputs[0]


class Registry:
    """All declared ops. `version` counts changes, so that nothing cached outlives one."""

    ops: dict[str, Op] = {}  # noqa: RUF012
    version = 0
