"""`torch.multiprocessing` is the standard library's. Tensors reach another process as copies."""

from multiprocessing import *  # noqa: F403

from minigrad.absent import stand_in

spawn = stand_in("minigrad.multiprocessing.spawn", "run it in one process, or see docs/distributed.md")


def set_sharing_strategy(new_strategy: str) -> None:
    """Does nothing, since no memory is shared."""
