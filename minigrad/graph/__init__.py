"""Kernels that are listed instead of run: the queue, fusion and plans."""
