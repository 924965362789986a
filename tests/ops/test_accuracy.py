"""Elementwise shaders against NumPy: NaN, infinities, tails, tiny and huge arguments, and the edges of int64."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg
from minigrad.declare import Elementwise

ROOT = Path(__file__).parents[2]
accuracy = runpy.run_path(str(ROOT / "benchmarks" / "accuracy.py"))

OPS = [
    op for op in map(mg.get_op, mg.list_ops()) if isinstance(op, Elementwise) and op.__module__.startswith("minigrad.")
]
SIZES = [0, 1e-37, 1e-20, 1e-8, 1e-4, 0.3, 0.5, 1, 2, 2.5, 3, 20, 87, 89, 200, 2**23 + 1, 1e10, 1e30, 3e38, np.inf]
FLOATS = np.array([np.nan, *SIZES, *np.negative(SIZES, dtype=float)], np.float32)
UPSTREAM = np.array([np.nan, 0, 1, -2.5])  # A huge gradient would magnify denormals, which drivers may flush.
WHOLE = [0, 1, 2, 3, 7, 63, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 2**53 + 1, 2**62 + 2**38 + 1]
INTEGERS = np.array([*WHOLE, *[-n for n in WHOLE], 2**63 - 1, -(2**63) + 1, -(2**63)], np.int64)

# The most ULP that an op may be off within ±10, and anywhere.
BOUNDS = {
    **dict.fromkeys(["exp", "expm1", "log", "log2", "elu", "sqrt", "rsqrt"], (3, 3)),
    **dict.fromkeys(["log1p", "log10", "tanh", "sigmoid", "softplus", "erf", "div", "reciprocal"], (5, 5)),
    **dict.fromkeys(["sin", "cos", "atan2"], (8, 8)),
    "pow": (12, 130),
    "gelu": (130, 250),
}


def named(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


def on_both_devices(op, values):
    """Every combination of the values, or a sample of millions, and the results of the shader and of NumPy."""
    choices = [UPSTREAM.astype(values.dtype) if name == "dy" else values for name in op.inputs]
    if len(choices) <= 3:
        columns = [grid.ravel() for grid in np.meshgrid(*choices)]
    else:
        columns = list(map(np.random.default_rng(0).choice, choices, [50_000] * len(choices)))
    arrays = [x > 0 if position < op.masks else x for position, x in enumerate(columns)]
    attrs = {name: op.defaults.get(name, 2) for name in op.attributes}
    results = [op(*[mg.tensor(x, device=device) for x in arrays], **attrs).numpy() for device in ("gl", "cpu")]
    return np.stack(columns, 1), *results


def assert_all(right, arguments, got, expected):
    wrong = [f"{arguments[i]}: {got[i]}, not {expected[i]}" for i in np.flatnonzero(~right)]
    assert not wrong, f"{len(wrong)} wrong:\n" + "\n".join(wrong[:: len(wrong) // 8 + 1])


@pytest.mark.parametrize("pack", [True, False], ids=["packed", "scalar"])
@named([op for op in OPS if mg.float32 in op.dtypes])
def test_special_floats(op, pack):
    # Drivers may flush denormals, which these would make on the way, for another argument to magnify.
    makes_denormals = np.isin(np.abs(FLOATS), np.float32([1e-37, 1e-20, 89]))
    values = FLOATS if len(op.inputs) == 1 else FLOATS[~makes_denormals]
    with mg.settings(pack=pack):
        arguments, got, expected = on_both_devices(op, values)
    right = np.isclose(got, expected, rtol=2e-5, atol=2e-38, equal_nan=True)
    # In the far tails, NumPy's float32 may underflow where the shader does not.
    right |= np.isclose(got, on_both_devices(op, values.astype(float))[2], rtol=2e-5, atol=0)
    assert_all(right, arguments, got, expected)


@pytest.mark.parametrize("name", ["relu_grad", "relu6_grad"])
def test_a_masked_infinity_is_zero(name):
    assert mg.get_op(name)(mg.tensor([np.inf, np.nan]), mg.zeros(2)).tolist() == [0, 0]


@named([op for op in OPS if mg.int64 in op.dtypes])
def test_edges_of_int64(op):
    divides = op.name in ("floor_divide", "remainder", "fmod")  # Their public functions refuse a zero.
    arguments, got, expected = on_both_devices(op, INTEGERS)
    assert_all((got == expected) | (divides & (arguments[:, -1] == 0)), arguments, got, expected)


@pytest.mark.parametrize("name", BOUNDS)
def test_worst_error(name):
    for draw, bound in zip(("usual", "anywhere"), BOUNDS[name], strict=True):
        _, ulp, _ = accuracy["errors"](mg.get_op(name), accuracy[draw], 20_000, smallest=1e-36)  # No denormal steps.
        assert ulp.max() <= bound


@pytest.mark.shaders
def test_results_that_users_expect_to_be_exact():
    n = np.arange(11, dtype=np.float32)
    assert_array_equal((10 ** mg.tensor(n)).numpy(), 10 ** n.astype(float))
    assert_array_equal(mg.tensor(10**n).log10().numpy(), n)
    assert_array_equal(mg.tensor(2**-n).log2().numpy(), -n)
    assert_array_equal((mg.tensor(4**n) ** 1.5).numpy(), 8**n)
    assert_array_equal((mg.tensor(-n) ** 3).numpy(), -(n**3))
