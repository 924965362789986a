"""PyTorch's wrappers for several GPUs. A process of minigrad has one: see `minigrad.distributed` for more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from minigrad.absent import stand_in
from minigrad.nn.module import Module

__all__ = ["DataParallel", "data_parallel"]

DistributedDataParallel = stand_in(
    "minigrad.nn.parallel.DistributedDataParallel", "run it in one process, or see docs/distributed.md"
)


class DataParallel(Module):
    """Holds a module as `module`, and calls it with the whole batch, as PyTorch's does with one GPU."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        _require_one("DataParallel", device_ids)
        self.module = module

    @override
    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


def data_parallel(module: Module, inputs: Any, device_ids: Sequence[Any] | None = None) -> Any:
    """Call the module with the whole batch."""
    _require_one("data_parallel", device_ids)
    return module(*inputs) if isinstance(inputs, tuple) else module(inputs)


def _require_one(op: str, device_ids: Sequence[Any] | None) -> None:
    if device_ids is not None and len(device_ids) > 1:
        raise RuntimeError(f"{op}: device_ids is {device_ids}, but a process has one GPU: give one, or None")
