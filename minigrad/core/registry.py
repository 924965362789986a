"""The registry: every declared op by name, and its kernels by backend."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.core.backend import BACKENDS
from minigrad.core.op import Kernel, Op, Registry
from minigrad.core.state import flush

NEWER_OPS: set[str] = set()  # The built-in ops that give up their name to a user's op. moved.py lists them.


def register(op: Op) -> None:
    """List an op. It replaces its namesake from the same module, and stands beside one from another."""
    namesake = Registry.ops.get(op.name)
    if namesake is not None and namesake.__module__ != op.__module__:
        makes_way = op.name in NEWER_OPS and namesake.__module__.startswith("minigrad.")
        qualified = namesake if makes_way else op
        qualified.name = f"{qualified.__module__}.{qualified.name}"
        Registry.ops[qualified.name] = qualified
    op._declared_kernels = dict(op.kernels)
    Registry.ops[op.name] = op
    Registry.version += 1


def list_ops() -> list[str]:
    """The names of all declared ops."""
    return sorted(Registry.ops)


def get_op(op: str | Callable[..., Any]) -> Op:
    """Look up an op by its name, or by the public function of that name."""
    if isinstance(op, Op):
        return op
    name = op if isinstance(op, str) else getattr(op, "__name__", repr(op))
    if name not in Registry.ops:
        raise KeyError(f"there is no op {name!r}: list_ops() names them all, and other functions are built from those")
    return Registry.ops[name]


def list_kernels(backend: str | None = None) -> list[tuple[str, str]]:
    """The (op name, backend) of every kernel, or of those of one backend."""
    return sorted((name, key) for name, op in Registry.ops.items() for key in op.kernels if backend in (None, key))


def get_kernel(op: str | Op, backend: str) -> Kernel:
    """The kernel that runs `op` on `backend`."""
    found = get_op(op)
    if backend not in found.kernels:
        raise KeyError(f"{found.name} has no {backend!r} kernel: it has {sorted(found.kernels)}")
    return found.kernels[backend]


def register_kernel(op: str | Op, backend: str, kernel: Kernel | str, *, replace: bool = False) -> None:
    """Give `op` a kernel on `backend`. Replacing one takes `replace=True`.

    For an elementwise op on "gl", the kernel may be just its new float32 expression.
    """
    found = get_op(op)
    if isinstance(kernel, str) and hasattr(found.kernels.get(backend), "with_expression"):
        kernel = found.kernels[backend].with_expression(kernel)  # type: ignore[attr-defined]
    if backend not in BACKENDS:
        raise ValueError(f"register_kernel: there is no backend {backend!r}: call register_backend first")
    if found.is_view or not callable(kernel):
        raise TypeError(
            f"register_kernel: {found.name} cannot take {kernel!r}: give a function, for an op with kernels"
        )
    if backend in found.kernels and not replace:
        raise ValueError(f"register_kernel: {found.name} has a {backend!r} kernel: pass replace=True to replace it")
    flush()  # Deferred calls were made under the old kernel.
    found.kernels[backend] = kernel
    Registry.version += 1
