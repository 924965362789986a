"""Print a Markdown table of each elementwise op's worst error on gl, against its NumPy reference in float64."""

from typing import NamedTuple

import numpy as np

import minigrad as mg
import minigrad.nn
import minigrad.optim  # These declare ops too.
from minigrad.declare import Elementwise

SMALLEST = float(np.finfo(np.float32).tiny)
LARGEST = float(np.finfo(np.float32).max)
COUNT = 200_000


class Errors(NamedTuple):
    """An op's errors, with one entry for each set of arguments."""

    arguments: np.ndarray
    ulp: np.ndarray
    scaled: np.ndarray  # The error over max(1, |result|).


def float_ops():
    """The built-in elementwise ops from floats to floats."""
    ops = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.")]
    return [op for op in ops if isinstance(op, Elementwise) and mg.float32 in op.dtypes and op.returns is None]


def usual(rng, count):
    return rng.uniform(-10, 10, count)


def anywhere(rng, count):
    """Numbers of every size, with more of them near 1 and where exp overflows."""
    any_size = 10 ** rng.uniform(-37, 38, count)
    up_to_overflow = rng.uniform(0, 110, count)
    near_one = 1 + usual(rng, count) ** 5 / 2e5
    magnitudes = rng.choice(np.concatenate([any_size, up_to_overflow, near_one]), count)
    return magnitudes * rng.choice([-1, 1], count)


def evaluate(op, arrays, **attrs):
    """The op's result on gl, and in float64."""
    arrays = [x > 0 if position < op.masks else x.astype(np.float32) for position, x in enumerate(arrays)]
    attrs = {name: op.defaults.get(name, 0.5) for name in op.attributes} | attrs
    with mg.settings(device="gl", cpu_handoff=0):
        got = op(*map(mg.tensor, arrays), **attrs).numpy()
    wide = [mg.tensor(x if x.dtype == bool else x.astype(float), device="cpu") for x in arrays]
    return got, op(*wide, **attrs).numpy()


@np.errstate(all="ignore")
def errors(op, draw, count=COUNT, smallest=SMALLEST):
    """The op's errors on random arguments. Results that are too large or too small for float32 are left out."""
    rng = np.random.default_rng(0)
    arrays = [draw(rng, count).astype(np.float32) for _ in op.inputs]
    got, exact = evaluate(op, arrays)
    kept = (np.abs(exact) <= LARGEST) & ((np.abs(exact) >= smallest) | (exact == 0))
    gap = np.nan_to_num(np.abs(got - exact), nan=np.inf, posinf=np.inf)[kept]
    size = np.maximum(np.abs(exact[kept]), SMALLEST)
    one_ulp = 2.0 ** (np.floor(np.log2(size)) - 23)  # A float32 has 23 bits after the point.
    return Errors(arguments=np.stack(arrays, 1)[kept], ulp=gap / one_ulp, scaled=gap / np.maximum(size, 1))


def format_ulp(ulp):
    if np.isinf(ulp):
        return "overflow"
    if ulp < 100:
        return f"{ulp:.1f}"
    if ulp < 1e4:
        return f"{ulp:.0f}"
    return f"{ulp:.0e}"


def main():
    print(f"{mg.gl.info()['renderer']}, {mg.gl.info()['version']}\n")
    print("| Op | ULP within ±10 | Scaled error within ±10 | ULP anywhere | At |\n|---|--:|--:|--:|---|")
    for op in float_ops():
        near = errors(op, usual)
        far = errors(op, anywhere)
        worst_at = ""
        if far.ulp.max() > 0.5:  # Up to there, the result is perfectly rounded.
            worst_at = ", ".join(f"{x:.3g}" for x in far.arguments[far.ulp.argmax()])
        figures = f"{format_ulp(near.ulp.max())} | {near.scaled.max():.1g} | {format_ulp(far.ulp.max())}"
        print(f"| `{op.name}` | {figures} | {worst_at} |")


if __name__ == "__main__":
    main()
