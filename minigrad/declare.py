"""The three ways to declare an op in GLSL: `elementwise`, `reduction` and `shader`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import KIND_ORDER, Array, DType, as_dtype, bool_, default_float, float16, float32, int64
from minigrad.core.layout import Dims, Shape, as_dims, broadcast
from minigrad.core.op import Attrs, Kernel, Op, Rule
from minigrad.core.registry import register
from minigrad.core.tracebacks import shorten
from minigrad.core.value import Data, Value
from minigrad.gl.codegen.elementwise import ElementwiseKernel
from minigrad.gl.codegen.reduce import Formulas, ReductionKernel
from minigrad.gl.codegen.whole import WholeShader
from minigrad.tape.apply import apply
from minigrad.tape.base import TensorBase, wrap
from minigrad.tape.operands import (
    NUMBERS,
    are_constants,
    as_operand,
    as_operands,
    common_dtype,
    scalar,
    with_constants_moved,
)

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

Glsl = str | Mapping[DType, str]
Declaration = Callable[[Callable[..., Any]], Op]
Examples = Callable[[np.random.Generator], Sequence[tuple[Any, ...]]]

_KINDS = {"b": bool_, "u": int64, "i": int64, "f": float32}
_PYTHON_TYPES: dict[str, Callable[[Any], float]] = {"float": float, "int": int, "bool": bool}


def elementwise(
    *,
    glsl: Glsl,
    helpers: str = "",
    returns: DType | None = None,
    masks: int = 0,
    handoff: bool = False,
    domain: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
    kinks: Sequence[float] = (),
) -> Declaration:
    """Declare an op that maps broadcast inputs element by element. The decorated function is its NumPy reference.

    Positional parameters are tensors, and keyword-only ones are attributes: floats, unless annotated int or bool.

    glsl: one scalar expression over both. Inputs are promoted to float32, unless a dict has one for their dtype.
    helpers: GLSL functions and constants for the expression.
    returns: the dtype of the result, if it is not that of the inputs.
    masks: how many leading inputs are bool, and take no part in promotion.
    handoff: whether the op is cheap enough to run in NumPy on small host tensors.
    domain, kinks: where `check_op` samples the inputs (a dict gives ranges by name), and the points it avoids.
    """

    def declare(reference: Callable[..., Any]) -> Op:
        op = Elementwise(reference)
        op.returns = None if returns is None else as_dtype(returns)
        op.masks = masks
        op.handoff = handoff
        op.domain = domain
        op.kinks = kinks
        op.dtypes = _by_dtype(op, glsl, helpers)
        op.usual_dtypes = [dtype for dtype in (float32, int64) if dtype in op.dtypes and not masks]
        op.attribute_types = {name: attribute_type(op, name) for name in op.attributes}
        return _finish(op, ElementwiseKernel(op.dtypes, helpers, op.inputs, op.attribute_types))

    return declare


def reduction(
    *,
    identity: Glsl,
    combine: Glsl,
    each: str = "x",
    finish: str = "total",
    helpers: str = "",
    domain: tuple[float, float] | None = None,
) -> Declaration:
    """Declare an op that reduces dimensions. Its reference is `f(x, *, dim)`, where `dim` is a tuple.

    The op is called as `op(x, dim=None, keepdim=False)`. Its rules see `grad` and `out` with the dimensions kept.

    identity: the GLSL result for no elements.
    combine: joins `a` and `b`. It must be associative and commutative.
    each: maps every element `x` beforehand.
    finish: maps the `total`, and may use the `count` of elements.
    """

    def declare(reference: Callable[..., Any]) -> Op:
        op = Reduction(reference)
        if len(op.inputs) != 1 or op.attributes != ("dim",):
            raise TypeError(f"{op.name}: the reference of a reduction must be defined as f(x, *, dim)")
        op.domain = domain
        op.dtypes = _by_dtype(op, combine, helpers)
        identities = _by_dtype(op, identity, each, finish)
        if identities.keys() != op.dtypes.keys():
            raise TypeError(f"{op.name}: identity and combine must be given for the same dtypes")
        formulas = {dtype: Formulas(identities[dtype], each, text, finish) for dtype, text in op.dtypes.items()}
        return _finish(op, ReductionKernel(formulas, helpers))

    return declare


def shader(
    *,
    glsl: str | Kernel | None,
    shape: Callable[..., Sequence[int] | Sequence[Sequence[int]]],
    uniforms: Callable[..., Mapping[str, Any]] | None = None,
    returns: DType | tuple[DType | None, ...] | None = None,
    in_place: bool = False,
    check: Callable[..., None] | None = None,
    examples: Examples | None = None,
) -> Declaration:
    """Declare any other op. Its functions below get the inputs, each with a `shape` and a `dtype`, and the attributes.

    glsl: a whole compute shader, run with an invocation for each element of the result. It declares a buffer named
        after each input and one named `result`, and may declare `threads` and any attribute as uniforms.
        Or a function `(gl, out, *inputs, **attrs)` that adds several launches to a `Schedule`.
    shape: gives the shape of the result, or raises.
    uniforms: gives more uniforms by name. A `threads` among them sets the number of invocations.
    returns: the dtype of the result, if it is not that of the first input. A tuple of dtypes makes an op with several
        results: then `shape` gives one for each, the buffers are `result0`, `result1` and so on, and the reference
        returns a tuple, as `out` and `grad` are in its rules. None in that tuple is the dtype of the first input.
    in_place: whether the kernels overwrite the first input, which is then a copy unless nobody can see it.
    check: raises if inputs that are on the host hold bad numbers.
    examples: gives `check_op` some tuples of inputs, each with an optional dict of attributes at its end.
    """

    def declare(reference: Callable[..., Any]) -> Op:
        op = Shader(reference)
        op.shape_rule = shape
        op.in_place = in_place
        op.check = check
        op.examples = examples
        if isinstance(returns, tuple):
            if in_place or not returns:
                raise ValueError(f"{op.name}: give one or more dtypes in `returns`, and with a tuple no in_place")
            op.returns_tuple, op.result_dtypes = True, [None if dtype is None else as_dtype(dtype) for dtype in returns]
        elif returns is not None:
            op.returns = as_dtype(returns)
        return _finish(op, WholeShader(glsl, op.inputs, uniforms) if isinstance(glsl, str) else glsl)

    return declare


class Typed(Op):
    """An op that computes in one dtype."""

    dtypes: dict[DType, str]

    def simple_example(self, attrs: Attrs) -> tuple[list[Array], Attrs]:
        """Ones of its first dtype."""
        return [np.ones(8, next(iter(self.dtypes)))] * len(self.inputs), attrs

    def computes_in(self, dtype: DType) -> DType:
        """`dtype` if the op takes its kind, otherwise the next kind up that it takes."""
        if _KINDS[dtype.kind] in self.dtypes:
            return dtype
        for wider in int64, float32:
            if wider in self.dtypes and KIND_ORDER[wider.kind] > KIND_ORDER[dtype.kind]:
                return default_float() if wider is float32 else wider
        raise TypeError(f"{self.name}: {dtype} is not supported: convert to {' or '.join(map(str, self.dtypes))}")


class Elementwise(Typed):
    """An op from `elementwise`."""

    returns: DType | None
    masks: int
    usual_dtypes: list[DType]  # If all its tensors have one of these, it computes in that.
    attribute_types: dict[str, str]

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """Promote the inputs, then run the op."""
        try:
            operands: Sequence[Any] = args
            attrs = kwargs
            if kwargs or self.attributes or len(args) != len(self.inputs):
                operands, given = self.bind(args, kwargs)
                attrs = {name: self._attribute(name, value) for name, value in given.items()}
            for dtype in self.usual_dtypes:
                if tensors := _if_all_of(dtype, operands):
                    return apply(self, tensors, attrs)
            return self._apply_promoted(operands, attrs)
        except Exception as error:
            shorten(error)
            raise

    def _apply_promoted(self, operands: Sequence[Any], attrs: Attrs) -> Tensor:
        """Run the op in the one dtype that its operands are promoted to, apart from the masks."""
        masks, values = operands[: self.masks], operands[self.masks :]
        for mask in masks:
            found = as_operand(self.name, mask).dtype
            if found != bool_:
                raise TypeError(f"{self.name}: the condition is {found}: give a bool tensor, such as x > 0")
        dtype = self.computes_in(common_dtype(self.name, values))
        # A number such as 100_000 is not rounded to float16 first. Only a comparison does that, as in PyTorch.
        is_widened = dtype is float16 and self.returns is None and any(isinstance(x, NUMBERS) for x in values)
        dtypes = [bool_] * len(masks) + [float32 if is_widened else dtype] * len(values)
        result = apply(self, as_operands(self.name, with_constants_moved(operands), dtypes), attrs)
        if are_constants(operands):  # Such as sqrt(tensor(2.0)).
            result._follows = True
        return result.to(float16) if is_widened else result

    def _attribute(self, name: str, value: Any) -> float:
        kind = self.attribute_types[name]
        if kind == "float" and type(value) is float:
            return value
        if not isinstance(value, NUMBERS) or (kind == "int" and not _fits_in_int32(value)):
            raise TypeError(f"{self.name}: {name} is {value!r}: give a Python {kind}, which is 32 bits in a shader")
        return _PYTHON_TYPES[kind](value)

    def simple_example(self, attrs: Attrs) -> tuple[list[Array], Attrs]:
        """Ones, also for the masks and for each attribute that needs a value."""
        arrays, _ = super().simple_example(attrs)
        required = {name: 1 for name in self.attributes if name not in self.defaults}
        return [np.ones(8, bool_)] * self.masks + arrays[self.masks :], required | attrs

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """A placeholder of the broadcast shape. This runs for most calls, so one loop also finds the device."""
        shape, device = inputs[0].shape, "cpu"
        for value in inputs:
            if value.shape != shape and value.shape:
                shape = broadcast(self.name, *[value.shape for value in inputs])
            if device == "cpu":
                device = value.data.device
        return (Value(Data(shape, self.returns or inputs[-1].dtype, device)),)

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """The broadcast shape."""
        (out,) = self.outputs(inputs, attrs)
        return out.shape, out.dtype

    def conform(self, result: Any, shape: Shape, dtype: DType) -> Array:
        """A reference that ignores an input may return fewer dimensions."""
        if result is not None and np.shape(result) != shape and np.size(result) <= math.prod(shape):
            result = np.broadcast_to(result, shape)
        return super().conform(result, shape, dtype)


class Reduction(Typed):
    """An op from `reduction`."""

    def __call__(self, input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Reduce `dim`, or all dimensions."""
        try:
            x = as_operand(self.name, input)
            dims = as_dims(self.name, dim, x.ndim)
            dtype = self.computes_in(x.dtype)
            result = apply(self, [x if dtype is x.dtype else x.to(dtype)], {"dim": dims})
            return result.reshape(_kept(x.shape, dims)) if keepdim else result
        except Exception as error:
            shorten(error)
            raise

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """The shape without the reduced dimensions."""
        (x,) = inputs
        return tuple([size for dim, size in enumerate(x.shape) if dim not in attrs["dim"]]), x.dtype

    def pull(self, rule: Rule, arguments: Attrs, shapes: Sequence[Shape], attrs: Attrs) -> Tensor:
        """Put the reduced dimensions back, so that `grad` and `out` broadcast against the input."""
        for name in arguments.keys() & {"grad", "out"}:
            arguments[name] = arguments[name].reshape(_kept(shapes[0], attrs["dim"]))
        return rule.function(**arguments)

    def conform(self, result: Any, shape: Shape, dtype: DType) -> Array:
        """The reference may keep the reduced dimensions."""
        if result is not None and np.size(result) == math.prod(shape):
            result = np.asarray(result).reshape(shape)
        return super().conform(result, shape, dtype)


