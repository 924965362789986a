"""Function: a differentiable operation written in Python, as in PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minigrad.core.layout import expands_to
from minigrad.core.state import Override, state
from minigrad.core.value import Value
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.node import Node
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
    `setup_context(ctx, inputs, output)`, `forward` takes no `ctx`.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the result. Nothing is recorded meanwhile."""
        raise NotImplementedError("a Function needs a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Compute the gradient of each argument of `forward`."""
        raise NotImplementedError("this Function has no gradient: give it a static backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it as one step."""
        if any(is_tensor(x) and x.requires_grad for x in kwargs.values()):
            raise TypeError(f"{cls.__name__}: a tensor passed by keyword would get no gradient: pass it by position")
        parents = [x._history() if is_tensor(x) and state.grad_enabled else None for x in args]
        ctx = Context(tuple(parent is not None for parent in parents))
        before = [(x, x._value.data, x._cell) for x, parent in zip(args, parents, strict=True) if parent]
        for _, data, _ in before:
            data.shared = True  # So that even a write to a part gives the cell new data.
        with Override(grad_enabled=False):
            if hasattr(cls, "setup_context"):
                result = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, result)
            else:
                result = cls.forward(ctx, *args, **kwargs)
        if not any(parents):
            return result
        if any(x._cell is cell and x._value.data is not data and not _among(x, ctx._dirty) for x, data, cell in before):
            raise RuntimeError(f"{cls.__name__}: forward changed an input that requires grad: call ctx.mark_dirty")
        outputs = result if isinstance(result, tuple) else (result,)
        recorded = _FunctionNode(cls, ctx, parents, outputs).record(outputs)
        return recorded if isinstance(result, tuple) else recorded[0]


def _among(thing: Any, tensors: Sequence[Tensor]) -> bool:
    return any(thing is tensor for tensor in tensors)


class _Output(Node):
    """One output of a Function. It passes on ((position, gradient),), which the engine joins with `+`."""

    def __init__(self, value: Value, function: _FunctionNode, position: int) -> None:
        super().__init__(value)
        self.name, self.parents, self.position = function.name, [function], position

    def backward(self, grad: Tensor, wanted: Sequence[bool]) -> list[Any]:
        return [((self.position, grad),)]


class _FunctionNode(Node):
    def __init__(
        self, function: type[Function], ctx: Context, parents: list[Node | None], outputs: Sequence[Any]
    ) -> None:
        super().__init__(None)
        self.name, self.function, self.ctx, self.parents = function.__name__, function, ctx, parents
        self.outputs = [(x.shape, x.dtype) if is_tensor(x) else None for x in outputs]
        # A saved tensor goes back on the tape as the output or with the history that it was.
        self.sources: list[int | Node | None] = []
        self.saved = {}
        for key, tensor in enumerate(ctx.saved_tensors):
            position = next((n for n, x in enumerate(outputs) if x is tensor and self._is_differentiable(x)), None)
            is_input = tensor is not None and tensor.requires_grad and not _among(tensor, ctx._dirty)
            self.sources.append(tensor._history() if is_input else position)
            if tensor is not None:
                value = self.saved[key] = tensor._value
                value.data.shared = True
        ctx.saved_tensors = ()

    def _is_differentiable(self, output: Any) -> bool:
        return is_tensor(output) and output.is_floating_point() and not _among(output, self.ctx._constant)

    def record(self, outputs: Sequence[Any]) -> tuple[Any, ...]:
        recorded = tuple(self._record(output, position) for position, output in enumerate(outputs))
        self.ctx._constant = self.ctx._dirty = ()  # A dirty tensor would hold this node, which holds ctx.
        return recorded

    def _record(self, output: Any, position: int) -> Any:
        if not self._is_differentiable(output):
            return output.detach() if is_tensor(output) and output.requires_grad else output
        value = (output if output._value.is_whole else output.detach().clone())._value
        value.data.shared = True
        result = wrap(value, _Output(value, self, position))
        return output.copy_(result) if _among(output, self.ctx._dirty) else result

    def _unpack(self, key: int, source: int | Node | None) -> Tensor | None:
        if not self.saved or key not in self.saved:
            return None
        return wrap(self.saved[key], _Output(self.saved[key], self, source) if isinstance(source, int) else source)

    def backward(self, grad: tuple[tuple[int, Tensor], ...], wanted: Sequence[bool]) -> Sequence[Any]:
        grads: list[Tensor | None] = []
        for position, described in enumerate(self.outputs):
            parts = [part for n, part in grad if n == position]
            if parts:
                grads.append(sum(parts[1:], parts[0].clone()))  # A copy, because backward may write to it.
            elif described and self.ctx._materialize:
                grads.append(grad[0][1].new_zeros(described[0], dtype=described[1]))
            else:
                grads.append(None)
        self.ctx.saved_tensors = tuple(self._unpack(key, source) for key, source in enumerate(self.sources))
        try:
            result = self.function.backward(self.ctx, *grads)
        finally:
            self.ctx.saved_tensors = ()
        results = result if isinstance(result, (tuple, list)) else (result,)
        count = len(self.parents)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{self.name}: backward returned {len(results)} gradients: return one for each of {count} arguments"
            )
        for position, (parent, part) in enumerate(zip(self.parents, results, strict=False)):
            shape = parent.described[0] if parent and parent.described else None
            if shape is not None and part is not None and not (is_tensor(part) and expands_to(shape, part.shape)):
                got = f"shape {part.shape}" if is_tensor(part) else type(part).__name__
                raise RuntimeError(f"{self.name}: backward returned {got} for argument {position}, of shape {shape}")
        return results[:count]
