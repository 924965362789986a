"""The GL kernels of the ops in convolution.py. Each is a direct shader where that wins, or else unfolds and multiplies.

A direct shader is written out for the kernel's width and the stride along a row. Other sizes are uniforms.
"""

from __future__ import annotations

import math
from typing import Any

from minigrad.core.layout import Layout, ceil_div
from minigrad.core.op import Call
from minigrad.core.registry import get_op
from minigrad.core.value import Value
from minigrad.gl.codegen.elementwise import Chain
from minigrad.gl.codegen.fusion import schedule_calls, schedule_epilogue
from minigrad.gl.codegen.schedule import Epilogue, Schedule, copy
from minigrad.gl.codegen.split import narrow
from minigrad.gl.codegen.text import shader_file
from minigrad.ops.linalg.patches import Windows
from minigrad.ops.linalg.pieces import WindowKernel
from minigrad.ops.linalg.tiling import MAX_DEPTH, slice_of_long_sum

WIDEST_KERNEL = 7
LONGEST_STRIDE = 2
MAX_OUTPUTS_ON_A_GPU = 32  # Past this, there are enough rows for the matmul kernel that uses shared memory.
MAX_OUTPUTS_IN_SOFTWARE = 128  # Past this, unfolding is too small a part of the work to matter.


def _is_direct(gl: Schedule, call: Call, outputs: int, filter_size: int) -> bool:
    """Whether windows share enough pixels, and feed so few outputs in a group, that unfolding them does not pay."""
    windows: Windows = call.attrs["windows"]
    taps, stride = windows.kernel[1], windows.stride[1]
    most = MAX_OUTPUTS_IN_SOFTWARE if gl.target.software_tuning else MAX_OUTPUTS_ON_A_GPU
    return (
        stride < taps <= WIDEST_KERNEL
        and stride <= LONGEST_STRIDE
        and windows.dilation[1] == 1
        and outputs <= most
        and filter_size <= MAX_DEPTH
        and gl.target.limits.fits(call.attrs["groups"] * (outputs + 16) * filter_size, call.out.dtype)
        and all(x.size for x in call.inputs)
    )


def _geometry(windows: Windows) -> dict[str, Any]:
    uniforms = windows._asdict()
    uniforms["image"] = uniforms.pop("size")  # An epilogue has a `size` of its own.
    return uniforms


def _macros(gl: Schedule, windows: Windows) -> dict[str, int]:
    return {"TAPS": windows.kernel[1], "STRIDE": windows.stride[1], "GROUP": 8 if gl.target.software_tuning else 64}


