"""Samplers: the order in which a dataset is visited. They run on the host, and `manual_seed` seeds them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from minigrad.core.layout import ceil_div
from minigrad.graph.trace import prevent_replay, watch
from minigrad.ops.random import Generator, default_generator

Item = TypeVar("Item", covariant=True)


def numpy_generator(generator: Generator | None) -> np.random.Generator:
    """A NumPy generator, seeded by one draw from `generator` or the default one."""
    stream = generator or default_generator
    watch(vars(stream), "_draws")  # So that a trace can take the draw back.
    prevent_replay("it shuffles or samples a dataset: pass the batch as an argument")
    key = stream._next_key()
    return np.random.default_rng(key % 2**64)  # NumPy takes no negative seed.


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Lists of `size` items, and then a shorter one unless `drop_last`."""
    batch = []
    for item in items:  # One loop, because a stream may rewind when it ends, or whenever iter() is called on it.
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch and not drop_last:
        yield batch


def check_count(op: str, name: str, count: Any) -> None:
    """Raise unless `count` is a positive integer."""
    if isinstance(count, bool) or not isinstance(count, (int, np.integer)) or count < 1:
        raise ValueError(f"{op}: {name} is {count!r}: give an integer, 1 or more")


class Sampler(Generic[Item]):
    """The base of all samplers. A subclass defines `__iter__`, and usually `__len__`."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__}: a sampler must define __iter__()")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order each time: all of them, or `num_samples`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self.generator = generator
        self._num_samples = num_samples
        check_count("RandomSampler", "the length of the dataset", len(data_source))
        check_count("RandomSampler", "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        rng = numpy_generator(self.generator)
        size = len(self.data_source)
        # A few at a time, because a script may ask for ten billion in order to never run out.
        draws = (
            rng.integers(size, size=1024) if self.replacement else rng.permutation(size) for _ in itertools.count()
        )
        return map(int, itertools.islice(itertools.chain.from_iterable(draws), len(self)))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return map(int, numpy_generator(self.generator).permutation(np.asarray(self.indices)))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, drawn in proportion to `weights`."""

    def __init__(
        self, weights: Sequence[float], num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        check_count("WeightedRandomSampler", "num_samples", num_samples)
        self.weights = np.asarray(weights, np.float64)
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator
        if self.weights.ndim != 1 or (self.weights < 0).any() or not 0 < self.weights.max(initial=0) < np.inf:
            raise ValueError("WeightedRandomSampler: give a vector of finite weights, none negative and some above 0")

    def __iter__(self) -> Iterator[int]:
        scaled = self.weights / self.weights.max()  # The sum of the weights themselves may overflow.
        probabilities = scaled / scaled.sum()
        rng = numpy_generator(self.generator)
        return map(int, rng.choice(len(probabilities), size=len(self), replace=self.replacement, p=probabilities))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """The indices of another sampler, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        check_count("BatchSampler", "batch_size", batch_size)
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        count = len(self.sampler)  # type: ignore[arg-type]
        return count // self.batch_size if self.drop_last else ceil_div(count, self.batch_size)