class Shader(Op):
    """An op from `shader`."""

    shape_rule: Callable[..., Any]
    returns: DType | None = None
    result_dtypes: Sequence[DType | None] = ()  # If it has several results.

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """Run the op on the inputs as they are."""
        try:
            operands, attrs = self.bind(args, kwargs)
            attrs = {name: snapshot(tuple(x) if isinstance(x, list) else x) for name, x in attrs.items()}
            return apply(self, [as_operand(self.name, operand) for operand in operands], attrs)
        except Exception as error:
            shorten(error)
            raise

    def outputs(self, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        """A placeholder for each result."""
        if not self.returns_tuple:
            return super().outputs(inputs, attrs)
        shapes = self.shape_rule(*inputs, **attrs)
        if len(shapes) != len(self.result_dtypes) or not all(isinstance(shape, Sequence) for shape in shapes):
            raise TypeError(f"{self.name}: its shape rule returned {shapes}: return {len(self.result_dtypes)} shapes")
        device = self.place(inputs, attrs)
        return [
            Value(Data(tuple(map(operator.index, shape)), inputs[0].dtype if dtype is None else dtype, device))
            for shape, dtype in zip(shapes, self.result_dtypes, strict=True)
        ]

    def infer(self, inputs: Sequence[Value], attrs: Attrs) -> tuple[Shape, DType]:
        """What the shape rule says."""
        return tuple(map(operator.index, self.shape_rule(*inputs, **attrs))), self.returns or inputs[0].dtype


def _if_all_of(dtype: DType, operands: Sequence[Any]) -> list[Tensor] | None:
    """The operands as tensors, in the usual case that needs no promotion: tensors of `dtype`, and Python numbers."""
    tensors: list[Any] = []
    has_tensor = False
    for operand in operands:
        if isinstance(operand, TensorBase) and operand._cell.data.dtype is dtype and not operand._follows:
            tensors.append(operand)
            has_tensor = True
        elif type(operand) is int or (type(operand) is float and dtype is float32):
            tensors.append(wrap(scalar(operand, dtype)))
        else:
            return None
    return tensors if has_tensor else None


def _fits_in_int32(number: Any) -> bool:
    return bool(number % 1 == 0 and abs(int(number)) < 2**31)


def snapshot(attribute: Any) -> Any:
    """An attribute as it is now. A deferred kernel or a gradient rule reads it later, when it may have changed."""
    if isinstance(attribute, np.ndarray):
        return attribute.copy()
    if type(attribute) in (list, tuple, set):
        return type(attribute)(map(snapshot, attribute))
    if type(attribute) is dict:
        return {key: snapshot(item) for key, item in attribute.items()}
    return attribute


def _kept(shape: Shape, dims: Sequence[int]) -> Shape:
    return tuple([1 if dim in dims else size for dim, size in enumerate(shape)])


def _by_dtype(op: Op, glsl: Glsl, *other_text: str) -> dict[DType, str]:
    given = dict(glsl) if isinstance(glsl, Mapping) else {float32: glsl}
    if not given or not all(isinstance(text, str) for text in (*given.values(), *other_text)):
        raise TypeError(f"{op.name}: GLSL must be a string, or a dict from dtypes to strings")
    if not all(text.strip() for text in given.values()) or not set(map(np.dtype, given)) <= set(_KINDS.values()):
        raise ValueError(f"{op.name}: give a GLSL expression for float32, int64 or bool")
    return {_KINDS[np.dtype(dtype).kind]: text for dtype, text in given.items()}


def attribute_type(op: Op, name: str) -> str:
    """The GLSL type of the uniform for an attribute."""
    parameter = op.parameters[name]
    if name in op.defaults and not isinstance(parameter.default, NUMBERS):
        raise TypeError(f"{op.name}: attribute {name!r} defaults to {parameter.default!r}: a uniform must be a number")
    if parameter.annotation in (bool, "bool") or isinstance(parameter.default, bool):
        return "bool"
    return "int" if parameter.annotation in (int, "int") else "float"


def _finish(op: Op, kernel: Kernel | None) -> Op:
    """Nothing can fail after this, so a failed declaration leaves the registry as it was."""
    if kernel is not None:
        op.kernels["gl"] = kernel
    register(op)
    return op