def _by_group(gl: Schedule, x: Value, groups: int) -> Value:
    """Images as (batch, groups, channels, pixels)."""
    batch, channels, height, width = x.shape
    return gl.reshape(x, (batch, groups, channels // groups, height * width))


def _filters(gl: Schedule, weight: Value, groups: int) -> Value:
    """A weight as (groups, outputs, channels * taps)."""
    return gl.reshape(weight, (groups, weight.shape[0] // groups, math.prod(weight.shape[1:])))


def _patches(gl: Schedule, x: Value, windows: Windows, groups: int) -> Value:
    """The windows as (batch, groups, channels * taps, places)."""
    batch, channels = x.shape[:2]
    patches = x if windows.are_single_pixels else gl.call("unfold", x, windows=windows)
    depth = channels // groups * math.prod(windows.kernel)
    return gl.reshape(patches, (batch, groups, depth, math.prod(windows.places)))


def _then(gl: Schedule, op: str, inputs: list[Value], attrs: dict[str, Any], out: Value, epilogue: Epilogue) -> None:
    """Finish with another op, whose result is `out` under some shape."""
    shape, _ = get_op(op).infer(inputs, attrs)
    last = Call(get_op(op), inputs, attrs, [gl.reshape(out, shape)])
    schedule_calls(gl, [last, *epilogue.calls], epilogue.outputs)


# The convolution


def _convolves_directly(gl: Schedule, call: Call) -> bool:
    outputs, *filter_shape = call.inputs[1].shape
    return _is_direct(gl, call, outputs // call.attrs["groups"], math.prod(filter_shape))


def _convolve(gl: Schedule, call: Call, epilogue: Epilogue) -> None:
    (x, weight), windows, groups = call.inputs, call.attrs["windows"], call.attrs["groups"]
    if _convolves_directly(gl, call):
        filters = gl.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
        _launch_directly(gl, x, filters, windows, call.out, epilogue)
    else:
        operands = [_filters(gl, weight, groups), _patches(gl, x, windows, groups)]
        _then(gl, "matmul", operands, {"transposed": ""}, call.out, epilogue)


def _launch_directly(gl: Schedule, x: Value, filters: Value, windows: Windows, out: Value, epilogue: Epilogue) -> None:
    """Convolve with filters that are (groups, outputs, channels, rows, columns)."""
    groups, outputs, channels = filters.shape[:3]
    rows, columns = windows.places
    largest_tile = 16 if gl.target.software_tuning else 8  # A GPU would run out of registers.
    quads = ceil_div(outputs, 4 * ceil_div(outputs, largest_tile))
    runs = 2 if columns > 4 and gl.target.software_tuning else 1
    tiles = ceil_div(outputs, 4 * quads), ceil_div(columns, 4 * runs)

    # The outputs go last, to be loaded in fours. What fills up the last tile reaches no result.
    weight = gl.new((groups, *filters.shape[2:], tiles[0] * 4 * quads), filters.dtype)
    copy(gl, Value(filters.data, filters.layout.permute((0, 2, 3, 4, 1))), narrow(weight, 4, range(outputs)))

    chain = Chain(gl, epilogue.calls, epilogue.outputs, out.size, gl.target.pack and columns % 4 == 0, given=out.data)
    each_tap = " ".join(f"add_tap({tap}, at);" for tap in range(windows.kernel[1]))
    macros = {"QUADS": quads, "RUNS": runs, "LANES": chain.lanes, "ADD_EACH_TAP": each_tap}
    text = shader_file(__file__, "convolve", **_macros(gl, windows), **macros)
    sizes = {"groups": groups, "channels": channels, "outputs": outputs, "tiles": tiles, **_geometry(windows)}
    bindings = chain.bindings | sizes | {"x": gl.contiguous(x), "weight": weight}
    threads = x.shape[0] * groups * rows * math.prod(tiles)
    gl.launch(chain.source + text, threads, bindings, work=8 * math.prod(filters.shape[2:]))


# Its transpose


def _transposes_directly(gl: Schedule, call: Call) -> bool:
    outputs, channels, *kernel = call.inputs[1].shape
    filter_size = outputs // call.attrs["groups"] * math.prod(kernel)
    return call.attrs["windows"].stride == (1, 1) and _is_direct(gl, call, channels, filter_size)


def _convolve_transposed(gl: Schedule, call: Call, epilogue: Epilogue) -> None:
    (y, weight), windows, groups = call.inputs, call.attrs["windows"], call.attrs["groups"]
    if _transposes_directly(gl, call):
        # With a stride of 1 it is a convolution itself, from the places to the pixels.
        padding = tuple(span - 1 - margin for span, margin in zip(windows.spans, windows.padding, strict=True))
        backwards = windows._replace(size=windows.places, places=windows.size, padding=padding)
        filters = gl.reshape(weight, (groups, weight.shape[0] // groups, *weight.shape[1:]))
        _launch_directly(gl, y, _turned_around(filters), backwards, call.out, epilogue)
        return
    operands = [_filters(gl, weight, groups), _by_group(gl, y, groups)]
    if windows.are_single_pixels:
        _then(gl, "matmul", operands, {"transposed": "a"}, call.out, epilogue)
        return
    patches = gl.call("matmul", *operands, transposed="a")
    shape = (*call.out.shape[:2], math.prod(windows.kernel), *windows.places)
    gl.call("fold", gl.reshape(patches, shape), out=call.out, windows=windows)
    schedule_epilogue(gl, call.out, epilogue)


def _turned_around(filters: Value) -> Value:
    """Filters with their outputs and channels exchanged, and their taps in reverse order."""
    shape, (*outer, down, across), offset = filters.layout.permute((0, 2, 1, 3, 4))
    last_tap = (shape[3] - 1) * down + (shape[4] - 1) * across
    return Value(filters.data, Layout(shape, (*outer, -down, -across), offset + last_tap))


# The gradient of its weight


def _finds_weight_grad_directly(gl: Schedule, call: Call) -> bool:
    outputs, *filter_shape = call.out.shape
    return _is_direct(gl, call, outputs // call.attrs["groups"], math.prod(filter_shape))


def _weight_grad(gl: Schedule, call: Call, epilogue: Epilogue) -> None:
    (x, dy), windows, groups = call.inputs, call.attrs["windows"], call.attrs["groups"]
    if _finds_weight_grad_directly(gl, call):
        parts = _weight_grad_of_slices(gl, x, dy, call.out, windows, groups)
    else:
        parts = gl.call("matmul", _by_group(gl, dy, groups), _patches(gl, x, windows, groups), transposed="b")
    _then(gl, "sum", [parts], {"dim": (0,)}, call.out, epilogue)


def _places_in_a_slice(gl: Schedule, out: Value) -> int:
    return slice_of_long_sum(out.size) // (1 if gl.target.software_tuning else 8)


def _weight_grad_of_slices(gl: Schedule, x: Value, dy: Value, out: Value, windows: Windows, groups: int) -> Value:
    """The gradient from each slice of the places."""
    batch, (rows, columns) = x.shape[0], windows.places
    outputs, channels = out.shape[0] // groups, out.shape[1]
    depth = _places_in_a_slice(gl, out)
    # On a GPU a slice is a narrow strip, and neighbouring invocations take neighbouring strips.
    width = min(columns, depth if gl.target.software_tuning else max(ceil_div(depth, batch * rows), 4))
    slice_size = max(depth // width, 1), width
    slices = ceil_div(batch * rows, slice_size[0]), ceil_div(columns, slice_size[1])
    result = gl.new((math.prod(slices), *out.shape), out.dtype)

    lines = channels * windows.kernel[0]
    most_outputs, sums_per_output = (8, 18) if gl.target.software_tuning else (4, 9)
    tile = 1 if outputs == 1 else most_outputs, min(lines, sums_per_output // windows.kernel[1])
    tiles = ceil_div(outputs, tile[0]), ceil_div(lines, tile[1])
    text = shader_file(__file__, "convolve_weight_grad", **_macros(gl, windows), OUTPUTS=tile[0], LINES=tile[1])
    sizes = {"batch": batch, "groups": groups, "channels": channels, "outputs": outputs, "tiles": tiles}
    sizes |= {"slice_size": slice_size, "slices_across": slices[1], **_geometry(windows)}
    sizes["interleaved"] = 1 if gl.target.software_tuning else slices[1]
    bindings = sizes | {"x": gl.contiguous(x), "dy": gl.contiguous(dy), "result": result}
    gl.launch(text, math.prod(slices) * groups * math.prod(tiles), bindings, work=16 * math.prod(slice_size))
    return result


# How much room each needs for a place


def _room(call: Call, x: Value, y: Value, is_direct: bool) -> int:
    unfolded = x.shape[1] * math.prod(call.attrs["windows"].kernel)
    return y.shape[1] if is_direct else max(y.shape[1], unfolded)


def _room_to_convolve(gl: Schedule, call: Call) -> int:
    return _room(call, call.inputs[0], call.out, _convolves_directly(gl, call))


def _room_to_transpose(gl: Schedule, call: Call) -> int:
    return _room(call, call.out, call.inputs[0], _transposes_directly(gl, call))


def _room_for_weight_grad(gl: Schedule, call: Call) -> int:
    x, dy = call.inputs
    is_direct = _finds_weight_grad_directly(gl, call)
    # A whole gradient is stored for each slice, which is at least half or a quarter full, or else for each image.
    places = (
        _places_in_a_slice(gl, call.out) // (2 if gl.target.software_tuning else 4)
        if is_direct
        else math.prod(dy.shape[2:])
    )
    return max(_room(call, x, dy, is_direct), ceil_div(call.out.size, places))


CONVOLVE = WindowKernel(_convolve, ("pixels", "taps", "places"), _room_to_convolve)
CONVOLVE_TRANSPOSED = WindowKernel(_convolve_transposed, ("places", "taps", "pixels"), _room_to_transpose)
CONVOLVE_WEIGHT_GRAD = WindowKernel(_weight_grad, ("pixels", "places", "taps"), _room_for_weight_grad)
