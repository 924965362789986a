"""Just enough of `torch.cuda` for scripts that ask whether there is one."""

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """Always False: minigrad reaches GPUs through OpenGL. See `minigrad.gl.is_available`."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch without CUDA. `minigrad.manual_seed` seeds every device."""


manual_seed_all = manual_seed
