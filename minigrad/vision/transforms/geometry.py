"""Resizing, cropping, padding, flipping and turning. Pillow works on its own images, and tensor ops on tensors."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from minigrad.core.dtypes import Array
from minigrad.nn import functional as F
from minigrad.ops.shape.join import cat
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor
from minigrad.vision.transforms.conversions import Picture, as_batch, get_dimensions, like

Pair = int | Sequence[int]
Fill = float | Sequence[float] | None

_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


class InterpolationMode(enum.Enum):
    """How new pixels come from old ones. The last three are only for Pillow's images."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation = InterpolationMode | int  # Or one of Pillow's constants.


def _mode(interpolation: Interpolation) -> InterpolationMode:
    if isinstance(interpolation, int):
        return InterpolationMode[Image.Resampling(interpolation).name]
    return InterpolationMode(interpolation)


def _filter(interpolation: Interpolation) -> Image.Resampling:
    return Image.Resampling[_mode(interpolation).name.removesuffix("_EXACT")]


def as_pair(op: str, size: Any) -> tuple[Any, Any]:
    """A height and a width, from both or from one number."""
    numbers = list(size) if isinstance(size, Sequence) else [size]
    if len(numbers) not in (1, 2):
        raise ValueError(f"{op}: got {size}: give one number, or two for the height and the width")
    return numbers[0], numbers[-1]


