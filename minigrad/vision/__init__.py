"""Images, as in torchvision: datasets, transforms, and grids of images. It needs Pillow."""

import importlib.util

from minigrad.lazy import load_on_first_use

if importlib.util.find_spec("PIL") is None:
    raise ImportError("vision needs Pillow: pip install pillow")

from minigrad.vision import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]

load_on_first_use(__name__)
