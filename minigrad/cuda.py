"""Just enough of `torch.cuda` for scripts that ask whether there is one."""

__all__ = ["is_available"]


def is_available() -> bool:
    """Always False: minigrad reaches GPUs through OpenGL. See `minigrad.gl.is_available`."""
    return False
