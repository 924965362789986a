"""Max pooling with no unfolded copy, for windows that are small and not dilated, and its gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.core.dtypes import Array, int64
from minigrad.core.layout import Shape, ceil_div
from minigrad.core.op import Call
from minigrad.core.value import Value
from minigrad.declare import shader
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.operand import divider
from minigrad.gl.codegen.schedule import Epilogue, Schedule, copy
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.common import sample
from minigrad.ops.indexing.rows import pick
from minigrad.ops.linalg.patches import Windows, unfold, unfolded
from minigrad.ops.linalg.pieces import WindowKernel, pieces_of

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

MAX_TAPS = 4096  # One invocation visits all taps of four windows, and llvmpipe ends its loops after 65,535 passes.

_EXAMPLES = (
    Windows((5, 6), (3, 3), (3, 2), (2, 2), (1, 0), (1, 1)),
    Windows((4, 5), (2, 2), (2, 2), (2, 2), (0, 0), (1, 1)),
)


def can_pool_directly(windows: Windows) -> bool:
    """Whether the ops here take these windows."""
    return math.prod(windows.kernel) <= MAX_TAPS and windows.dilation == (1, 1)


def _checked(op: str, windows: Windows) -> Windows:
    if not can_pool_directly(windows):
        raise ValueError(f"{op}: the windows are dilated or have over {MAX_TAPS} taps: use F.max_pool2d")
    return windows


def _dividers(**sizes: int) -> dict[str, Any]:
    return {f"by_{name}": (*divider(size), 1) for name, size in sizes.items()}


def _loop_bounds(counts: Shape, uniform: str) -> dict[str, Any]:
    """The usual, short loops get constant bounds, so that they are unrolled. All others share one program."""
    down, across = counts if max(counts) <= 2 else (f"{uniform}.x", f"{uniform}.y")
    return {"DOWN": down, "ACROSS": across}


def _launch(gl: Schedule, out: tuple[Value, Value], x: Value, *, windows: Windows) -> None:
    source = shader_file(__file__, "max_pool", **_loop_bounds(windows.kernel, "kernel"))
    for piece in pieces_of(gl, x, windows, words_per_place=2 * x.shape[1]):
        parts = [piece.of(result, "places") for result in out]
        values, taps = results = [part if part.is_whole else gl.new(part.shape, part.dtype) for part in parts]
        rows, columns = piece.windows.places
        buffers = {"x": gl.contiguous(piece.of(x, "pixels")), "values": values, "taps": taps}
        uniforms = piece.windows._asdict() | _dividers(rows=rows, columns=columns) | {"count": values.size}
        gl.launch(source, ceil_div(values.size, 4), buffers | uniforms, work=4 * math.prod(windows.kernel))
        for result, part in zip(results, parts, strict=True):
            if result is not part:
                copy(gl, result, part)


@shader(
    glsl=_launch,
    shape=lambda x, windows: [(*x.shape[:2], *_checked("max_pool", windows).places)] * 2,
    returns=(None, int64),
    examples=lambda rng: [(sample(rng, 2, 2, *windows.size), {"windows": windows}) for windows in _EXAMPLES],
)
def max_pool(x: Array, *, windows: Windows) -> tuple[Array, Array]:
    """The largest pixel of each window of (batch, channels, height, width), and the first tap that holds it."""
    patches = unfolded(x, windows, -np.inf)
    values = patches.max(2)
    is_top = patches == values[:, :, None]
    if not np.isfinite(values).all():  # NaN equals nothing, and the padding equals -inf.
        is_top = (is_top | np.isnan(patches)) & unfolded(np.ones((1, 1, *windows.size), bool), windows, False)
    # This is argmax, which NumPy is slow at along a short dimension.
    count = patches.shape[2]
    from_the_end = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None, None]
    return values, count - (is_top * from_the_end).max(2)


def _launch_grad(gl: Schedule, call: Call, epilogue: Epilogue) -> None:
    (dy, taps), windows = call.inputs, call.attrs["windows"]
    chain = Chain(gl, epilogue.calls, epilogue.outputs, call.out.size, gl.target.pack, given=call.out.data)
    overlap = tuple(map(ceil_div, windows.kernel, windows.stride))
    bounds = _loop_bounds(overlap, "overlap")
    source = chain.source + shader_file(__file__, "max_pool_grad", **bounds, LANES=chain.lanes)
    (height, width), (down, across) = windows.size, windows.stride
    uniforms = windows._asdict() | _dividers(width=width, height=height, stride_down=down, stride_across=across)
    del uniforms["size"]  # The chain has a `size` of its own.
    bindings = uniforms | chain.bindings | {"overlap": overlap, "dy": gl.contiguous(dy), "taps": gl.contiguous(taps)}
    gl.launch(source, ceil_div(call.out.size, chain.lanes), bindings, work=8 * math.prod(overlap))


def _grad_example(rng: np.random.Generator, windows: Windows) -> tuple[Any, ...]:
    taps = rng.integers(0, math.prod(windows.kernel), (2, 2, *windows.places))
    return sample(rng, *taps.shape), taps, {"windows": windows}


@shader(
    glsl=WindowKernel(_launch_grad, ("places", "places", "pixels"), lambda gl, call: 2 * call.out.shape[1]),
    shape=lambda dy, taps, windows: (*dy.shape[:2], *_checked("max_pool_grad", windows).size),
    examples=lambda rng: [_grad_example(rng, windows) for windows in _EXAMPLES],
)
def max_pool_grad(dy: Array, taps: Array, *, windows: Windows) -> Array:
    """Gradient of max_pool: each element of dy is added to the pixel at its tap."""
    padded = np.zeros((*dy.shape[:2], *windows.padded_size), dy.dtype)
    height, width = windows.padded_size
    down, across = np.indices(windows.kernel).reshape(2, -1)
    rows, columns = np.indices(windows.places, sparse=True)
    positions = (down * width + across)[taps]
    positions += rows * windows.stride[0] * width + columns * windows.stride[1]
    positions += np.arange(0, padded.size, height * width).reshape(*dy.shape[:2], 1, 1)
    np.add.at(padded.reshape(-1), positions.reshape(-1), dy.reshape(-1))
    return windows.without_padding(padded)


max_pool.gradient("x")(lambda grad, out, windows: max_pool_grad(grad[0], out[1], windows=windows))


@max_pool_grad.gradient("dy")
def _(grad: Tensor, taps: Tensor, windows: Windows) -> Tensor:
    return pick(unfold(grad, windows=windows), taps, dim=2)
