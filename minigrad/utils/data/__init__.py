"""Datasets, the order in which to visit them, and a loader that makes batches."""

from minigrad.utils.data.datasets import Dataset, IterableDataset, Subset, TensorDataset, random_split
from minigrad.utils.data.loader import DataLoader, default_collate
from minigrad.utils.data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]
