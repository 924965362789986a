"""Apple's device. While minigrad stands in for PyTorch, "mps" is a name for "gl", just as "cuda" is."""

from minigrad.cuda import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
