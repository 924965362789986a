"""The spelling of torchvision's newer transforms, for one image at a time. It has no boxes, masks or videos."""

from __future__ import annotations

from typing import Any

from typing_extensions import override

from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor
from minigrad.vision.transforms import *  # noqa: F403
from minigrad.vision.transforms import functional as F
from minigrad.vision.transforms.fixed import Transform, with_options


@with_options
class ToImage(Transform):
    """From an image, an array or a tensor to a tensor, with its numbers as they are."""

    @override
    def forward(self, pic: Any) -> Tensor:
        if not is_tensor(pic):
            return F.pil_to_tensor(pic)
        return pic.unsqueeze(0) if pic.ndim == 2 else pic


@with_options
class ToDtype(Transform):
    """Convert a tensor. With `scale`, between bytes from 0 to 255 and floats from 0 to 1."""

    dtype: Any
    scale: bool = False

    @override
    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype) if self.scale else image.to(self.dtype)
