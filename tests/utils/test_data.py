"""Datasets, samplers and DataLoader."""

import itertools
from collections import namedtuple

import numpy as np
import pytest

import minigrad as mg
from minigrad.utils import data
from minigrad.utils.data import DataLoader, Subset, TensorDataset

Pair = namedtuple("Pair", "left right")


def plain(batch):
    if hasattr(batch, "tolist"):
        return str(batch.dtype).removeprefix("torch."), batch.tolist()
    if isinstance(batch, dict):
        return {key: plain(field) for key, field in batch.items()}
    return (type(batch), list(map(plain, batch))) if isinstance(batch, (list, tuple)) else batch


def datasets(library):
    kit = library.utils.data
    rows = kit.TensorDataset(library.arange(14.0).reshape(7, 2), library.arange(7))

    class Doubled(kit.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0].sum() * 2

    mixed = [{"a": np.full(2, i, "float32"), "b": Pair(i, i / 2), "c": (str(i), i > 2)} for i in range(7)]
    return [rows, kit.Subset(kit.Subset(rows, [6, 4, 2, 0, 1]), range(1, 5)), Doubled(*rows.tensors), mixed]


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(batch_size=3),
        dict(batch_size=3, drop_last=True),
        dict(batch_size=None),
        dict(batch_size=2, sampler=[3, 0, 0]),
        dict(batch_sampler=[[1], [2, 0]]),
        dict(batch_size=3, collate_fn=len),
    ],
)
def test_batches_match_pytorch(torch, device, options):
    for ours, theirs in zip(datasets(mg), datasets(torch), strict=True):
        got, expected = DataLoader(ours, **options), torch.utils.data.DataLoader(theirs, **options)
        assert (len(got), plain(list(got))) == (len(expected), plain(list(expected)))


def test_a_stream_is_batched():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [batch.tolist() for batch in DataLoader(Stream(), 2)] == [[0, 1], [2, 3], [4]]
    assert [batch.tolist() for batch in DataLoader(Stream(), 2, drop_last=True)] == [[0, 1], [2, 3]]
    assert list(DataLoader(Stream(), None)) == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="its own order"):
        DataLoader(Stream(), shuffle=True)


class RewindsAtItsEnd(data.IterableDataset):
    at = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.at = (self.at + 1) % 6
        if not self.at:
            raise StopIteration
        return self.at


class RewindsAtEachIter(RewindsAtItsEnd):
    def __iter__(self):
        self.at = 0
        return self


@pytest.mark.parametrize("stream", [RewindsAtItsEnd, RewindsAtEachIter])
@pytest.mark.parametrize(
    ("make", "epoch"),
    [
        (lambda stream: DataLoader(stream, 2), [[1, 2], [3, 4], [5]]),
        (lambda stream: DataLoader(stream, 2, drop_last=True), [[1, 2], [3, 4]]),
        (lambda stream: DataLoader(stream, 5), [[1, 2, 3, 4, 5]]),
        (lambda stream: DataLoader(stream, None), [1, 2, 3, 4, 5]),
        (lambda stream: DataLoader(range(9), 3, sampler=stream), [[1, 2, 3], [4, 5]]),
    ],
)
def test_an_epoch_is_one_pass_over_a_stream_that_rewinds(stream, make, epoch):
    loader = make(stream())
    for _ in range(2):
        assert [np.asarray(batch).tolist() for batch in itertools.islice(loader, 9)] == epoch


def test_a_sampler_takes_weights_whose_sum_overflows():
    counts = np.bincount(list(data.WeightedRandomSampler([1e308, 0, 1e308], 2000)))
    np.testing.assert_allclose(counts, [1000, 0, 1000], rtol=0.1)


def test_shuffling_follows_the_seed_and_changes_each_epoch(device):
    def epochs(**options):
        loader = DataLoader(TensorDataset(mg.arange(20), -mg.arange(20)), 20, shuffle=True, **options)
        return [[column.tolist() for column in next(iter(loader))] for _ in range(2)]

    first, second = epochs()
    assert first != second and sorted(first[0]) == list(range(20)) and first[1] == [-n for n in first[0]]
    assert epochs(generator=mg.Generator().manual_seed(0)) == [first, second] != epochs()


def test_a_batch_of_rows_costs_one_launch_for_each_tensor(gl_calls):
    dataset = Subset(TensorDataset(mg.randn(100, 8), mg.randn(100)), range(90))
    before = gl_calls.dispatches
    next(iter(DataLoader(dataset, 64, shuffle=True)))
    assert (gl_calls.dispatches - before, gl_calls.downloads) == (2, 0)


@pytest.mark.parametrize("lengths, sizes", [([7, 4], [7, 4]), ([0.3, 0.3, 0.4], [4, 3, 4]), ([11, 0], [11, 0])])
def test_a_split_uses_each_sample_once(lengths, sizes):
    parts = data.random_split(range(11), lengths)
    assert list(map(len, parts)) == sizes and sorted(n for part in parts for n in part) == list(range(11))


def test_random_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), replacement=True, num_samples=50)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler(mg.tensor([9, 4, 7]))) == [4, 7, 9]
    counts = np.bincount(list(data.WeightedRandomSampler(mg.tensor([1.0, 0.0, 3.0]), 4000)))
    assert counts[1] == 0 and counts[2] == pytest.approx(3000, abs=100)
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize(
    "build, error, message",
    [
        (lambda: TensorDataset(mg.ones(2), mg.ones(3)), ValueError, r"\[2, 3\] rows"),
        (lambda: TensorDataset(np.ones(2)), TypeError, "minigrad.tensor"),
        (lambda: DataLoader([1], 0), ValueError, "batch_size is 0"),
        (lambda: DataLoader([1], shuffle=True, sampler=[0]), ValueError, "only one"),
        (lambda: DataLoader([1], 2, batch_sampler=[[0]]), ValueError, "no batch_size"),
        (lambda: DataLoader([1], None, drop_last=True), ValueError, "drop_last"),
        (lambda: DataLoader([], shuffle=True), ValueError, "length of the dataset"),
        (lambda: data.random_split(range(5), [2, 2]), ValueError, "add up to 5"),
        (lambda: data.WeightedRandomSampler([1, -1, 1], 2), ValueError, "negative"),
        (lambda: data.default_collate([[1], [1, 2]]), RuntimeError, "lengths"),
        (lambda: data.default_collate([np.ones(1), np.ones(2)]), RuntimeError, "shapes"),
        (lambda: data.default_collate([None]), TypeError, "NoneType"),
    ],
)
def test_bad_arguments_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("replacement", [True, False])
def test_a_sampler_may_be_practically_endless(replacement):
    sampler = mg.utils.data.RandomSampler(range(5), replacement, num_samples=10**10)
    assert set(itertools.islice(sampler, 3000)) == set(range(5))
