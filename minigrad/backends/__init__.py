"""The flags of PyTorch's backends. They only tune its speed, so here they can be set and read, and do nothing."""

from minigrad.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
