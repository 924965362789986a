"""Elementwise maths: accuracy, promotion and exact integers."""

import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg

SMALL = np.geomspace(1e-20, 0.99, 40)
WIDE = np.geomspace(1e-20, 1e20, 41)
INTEGERS = [0, 1, -1, 7, -7, 2**31, -(2**31) - 1, 2**32 + 5, 2**53 + 1, 2**63 - 1, -(2**63) + 1]


@pytest.mark.parametrize(
    ("name", "reference", "points"),
    [
        ("exp", np.exp, np.linspace(-80, 88, 50)),
        ("expm1", np.expm1, [*SMALL, *-SMALL]),
        ("log", np.log, [*WIDE, *(1 + SMALL)]),
        ("log1p", np.log1p, [*WIDE, *-SMALL]),
        ("log2", np.log2, WIDE),
        ("log10", np.log10, WIDE),
        ("sin", np.sin, WIDE),
        ("cos", np.cos, WIDE),
        ("tan", np.tan, WIDE),
        ("asin", np.arcsin, [*SMALL, 1, -1]),
        ("acos", np.arccos, [*SMALL, *-SMALL, 1, -1]),
        ("atan", np.arctan, [*WIDE, *-WIDE]),
        ("sinh", np.sinh, [*SMALL, -80, 80]),
        ("tanh", np.tanh, [*WIDE, *-WIDE]),
        ("rsqrt", lambda x: x**-0.5, WIDE),
    ],
)
def test_functions_are_accurate_relative_to_their_result(device, name, reference, points):
    x = np.array(points, np.float32)
    assert_allclose(getattr(mg, name)(mg.tensor(x)).numpy(), reference(x.astype(float)), rtol=5e-6)


def _wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "and_", "xor", "lt", "ge", "eq"])
def test_int64_is_exact(device, name):
    function, others = getattr(operator, name), INTEGERS[1:]
    expected = [[_wrapped(function(a, b)) for b in others] for a in INTEGERS]
    column = mg.tensor(INTEGERS)[:, None]
    assert function(column, mg.tensor(others)).tolist() == expected
    assert mg.cat([function(column, b) for b in others], 1).tolist() == expected


def test_fmod_takes_the_sign_of_the_dividend(device):
    a, b = np.array(INTEGERS)[:, None], np.array(INTEGERS[1:])
    assert mg.fmod(mg.tensor(a), mg.tensor(b)).tolist() == np.fmod(a, b).tolist()


def test_casts_reach_past_32_bits(device):
    assert mg.tensor([2.0**40, -(2.0**62), -1.9]).long().tolist() == [2**40, -(2**62), -1]
    assert mg.tensor(INTEGERS).float().tolist() == np.array(INTEGERS).astype(np.float32).tolist()


def test_numbers_and_0d_tensors_promote_only_to_a_higher_kind(device):
    small, single = mg.ones(2, dtype=mg.uint8), mg.ones(2)
    assert (small + 1).dtype == (small + mg.tensor(1)).dtype == mg.uint8
    assert (small * 0.5).dtype == (single * mg.tensor(1.0).double()).dtype == (mg.arange(2) / 1).dtype == mg.float32
    assert (single + single.double()).dtype == mg.float64


def test_arrays_work_as_operands_on_either_side(device):
    x, array = mg.tensor([1.0, 2.0], requires_grad=True), np.array([3, 4], np.float32)
    (array * x + x * array + array @ x).sum().backward()
    assert x.grad.tolist() == [12, 16]


def test_integer_division_by_zero_raises(device):
    for divisor in 0, mg.arange(2) * 1:
        with pytest.raises(RuntimeError, match="integer division by zero"):
            (mg.arange(2) // divisor).tolist()


def test_errors_name_the_op_and_the_cause():
    x = mg.ones(2, 3)
    with pytest.raises(RuntimeError, match=r"add: cannot broadcast \(2, 3\) with \(2,\)"):
        x + mg.ones(2)
    with pytest.raises(TypeError, match="mul: expected a tensor or a real number, got complex"):
        x * 1j
    with pytest.raises(TypeError, match="where: the condition is float32"):
        mg.where(x, x, x)


def _takes_a_tensor_first(function):
    parameters = list(inspect.signature(function).parameters.values()) if inspect.isfunction(function) else []
    return isinstance(function, mg.Op) or (parameters and parameters[0].name in ("input", "condition", "self"))


@pytest.mark.parametrize("name", [name for name in mg.__all__ if _takes_a_tensor_first(getattr(mg, name, None))])
def test_a_list_where_a_tensor_belongs_is_a_type_error(name):
    function = getattr(mg, name)
    parameters = inspect.signature(function.__wrapped__ if isinstance(function, mg.Op) else function).parameters
    required = [p for p in parameters.values() if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    with pytest.raises(TypeError, match=r"list: use minigrad\.tensor"):
        function([1.0, 2.0], *[mg.ones(2)] * (len(required) - 1))


def test_a_number_is_not_rounded_to_float16_first(device):
    x = mg.tensor([50_000.0, 0.1], dtype=mg.float16)
    assert ((x / 100_000).dtype, (x / 100_000)[0].item()) == (mg.float16, pytest.approx(0.5, rel=1e-3))
    assert (x * 1e-8)[0].item() == pytest.approx(5e-4, rel=1e-3)
    assert (x == 0.1).tolist() == [False, True]
