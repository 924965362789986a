"""Print a Markdown table of each elementwise op's worst error on gl, against its NumPy reference in float64."""

import numpy as np

import minigrad as mg
import minigrad.nn
import minigrad.optim  # These declare ops too.
from minigrad.declare import Elementwise

SMALLEST, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
COUNT = 200_000


def float_ops():
    """The built-in elementwise ops from floats to floats."""
    ops = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.")]
    return [op for op in ops if isinstance(op, Elementwise) and mg.float32 in op.dtypes and op.returns is None]


def usual(rng, count):
    return rng.uniform(-10, 10, count)


def anywhere(rng, count):
    """Numbers of every size, with more of them near 1 and where exp overflows."""
    sizes = 10 ** rng.uniform(-37, 38, count), rng.uniform(0, 110, count), 1 + usual(rng, count) ** 5 / 2e5
    return rng.choice(np.ravel(sizes), count) * rng.choice([-1, 1], count)


def evaluate(op, arrays, **attrs):
    """The op's result on gl, and in float64."""
    arrays = [x > 0 if position < op.masks else x.astype(np.float32) for position, x in enumerate(arrays)]
    attrs = dict.fromkeys(op.attributes, 0.5) | {k: v for k, v in op.defaults.items() if k in op.attributes} | attrs
    with mg.settings(device="gl", cpu_handoff=0):
        got = op(*map(mg.tensor, arrays), **attrs).numpy()
    wide = [mg.tensor(x if x.dtype == bool else x.astype(float), device="cpu") for x in arrays]
    return got, op(*wide, **attrs).numpy()


@np.errstate(all="ignore")
def errors(op, draw, count=COUNT, smallest=SMALLEST):
    """Arguments, and for each the error in ULP and the error over max(1, |result|), where float32 has the result."""
    rng = np.random.default_rng(0)
    arrays = [draw(rng, count).astype(np.float32) for _ in op.inputs]
    got, exact = evaluate(op, arrays)
    kept = (np.abs(exact) <= LARGEST) & ((np.abs(exact) >= smallest) | (exact == 0))
    gap = np.nan_to_num(np.abs(got - exact), nan=np.inf, posinf=np.inf)[kept]
    size = np.maximum(np.abs(exact[kept]), SMALLEST)
    return np.stack(arrays, 1)[kept], gap / 2.0 ** (np.floor(np.log2(size)) - 23), gap / np.maximum(size, 1)


def figure(ulp):
    return "overflow" if np.isinf(ulp) else f"{ulp:.1f}" if ulp < 100 else f"{ulp:.0f}" if ulp < 1e4 else f"{ulp:.0e}"


def main():
    print(f"{mg.gl.info()['renderer']}, {mg.gl.info()['version']}\n")
    print("| Op | ULP within ±10 | Scaled error within ±10 | ULP anywhere | At |\n|---|--:|--:|--:|---|")
    for op in float_ops():
        _, near, scaled = errors(op, usual)
        arguments, far, _ = errors(op, anywhere)
        worst = ", ".join(f"{x:.3g}" for x in arguments[far.argmax()]) if far.max() > 0.5 else ""
        print(f"| `{op.name}` | {figure(near.max())} | {scaled.max():.1g} | {figure(far.max())} | {worst} |")


if __name__ == "__main__":
    main()
