"""What the datasets of images share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from minigrad.utils.data import Dataset

Folder = str | os.PathLike[str]
Transform = Callable[[Any], Any] | None


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target. `transform` is applied to each image, and `target_transform` to each target."""

    def __init__(self, root: Folder = "", *, transform: Transform = None, target_transform: Transform = None) -> None:
        self.root = os.path.expanduser(root)
        self.transform = transform
        self.target_transform = target_transform

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__}: a dataset must define __len__()")

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            image = self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    def __repr__(self) -> str:
        return f"Dataset {type(self).__name__}\n    Number of datapoints: {len(self)}\n    Root location: {self.root}"


def numbered(classes: list[str]) -> dict[str, int]:
    """The label of each class."""
    return {name: label for label, name in enumerate(classes)}
