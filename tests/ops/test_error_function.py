"""erf and GELU in NumPy keep the digits of their dtype, far into the tails."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
import minigrad.nn.functional as F

PRECISIONS = [(mg.float16, 1e-3), (mg.float32, 1e-6), (mg.float64, 2e-14)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_erf(dtype, tolerance):
    x = mg.tensor(np.concatenate([np.linspace(-7, 7, 4001), np.geomspace(1e-4, 1, 100)]), dtype=dtype, device="cpu")
    assert_allclose(x.erf().numpy(), [math.erf(number) for number in x.tolist()], rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance", "lowest"), [(*PRECISIONS[1], -12), (*PRECISIONS[2], -36)])
def test_the_tail_of_gelu(dtype, tolerance, lowest):
    x = mg.linspace(lowest, 8, 4001, dtype=dtype, device="cpu")
    exact = np.array([number * math.erfc(-number / math.sqrt(2)) / 2 for number in x.tolist()])
    # Rounding the argument alone costs about x² ULPs out there.
    assert (np.abs(F.gelu(x).numpy() - exact) <= tolerance * (1 + x.numpy() ** 2 / 4) * np.abs(exact)).all()


def test_special_values():
    x = mg.tensor([math.inf, -math.inf, math.nan, 3e38, -0.0], device="cpu")
    assert_array_equal(x.erf().numpy(), [1, -1, math.nan, 1, 0])
    assert np.signbit(x.erf().numpy()[-1])
