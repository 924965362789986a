"""Changing colours, and blurring. Pillow works on its own images, and tensor ops on tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from minigrad.nn import functional as F
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor
from minigrad.vision.transforms.conversions import (
    Picture,
    as_batch,
    convert_image_dtype,
    get_dimensions,
    like,
    pil_to_tensor,
    to_pil_image,
)
from minigrad.vision.transforms.geometry import Pair, as_pair


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness of each pixel, in one channel or in three."""
    channels, _, _ = get_dimensions(img)
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: num_output_channels is {num_output_channels}: give 1 or 3")
    if not is_tensor(img):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    if channels not in (1, 3) or img.ndim < 3:
        raise TypeError(f"rgb_to_grayscale: the shape is {img.shape}: give 1 or 3 channels")
    grey = img
    if channels == 3:
        red, green, blue = img.split(1, -3)
        grey = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return grey.repeat_interleave(num_output_channels, -3)


to_grayscale = rgb_to_grayscale


def _check_factor(op: str, img: Picture, factor: float) -> None:
    get_dimensions(img)
    if not factor >= 0:
        raise ValueError(f"{op}: the factor is {factor}: give 0 or more")


def _away_from(other: Tensor | float, image: Tensor, factor: float) -> Tensor:
    moved = float(factor) * image + (1.0 - factor) * other
    return moved.clamp(0, 1 if image.is_floating_point() else 255).to(image.dtype)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """0 gives black, and 1 changes nothing."""
    _check_factor("adjust_brightness", img, brightness_factor)
    if is_tensor(img):
        return _away_from(0.0, img, brightness_factor)
    return ImageEnhance.Brightness(img).enhance(brightness_factor)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """0 gives one shade of grey, and 1 changes nothing."""
    _check_factor("adjust_contrast", img, contrast_factor)
    if is_tensor(img):
        return _away_from(rgb_to_grayscale(img).mean((-3, -2, -1), keepdim=True), img, contrast_factor)
    return ImageEnhance.Contrast(img).enhance(contrast_factor)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """0 gives a grey image, and 1 changes nothing."""
    _check_factor("adjust_saturation", img, saturation_factor)
    if is_tensor(img):
        return _away_from(rgb_to_grayscale(img), img, saturation_factor)
    return ImageEnhance.Color(img).enhance(saturation_factor)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turn the colour wheel by a share of a turn, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor is {hue_factor}: give one from -0.5 to 0.5")
    if get_dimensions(img)[0] == 1:
        return img
    if not is_tensor(img):
        hue, saturation, value = img.convert("HSV").split()
        turned = hue.point(lambda level: (level + int(hue_factor * 255)) % 256)
        return Image.merge("HSV", (turned, saturation, value)).convert(img.mode)

    colours = img if img.is_floating_point() else convert_image_dtype(img)
    red, green, blue = colours.split(1, -3)
    top = colours.amax(-3, keepdim=True)
    chroma = top - colours.amin(-3, keepdim=True)
    # The hue in sixths of a turn, times the chroma.
    sixths = (green - blue).where(top == red, (blue - red + 2 * chroma).where(top == green, red - green + 4 * chroma))
    hue = sixths / chroma.where(chroma > 0, 1) + 6 * hue_factor
    place = (hue + colours.new_tensor([5, 3, 1]).reshape(3, 1, 1)) % 6
    return convert_image_dtype(top - chroma * place.minimum(4 - place).clamp(0, 1), img.dtype)


def gaussian_blur(img: Picture, kernel_size: Pair, sigma: float | Sequence[float] | None = None) -> Picture:
    """Blur with a bell curve. Both options are one number, or (along x, along y)."""
    get_dimensions(img)
    sizes = as_pair("gaussian_blur", kernel_size)
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else as_pair("gaussian_blur", sigma)
    if any(size < 1 or size % 2 == 0 for size in sizes) or min(sigmas) <= 0:
        raise ValueError(f"gaussian_blur: got {kernel_size} and {sigma}: give odd sizes, and sigmas above 0")
    if not is_tensor(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), sizes, sigmas), img.mode)
    across, down = (np.exp(-0.5 * ((np.arange(n) - n // 2) / s) ** 2) for n, s in zip(sizes, sigmas, strict=True))
    bell = np.outer(down / down.sum(), across / across.sum())
    planes = as_batch(img).flatten(0, 1).unsqueeze(1)
    padded = F.pad(planes, [sizes[0] // 2] * 2 + [sizes[1] // 2] * 2, "reflect")
    return like(F.conv2d(padded, planes.new_tensor(bell[None, None])).reshape(img.shape), img)
