"""DataLoader, which fetches samples and joins them into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic

import numpy as np

from minigrad.ops.creation import tensor
from minigrad.ops.random import Generator
from minigrad.ops.shape.arrange import stack
from minigrad.tape.base import is_tensor
from minigrad.utils.data.datasets import Dataset, IterableDataset, Subset, TensorDataset
from minigrad.utils.data.samplers import BatchSampler, Item, RandomSampler, SequentialSampler, check_count, in_batches


class DataLoader(Generic[Item]):
    """Iterates over a dataset in batches; with `batch_size=None`, sample by sample.

    The order comes from `shuffle`, a `sampler` of indices or a `batch_sampler` of lists of them, and `collate_fn`
    joins a list of samples. `num_workers` and `pin_memory` are hints about speed that change nothing here: samples
    are always loaded in this process.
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
        *,
        generator: Generator | None = None,
    ) -> None:
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders > 1:
            raise ValueError("DataLoader: shuffle, sampler and batch_sampler each set the order: give only one")
        if orders and isinstance(dataset, IterableDataset):
            raise ValueError("DataLoader: an IterableDataset sets its own order: give no shuffle and no sampler")
        if batch_sampler is not None and batch_size != 1:
            raise ValueError("DataLoader: a batch_sampler makes its own batches: give no batch_size")
        if drop_last and (batch_size is None or batch_sampler is not None):
            raise ValueError("DataLoader: drop_last needs a batch_size")

        source: Any = dataset
        if sampler is None:
            sampler = RandomSampler(source, generator=generator) if shuffle else SequentialSampler(source)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            check_count("DataLoader", "batch_size", batch_size)
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        default = _as_tensors if batch_sampler is None else default_collate
        self.collate_fn: Callable[[Any], Any] = collate_fn or default
        self.num_workers, self.pin_memory = num_workers, pin_memory

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            stream = in_batches(self.dataset, self.batch_size, self.drop_last) if self.batch_size else self.dataset
            return (self.collate_fn(samples) for samples in stream)
        if self.batch_sampler is None:
            return (self.collate_fn(self.dataset[index]) for index in self.sampler)
        return (self._batch(list(indices)) for indices in self.batch_sampler)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)  # type: ignore[arg-type]

    def _batch(self, indices: list[Any]) -> Any:
        if self.collate_fn is default_collate and _is_rows_of_tensors(self.dataset):
            return list(self.dataset[indices])  # type: ignore[call-overload]
        return self.collate_fn([self.dataset[index] for index in indices])


def _is_rows_of_tensors(dataset: Any) -> bool:
    """Whether a whole batch can be one indexing op per tensor. A subclass may do more to each sample."""
    getter = type(dataset).__getitem__
    return _is_rows_of_tensors(dataset.dataset) if getter is Subset.__getitem__ else getter is TensorDataset.__getitem__


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension. Tuples, lists and dicts are joined field by field."""
    first = batch[0]
    if is_tensor(first):
        return stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic, int, float)):
        if len(shapes := set(map(np.shape, batch))) > 1:
            raise RuntimeError(f"default_collate: cannot stack shapes {sorted(shapes)}: pad them in a collate_fn")
        return tensor(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"default_collate: samples have lengths {sorted(lengths)}: pad them in a collate_fn")
        return _like(first, [default_collate(field) for field in zip(*batch, strict=True)])
    raise TypeError(f"default_collate: cannot join samples of type {type(first).__name__}: pass a collate_fn")


def _as_tensors(sample: Any) -> Any:
    """One sample, with its NumPy numbers as tensors."""
    if isinstance(sample, (np.ndarray, np.generic)) and sample.dtype.kind in "biuf":
        return tensor(sample)
    if isinstance(sample, Mapping):
        return {key: _as_tensors(field) for key, field in sample.items()}
    return _like(sample, list(map(_as_tensors, sample))) if isinstance(sample, (list, tuple)) else sample


def _like(sample: Any, fields: list[Any]) -> Any:
    """A named tuple keeps its type, and any other sequence becomes a list."""
    return type(sample)(*fields) if hasattr(sample, "_fields") else fields
