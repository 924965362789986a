"""GLSL means the same on every driver. These are the corners where a translation to WGSL could go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad.gl.codegen.glsl.errors import ShaderError
from minigrad.gl.codegen.wgsl import read, translate

X = np.arange(1, 71, dtype=np.float32)
I = np.arange(70)  # noqa: E741

pytestmark = pytest.mark.usefixtures("own_registry")


def source(body, helpers=""):
    return f"""layout(local_size_x = 64) in;
readonly buffer X {{ float xs[]; }};
buffer Result {{ float result[]; }};
uniform int threads;
{helpers}
void main() {{
    int i = int(gl_GlobalInvocationID.x);
    float x = xs[min(i, threads - 1)], y = 0.0;
    {body}
    if (i < threads) result[i] = y;
}}"""


def case(body, expected, helpers=""):
    return source(body, helpers), expected


CASES = {
    "arrays of arrays": case(
        "float a[2][3] = float[2][3](float[3](1, 2, 3), float[3](4, 5, 6)); y = a[i % 2][i % 3] + a[0].length();",
        I % 2 * 3 + I % 3 + 1 + 3,
    ),
    "lengths before and after the name": case("float[3] a[2]; y = 10 * a.length() + a[1].length();", 23),
    "an element as an out argument": case(
        "float a[3]; vec2 v; twice(x, a[i % 3]); twice(a[i % 3], v.y); y = v.y;",
        4 * X,
        "void twice(float a, out float b) { b = 2.0 * a; }",
    ),
    "a swizzle as an inout argument": case(
        "vec3 v = vec3(1, 2, x); swap(v.zx); y = v.x * 100.0 + v.z;",
        X * 100 + 1,
        "void swap(inout vec2 p) { p = p.yx; }",
    ),
    "a parameter is a copy": case("y = halve(x) + x;", 1.5 * X, "float halve(float a) { a *= 0.5; return a; }"),
    "&& and || stop early": case(
        "if (i % 2 == 0 && count()) y += 10.0; if (i % 3 == 0 || count()) y += 100.0; y += calls;",
        11 * (I % 2 == 0) + 100 + (I % 3 != 0),
        "int calls = 0; bool count() { calls++; return true; }",
    ),
    "?: runs one side": case("int a = 0, b = 0; y = i % 2 == 0 ? a++ : ++b; y += 10 * a + 100 * b;", 10 + I % 2 * 91),
    "NaN differs from itself": case(
        "float n = uintBitsToFloat(0x7fc00000u + uint(i)); y = float(n != n) + 2.0 * float(isnan(n)) + float(n < x);", 3
    ),
    "infinite constants": case("y = float(isinf(1.0 / 0.0)) + float(x > -1.0 / 0.0) + float(isinf(x));", 2),
    "a variable in a loop starts afresh": case(
        "for (int k = 0; k < i % 4; k++) { int n = 1; n += k; y += n; }", (I % 4) * (I % 4 + 1) / 2
    ),
    "continue runs the step": case("for (int k = 0; k < i; k++) { if (k % 2 == 0) continue; y += 1.0; }", I // 2),
    "continue in do-while": case(
        "int k = 0; do { k++; if (k == 2) continue; y += k; } while (k < 2 + i % 2);", 1 + I % 2 * 3
    ),
    "switch falls through": case(
        "switch (i % 4) { case 0: y += 1.0; case 1: y += 2.0; break; default: y += 4.0; case 3: y += 8.0; }",
        np.array([3, 2, 12, 8])[I % 4],
    ),
    "shadowing": case("{ float x = x + 1.0; y = x; } y += x;", 2 * X + 1),
    "names that WGSL reserves": case("float let = x, fn = 2.0, self = let * fn, _ = 1.0; y = self + _;", 2 * X + 1),
    "overloads and conversions": case(
        "y = f(i) + f(x) + f(vec2(1));",
        111,
        "float f(int a) { return 1; } float f(float a) { return 10; } float f(vec2 a) { return 100; }",
    ),
    "a function hides a built-in only from later code": case(
        "y = earlier(x) + floor(x) + mod(x, 4.0);",
        X - 100 + X % 4,
        "float earlier(float a) { return floor(a); } float floor(float a) { return -100.0; }",
    ),
    "a later overload takes no earlier call": case(
        "y = g() + f(i);",
        12,
        "float f(float a) { return 1; } float g() { return f(1); } float f(int a) { return 10 + g(); }",
    ),
    "a prototype is seen": case("y = g();", 2, "float f(int); float g() { return f(1); } float f(int a) { return 2; }"),
    "abs and sign make a uint a float": case("y = abs(uint(i) + 1u) / 2 + sign(uvec2(i)).x;", X / 2 + (I > 0)),
    "guarded neighbours in a short loop": case(
        "vec3 v = vec3(1, 2, 4);"
        "for (int k = 0; k < 3; k++) { if (k > 0) y += xs[k - 1]; y += k < 2 ? v[k + 1] : 0.0; }",
        9,
    ),
    "integers": case(
        "y = (i - 35) / 4 + ((i - 35) >> 1) + int(uint(-i) >> 31) + int(-x / 4.0);",
        np.trunc((I - 35) / 4) + ((I - 35) >> 1) + (I > 0) + np.trunc(-X / 4),
    ),
    "constants wrap": case("y = float(0xffffffffu + 3u) + float(0xffffffff) + float(65536 * 65536);", 1),
    "mod takes the divisor's sign": case("y = mod(-x, 4.0);", -X % 4),
    "matrices are made of columns": case(
        "mat2x3 m = mat2x3(1, 2, 3, 4, 5, 6); y = (m * vec2(x, 1)).z + (vec3(1, 0, x) * m).y + mat3(m)[2][2];",
        3 * X + 6 + 4 + 6 * X + 1,
    ),
    "matrix functions": case(
        "y = outerProduct(vec2(1, x), vec3(2, 3, 4))[2].y + inverse(mat2(2, 0, 0, 4))[1][1] + (mat2(x) + 1.0)[0][1];",
        4 * X + 0.25 + 1,
    ),
    "vectors are compared whole": case(
        "y = float(vec2(x, 1) == vec2(3, 1)) + float(vec2(x, 1) != vec2(x, 2));", 1 + (X == 3)
    ),
    "structs": case(
        "Pair p = Pair(x, int[2](1, 2)), q = p; q.b[i % 2] += 10; y = q.a + q.b[0] + p.b[1] + float(p == q);",
        X + 3 + 10 * (I % 2 == 0),
        "struct Pair { float a; int b[2]; };",
    ),
    "wide integer arithmetic": case(
        "uint high, low, carry; umulExtended(0x80000000u, uint(i), high, low);"
        "uaddCarry(low, low, carry); y = high + carry;",
        I // 2 + I % 2,
    ),
    "frexp and modf": case(
        "int e; float whole; y = frexp(x, e); y += e + modf(x / 4.0, whole) - whole;",
        sum(np.frexp(X)) + X / 4 % 1 - X // 4,
    ),
    "the workgroup's size": case("y = gl_WorkGroupSize.x + gl_NumWorkGroups.x + gl_WorkGroupID.x;", 66 + I // 64),
    "shared memory": case(
        "seen[i % 64] = x; memoryBarrierShared(); barrier(); y = seen[i % 64 ^ 1];", X[I ^ 1], "shared float seen[64];"
    ),
    "atomics": case(
        "if (i % 64 == 0) total = 0u; barrier(); atomicAdd(total, 2u); barrier();"
        "if (i % 64 == 0) atomicCompSwap(total, 128u, 7u); barrier(); y = total;",
        7,
        "shared uint total;",
    ),
    "uniforms with values": case(
        "y = flags[i % 2] ? turn[1].x : x;",
        np.where(I % 2, X, 3),
        "uniform bool flags[2] = bool[2](true, false); uniform mat2 turn = mat2(1, 2, 3, 4);",
    ),
    "precise keeps a lost term": case(
        "precise float sum = 1e8 + x, lost = x - (sum - 1e8); y = lost;", X - ((np.float32(1e8) + X) - np.float32(1e8))
    ),
}


@pytest.mark.shaders
@pytest.mark.parametrize("name", CASES)
def test_it_computes_what_glsl_says(name):
    glsl, expected = CASES[name]
    op = mg.shader(glsl=glsl, shape=lambda xs: xs.shape)(lambda xs: xs)
    assert_allclose(op(mg.tensor(X)).numpy(), np.broadcast_to(expected, X.shape), rtol=1e-6)


T = np.clip((X - 10) / 40, 0, 1)
BUILT_INS = {
    "smoothstep(V(10), V(50), v)": T * T * (3 - 2 * T),
    "smoothstep(10.0, 50.0, v)": T * T * (3 - 2 * T),
    "mod(v, V(8)) + mod(v, 4.0)": X % 8 + X % 4,
    "V(isnan(v)) + V(isinf(v * 1e37))": X > 34,
    "normalize(v) * length(V(1))": 1,
    "reflect(v, normalize(V(1)))": -X,
    "refract(v, normalize(V(-1)), 1.0)": X,
    "faceforward(V(1), v - 9.5, V(1))": np.where(X < 9.5, 1, -1),
    "mix(V(0), v, 0.5) + step(9.5, v) + clamp(v, 2.0, 5.0)": X / 2 + (X > 9.5) + X.clip(2, 5),
}


@pytest.mark.shaders
@pytest.mark.parametrize("kind", ["float", "vec3"])
@pytest.mark.parametrize("call", BUILT_INS)
def test_built_ins_take_scalars_and_vectors(call, kind):
    op = mg.shader(glsl=source(f"V v = V(x); y = float({call});", f"#define V {kind}"), shape=lambda xs: xs.shape)
    assert_allclose(op(lambda xs: xs)(mg.tensor(X)).numpy(), np.broadcast_to(BUILT_INS[call], X.shape), rtol=1e-5)


@pytest.mark.shaders
def test_too_much_shared_memory_is_refused():
    op = mg.shader(glsl=source("s[i] = x; y = s[i];", "shared float s[100000];"), shape=lambda xs: xs.shape)
    with pytest.raises(RuntimeError, match="shared"):
        op(lambda xs: xs)(mg.tensor(X))


def translated(glsl):
    return translate(read(glsl))


@pytest.mark.parametrize("name", CASES)
def test_it_translates_to_wgsl(name):
    assert "@compute" in translated(CASES[name][0]).text


@pytest.mark.parametrize(
    ("body", "helpers", "message"),
    [
        ("double d = x; y = float(d);", "", "no type double"),
        ("y = dFdx(x);", "", r"no function dFdx\(float\)"),
        ("y = f(x);", "float f(float a) { return f(a); }", "f calls itself"),
        ("float a[int(sqrt(4.0))];", "", "computed from scalar integers alone"),
        ("float a[]; a[2] = x;", "", "needs a length"),
        ("float a[100000]; a[i] = x;", "", "use a buffer"),
        ("const int N = 3; struct S { float a[N]; }; S s;", "const int N = 2;", "outside all functions"),
        ("y = nowhere;", "", "nowhere is not declared"),
        ("y = m[0][0][0];", "layout(row_major) buffer M { mat4 m[]; };", r"no layout\(row_major\)"),
        (
            "atomicAdd(n[0], 1u); y = z[0];",
            "coherent buffer Z { float z[]; }; buffer N { uint n[]; };",
            "second launch",
        ),
    ],
)
def test_what_webgpu_cannot_do_is_refused(body, helpers, message):
    with pytest.raises(ShaderError, match=message):
        translated(source(body, helpers))
