"""Settings that tune PyTorch's speed. They are checked, and do nothing."""

from __future__ import annotations

import os

_threads = os.cpu_count() or 1


def set_num_threads(threads: int, /) -> None:
    """Only `get_num_threads` follows this. NumPy's threads are set by OMP_NUM_THREADS."""
    global _threads
    set_num_interop_threads(threads)
    _threads = threads


def get_num_threads() -> int:
    """What `set_num_threads` was given, or else the number of cores."""
    return _threads


def set_num_interop_threads(threads: int, /) -> None:
    """Does nothing."""
    if not isinstance(threads, int) or threads < 1:
        raise RuntimeError(f"set_num_threads: got {threads!r}: give a whole number, 1 or more")


def set_float32_matmul_precision(precision: str) -> None:
    """Does nothing: products are always computed in full float32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f'set_float32_matmul_precision: got {precision!r}: give "highest", "high" or "medium"')


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Does nothing: every kernel gives the same bits at each run anyway."""
