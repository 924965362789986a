"""The flags of PyTorch's CUDA kernels."""

import contextlib
from types import SimpleNamespace

__all__ = ["enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp", "matmul", "sdp_kernel"]

matmul = SimpleNamespace(allow_tf32=False, allow_fp16_reduced_precision_reduction=True)


def enable_flash_sdp(enabled: bool) -> None:
    """Does nothing: attention has one kernel."""


enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp


def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> contextlib.AbstractContextManager[None]:
    """Does nothing for a `with` block: attention has one kernel."""
    return contextlib.nullcontext()
