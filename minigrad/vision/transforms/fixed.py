"""Transforms that treat every image alike. Each holds the options of a function in `functional`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from typing_extensions import dataclass_transform, override

from minigrad.nn import Module
from minigrad.tensor import Tensor
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.conversions import Picture
from minigrad.vision.transforms.geometry import Fill, Interpolation, InterpolationMode, Pair

Class = TypeVar("Class", bound=type)


class Transform(Module):
    """A module, so that it also fits into a Sequential."""

    def __post_init__(self) -> None:
        super().__init__()


@dataclass_transform(eq_default=False)
def with_options(cls: Class) -> Class:
    """Make a dataclass that is still hashed by its identity, as a module must be."""
    return dataclasses.dataclass(eq=False)(cls)  # type: ignore[return-value]


@with_options
class Compose(Transform):
    """Apply transforms in turn."""

    transforms: Sequence[Callable[[Any], Any]]

    def forward(self, img: Any) -> Any:
        """The last result."""
        for transform in self.transforms:
            img = transform(img)
        return img


@with_options
class Lambda(Transform):
    """Apply a function."""

    lambd: Callable[[Any], Any]

    def forward(self, img: Any) -> Any:
        """Its result."""
        return self.lambd(img)


@with_options
class ToTensor(Transform):
    """From an image or an array of (height, width, channels) to a tensor. Bytes become floats from 0 to 1."""

    @override
    def forward(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)


@with_options
class PILToTensor(Transform):
    """From an image to a tensor, with its numbers as they are."""

    @override
    def forward(self, pic: Any) -> Tensor:
        return F.pil_to_tensor(pic)


@with_options
class ToPILImage(Transform):
    """From a tensor or an array to an image."""

    mode: str | None = None

    @override
    def forward(self, pic: Any) -> Picture:
        return F.to_pil_image(pic, self.mode)


@with_options
class ConvertImageDtype(Transform):
    """Convert between bytes from 0 to 255 and floats from 0 to 1."""

    dtype: Any

    @override
    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


@with_options
class Normalize(Transform):
    """Subtract a mean from each channel, and divide by a standard deviation."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    @override
    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


@with_options
class Resize(Transform):
    """Resize to (height, width), or the shorter side to one number."""

    size: Pair
    interpolation: Interpolation = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    @override
    def forward(self, img: Picture) -> Picture:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


@with_options
class CenterCrop(Transform):
    """Keep the middle."""

    size: Pair

    @override
    def forward(self, img: Picture) -> Picture:
        return F.center_crop(img, self.size)


@with_options
class Pad(Transform):
    """Add a border."""

    padding: Pair
    fill: Fill = 0
    padding_mode: str = "constant"

    @override
    def forward(self, img: Picture) -> Picture:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


@with_options
class Grayscale(Transform):
    """Keep only the brightness, in one channel or in three."""

    num_output_channels: int = 1

    @override
    def forward(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, self.num_output_channels)
