"""A GPU's compiler divides by way of a reciprocal, and rearranges sums. Ops give exact results all the same."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg
from minigrad.gl import executable
from minigrad.gl.codegen.glsl import shader
from minigrad.gl.codegen.glsl.library import definition_of
from minigrad.gl.drivers.current import driver

pytestmark = [pytest.mark.shaders, pytest.mark.usefixtures("own_registry")]

# The reciprocal is a last bit too small, as a GPU's may be. The compiler cannot see through the bit casts.
RECIPROCAL = """
float rcp(float b) {
    uint bits = floatBitsToUint(1.0 / b), power = bits >> 23 & 0xffu;
    return uintBitsToFloat(power == 0u || power == 255u ? bits : bits - 1u);
}
"""


@pytest.fixture
def rough_division(monkeypatch, fresh_plans):
    """Make `safe_div` divide as a GPU does."""
    exact, library_for = definition_of("safe_div"), shader.library_for
    rough, count = re.subn(r" / (mantissa\.y|\(power.*\))", r" * rcp(\1)", exact)
    assert count == 3

    def roughened(code):
        assert exact in library_for(code), "the shader divides without safe_div"
        return library_for(code).replace(exact, RECIPROCAL + rough)

    monkeypatch.setattr(shader, "library_for", roughened)
    monkeypatch.setattr(executable, "program_for", driver().compile)
    with mg.settings(tuning="hardware"):
        yield


def exact_quotients():
    quotients, divisors = np.meshgrid(np.arange(-50, 51), np.arange(1, 101))
    return (quotients * divisors).astype(np.float32), divisors.astype(np.float32), quotients


@pytest.mark.parametrize("mode", [None, "trunc", "floor"])
def test_a_whole_quotient_is_exact(rough_division, mode):
    a, b, expected = exact_quotients()
    assert_array_equal(mg.div(mg.tensor(a), mg.tensor(b), rounding_mode=mode).numpy(), expected)


def test_division_at_the_ends_of_the_range(rough_division):
    numbers = np.array([0, -0.0, 1.5e-38, 1, -3, 2**126, 3e38, np.inf, -np.inf, np.nan], np.float32)
    a, b = np.meshgrid(numbers, numbers)
    with np.errstate(all="ignore"):
        expected = a / b
    np.testing.assert_allclose((mg.tensor(a) / mg.tensor(b)).numpy(), expected, rtol=2e-7, atol=1.2e-38)
    huge = mg.tensor([3e38])
    assert mg.atan2(huge / 2, huge).item() == pytest.approx(np.arctan(0.5))


@pytest.mark.parametrize(
    ("glsl", "helpers"),
    [
        ("a / b", ""),
        ("-(2.0 * -a / b) * 0.5", ""),
        ("ratio(a, b)", "float ratio(float top, float bottom) { top /= bottom; return top; }"),
        ("ratio(vec3(a), b).z", "vec3 ratio(vec3 top, float bottom) { return top / bottom; }"),
        (
            "f(a, b)",
            "float f(float a, float b) { vec2 v[1]; v[0].y = a; if (b > 0.0) v[0].y /= b, a = 0.0; return v[0].y; }",
        ),
        ("f(a, b)", "float f(float a, float b) { for (int k = 0; k < 1; a /= b) k++; return a; }"),
        (
            "f(a, b)",
            "float g() { const float a = 1.0; return a; }"
            "float f(float a, float b) { const float c = a; return c / b; }",
        ),
        ("a / b + float(int(b) / 1000) + HALF - 0.5", "const float HALF = 1.0 / 2.0;"),
    ],
)
def test_the_divisions_of_a_declared_op_are_exact_too(rough_division, glsl, helpers):
    op = mg.elementwise(glsl=glsl, helpers=helpers)(lambda a, b: a / b)
    a, b, expected = exact_quotients()
    assert_array_equal(op(mg.tensor(a), mg.tensor(b)).numpy(), expected)


@pytest.mark.parametrize(
    "helpers",
    [
        "float lost(float a, float b) { return b - ((a + b) - a); }",
        "float lost(float a, float b) { float sum = a + b, kept = sum - a; return b - kept; }",
        "void two(float a, float b, out float e) { e = b - ((a + b) - a); }"
        "float lost(float a, float b) { float e; two(a, b, e); return e; }",
    ],
)
def test_a_helper_keeps_the_term_of_a_compensated_sum(tuning, helpers):
    op = mg.elementwise(glsl="lost(a, b)", helpers=helpers)(lambda a, b: b - ((a + b) - a))
    assert op(mg.full((5,), 1e8), mg.ones(5)).tolist() == [1] * 5


@pytest.mark.parametrize(
    ("helpers", "expected"),
    [
        ("float f(float x) { float k = 3.0; return k++ - x / 2.0; }", 2.5),
        ("float f(float x) { float k = 3.0; return 2.0 * -x / --k; }", -1),
        ("float n = 1.0; float f(float x) { struct S { int a; }; S n = S(int(x)); return n.a / 2; }", 0),
        ("float f(float x) { float a[2] = float[2](8, 8); int k = 0; a[k++] /= 2.0 * x; return a[0] + k; }", 5),
        ("float f(float x) { float safe_div = 4.0; return x / safe_div; }", 0.25),
        ("float f(float x) { const float H = 1.0, Q = H / 4.0; return x * Q; }", 0.25),
    ],
)
def test_rewriting_a_division_keeps_its_meaning(tuning, helpers, expected):
    assert mg.elementwise(glsl="f(x)", helpers=helpers)(lambda x: x)(mg.ones(3)).tolist() == [expected] * 3
