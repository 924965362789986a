"""GLSL whose types do not suit its tensors is refused, and whatever gives the right numbers is not."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg
from minigrad.gl.codegen import group
from minigrad.gl.codegen.glsl.inference import type_of
from minigrad.gl.codegen.glsl.tokens import tokenize
from minigrad.gl.codegen.glsl.types import BUILT_IN

pytestmark = [pytest.mark.shaders, pytest.mark.usefixtures("own_registry")]

FLOATS = np.arange(-5, 7, dtype=np.float32)
INTS = FLOATS.astype(np.int64)
BOOLS = FLOATS > 0
THREES, FOURS = FLOATS.reshape(4, 3), FLOATS.reshape(3, 4)


def source(x, result, body, top=""):
    """A shader, from the members of its two buffers. A bare type stands for an array of it."""
    x, result = (f"{kind} {name}[]" if " " not in kind else kind for kind, name in [(x, "x"), (result, "result")])
    return f"""
    {top}
    layout(local_size_x = 8) in;
    readonly buffer X {{ {x}; }};
    writeonly buffer Result {{ {result}; }};
    uniform int threads;
    void main() {{
        int i = int(gl_GlobalInvocationID.x);
        if (i >= threads) return;
        {body};
    }}"""


def run(glsl, x, like, threads=None):
    """The result of a shader, with the shape and dtype of `like`."""
    uniforms = {} if threads is None else {"threads": threads}

    @mg.shader(glsl=glsl, shape=lambda x: like.shape, returns=like.dtype, uniforms=lambda x: uniforms)
    def mine(x):
        raise AssertionError("only the shader runs")

    return mine(mg.tensor(x)).numpy()


STRUCTS = """
struct Point { float a, b, c; }; struct Mixed { float a; int b; }; struct Long { uint low; int high; };
struct Gapped { float a; vec2 b; }; struct Filled { vec3 a; uint unused; }; const int N = 1 + 2;
#define REAL float
"""


@pytest.mark.parametrize(
    ("declared", "read", "x", "complaint"),
    [
        *[
            (kind, "x[i]", INTS, "int64: declare `uvec2 x")
            for kind in ("float", "REAL", "int", "uint", "bool", "double")
        ],
        *[(kind, "x[i]", FLOATS, "float32: declare `float x") for kind in ("int", "uint", "bool", "double")],
        ("float", "x[i]", BOOLS, "bool: declare `bool x"),
        ("float", "x[2 * i]", INTS, "int64"),
        ("int", "2 * x[i] + i", INTS, "int64"),
        ("vec2", "x[i].x", INTS, "int64"),
        ("uvec2", "x[i].x & 1u", FLOATS, "float32"),
        ("uvec2", "x[i].x", BOOLS, "bool"),
        ("ivec4", "x[i >> 2][i & 3]", FLOATS, "floatBitsToUint"),
        ("float x[12]", "x[i]", INTS, "int64"),
        ("float x[][2]", "x[i][0]", INTS, r"float\[2\].*int64"),
        ("Mixed", "x[i / 2].b", FLOATS, "Mixed.*float32"),
        ("vec3", "x[i / 3][i % 3]", THREES, r"vec3, which GLSL pads to 4 numbers.*\(4, 3\): declare `float x"),
        ("vec3", "x[i / 3][i % 3]", FLOATS, "pads to 4"),
        ("bvec3", "x[i / 3][i % 3]", THREES > 0, "pads to 4"),
        ("vec3 x[][N]", "x[0][0].x", np.ones((4, 3, 3), "f4"), "pads to 12"),
        ("mat3", "x[0][0][0]", np.ones((4, 3, 3), "f4"), "pads to 12"),
        ("mat3 x", "x[0][0]", np.ones((3, 3), "f4"), "pads to 12"),
        ("layout(row_major) mat3x2 x[]", "x[0][0][0]", FLOATS.reshape(2, 2, 3), "pads to 8"),
        ("Gapped", "x[i / 3].a", THREES, "pads to 4"),
        ("vec2", "x[x.length() - 1].x", FLOATS[:5], r"length\(\) leaves out 1"),
    ],
)
def test_an_input_that_would_be_misread_is_refused(declared, read, x, complaint):
    with pytest.raises(TypeError, match=f"mine: the buffer 'x' .*{complaint}"):
        run(source(declared, "float", f"result[i] = float({read})", STRUCTS), x, FLOATS)


@pytest.mark.parametrize(
    ("declared", "body", "like", "complaint"),
    [
        ("float", "result[i] = x[i]", INTS, "int64: declare `uvec2 result.*`returns`"),
        ("int", "result[i] = int(x[i])", INTS, "int64"),
        ("uint", "result[0] = 7u", INTS[:1], "int64"),
        ("float", "result[i] = x[i]", BOOLS, "bool"),
        ("int", "result[i] = int(x[i])", FLOATS, "float32"),
        ("int", "result[i] = i", FLOATS, "float32"),
        ("bool", "result[i] = x[i] > 0.0", FLOATS, "float32"),
        ("uvec2", "result[i] = float_to_int64(x[i])", FLOATS, "float32"),
        ("vec3", "result[i] = vec3(x[i])", THREES, "pads to 4"),
    ],
)
def test_a_result_that_would_be_miswritten_is_refused(declared, body, like, complaint):
    with pytest.raises(TypeError, match=f"mine: the buffer 'result' .*{complaint}"):
        run(source("float", declared, body), FLOATS, like)


@pytest.mark.parametrize(
    ("declared", "body", "x"),
    [
        ("int", "int v = x[i]; v *= 2; result[i] = v", FLOATS),
        ("int", "result[i] = max(x[i], 0)", FLOATS),
        ("float", "result[i] = x[i]", INTS),
        ("double", "result[i] = x[11 - i]", FLOATS),
        ("int", "result[i] = x[i]", INTS),
    ],
)
def test_two_buffers_of_the_same_wrong_type_are_refused(declared, body, x):
    with pytest.raises(TypeError, match="mine: the buffer 'x'"):
        run(source(declared, declared, body), x, x)


@pytest.mark.parametrize(("declared", "x"), [("vec4", THREES), ("vec2", THREES), ("Point", FOURS)])
def test_an_element_for_each_row_must_be_as_long_as_a_row(declared, x):
    with pytest.raises(TypeError, match=f"not a row of {x.shape[1]}"):
        run(source(declared, "float", f"{declared} row = x[i]; result[i] = 0.0", STRUCTS), x, x[:, 0])


@pytest.mark.parametrize(
    ("declared", "read", "x", "expected"),
    [
        ("vec4", "x[i / 4][i % 4]", THREES[:3], FLOATS[:9]),
        ("vec2", "x[i / 2][i % 2]", FLOATS[:5], FLOATS[:5]),
        ("vec4", "x[i].w", FOURS, FOURS[:, 3]),
        ("vec3", "x[i].z", FOURS, FOURS[:, 2]),
        ("vec3", "x[0][i]", FLOATS[:3], FLOATS[:3]),
        ("mat2", "x[i][1][0]", FOURS, FOURS[:, 2]),
        ("mat3", "x[0][i].y", FOURS, FOURS[:, 1]),
        ("mat3x2", "x[i][2].y", FLOATS.reshape(2, 3, 2), FLOATS[5::6]),
        ("Point", "x[i].c", THREES, THREES[:, 2]),
        ("Filled", "x[i].a.y", FOURS, FOURS[:, 1]),
        ("float x[][N]", "x[i][2]", THREES, THREES[:, 2]),
        ("float x[][max(N, 2)]", "x[i][2]", THREES, THREES[:, 2]),
        ("uint", "uintBitsToFloat(x[i])", FLOATS, FLOATS),
        ("uint", "x[i] >> 31", FLOATS, FLOATS < 0),
        ("ivec2", "x[i].x", INTS, INTS),
        ("ivec4", "x[i].z", INTS, INTS[1::2]),
        ("Long", "x[i].high", INTS, INTS >> 32),
        ("int", "x[2 * i]", INTS, INTS),
        ("int", "x[(i << 1) + 1]", INTS, INTS >> 32),
        ("int", "x[6 * i]", INTS.reshape(4, 3), INTS[::3]),
        ("int", "x[0]", INTS[:1], INTS[:1]),
        ("uint", "x[i]", BOOLS, BOOLS),
        ("bvec4", "x[i / 4][i % 4]", BOOLS, BOOLS),
    ],
)
def test_an_input_may_be_read_in_any_way_that_is_right(declared, read, x, expected):
    glsl = source(declared, "float", f"result[i] = float({read})", STRUCTS)
    assert_array_equal(run(glsl, x, expected.astype(np.float32)), expected)


HELPERS = "const int WORDS = 2; uint bits(float v) { return floatBitsToUint(v); }"


@pytest.mark.parametrize(
    ("types", "body", "x", "expected", "threads"),
    [
        ("uint uint", "result[i] = x[i] & 0x7fffffffu", FLOATS, abs(FLOATS), None),
        ("uint uint", "uint v = i < 11 ? x[i + 1] : 0u; result[i] = v", FLOATS, np.float32([*FLOATS[1:], 0]), None),
        ("float uint", "uint v = bits(x[i]); result[i] = v", FLOATS, FLOATS, None),
        ("uvec2 uvec2", "result[i] = x[i]", FLOATS, FLOATS, 6),
        ("uint uint", "result[i] = ~x[i]", INTS, ~INTS, 24),
        (
            "float int",
            "int at = WORDS * i; result[at] = int(x[i]); result[++at] = -int(x[i] < 0.0)",
            FLOATS,
            INTS,
            None,
        ),
        ("float uint", "result[i] = uint(x[i] > 0.0)", FLOATS, BOOLS, None),
        ("vec4 vec2", "if (2 * i < threads) result[i] = x[i].xz", FLOATS.reshape(6, 2), FLOATS[::2], None),
        ("vec4 vec4", "result[i] = 2.0 * x[i]", THREES, 2 * THREES, 3),
    ],
)
def test_a_shader_may_work_on_bits_words_and_vectors(types, body, x, expected, threads):
    assert_array_equal(run(source(*types.split(), body, HELPERS), x, expected, threads), expected)


def test_a_type_that_the_driver_chooses_is_refused_only_if_it_is_always_wrong():
    top = "#ifdef GL_ARB_compute_shader\n#define T float\n#else\n#define T int\n#endif"
    glsl = source("T", "float", "result[i] = float(x[i])", top)
    assert_array_equal(run(glsl, FLOATS, FLOATS), FLOATS)
    with pytest.raises(TypeError, match="int64"):
        run(glsl, INTS, FLOATS)


def test_the_launches_of_a_kernel_function_must_agree_on_an_intermediate():
    def through(written, read):
        def kernel(gl, out, x):
            between = gl.new(x.shape, mg.float32)
            gl.launch(source("float", written, f"result[i] = {written}(x[i])"), x.size, {"x": x, "result": between})
            gl.launch(source(read, "float", "result[i] = float(x[i])"), x.size, {"x": between, "result": out})

        return kernel

    assert_array_equal(run(through("int", "int"), FLOATS, FLOATS), FLOATS)
    for written, read, x in [("int", "float", FLOATS), ("double", "double", FLOATS), ("float", "float", INTS)]:
        with pytest.raises(TypeError, match="mine: the buffer"):
            run(through(written, read), x, FLOATS)


def test_any_tensor_may_stand_in_for_a_buffer_that_is_not_read():
    top = "readonly buffer Index { uvec2 index[]; }; uniform bool has_index;"
    glsl = source("float", "float", "result[i] = x[has_index ? int(index[i].x) : i]", top)

    def kernel(gl, out, x):
        gl.launch(glsl, x.size, {"x": x, "index": x, "has_index": False, "result": out})

    assert_array_equal(run(kernel, FLOATS, FLOATS), FLOATS)
    assert_array_equal(run(source("float", "float", "result[i] = float(i - 5)"), INTS, FLOATS), FLOATS)

    take = mg.shader(glsl=glsl, shape=lambda x, index: x.shape)(lambda x, index: x[index])
    x = mg.zeros(3)
    with pytest.raises(TypeError, match="the buffer 'index'"):
        take(x, x)


def test_each_dtype_is_checked_once_and_also_when_compiled(monkeypatch):
    checks, check = [], group.check_buffer_types
    monkeypatch.setattr(group, "check_buffer_types", lambda *args: checks.append(check(*args)))
    op = mg.shader(glsl=source("float", "float", "result[i] = x[i]"), shape=lambda x: x.shape)(lambda x: x)
    assert op(op(mg.ones(3))).tolist() == [1, 1, 1] and len(checks) == 1
    for function in op, mg.compile(lambda x: op(x) + 1):
        with pytest.raises(TypeError, match="int64"):
            function(mg.arange(3)).tolist()


# Expressions

DEFINITIONS = """
struct S { vec2 v; float f[2]; }; const vec3 UP = vec3(0, 1, 0), BOTH[2] = vec3[2](UP, UP); mat2x3 m;
float same(float v) { return v; } vec2 same(const in vec2 v) { return v; } S make(float v) { S s; return s; }
vec2 max(float a, float b, float c) { return vec2(a); }
"""
TYPES = {
    "float": "x; -x - -1; 1e3; .5; INF; UP.y; UP[0]; m[1][2]; make(x).f[1]; same(1); dot(UP, UP); max(x, 1); erf(x); "
    "x > 0.0 ? 1 : n > 0 ? x : 2; (UP, x); x += 1; x++ * 2; int64_to_float(k); float[2](x, x)[n]; length(UP) * n",
    "int": "n << 1u; 0x1e; UP.length(); abs(n); findMSB(k.x); 7 / 2",
    "uint": "k.x + n; floatBitsToUint(x); packHalf2x16(UP.xy)",
    "bool": "UP == UP; !true; any(isnan(UP)); n + 1 < 2 || less64(k, k)",
    "vec2": "x.xx; x * vec2(1); k * 2.0; sin(UP.rg); same(UP.xy); make(x).v; UP * m; max(x, x, x); step(0.0, UP.xy)",
    "vec3": "BOTH[n]; m[0]; m * UP.xy; cross(UP, UP); x > 0.0 ? UP : -UP; mix(UP, UP, lessThan(UP, UP))",
    "uvec2": "k >> n; k & 1u; add64(k, k); divide64(k, k).zw; min(k, 3u)",
    "bvec2": "equal(k, k)",
    "mat3": "m * transpose(m); outerProduct(UP, UP) * x",
}


def test_the_types_of_expressions_are_those_that_the_driver_finds():
    parameters = {"x": BUILT_IN["float"], "n": BUILT_IN["int"], "k": BUILT_IN["uvec2"]}
    cases = [(text, kind) for kind, texts in TYPES.items() for text in texts.split("; ")]
    assert [(text, str(type_of(tokenize(text), parameters, tokenize(DEFINITIONS)))) for text, _ in cases] == cases

    overloads = "".join(f"int number({kind} v) {{ return {n}; }}\n" for n, kind in enumerate(TYPES))
    stores = "".join(f"result[{i}] = float(number({text}));\n" for i, (text, _) in enumerate(cases))
    body = f"float x = 1.0; int n = 1; uvec2 k = uvec2(1u);\n{stores}"
    helpers = DEFINITIONS.replace("vec2 max(", "float max(float a, float b) { return a; } vec2 max(")
    numbers = run(source("float", "float", body, helpers + overloads), FLOATS, np.zeros(len(cases), "f4"), threads=1)
    assert [list(TYPES)[int(number)] for number in numbers] == [kind for _, kind in cases]


def declare(glsl, **options):
    @mg.elementwise(glsl=glsl, **options)
    def mine(x):
        raise AssertionError("only the shader runs")

    return mine


@pytest.mark.parametrize(
    ("x", "expression", "returns", "complaint"),
    [
        (FLOATS, "vec2(x, 1.0)", None, "vec2, but it must give one float"),
        (FLOATS, "mat2(x)", None, "mat2, but it must give one float"),
        (FLOATS, "PAIR(x)", None, "vec2"),
        (FLOATS, "isnan(vec2(x))", mg.bool, "bvec2, but it must give one bool"),
        (FLOATS, "floor(x)", mg.int64, "float, .*uvec2.*float_to_int64"),
        (FLOATS, "int(x)", mg.int64, "int, .*int_to_int64"),
        (FLOATS, "x > 0.0", mg.int64, r"bool, .*uvec2\(\.\.\., 0u\)"),
        (INTS, "x * 2.0", None, "vec2, .*mul64"),
        (INTS, "x.x + 1u", None, "uint"),
        (INTS, "x", mg.float32, "uvec2, .*int64_to_float"),
        (INTS, "x", mg.bool, "uvec2, .*!= uvec2"),
    ],
)
def test_an_expression_of_the_wrong_type_is_refused(x, expression, returns, complaint):
    op = declare({x.dtype: expression}, returns=returns, helpers="#define PAIR(v) vec2(v)")
    with pytest.raises(TypeError, match=f"mine: its expression `.*` has the type {complaint}") as raised:
        op(mg.tensor(x))
    assert f"`{expression}`" in str(raised.value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("int(x)", FLOATS),
        ("x > 0.0", BOOLS.astype("f4")),
        ("x", FLOATS != 0),
        ("ivec2(x, x < 0.0 ? -1 : 0)", INTS),
        ("x > 0.0, 0", BOOLS.astype("i8")),
        ("0", 0 * INTS),
        ("-1", 0 * INTS - 1),
    ],
)
def test_an_expression_is_converted_where_that_keeps_its_value(expression, expected):
    assert_array_equal(declare(expression, returns=expected.dtype)(mg.tensor(FLOATS)).numpy(), expected)


@pytest.mark.parametrize("expression", ["x + 1", "1u - x", "neg64(x) - x.x"])
def test_adding_a_scalar_to_an_int64_is_refused(expression):
    with pytest.raises(TypeError, match=r"mine: .* adds a scalar to both words of an int64: write add64"):
        declare({mg.int64: expression})(mg.tensor(INTS))


@pytest.mark.parametrize("pack", [True, False])
def test_a_vector_is_refused_wherever_the_expression_is_used(pack):
    op, x = declare("x"), mg.ones(4, 4)
    mg.register_kernel(op, "gl", "x * vec2(1.0, 2.0)", replace=True)
    for use in (
        lambda: op(x),
        lambda: mg.compile(lambda x: op(x + 1) * 2)(x).tolist(),
        lambda: mg.compile(lambda x: op(x @ x))(x).tolist(),
        lambda: mg.gl.source(op, x),
        lambda: mg.gl.to_glsl(op, 4),
    ):
        with mg.settings(pack=pack), pytest.raises(TypeError, match=r"mine: its expression .* vec2"):
            use()


@pytest.mark.parametrize(
    ("x", "part", "expression"),
    [
        (FLOATS, "identity", "vec2(0.0, 1.0)"),
        (FLOATS, "each", "vec2(x, x * x)"),
        (FLOATS, "combine", "vec2(a, b)"),
        (FLOATS, "finish", "total / vec2(count)"),
        (INTS, "identity", "1"),
        (INTS, "each", "x != uvec2(0u)"),
        (INTS, "combine", "a.x + b.x"),
        (INTS, "finish", "total / count"),
    ],
)
def test_each_part_of_a_reduction_is_checked(x, part, expression):
    parts = {"identity": "0", "combine": "add64(a, b)" if x is INTS else "a + b", part: expression}
    parts |= {name: {x.dtype: parts[name]} for name in ("identity", "combine")}

    @mg.reduction(**parts)
    def mine(x, *, dim):
        raise AssertionError("only the shader runs")

    with pytest.raises(TypeError, match=f"mine: its {part} `"):
        mine(mg.tensor(x))
