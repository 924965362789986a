"""Datasets: collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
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

    def __add__(self, other: Dataset[Item]) -> Dataset[Item]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Item]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__}: an iterable dataset must define __iter__()")

    def __add__(self, other: Any) -> Dataset[Item]:
        return ChainDataset([self, other])


class ConcatDataset(Dataset[Item]):
    """The samples of several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise ValueError("ConcatDataset: give one or more datasets with indices: for streams, use ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        position = range(len(self))[index]
        number = bisect.bisect_right(self.cumulative_sizes, position)
        start = self.cumulative_sizes[number - 1] if number else 0
        return self.datasets[number][position - start]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Item]):
    """The samples of several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Item]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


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
