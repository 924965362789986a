"""Function: a differentiable operation written in Python, as in PyTorch."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Sequence
from typing import Any

from minigrad.core.layout import expands_to
from minigrad.core.state import Override, state
from minigrad.core.value import Value
from minigrad.tape.base import TensorBase, is_tensor, wrap
from minigrad.tape.kept import Kept, is_keeping, operands
from minigrad.tape.node import Edge, Node
from minigrad.tensor import Tensor


class Context:
    """What `forward` leaves for `backward`: saved tensors, and any attributes that it sets."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors, which `backward` finds in `saved_tensors`."""
        if not all(x is None or is_tensor(x) for x in tensors):
            raise TypeError("save_for_backward: it takes only tensors and None: set other things as attributes of ctx")
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Keep these outputs off the tape."""
        self._constant = outputs

    def mark_dirty(self, *inputs: Tensor) -> None:
        """Say that `forward` changed these inputs in place, and returns them."""
        self._dirty = inputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None rather than zeros for an output that was not used."""
        self._materialize = value


class Function:
    """Subclass it with static `forward(ctx, *args)` and `backward(ctx, *grads)`, and call it as `apply(*args)`.

    `backward` returns a gradient or None for each argument. If there is a static
    `setup_context(ctx, inputs, output)`, `forward` takes no `ctx`, and `inputs` has its defaults filled in.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the result. Nothing is recorded meanwhile."""
        raise NotImplementedError("a Function needs a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *grads: Any, **kwargs: Any) -> Any:
        """Compute the gradient of each argument of `forward`."""
        raise NotImplementedError("this Function has no gradient: give it a static backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it as one step."""
        given = len(args)
        args, kwargs = _by_position(cls, args, kwargs)
        if any(is_tensor(x) and x.requires_grad for x in kwargs.values()):
            raise TypeError(f"{cls.__name__}: a tensor passed by keyword would get no gradient: pass it by position")
        parents = [x._history() if is_tensor(x) and state.grad_enabled else None for x in args]
        ctx = Context(tuple(parent is not None for parent in parents))
        inputs = [x for x, parent in zip(args, parents, strict=True) if parent is not None]
        # Shared, so that even a write to a part gives the cell new data, which shows below.
        before = [(x._cell, x._value.data.share()) for x in inputs]
        kept_inputs = operands([x._value if is_tensor(x) else None for x in args]) if is_keeping() else None
        with Override(grad_enabled=False):
            if hasattr(cls, "setup_context"):
                result = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, result)
            else:
                result = cls.forward(ctx, *args, **kwargs)
        if not any(parents):
            return result
        for x, (cell, data) in zip(inputs, before, strict=True):
            was_written = x._cell is cell and x._value.data is not data
            if was_written and not _among(x, ctx._dirty):
                raise RuntimeError(f"{cls.__name__}: forward changed an input that requires grad: call ctx.mark_dirty")
        outputs = result if isinstance(result, tuple) else (result,)
        node = _FunctionNode(cls, ctx, parents, outputs, given)
        if kept_inputs is not None:
            node.kept = Kept(kept_inputs, operands([outputs[number]._value for number in node.positions]))
        recorded = node.record(outputs, args)
        return recorded if isinstance(result, tuple) else recorded[0]


def _by_position(
    function: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments, with keywords moved to their positions. For `setup_context`, the defaults are filled in too."""
    has_setup = hasattr(function, "setup_context")
    if not has_setup and not kwargs:
        return args, kwargs
    ctx = () if has_setup else (None,)
    try:
        bound = inspect.signature(function.forward).bind(*ctx, *args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}: the arguments do not fit its forward: {error}") from None
    bound.apply_defaults()
    return bound.args[len(ctx) :], bound.kwargs


def _among(thing: Any, tensors: Sequence[Tensor]) -> bool:
    return any(thing is tensor for tensor in tensors)


def _users_attributes(tensor: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name not in TensorBase.__annotations__}


class _SavedTensor:
    """What `backward` needs to get a saved tensor back. It refers to the tensor weakly, which spares a cycle."""

    def __init__(self, tensor: Tensor, origin: Edge | int | None) -> None:
        self.origin = origin  # The edge that it had, or its position among the outputs of the node.
        self.original = weakref.ref(tensor)
        self.cls = type(tensor)
        self.kept_alive = tensor if _users_attributes(tensor) else None  # Or its attributes would go with it.

    def restore(self, value: Value, node: Node) -> Tensor:
        """The very tensor that was saved. If that is gone or has changed, one like it with the old numbers."""
        edge = (node, self.origin) if isinstance(self.origin, int) else self.origin
        original = self.original()
        if original is not None and _is_unchanged(original, value, edge):
            return original
        tensor = object.__new__(self.cls)
        tensor._become(wrap(value))
        tensor._edge = edge
        if original is not None:
            vars(tensor).update(_users_attributes(original))
        return tensor


def _is_unchanged(tensor: Tensor, value: Value, edge: Edge | None) -> bool:
    now = tensor._value
    return now.data is value.data and now.layout == value.layout and tensor._history() == edge


class _FunctionNode(Node):
    """One call of a Function. The node's outputs are those of the Function's that are differentiable."""

    runs_any_code = True

    def __init__(
        self, function: type[Function], ctx: Context, parents: list[Edge | None], outputs: Sequence[Any], given: int
    ) -> None:
        differentiable = {n: x for n, x in enumerate(outputs) if _is_differentiable(x, ctx)}
        super().__init__([x._value for x in differentiable.values()])
        self.name = function.__name__
        self.function = function
        self.ctx = ctx
        self.parents = parents
        # `backward` may leave out the arguments after those that were given by position, unless they require grad.
        self.gradients_owed = max(given, *(number + 1 for number, parent in enumerate(parents) if parent))
        self.is_compiled = state.queue is not None
        self.positions = {number: position for position, number in enumerate(differentiable)}
        self.all_outputs = [(x.shape, x.dtype) if is_tensor(x) else None for x in outputs]

        self.saved_count = len(ctx.saved_tensors)
        self.saved_tensors: dict[int, _SavedTensor] = {}
        self.saved = {}
        for key, tensor in enumerate(ctx.saved_tensors):
            if tensor is None:
                continue
            origin: Edge | int | None = tensor._history()
            if origin is None or _among(tensor, ctx._dirty):
                origin = next((self.positions[number] for number, x in differentiable.items() if x is tensor), None)
            self.saved_tensors[key] = _SavedTensor(tensor, origin)
            self.saved[key] = tensor._value
            self.saved[key].data.share()
        ctx.saved_tensors = ()

    def record(self, outputs: Sequence[Any], args: Sequence[Any]) -> tuple[Any, ...]:
        """The outputs, on the tape."""
        recorded = tuple(self._record(x, self.positions.get(number), args) for number, x in enumerate(outputs))
        self.ctx._constant = self.ctx._dirty = ()  # A dirty tensor would hold this node, which holds ctx.
        return recorded

    def _record(self, output: Any, position: int | None, args: Sequence[Any]) -> Any:
        if position is None:
            return output.detach() if is_tensor(output) and output.requires_grad else output
        value = output._value if output._value.is_whole else output.detach().clone()._value
        value.data.share()
        result = wrap(value, (self, position))
        if _among(output, self.ctx._dirty):
            return output.copy_(result)
        if not _among(output, args):
            vars(result).update(_users_attributes(output))
        return result

    def backward(self, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Any]:
        """Call the Function's `backward`, and check what it returns."""
        upstream = [self._upstream(number, grads) for number in range(len(self.all_outputs))]
        self.ctx.saved_tensors = tuple(self._saved_tensor(key) for key in range(self.saved_count))
        try:
            result = self.function.backward(self.ctx, *upstream)
        finally:
            self.ctx.saved_tensors = ()
        return self._checked(result if isinstance(result, (tuple, list)) else (result,))

    def _upstream(self, number: int, grads: Sequence[Tensor | None]) -> Tensor | None:
        """The gradient for one output of the Function."""
        grad = grads[self.positions[number]] if number in self.positions else None
        if grad is not None:
            return grad.clone()  # A copy, because backward may write to it.
        output = self.all_outputs[number]
        if output is None or not self.ctx._materialize:
            return None
        shape, dtype = output
        return next(grad for grad in grads if grad is not None).new_zeros(shape, dtype=dtype)

    def _saved_tensor(self, key: int) -> Tensor | None:
        if not self.saved or key not in self.saved:
            return None
        return self.saved_tensors[key].restore(self.saved[key], self)

    def _checked(self, results: Sequence[Any]) -> Sequence[Any]:
        count = len(self.parents)
        if len(results) < self.gradients_owed or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{self.name}: backward returned {len(results)} gradients: return one for each of {count} arguments"
            )
        for argument, (parent, part) in enumerate(zip(self.parents, results, strict=False)):
            if parent is None or part is None:
                continue
            node, position = parent
            shape, _, _ = node.specs[position]
            if not (is_tensor(part) and expands_to(shape, part.shape)):
                got = f"shape {part.shape}" if is_tensor(part) else type(part).__name__
                raise RuntimeError(f"{self.name}: backward returned {got} for argument {argument}, of shape {shape}")
        missing = [None] * (count - len(results))
        return [*results[:count], *missing]


def _is_differentiable(output: Any, ctx: Context) -> bool:
    return is_tensor(output) and output.is_floating_point() and not _among(output, ctx._constant)
