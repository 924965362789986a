"""Images, as in torchvision: datasets, transforms, and grids of images. It needs Pillow."""

import importlib.util

from minigrad.compat.versions import TORCHVISION_VERSION, Version
from minigrad.lazy import load_on_first_use

if importlib.util.find_spec("PIL") is None:
    raise ImportError("vision needs Pillow: pip install pillow")

from minigrad.vision import datasets, transforms, utils

__version__ = Version(f"{TORCHVISION_VERSION}+minigrad")
__all__ = ["datasets", "transforms", "utils"]

load_on_first_use(__name__)
