"""Transforms that choose at random for each call. `manual_seed` seeds them. A range is (least, most)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from minigrad.nn.functional.basic import check_probability
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor
from minigrad.utils.data.samplers import numpy_generator
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.conversions import Picture
from minigrad.vision.transforms.fixed import Transform, with_options
from minigrad.vision.transforms.geometry import Fill, Interpolation, InterpolationMode, Pair, as_pair

Range = Sequence[float]

_TRIES = 10  # To find a rectangle that fits in the image.


def _rng() -> np.random.Generator:
    return numpy_generator(None)


def _draw(name: str, given: float | Range, centre: float = 0, least: float = -math.inf) -> float:
    """A uniform number from a range, or from within `given` of the centre."""
    bounds = given if isinstance(given, Sequence) else (max(centre - given, least), centre + given)
    if len(bounds) != 2 or not least <= bounds[0] <= bounds[1]:
        raise ValueError(f"transforms: {name} is {given}: give a number, 0 or more, or (least, most)")
    return _rng().uniform(bounds[0], bounds[1])


def _rectangle(height: int, width: int, scale: Range, ratio: Range) -> tuple[int, int, int, int] | None:
    """The top, left, height and width of a rectangle with some share of the area, and some width over height."""
    rng = _rng()
    for _ in range(_TRIES):
        area = height * width * _draw("scale", scale)
        aspect = math.exp(_draw("ratio", [math.log(bound) for bound in ratio]))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            return int(rng.integers(height - rows + 1)), int(rng.integers(width - columns + 1)), rows, columns
    return None


class _Sometimes(Transform):
    """Changes the image with the probability `p`."""

    p: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_probability(type(self).__name__, self.p)

    @override
    def forward(self, img: Picture) -> Picture:
        return self._change(img) if _rng().random() < self.p else img

    def _change(self, img: Picture) -> Picture:
        raise NotImplementedError


@with_options
class RandomHorizontalFlip(_Sometimes):
    """Swap left and right, with the probability `p`."""

    p: float = 0.5

    def _change(self, img: Picture) -> Picture:
        return F.hflip(img)


@with_options
class RandomVerticalFlip(_Sometimes):
    """Swap top and bottom, with the probability `p`."""

    p: float = 0.5

    def _change(self, img: Picture) -> Picture:
        return F.vflip(img)


@with_options
class RandomGrayscale(_Sometimes):
    """Take the colours away, with the probability `p`."""

    p: float = 0.1

    def _change(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0])


@with_options
class RandomApply(_Sometimes):
    """Apply all the transforms, with the probability `p`."""

    transforms: Sequence[Callable[[Any], Any]]
    p: float = 0.5

    def _change(self, img: Picture) -> Picture:
        for transform in self.transforms:
            img = transform(img)
        return img


@with_options
class RandomErasing(_Sometimes):
    """Fill a rectangle of a tensor with `value`, or with noise for "random", with the probability `p`."""

    p: float = 0.5
    scale: Range = (0.02, 0.33)
    ratio: Range = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def _change(self, img: Tensor) -> Tensor:
        if not is_tensor(img):
            raise TypeError(f"RandomErasing: got a {type(img).__name__}: put ToTensor first")
        channels, height, width = F.get_dimensions(img)
        found = _rectangle(height, width, self.scale, [1 / bound for bound in reversed(self.ratio)])
        if found is None:
            return img
        top, left, rows, columns = found
        is_noise = self.value == "random"
        fill = _rng().standard_normal((channels, rows, columns)) if is_noise else np.reshape(self.value, (-1, 1, 1))
        erased = img if self.inplace else img.clone()
        erased[..., top : top + rows, left : left + columns] = img.new_tensor(fill)
        return erased


@with_options
class RandomChoice(Transform):
    """Apply one of the transforms. `p` holds their weights."""

    transforms: Sequence[Callable[[Any], Any]]
    p: Sequence[float] | None = None

    @override
    def forward(self, img: Picture) -> Picture:
        shares = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[_rng().choice(len(self.transforms), p=shares)](img)


@with_options
class RandomCrop(Transform):
    """Add any `padding`, and keep a rectangle of this size from anywhere."""

    size: Pair
    padding: Pair | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    @staticmethod
    def get_params(img: Picture, output_size: Pair) -> tuple[int, int, int, int]:
        """The top, left, height and width for `crop`."""
        _, height, width = F.get_dimensions(img)
        rows, columns = as_pair("RandomCrop", output_size)
        if rows > height or columns > width:
            raise ValueError(
                f"RandomCrop: {rows, columns} is larger than the image {height, width}: pass pad_if_needed"
            )
        top, left = _rng().integers([height - rows + 1, width - columns + 1]).tolist()
        return top, left, rows, columns

    @override
    def forward(self, img: Picture) -> Picture:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            rows, columns = as_pair("RandomCrop", self.size)
            img = F.pad(img, [max(columns - width, 0), max(rows - height, 0)], self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


@with_options
class RandomResizedCrop(Transform):
    """Resize a rectangle that has a share of the area in `scale`, and a width over height in `ratio`."""

    size: Pair
    scale: Range = (0.08, 1.0)
    ratio: Range = (3 / 4, 4 / 3)
    interpolation: Interpolation = InterpolationMode.BILINEAR
    antialias: bool | None = True

    @staticmethod
    def get_params(img: Picture, scale: Range, ratio: Range) -> tuple[int, int, int, int]:
        """The top, left, height and width for `crop`. If no try fits, they are of the middle of the image."""
        _, height, width = F.get_dimensions(img)
        rows, columns = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return _rectangle(height, width, scale, ratio) or ((height - rows) // 2, (width - columns) // 2, rows, columns)

    @override
    def forward(self, img: Picture) -> Picture:
        size = as_pair("RandomResizedCrop", self.size)
        return F.resized_crop(
            img, *self.get_params(img, self.scale, self.ratio), size, self.interpolation, self.antialias
        )


@with_options
class RandomRotation(Transform):
    """Turn by an angle in a range, or of up to `degrees` either way."""

    degrees: float | Range
    interpolation: Interpolation = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    @override
    def forward(self, img: Picture) -> Picture:
        return F.rotate(img, _draw("degrees", self.degrees), self.interpolation, self.expand, self.center, self.fill)


@with_options
class RandomAffine(Transform):
    """Turn, move by up to shares (x, y) of the size, scale, and shear. Four shears are a range for x and one for y."""

    degrees: float | Range
    translate: Sequence[float] | None = None
    scale: Range | None = None
    shear: float | Range | None = None
    interpolation: Interpolation = InterpolationMode.NEAREST
    fill: Fill = 0
    center: Sequence[float] | None = None

    @override
    def forward(self, img: Picture) -> Picture:
        shares = zip(self.translate or (0, 0), F.get_image_size(img), strict=True)
        move = [round(_draw("translate", share * size)) for share, size in shares]
        scale = _draw("scale", self.scale or (1, 1))
        shear = self.shear or 0
        ranges = (shear[:2], shear[2:] or 0) if isinstance(shear, Sequence) else (shear, 0)
        shears = [_draw("shear", each) for each in ranges]
        return F.affine(
            img, _draw("degrees", self.degrees), move, scale, shears, self.interpolation, self.fill, self.center
        )


@with_options
class ColorJitter(Transform):
    """Change four things, in a random order. Each factor is from a range, or up to that far from no change."""

    brightness: float | Range = 0
    contrast: float | Range = 0
    saturation: float | Range = 0
    hue: float | Range = 0

    @override
    def forward(self, img: Picture) -> Picture:
        for name in _rng().permutation(["brightness", "contrast", "saturation", "hue"]).tolist():
            if given := getattr(self, name):
                factor = _draw(name, given) if name == "hue" else _draw(name, given, centre=1, least=0)
                img = getattr(F, f"adjust_{name}")(img, factor)
        return img


@with_options
class GaussianBlur(Transform):
    """Blur with a bell curve, whose standard deviation is `sigma` or from that range."""

    kernel_size: Pair
    sigma: float | Range = (0.1, 2.0)

    @override
    def forward(self, img: Picture) -> Picture:
        return F.gaussian_blur(img, self.kernel_size, _draw("sigma", as_pair("GaussianBlur", self.sigma)))
