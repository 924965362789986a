"""Tensor: reading, printing and copying one. Its state is in tape/base.py, and its ops are in ops/methods.py."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from typing_extensions import Self

from minigrad.core import dtypes
from minigrad.core.device import ALIASES
from minigrad.core.dtypes import Array
from minigrad.core.layout import as_dim
from minigrad.core.state import clock, state
from minigrad.core.tracebacks import shorten
from minigrad.graph.trace import prevent_replay
from minigrad.ops import convert, creation, tensor_types
from minigrad.ops.methods import TensorMethods
from minigrad.ops.pointwise import logic
from minigrad.ops.shape import views
from minigrad.printing import format_numbers
from minigrad.tape import backward
from minigrad.tape.base import Cell, Size, TensorBase
from minigrad.tape.leaks import warn_of_lost_gradient
from minigrad.tape.node import Edge, set_grad_owner


class NotOneNumberError(RuntimeError, ValueError):
    """A tensor of several elements, or of none, was used as a number. Libraries such as matplotlib catch ValueError."""


class Hook:
    """A registered hook."""

    def __init__(self, hooks: dict[Any, Any], function: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = function

    def remove(self) -> None:
        """Stop calling it."""
        self._hooks.pop(self._key, None)


class Tensor(TensorMethods):
    """An array on a device that can record how it was computed.

    `Tensor(data)` makes a tensor of floats, and `Tensor(2, 3)` one of that shape. Prefer `minigrad.tensor`.
    """

    __array_priority__ = 1000  # So that `array * tensor` comes here.

    def __init__(self, *data: Any, device: str | None = None) -> None:
        self._become(creation.Constructor(dtypes.default_float())(*data, device=device))

    def _become(self, other: Tensor) -> None:
        """Begin life with the cell and the layout of `other`."""
        self._cell = other._cell
        self._layout = other._layout
        self._born = next(clock)

    # Reading

    def numpy(self, *, force: bool = False) -> Array:
        """A copy of the elements, from any device, as PyTorch gives it with `force`."""
        return np.array(self._value.array(), order="C")

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.numel() != 1:
            raise NotOneNumberError(
                f"item: a tensor of shape {self.shape} is not one number: reduce it, or use tolist()"
            )
        return self._value.array().item()

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return self._value.array().tolist()

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        if dim is not None and not self.ndim:
            raise IndexError(f"size: a 0-d tensor has no dim {dim}: use numel()")
        return self.shape if dim is None else self._layout.shape[as_dim("size", dim, self.ndim)]

    def stride(self, dim: int | None = None) -> Any:
        """The step between neighbours along each dimension, or along one."""
        return self._layout.strides if dim is None else self._layout.strides[dim]

    def dim(self) -> int:
        """The number of dimensions."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._layout.size

    ndimension = dim
    nelement = numel

    def element_size(self) -> int:
        """The bytes in one element, on the host."""
        return self.dtype.itemsize

    def is_contiguous(self) -> bool:
        """Whether the elements lie in row-major order."""
        return self._layout.is_contiguous

    def is_floating_point(self) -> bool:
        """Whether the elements are floats."""
        return self.dtype.kind == "f"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor cannot be seen as an array without a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        """NumPy calls this with the result of a ufunc. `__array_ufunc__` would also catch `array * tensor`."""
        ufunc, operands = (None, [self]) if context is None else context[:2]
        warn_of_lost_gradient(ufunc, operands, array)
        arrays = [x for x in operands if isinstance(x, np.ndarray)]
        if arrays:  # One of them may want a result of its own class, as a masked array does.
            return max(arrays, key=lambda x: x.__array_priority__).__array_wrap__(array, context, return_scalar)
        # Without a context, NumPy has made a scalar into an array just to call this.
        return array[()] if return_scalar or (context is None and not array.ndim) else array

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NumPy calls this for its other functions, which then run as they would on any sequence."""
        other_types = [kind for kind in types if not issubclass(kind, Tensor)]
        result = np.empty(0).__array_function__(function, other_types, args, kwargs)
        warn_of_lost_gradient(function, (*args, *kwargs.values()), result)
        return result

    def __dlpack__(self, *, stream: Any = None, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a tensor cannot be exported without a copy")
        return self.numpy().__dlpack__(stream=stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __bool__(self) -> bool:
        if self.numel() != 1:
            raise NotOneNumberError(
                f"bool: the truth of a tensor of shape {self.shape} is ambiguous: use any() or all()"
            )
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError(f"a {self.dtype} tensor of shape {self.shape} is not one integer")
        return int(self.item())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len: a 0-d tensor has no length: use item()")
        return self._layout.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: Any) -> bool:
        return bool(logic.eq(self, element).any())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self.ndim or spec else str(self)

    def __repr__(self) -> str:
        notes = []
        if self.ndim > 1 and not self.numel():
            notes.append(f"size={self.shape}")
        if self.device != ("cpu" if ALIASES else "gl"):
            notes.append(f"device={self.device.type!r}")
        if self.dtype not in (state.float_dtype, dtypes.int64, dtypes.bool_):
            notes.append(f"dtype={self.dtype}")
        if self.requires_grad:
            notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
        numbers = format_numbers(self._value.array())
        return f"tensor({', '.join([numbers, *notes])})"

    def _attributes(self) -> dict[str, Any]:
        """What the user has set on this tensor."""
        return {name: attribute for name, attribute in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        attributes = self._attributes() | {"requires_grad": self.requires_grad}
        return {"array": self.numpy(), "device": self.device.type, "attributes": attributes}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._become(creation.tensor(saved["array"], device=tensor_types.device_to_restore(saved["device"])))
        for name, attribute in saved["attributes"].items():
            setattr(self, name, attribute)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        value = self._value
        value.data.share()  # The numbers are copied when either is first written to.
        duplicate._become(self)
        duplicate._cell = memo.setdefault(id(self._cell), Cell(value.data))
        duplicate.requires_grad = self.requires_grad
        vars(duplicate).update(
            copy.deepcopy(self._attributes() | {"_grad": self._grad, "_follows": self._follows}, memo)
        )
        return duplicate

    # Autograd

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add the gradient of this tensor to the `grad` of every leaf behind it."""
        try:
            backward.backward(self, gradient, retain_graph, create_graph, inputs)
        except Exception as error:
            shorten(error)
            raise

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`."""
        self.requires_grad = requires_grad
        return self

    def detach_(self) -> Self:
        """Take this tensor off the tape."""
        self._touch()
        self._edge = self._base = None
        return self

    def retain_grad(self) -> None:
        """Keep the gradient of this result in its `grad`, as a leaf does."""
        set_grad_owner(self._recorded("retain_grad"), self)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Hook:
        """Call `hook` with each gradient of this tensor. What it returns, if not None, replaces the gradient."""
        node, position = self._recorded("register_hook")
        if node.hooks is None:
            node.hooks = {}
        return Hook(node.hooks.setdefault(position, {}), hook)

    def _recorded(self, op: str) -> Edge:
        edge = self._history()
        if edge is None:
            raise RuntimeError(f"{op}: this tensor does not require grad: call requires_grad_() first")
        if state.trace is not None and state.trace.touch(self):
            prevent_replay(f"it calls {op} on a tensor from outside: call that outside")
        return edge

    # Methods that have no function

    def cpu(self) -> Tensor:
        """This tensor on the "cpu" device."""
        return convert.convert(self, "cpu")

    def view_as(self, other: Tensor) -> Tensor:
        """`view`, with the shape of another tensor."""
        return views.view(self, other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape`, with the shape of another tensor."""
        return views.reshape(self, other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand`, with the shape of another tensor."""
        return views.expand(self, other.shape)

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into pieces of one size, the last of which may be shorter, or of the given sizes."""
        return views.split(self, split_size, dim)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where the condition holds, otherwise `other`."""
        return logic.where(condition, self, other)

    @property
    def T(self) -> Tensor:  # noqa: N802
        """The dimensions in reverse order."""
        return views.permute(self, range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Tensor:  # noqa: N802
        """The last two dimensions swapped."""
        return views.transpose(self, -2, -1)


TensorBase.public_class = Tensor

BoolTensor = creation.Constructor(dtypes.bool_)
ByteTensor = creation.Constructor(dtypes.uint8)
CharTensor = creation.Constructor(dtypes.int8)
DoubleTensor = creation.Constructor(dtypes.float64)
FloatTensor = creation.Constructor(dtypes.float32)
HalfTensor = creation.Constructor(dtypes.float16)
IntTensor = creation.Constructor(dtypes.int32)
LongTensor = creation.Constructor(dtypes.int64)
ShortTensor = creation.Constructor(dtypes.int16)
