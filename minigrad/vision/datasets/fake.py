"""Noise, for trying a script out without data."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.vision.datasets.vision import Transform, VisionDataset
from minigrad.vision.transforms.conversions import to_pil_image


class FakeData(VisionDataset):
    """Random images of (channels, height, width), with random labels. Each index always gives the same."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size = size
        self.image_size = image_size
        self.num_classes = num_classes
        self.random_offset = random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        rng = np.random.default_rng(range(self.size)[index] + self.random_offset)
        channels, height, width = self.image_size
        image = to_pil_image(rng.integers(256, size=(height, width, channels), dtype=np.uint8))
        return self._transformed(image, int(rng.integers(self.num_classes)))

    def __len__(self) -> int:
        return self.size
