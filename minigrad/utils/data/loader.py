"""DataLoader, which fetches samples and joins them into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic

import numpy as np

from minigrad.ops.creation import tensor
from minigrad.ops.random import Generator
from minigrad.ops.shape.join import stack
from minigrad.tape.base import is_tensor
from minigrad.tape.operands import is_from_pytorch, without_pytorch
from minigrad.utils.data.datasets import Dataset, IterableDataset, Subset, TensorDataset
from minigrad.utils.data.samplers import BatchSampler, Item, RandomSampler, SequentialSampler, check_count, in_batches


class DataLoader(Generic[Item]):
    """Iterates over a dataset in batches; with `batch_size=None`, sample by sample.

    The order comes from `shuffle`, a `sampler` of indices or a `batch_sampler` of lists of them, and `collate_fn`
    joins a list of samples. Samples are always loaded in this process, as with `num_workers=0`, so the options of
    workers and of pinned memory change nothing, and `worker_init_fn` is never called.
    """

    def __init__(
        self,
        dataset: Dataset[Item],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(f"DataLoader: got num_workers={num_workers} and timeout={timeout}: give 0 or more")
        sets_order = [bool(shuffle), sampler is not None, batch_sampler is not None]
        if sets_order.count(True) > 1:
            raise ValueError("DataLoader: shuffle, sampler and batch_sampler each set the order: give only one")
        if any(sets_order) and isinstance(dataset, IterableDataset):
            raise ValueError("DataLoader: an IterableDataset sets its own order: give no shuffle and no sampler")
        if batch_sampler is not None and batch_size != 1:
            raise ValueError("DataLoader: a batch_sampler makes its own batches: give no batch_size")
        if drop_last and (batch_size is None or batch_sampler is not None):
            raise ValueError("DataLoader: drop_last needs a batch_size")

        source: Any = dataset  # Samplers and users want a __len__, which Dataset leaves to its subclasses.
        if sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            check_count("DataLoader", "batch_size", batch_size)
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset = source
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.generator = generator
        default_collate_fn = _as_tensors if batch_sampler is None else default_collate
        self.collate_fn: Callable[[Any], Any] = collate_fn or default_collate_fn
        self.num_workers = num_workers
        self.pin_memory = pin_memory
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            stream = in_batches(self.dataset, self.batch_size, self.drop_last) if self.batch_size else self.dataset
            return (self.collate_fn(samples) for samples in stream)
        if self.batch_sampler is None:
            return (self.collate_fn(self.dataset[index]) for index in self.sampler)
        return (self._batch(list(indices)) for indices in self.batch_sampler)

    def __len__(self) -> int:
        sampler = self.sampler if self.batch_sampler is None else self.batch_sampler
        return len(sampler)  # type: ignore[arg-type]

    def _batch(self, indices: list[Any]) -> Any:
        if self.collate_fn is default_collate and _can_index_by_batch(self.dataset):
            return list(self.dataset[indices])
        return self.collate_fn([self.dataset[index] for index in indices])


def get_worker_info() -> None:
    """Always None, which says that this is the main process."""


def _can_index_by_batch(dataset: Any) -> bool:
    """Whether a whole batch can be fetched with one indexing op per tensor.

    This looks at `__getitem__`, not at the class, because a subclass may override it to transform each sample.
    """
    getitem = type(dataset).__getitem__
    if getitem is Subset.__getitem__:
        return _can_index_by_batch(dataset.dataset)
    return getitem is TensorDataset.__getitem__


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension. Tuples, lists and dicts are joined field by field."""
    first = batch[0]
    if is_tensor(first):
        return stack(list(batch))
    if is_from_pytorch(first):
        return default_collate([without_pytorch(sample) for sample in batch])
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic, int, float)):
        shapes = {np.shape(sample) for sample in batch}
        if len(shapes) > 1:
            raise RuntimeError(f"default_collate: cannot stack shapes {sorted(shapes)}: pad them in a collate_fn")
        return tensor(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        lengths = {len(sample) for sample in batch}
        if len(lengths) > 1:
            raise RuntimeError(f"default_collate: samples have lengths {sorted(lengths)}: pad them in a collate_fn")
        by_field = zip(*batch, strict=True)
        return _sequence_like(first, [default_collate(field) for field in by_field])
    raise TypeError(f"default_collate: cannot join samples of type {type(first).__name__}: pass a collate_fn")


def _as_tensors(sample: Any) -> Any:
    """One sample, with its NumPy numbers as tensors."""
    if is_from_pytorch(sample) or (isinstance(sample, (np.ndarray, np.generic)) and sample.dtype.kind in "biuf"):
        return tensor(sample)
    if isinstance(sample, Mapping):
        return {key: _as_tensors(field) for key, field in sample.items()}
    if isinstance(sample, (list, tuple)):
        return _sequence_like(sample, [_as_tensors(field) for field in sample])
    return sample


def _sequence_like(sample: Any, fields: list[Any]) -> Any:
    """A named tuple keeps its type, and any other sequence becomes a list."""
    return type(sample)(*fields) if hasattr(sample, "_fields") else fields
