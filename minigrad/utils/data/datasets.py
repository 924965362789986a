"""Datasets: collections of samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Generic

import numpy as np

from minigrad.ops.random import Generator
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor
from minigrad.utils.data.samplers import Item, numpy_generator


class Dataset(Generic[Item]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Item:
        raise NotImplementedError(f"{type(self).__name__}: a dataset must define __getitem__()")


class IterableDataset(Dataset[Item]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__}: an iterable dataset must define __iter__()")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if not tensors or not all(map(is_tensor, tensors)):
            raise TypeError("TensorDataset: give one or more tensors: convert arrays with minigrad.tensor()")
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) > 1:
            raise ValueError(f"TensorDataset: the tensors have {lengths} rows: give each as many")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Item]):
    """The samples of a dataset at `indices`."""

    def __init__(self, dataset: Dataset[Item], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices: Sequence[int] = indices.tolist() if is_tensor(indices) else indices

    def __getitem__(self, index: Any) -> Item:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[Item], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Item]]:
    """Split the samples at random into subsets. `lengths` are counts, or fractions that add up to 1."""
    total = len(dataset)  # type: ignore[arg-type]
    counts = list(lengths)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        left_over = total - int(sum(counts))
        for turn in range(left_over):
            counts[turn % len(counts)] += 1
    if sum(counts) != total or any(count < 0 or count % 1 != 0 for count in counts):
        raise ValueError(f"random_split: lengths is {lengths}: give counts that add up to {total}, or fractions of 1")
    shuffled = numpy_generator(generator).permutation(total)
    boundaries = np.cumsum(counts, dtype=int)[:-1]
    return [Subset(dataset, part.tolist()) for part in np.split(shuffled, boundaries)]