def resize(
    img: Picture,
    size: Pair,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resize to (height, width). One number is for the shorter side, unless the longer would then pass `max_size`."""
    _, height, width = get_dimensions(img)
    new_height, new_width = as_pair("resize", size)
    if not isinstance(size, Sequence) or len(size) == 1:
        short = new_height
        long = int(short * max(height, width) / min(height, width))
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
        new_height, new_width = (long, short) if width <= height else (short, long)
    elif max_size is not None:
        raise ValueError("resize: max_size goes with one size, for the shorter side: leave it out")
    if (new_height, new_width) == (height, width):
        return img
    if not is_tensor(img):
        return img.resize((new_width, new_height), _filter(interpolation))
    mode = _mode(interpolation).value
    blurs = bool(antialias) and mode in ("bilinear", "bicubic")
    resized = F.interpolate(as_batch(img), (new_height, new_width), mode=mode, antialias=blurs)
    return _reshaped_like(resized, img)


def _reshaped_like(batch: Tensor, image: Tensor) -> Tensor:
    result = batch.reshape(*image.shape[:-2], *batch.shape[-2:])
    # A mask of labels may hold any integers.
    return (
        like(result, image) if image.dtype == np.uint8 or image.is_floating_point() else result.round().to(image.dtype)
    )


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A rectangle of the image. What lies outside it is 0."""
    _, old_height, old_width = get_dimensions(img)
    if not is_tensor(img):
        return img.crop((left, top, left + width, top + height))
    outside = [max(amount, 0) for amount in (-left, left + width - old_width, -top, top + height - old_height)]
    padded = F.pad(img, outside) if any(outside) else img
    return padded.narrow(-2, max(top, 0), height).narrow(-1, max(left, 0), width)


def center_crop(img: Picture, output_size: Pair) -> Picture:
    """The middle of the image."""
    _, old_height, old_width = get_dimensions(img)
    height, width = map(int, as_pair("center_crop", output_size))
    top, left = (
        round(spare / 2) if spare >= 0 else int(spare / 2) for spare in (old_height - height, old_width - width)
    )
    return crop(img, top, left, height, width)


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Pair,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    get_dimensions(img)
    return img.flip(-1) if is_tensor(img) else ImageOps.mirror(img)


def vflip(img: Picture) -> Picture:
    """Swap top and bottom."""
    get_dimensions(img)
    return img.flip(-2) if is_tensor(img) else ImageOps.flip(img)


def pad(img: Picture, padding: Pair, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Add a border: one amount, (left and right, top and bottom), or (left, top, right, bottom)."""
    _, height, width = get_dimensions(img)
    amounts = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(amounts) not in (1, 2, 4) or padding_mode not in _PADDING_MODES:
        raise ValueError(
            f"pad: got {padding} and {padding_mode!r}: give 1, 2 or 4 amounts, and one of {_PADDING_MODES}"
        )
    left, top, right, bottom = amounts * (4 // len(amounts))
    if padding_mode == "constant":
        if is_tensor(img):
            return F.pad(img, (left, right, top, bottom), value=float(fill or 0))  # type: ignore[arg-type]
        return ImageOps.expand(img, (left, top, right, bottom), _colour(fill, img))

    def sources(length: int, before: int, after: int) -> Array:
        kept = np.arange(max(-before, 0), length - max(-after, 0))
        return np.asarray(np.pad(kept, (max(before, 0), max(after, 0)), padding_mode))  # type: ignore[call-overload]

    rows, columns = sources(height, top, bottom), sources(width, left, right)
    if is_tensor(img):
        return img[..., rows, :][..., columns]
    padded = img.crop((0, 0, len(columns), len(rows)))  # It keeps the mode and the palette.
    padded.frombytes(Image.fromarray(np.asarray(img)[rows][:, columns]).tobytes())
    return padded


def _colour(fill: Fill, image: Image.Image) -> Any:
    channels = len(image.getbands())
    levels = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(levels) not in (1, channels):
        raise ValueError(f"transforms: fill is {fill}: give one number, or one for each of {channels} channels")
    colour = tuple(map(float if image.mode == "F" else int, levels * (channels // len(levels))))
    return colour if channels > 1 else colour[0]


def rotate(
    img: Picture,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn anticlockwise by degrees, about the middle or about (x, y). With `expand`, the image grows to hold it."""
    get_dimensions(img)
    if not is_tensor(img):
        return img.rotate(angle, _filter(interpolation), expand, center, fillcolor=_colour(fill, img))
    if expand:
        raise NotImplementedError("rotate: expand=True takes a PIL image: rotate before ToTensor, or pad first")
    return affine(img, -angle, (0, 0), 1.0, 0.0, interpolation, fill, center)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear by degrees along x or (x, y), turn clockwise, and scale, all about `center`; then move by (x, y) pixels."""
    _, height, width = get_dimensions(img)
    if not scale > 0:
        raise ValueError(f"affine: scale is {scale}: give a number above 0")
    shears = as_pair("affine", shear) if isinstance(shear, Sequence) else (shear, 0)
    along_x, along_y = (math.tan(math.radians(degrees)) for degrees in shears)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    forward = scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [-along_y, 1]] @ [[1, -along_x], [0, 1]]
    # Each new pixel is looked up in the old image, so this is the inverse map.
    linear = np.linalg.inv(forward)
    middle = np.array([width, height]) / 2
    pivot = middle if center is None else np.asarray(center, float)
    offset = pivot - linear @ (pivot + np.asarray(translate))
    if not is_tensor(img):
        matrix = np.column_stack([linear, offset]).ravel().tolist()
        return img.transform(
            img.size, Image.Transform.AFFINE, matrix, _filter(interpolation), fillcolor=_colour(fill, img)
        )

    # affine_grid measures from -1 to 1, not in pixels.
    theta = np.column_stack([linear * middle, linear @ middle + offset - middle]) / middle[:, None]
    batch = as_batch(img)
    grid = F.affine_grid(batch.new_tensor(theta).expand(len(batch), 2, 3), batch.shape)
    sampled = F.grid_sample(
        cat([batch, batch.new_ones(len(batch), 1, height, width)], 1), grid, _mode(interpolation).value
    )
    result, coverage = sampled[:, :-1], sampled[:, -1:]
    if fill is not None:
        result = result * coverage + (1 - coverage) * batch.new_tensor(fill).reshape(-1, 1, 1)
    return _reshaped_like(result, img)
