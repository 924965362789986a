"""Running programs that were written for PyTorch: its import paths, its settings, and minigrad under its name."""
