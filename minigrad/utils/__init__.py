"""Tools around training. `tensorboard` and `einops` need those libraries, so `import *` leaves them out."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.utils import data

if TYPE_CHECKING:
    from minigrad.utils import checkpoint, dlpack

__all__ = ["checkpoint", "data", "dlpack"]

load_on_first_use(__name__)
