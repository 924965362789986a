"""Data-parallel training over MPI: every process has the whole model and a share of each batch.

It needs MPI and mpi4py. Each function starts MPI if need be; without `mpiexec` the job is this one process.
"""

from __future__ import annotations

import atexit
import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.absent import stand_in
from minigrad.core.layout import ceil_div
from minigrad.gl.drivers.current import process
from minigrad.utils.data import Sampler

if TYPE_CHECKING:
    from minigrad.nn import Module

__all__ = [
    "DistributedSampler",
    "average_gradients",
    "broadcast_parameters",
    "get_rank",
    "get_world_size",
    "init",
    "is_available",
    "is_initialized",
]

# A model is often built before MPI starts, so the GPU is first chosen by what the launcher says.
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")


def _local_rank_from_launcher() -> int:
    for name in _LOCAL_RANKS:
        if os.environ.get(name, "").isdecimal():
            return int(os.environ[name])
    return 0


process.local_rank = _local_rank_from_launcher()


def init() -> None:
    """Join the job. From now on, a rank that fails or leaves too early ends it. Calling this again does nothing."""
    _world()


def is_available() -> bool:
    """Always False: scripts for PyTorch ask this before they use its process groups, which minigrad lacks."""
    return False


is_initialized = is_available

_REMEDY = "run it in one process, or see docs/distributed.md"
all_gather = stand_in("minigrad.distributed.all_gather", _REMEDY)
all_reduce = stand_in("minigrad.distributed.all_reduce", _REMEDY)
barrier = stand_in("minigrad.distributed.barrier", _REMEDY)
destroy_process_group = stand_in("minigrad.distributed.destroy_process_group", _REMEDY)
init_process_group = stand_in("minigrad.distributed.init_process_group", _REMEDY)
ReduceOp = stand_in("minigrad.distributed.ReduceOp", _REMEDY)


def get_rank() -> int:
    """The number of this process in the job, from 0."""
    return int(_world().rank)


def get_world_size() -> int:
    """The number of processes in the job."""
    return int(_world().size)


def broadcast_parameters(model: Module, src: int = 0) -> None:
    """Give every rank the parameters and buffers of rank `src`. All ranks must call it."""
    if src not in range(get_world_size()):
        raise ValueError(f"broadcast_parameters: src is {src}: give a rank from 0 up to {get_world_size()}")
    tensors = [*model.parameters(), *model.buffers()]
    _rendezvous(f"broadcast_parameters from {src}", tensors)
    for tensor in tensors:
        array = tensor.numpy()
        _world().Bcast(array.reshape(-1).view(np.uint8), src)
        tensor.detach().copy_(array)


def average_gradients(model: Module) -> None:
    """Replace each gradient by its mean over the ranks, in one all-reduce. All ranks must call it.

    A missing gradient counts as zero, unless it is missing on every rank: then it stays None.
    """
    params = list(model.parameters())
    has_grad_by_rank = _rendezvous("average_gradients", params, [param.grad is not None for param in params])
    has_grad_anywhere = np.any(has_grad_by_rank, axis=0)
    params = list(itertools.compress(params, has_grad_anywhere))
    if not params:
        return
    grads = [np.zeros(param.shape, param.dtype) if param.grad is None else param.grad.numpy() for param in params]
    # MPI cannot add in half precision.
    mine = np.concatenate(grads, axis=None, dtype=np.result_type(np.float32, *{grad.dtype for grad in grads}))
    total = np.empty_like(mine)
    _world().Allreduce(mine, total)
    ends = np.cumsum([grad.size for grad in grads])
    means = np.split(total / get_world_size(), ends[:-1])
    for param, mean in zip(params, means, strict=True):
        if param.grad is None:
            param.grad = param.new_tensor(mean.reshape(param.shape))
        else:
            param.grad.detach().copy_(mean.reshape(param.shape))


class DistributedSampler(Sampler[int]):
    """This rank's share of a dataset: every `num_replicas`-th index of an order that all ranks agree on.

    The shares are made equal by repeating the first indices or, with `drop_last`, by dropping the last ones.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = get_world_size() if num_replicas is None else num_replicas
        self.rank = get_rank() if rank is None else rank
        if self.rank not in range(self.num_replicas):
            raise ValueError(f"DistributedSampler: rank is {self.rank}: give one from 0 up to {self.num_replicas}")
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Without a call before each epoch, all of them have the same."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng([self.seed % 2**64, self.epoch]).shuffle(order)
        return map(int, np.resize(order, len(self) * self.num_replicas)[self.rank :: self.num_replicas])

    def __len__(self) -> int:
        if self.drop_last:
            return len(self.dataset) // self.num_replicas
        return ceil_div(len(self.dataset), self.num_replicas)


class _NoMpiLibraryError(ImportError, RuntimeError):
    """mpi4py found no MPI library. Its versions differ in which of the two they raise, and programs catch either."""


def _import_mpi() -> Any:
    try:
        from mpi4py import MPI
    except ModuleNotFoundError:
        raise ImportError("minigrad.distributed needs mpi4py and an MPI library: pip install mpi4py") from None
    except (ImportError, RuntimeError) as error:
        cause, _, _ = str(error).partition("\n")  # The other lines list every path that was tried.
        raise _NoMpiLibraryError(
            f"minigrad.distributed: mpi4py could not load an MPI library ({cause}): install Open MPI or MPICH. "
            "On Debian or Ubuntu: apt install openmpi-bin"
        ) from None
    return MPI


@functools.cache
def _world() -> Any:
    """A communicator of all ranks, apart from any that the user's own code talks on."""
    mpi = _import_mpi()
    world = mpi.COMM_WORLD.Dup()
    report = sys.excepthook

    # Left alone, a rank that stops would wait in MPI_Finalize for the others, which wait for its gradients.
    def abort(*exception: Any) -> None:
        try:
            report(*exception)
            sys.stderr.flush()
            sys.stdout.flush()
        finally:
            world.Abort(1)

    def leave() -> None:
        try:
            if not mpi.Is_finalized():
                _rendezvous("its exit", [])
        except RuntimeError:
            abort(*sys.exc_info())

    if world.size > 1:
        sys.excepthook = abort
        atexit.register(leave)
    process.local_rank = world.Split_type(mpi.COMM_TYPE_SHARED).rank
    return world


def _rendezvous(place: str, tensors: list[Any], message: Any = None) -> list[Any]:
    """Check that all ranks are at the same place with the same kinds of tensors, and return the `message` of each."""
    kinds = [(tuple(tensor.shape), tensor.dtype.str) for tensor in tensors]
    everyone = _world().allgather((place, kinds, message))
    for rank, (its_place, its_kinds, _) in enumerate(everyone):
        if its_place != place:
            raise RuntimeError(
                f"distributed: rank {get_rank()} is at {place}, but rank {rank} is at {its_place}: "
                "every rank must make the same calls"
            )
        if its_kinds != kinds:
            raise RuntimeError(f"{place}: rank {rank} has other shapes or dtypes than rank {get_rank()}: use one model")
    return [its_message for _, _, its_message in everyone]
