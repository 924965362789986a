"""Activation checkpointing saves memory without changing a result. Here it saves none: the function is just called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["checkpoint"]

Output = TypeVar("Output")


def checkpoint(
    function: Callable[..., Output],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Output:
    """Call the function."""
    return function(*args, **kwargs)
