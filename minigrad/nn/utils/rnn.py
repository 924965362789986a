"""Batches of sequences that differ in length: padded to one length, or packed for a recurrent layer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from minigrad.core.dtypes import Array, int64
from minigrad.ops.creation import tensor
from minigrad.ops.shape.join import cat, stack
from minigrad.tensor import Tensor

__all__ = ["PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence"]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Step 0 of each sequence, then step 1 of those that have one, and so on. The longest sequence comes first.

    `batch_sizes` counts the sequences at each step. The indices lead to that order and back, if it is another.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        """The way back follows from the way there."""
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with their data converted, and their indices on its device."""
        data = self.data.to(*args, **kwargs)
        indices = [None if x is None else x.to(data.device) for x in (self.sorted_indices, self.unsorted_indices)]
        return PackedSequence(data, self.batch_sizes, *indices)

    def cpu(self) -> PackedSequence:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self) -> PackedSequence:
        """`to("cuda")`."""
        return self.to("cuda")


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack sequences as (steps, batch, ...), each filled up to the length of the longest."""
    sequences = list(sequences)
    if padding_side not in ("left", "right") or not sequences:
        raise ValueError(f'pad_sequence: give some sequences, and padding_side "left" or "right", not {padding_side!r}')
    longest = max(map(len, sequences))
    rows = []
    for sequence in sequences:
        sequence = sequence.to(sequences[0].dtype)  # An empty one is often of floats by accident.
        filler = sequence.new_full((), padding_value).expand(longest - len(sequence), *sequence.shape[1:])
        rows.append(cat([sequence, filler] if padding_side == "right" else [filler, sequence]))
    return stack(rows, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of (steps, batch, ...). With `enforce_sorted`, the lengths must already be falling."""
    op = "pack_padded_sequence"
    padded = input.transpose(0, 1) if batch_first else input
    steps, batch = padded.shape[:2]
    counts = np.asarray(lengths, int64)
    if counts.shape != (batch,) or not batch or counts.min() < 1 or counts.max() > steps:
        raise RuntimeError(f"{op}: the lengths are {counts.tolist()}: give {batch} of them, each from 1 to {steps}")
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError(f"{op}: the lengths {counts.tolist()} are not falling: pass enforce_sorted=False")
    order = np.argsort(-counts, kind="stable")
    is_real = np.arange(counts.max())[:, None] < counts[order]
    step, rank = is_real.nonzero()
    data = padded.flatten(0, 1).index_select(0, _indices(padded, step * batch + order[rank]))
    batch_sizes = tensor(is_real.sum(1), int64, "cpu")
    if enforce_sorted:
        return PackedSequence(data, batch_sizes)
    return PackedSequence(data, batch_sizes, _indices(data, order), _indices(data, order.argsort()))


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The reverse of `pack_padded_sequence`: the padded batch, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(f"pad_packed_sequence: total_length is {steps}: give at least {len(sizes)}")
    is_real = np.arange(sizes[0]) < np.pad(sizes, (0, steps - len(sizes)))[:, None]
    rows = np.full(is_real.shape, len(data))  # Padding reads a row that is put after the data.
    rows[is_real] = np.arange(len(data))
    if sequence.unsorted_indices is not None:
        rows = rows[:, sequence.unsorted_indices.numpy()]
    lengths = tensor((rows < len(data)).sum(0), int64, "cpu")
    rows = rows.T if batch_first else rows
    with_filler = cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    return with_filler.index_select(0, _indices(data, rows.ravel())).unflatten(0, rows.shape), lengths


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def _indices(like: Tensor, numbers: Array) -> Tensor:
    return like.new_tensor(numbers, dtype=int64)
