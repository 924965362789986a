"""tensorboardX's writer, with PyTorch's arguments, for minigrad's tensors."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

from minigrad.absent import lacks
from minigrad.tape.base import is_tensor

try:
    import tensorboardX
except ModuleNotFoundError as error:
    raise ImportError("utils.tensorboard needs tensorboardX: pip install tensorboardX") from error

__all__ = ["SummaryWriter"]


def _as_arrays(thing: Any) -> Any:
    if isinstance(thing, dict):
        return {key: _as_arrays(item) for key, item in thing.items()}
    return thing.numpy() if is_tensor(thing) else thing


def _taking_tensors(method: Callable[..., Any], **renamed: str) -> Callable[..., Any]:
    """A method of tensorboardX's writer, for tensors, and with PyTorch's names for its arguments."""

    @functools.wraps(method)
    def converting(*args: Any, **kwargs: Any) -> Any:
        return method(*map(_as_arrays, args), **{renamed.get(name, name): _as_arrays(x) for name, x in kwargs.items()})

    return converting


class SummaryWriter(tensorboardX.SummaryWriter):  # type: ignore[misc]
    """Writes events for TensorBoard into a folder, which by default is a new one under `runs`."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        folder = None if log_dir is None else os.fspath(log_dir)
        super().__init__(folder, comment, purge_step, max_queue, flush_secs, filename_suffix)
        self.log_dir: str = self.logdir

    def get_logdir(self) -> str:
        """The folder of the events."""
        return self.log_dir

    def add_graph(self, *args: Any, **kwargs: Any) -> None:
        """Warn that no graph is written. That takes PyTorch's tracer, and is no reason to end a run."""
        warnings.warn(lacks("SummaryWriter.add_graph", "no graph is logged, but see autograd.graph"), stacklevel=2)

    add_audio = _taking_tensors(tensorboardX.SummaryWriter.add_audio)
    add_embedding = _taking_tensors(tensorboardX.SummaryWriter.add_embedding)
    add_histogram = _taking_tensors(tensorboardX.SummaryWriter.add_histogram)
    add_hparams = _taking_tensors(tensorboardX.SummaryWriter.add_hparams, run_name="name")
    add_image = _taking_tensors(tensorboardX.SummaryWriter.add_image)
    add_images = _taking_tensors(tensorboardX.SummaryWriter.add_images)
    add_mesh = _taking_tensors(tensorboardX.SummaryWriter.add_mesh)
    add_pr_curve = _taking_tensors(tensorboardX.SummaryWriter.add_pr_curve)
    add_scalar = _taking_tensors(tensorboardX.SummaryWriter.add_scalar)
    add_scalars = _taking_tensors(tensorboardX.SummaryWriter.add_scalars)
    add_video = _taking_tensors(tensorboardX.SummaryWriter.add_video)
