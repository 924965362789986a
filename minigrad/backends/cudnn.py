"""The flags of cuDNN. minigrad gives the same bits at every run, whatever `deterministic` says."""

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]

allow_tf32 = True
benchmark = False
deterministic = False
enabled = True


def is_available() -> bool:
    """Always False."""
    return False


def version() -> None:
    """Always None."""
