"""Datasets that are a folder of files for each class."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from PIL import Image

from minigrad.vision.datasets.vision import Folder, Transform, VisionDataset, numbered

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: Folder) -> Image.Image:
    """The image in a file, in RGB."""
    with Image.open(path) as image:
        return image.convert("RGB")


pil_loader = default_loader


class DatasetFolder(VisionDataset):
    """Each folder in `root` is a class, numbered in the order of their names. `loader` opens a file."""

    def __init__(
        self,
        root: Folder,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        op = type(self).__name__
        if (extensions is None) == (is_valid_file is None):
            raise ValueError(f"{op}: give either extensions or is_valid_file")
        self.loader = loader
        self.extensions = extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples: list[tuple[str, int]] = []
        for name, label in sorted(self.class_to_idx.items()):
            paths = list(filter(is_valid_file or self._has_extension, _files_below(os.path.join(self.root, name))))
            if not paths and not allow_empty:
                raise FileNotFoundError(f"{op}: the class {name!r} has no valid file: remove it, or pass allow_empty")
            self.samples += [(path, label) for path in paths]
        self.targets = [label for _, label in self.samples]

    def find_classes(self, directory: Folder) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the label of each."""
        with os.scandir(directory) as entries:
            classes = sorted(entry.name for entry in entries if entry.is_dir())
        if not classes:
            raise FileNotFoundError(f"{type(self).__name__}: {directory} has no folders: put each class in one")
        return classes, numbered(classes)

    def _has_extension(self, path: str) -> bool:
        # On a foreign disk, macOS keeps the attributes of cat.png in ._cat.png, which is no image.
        return path.lower().endswith(self.extensions or ()) and not os.path.basename(path).startswith("._")

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._transformed(self.loader(path), label)

    def __len__(self) -> int:
        return len(self.samples)


def _files_below(folder: str) -> list[str]:
    walk = sorted(os.walk(folder, followlinks=True))
    return [os.path.join(parent, name) for parent, _, names in walk for name in sorted(names)]


class ImageFolder(DatasetFolder):
    """Images such as `root/cat/1.png`, where each folder is a class."""

    def __init__(
        self,
        root: Folder,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
