"""Between Pillow's images, arrays of (height, width, channels), and tensors of (channels, height, width).

New tensors are on "cpu", so that a batch reaches the GPU in one piece.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from minigrad.core.dtypes import as_dtype, default_float, float32, uint8
from minigrad.ops.creation import tensor as make_tensor
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

Picture = Any  # One of Pillow's images, or a tensor of (..., channels, height, width).


def get_dimensions(img: Picture) -> list[int]:
    """The channels, the height and the width."""
    if isinstance(img, Image.Image):
        return [len(img.getbands()), img.height, img.width]
    if not is_tensor(img) or img.ndim < 2:
        got = f"a tensor of shape {img.shape}" if is_tensor(img) else f"a {type(img).__name__}"
        raise TypeError(f"transforms: got {got}: give a PIL image or a tensor of one, from ToPILImage or ToTensor")
    return [img.shape[-3] if img.ndim > 2 else 1, *img.shape[-2:]]


def get_image_size(img: Picture) -> list[int]:
    """The width and the height."""
    _, height, width = get_dimensions(img)
    return [width, height]


def pil_to_tensor(pic: Any) -> Tensor:
    """An image or an array as a tensor, with its numbers as they are."""
    if not isinstance(pic, (Image.Image, np.ndarray)):
        raise TypeError(f"to_tensor: got a {type(pic).__name__}: give a PIL image or an array")
    array = np.asarray(pic)
    if array.ndim not in (2, 3):
        raise ValueError(f"to_tensor: the array is {array.shape}: give (height, width) or (height, width, channels)")
    return make_tensor(np.atleast_3d(array).transpose(2, 0, 1), device="cpu")


def to_tensor(pic: Any) -> Tensor:
    """An image or an array as a tensor. Bytes become floats from 0 to 1."""
    result = pil_to_tensor(pic.convert("L") if isinstance(pic, Image.Image) and pic.mode == "1" else pic)
    return result.to(default_float()) / 255 if result.dtype is uint8 else result


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """A tensor or an array as an image. Floats are from 0 to 1, unless the mode is "F"."""
    if not (is_tensor(pic) or isinstance(pic, np.ndarray)):
        raise TypeError(f"to_pil_image: got a {type(pic).__name__}: give a tensor or an array")
    array = np.atleast_3d(np.asarray(pic.permute(1, 2, 0) if is_tensor(pic) and pic.ndim == 3 else pic))
    if pic.ndim not in (2, 3) or array.shape[-1] > 4:
        raise ValueError(f"to_pil_image: the shape is {pic.shape}: give one image, of up to 4 channels")
    if array.dtype.kind == "f":
        array = array.astype(float32) if mode == "F" else (array * 255).clip(0, 255).astype(uint8)
    image = Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
    if mode in (None, image.mode):
        return image
    if array.dtype != uint8 or Image.getmodebands(mode) != array.shape[-1]:
        raise ValueError(f"to_pil_image: {array.shape[-1]} channels of {array.dtype} cannot have the mode {mode!r}")
    return Image.frombytes(mode, image.size, image.tobytes())


def convert_image_dtype(image: Tensor, dtype: Any = float32) -> Tensor:
    """Convert between bytes from 0 to 255 and floats from 0 to 1."""
    dtype = as_dtype(dtype)
    if not is_tensor(image) or not all(each is uint8 or each.kind == "f" for each in (image.dtype, dtype)):
        raise TypeError("convert_image_dtype: give a tensor, and convert between uint8 and floats")
    if image.is_floating_point() == (dtype.kind == "f"):
        return image.to(dtype)
    return image.to(dtype) / 255 if dtype.kind == "f" else (image * 255.999).to(dtype)


def normalize(
    tensor: Tensor, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
) -> Tensor:
    """Subtract a mean from each channel, and divide by a standard deviation."""
    if not is_tensor(tensor) or not tensor.is_floating_point() or tensor.ndim < 3:
        raise TypeError("normalize: give floats of shape (..., channels, height, width): put ToTensor first")
    means, deviations = (np.asarray(numbers, tensor.dtype).reshape(-1, 1, 1) for numbers in (mean, std))
    if not deviations.all():
        raise ValueError(f"normalize: std is {std}: it cannot be 0")
    if not {len(means), len(deviations)} <= {1, tensor.shape[-3]}:
        raise RuntimeError(f"normalize: got {mean} and {std} for shape {tensor.shape}: give one for each channel")
    result = (tensor - means) / deviations
    return tensor.copy_(result) if inplace else result


def like(result: Tensor, original: Tensor) -> Tensor:
    """Floats that were computed from an image, in its dtype."""
    return result if original.is_floating_point() else result.round().clamp(0, 255).to(original.dtype)


def as_batch(image: Tensor) -> Tensor:
    """An image as floats of (batch, channels, height, width)."""
    batch = image.reshape(-1, *get_dimensions(image))
    return batch if batch.is_floating_point() else batch.float()
