"""Whatever valid GLSL an op is declared with, it computes what it says. What cannot work is refused, with its line."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from strict import strict_mode

import minigrad as mg
from minigrad.gl import executable

X = np.arange(1, 71, dtype=np.float32)  # More than one workgroup, and no multiple of four.

PARTS = {
    "top": "",
    "size": "layout(local_size_x = 64) in;",
    "x": "readonly buffer X { float x[]; };",
    "result": "writeonly buffer Result { float result[]; };",
    "helpers": "",
    "body": "result[i] = 2.0 * x[i];",
}
TEMPLATE = """{top}
{size}
{x}
{result}
uniform int threads;
{helpers}
void main() {{
    int i = int(gl_GlobalInvocationID.x);
    if (i >= threads) return;
    {body}
}}"""


pytestmark = [pytest.mark.shaders, pytest.mark.usefixtures("own_registry")]


def source(**changed):
    return TEMPLATE.format(**PARTS | changed)


def run(glsl, x=X, **options):
    return mg.shader(glsl=glsl, shape=lambda x: x.shape, **options)(lambda x: x)(mg.as_tensor(x)).numpy()


def sized(value, top=""):
    return source(top=top, size=f"layout(local_size_x = {value}) in;")


def chosen_by(condition, top=""):
    """A shader that is right only if the condition holds, and its negation does not."""
    helpers = f"#if {condition}\n#define A 1.0\n#endif\n#if !({condition})\nnonsense\n#else\n#define B 1.0\n#endif"
    return source(top=top, helpers=helpers, body="result[i] = (A + B) * x[i];")


DOUBLING = {
    "size from a macro": sized("N", "#define N 16"),
    "size from nested macros": sized("SQUARE(SIDE)", "#define SIDE 4\n#define SQUARE(n) ((n) * (n))"),
    "size from a constant": sized("max(N, 2) << 1", "const int N = 4;"),
    "size in hex": sized("0x10"),
    "size in octal": sized("010"),
    "size unsigned": sized("64u"),
    "size after y": source(size="layout(local_size_y = 1, local_size_x = 8, local_size_z = 1) in;"),
    "size of one by default": source(size="layout(local_size_y = 1) in;"),
    "size after main": source(size="") + "\nlayout(local_size_x = 8) in;",
    "size in a dead branch": source(top="#if 0\nlayout(local_size_x = 1024) in;\n#endif"),
    "precision": source(top="precision highp float;", x="readonly buffer X { highp float x[]; };"),
    "qualifiers in any order": source(
        x="restrict readonly layout(std430) layout(binding = 5) buffer X { float x[]; };",
        result="coherent layout(binding = 5) volatile buffer Result { float result[]; };",
    ),
    "precise": source(result="precise writeonly buffer Result { float result[]; };"),
    "qualifiers after buffer": source(x="buffer readonly layout(binding = 2) X { float x[]; };"),
    "qualifiers on the member": source(x="buffer X { restrict readonly mediump float x[]; };"),
    "binding from a macro": source(top="#define AT 1 + 2", x="layout(binding = AT) buffer X { float x[]; };"),
    "default layout": source(top="layout(std430) buffer;\nlayout(std140) uniform;"),
    "brackets on the type": source(x="readonly buffer X { float[] x; };"),
    "element from a macro": source(top="#define REAL T\n#define T float", x="readonly buffer X { REAL x[]; };"),
    "element from a redefined macro": source(
        top="#define T vec4\n#undef T\n#define T float", x="readonly buffer X { T x[]; };"
    ),
    "element is a struct": source(
        x="struct Pair { float x, y; };\nreadonly buffer X { Pair x[]; };",
        body="result[i] = 2.0 * (i % 2 == 0 ? x[i / 2].x : x[i / 2].y);",
    ),
    "element is an array": source(x="readonly buffer X { float x[][2]; };", body="result[i] = 2.0 * x[i / 2][i % 2];"),
    "instance": source(x="readonly buffer X { float x[]; } b;", body="float x = b.x[i]; result[i] = x + b . x [i];"),
    "instances with one member name": source(
        x="readonly buffer X { float data[]; } x;",
        result="buffer Result { float data[]; } result;",
        body="result.data[i] = 2.0 * x.data[i];",
    ),
    "buffer in #if 0": source(helpers="#if 0\nbuffer Old { float old[]; }; it's gone\n#if 1\n#else\n#endif\n#endif"),
    "buffer in each branch": source(
        x="#ifdef WIDE\nreadonly buffer X { vec4 x[]; };\n#elif 1\nreadonly buffer X { float x[]; };\n"
        "#else\nreadonly buffer X { uvec2 x[]; };\n#endif"
    ),
    "buffer from a macro": source(
        top="#define INPUT(name) readonly buffer name##_block { float name[]; }", x="INPUT(\nx\n);"
    ),
    "buffer through macros": source(
        top="#define AT(k) x[k]\n#define SAME x\n#define GET AT", body="result[i] = GET(i) + SAME[i];"
    ),
    "macro that names itself": source(helpers="#define x x\n#define NEG -1.0", body="result[i] = (1.0-NEG) * x[i];"),
    "defined": chosen_by("defined(YES) && defined YES && !defined(NO)", "#define YES"),
    "arithmetic": chosen_by("1 + 2 * N == 7 && -7 / 2 == -3 && (0x10 >> 2 | 1) == 5 && ~0 < 0", "#define N 3"),
    "the library's macros": chosen_by("defined(INF) && NAN == 2", "#ifndef NAN\n#define NAN 2\n#endif"),
    "short circuit": chosen_by("N == 0 || 8 / N > 1", "#define N 0"),
    "__VERSION__": chosen_by("__VERSION__ == 430"),
    "a later version": source(
        top="#version 450",
        body="result[i] = x[i] * float(mix(1, 2, __VERSION__ == 450));",
    ),
    "the driver's macros": chosen_by("defined(GL_ARB_compute_shader) && GL_core_profile == 1 && !defined(GL_ES)"),
    "comments": source(
        top="// #version 100, buffer A { float a[]; };\n/* buffer\n#version 100\n#if 0 */ #define TWO /*\n*/ 2.0 // é",
        x="readonly /* buffer */ buffer X { // x[0]\n float x[]; };",
        body="result[i] = TWO * x/* ] */[i]; // gl_WorkGroupID /*",
    ),
    "continued lines": source(
        top="#define TWICE(v) \\\n  (2.0 * \\\n (v))\n// a comment \\\nbuffer", body="res\\\nult[i] = TWICE(x[i]);"
    ),
    "spaced version": source(top="/* First. */\n  # version 430 core\n#"),
    "extensions": source(
        top="#version 430\n#ifdef GL_NO_such_thing\n#extension GL_NO_such_thing : require\n#endif\n"
        "# extension GL_ARB_gpu_shader5 : enable // why not",
        body="result[i] = 2.0 * larger(x[i], 0.0);",
    ),
    "line and pragma": source(
        top="#pragma optimize(on)", body="\n#line 200\nresult[i] = x[i] * float(__LINE__ / 100);"
    ),
    "CRLF and a byte order mark": "\ufeff" + sized("N", "#version 430\n#define N \\\n8").replace("\n", "\r\n"),
    "length": source(body="result[i] = x[i] * float(x.length() + result.length()) / 70.0;"),
    "local of the same name": source(body="float y = x[i]; { float x = y; y += x; } result[i] = y;"),
    "local array of the same name": source(body="float y = x[i], x[2]; x[1] = y; result[i] = y + x[1];"),
    "local array in a loop": source(body="for (float y = x[i], x[1]; y > 0.0; y = 0.0) result[i] = y + (x[0] = y);"),
    "parameter of the same name": source(
        helpers="float total(float x[2]) { return x[0] + x[1]; }", body="result[i] = total(float[2](x[i], x[i]));"
    ),
    "field of the same name": source(
        helpers="struct S { float x[1]; };", body="S s; s.x[0] = x[i]; result[i] = s.x[0] + x[i];"
    ),
    "nested subscripts": source(body="result[i] = x[int(x[i]) - 1] + x[(0, uint(i))];"),
    "prototype": source(helpers="float twice(float);", body="result[i] = twice(x[i]);")
    + "float twice(float v) { return 2.0 * v; }",
    "uniforms with values": source(
        helpers="uniform float gain = 1.0, more[2] = float[2](3.0, 1.0);", body="result[i] = (gain + more[1]) * x[i];"
    ),
    "names that minigrad might use": source(
        helpers="const float first_group = 1.0, is_nan = 1.0; float fetch_x(int at) { return x[at]; }",
        body="uint invocation_id = gl_GlobalInvocationID.x; float INF = first_group + is_nan + log1p(0.0);"
        "for (int guard_two = 0; guard_two < 1; guard_two++) result[invocation_id] = INF * fetch_x(i);",
    ),
}


@pytest.mark.parametrize("case", DOUBLING)
def test_a_whole_shader(case, strict, tuning):
    assert_allclose(run(DOUBLING[case]), 2 * X, rtol=1e-6)


@pytest.mark.parametrize("case", DOUBLING)
def test_the_source_that_is_shown_runs_too(case):
    op = mg.shader(glsl=DOUBLING[case], shape=lambda x: x.shape)(lambda x: x)
    shown = mg.gl.source(op, mg.tensor(X))
    assert shown.startswith("#version 4")
    assert_allclose(run(shown.replace("minigrad_start", "start"), uniforms=lambda x: {"start": (0, 0)}), 2 * X, 1e-6)


@pytest.mark.opengl
@pytest.mark.parametrize(
    ("case", "samplers"),
    [("buffer through macros", ["x"]), ("instance", ["x"]), ("precision", ["x"]), ("local of the same name", [])],
)
@mg.settings(tuning="software")
def test_textures_are_used_where_that_is_sure_to_be_right(case, samplers, monkeypatch):
    programs, find = [], executable.program_for
    monkeypatch.setattr(executable, "program_for", lambda *key: programs.append(find(*key)) or programs[-1])
    run(DOUBLING[case])
    assert [block.name for block in programs[-1].textures] == samplers


def test_the_length_of_a_slice(tuning):
    assert run(source(body="result[i] = float(x.length());"), mg.tensor(X)[:5]).tolist() == [5] * 5


def test_a_split_launch_is_numbered_as_a_whole(tuning):
    body = "result[i] = float(gl_NumWorkGroups.x * 100u + gl_WorkGroupID.x);"
    with strict_mode(max_groups=2):
        got = run(source(size="layout(local_size_x = 8) in;", body=body))
    assert got.tolist() == [900 + i // 8 for i in range(70)]


def test_a_uniform_falls_back_to_its_own_value():
    glsl = source(helpers="uniform float gain = 2.0;", body="result[i] = gain * x[i];")
    assert_allclose(run(glsl, uniforms=lambda x: {"gain": 3}), 3 * X)
    assert_allclose(run(glsl), 2 * X)


def with_uniform(declaration, expression):
    glsl = source(helpers=f"uniform {declaration};", body=f"result[i] = x[i] * float({expression});")

    @mg.shader(glsl=glsl, shape=lambda x, w: x.shape)
    def scaled(x, *, w):
        raise AssertionError("only the shader runs")

    return scaled


@pytest.mark.parametrize(
    ("declaration", "expression", "value"),
    [
        ("float w = 2.0", "w", None),
        ("float w", "w", np.array([2])),
        ("int w", "w", 2.0),
        ("int w[2]", "w[1]", np.array([-1.0, 2.0])),
        ("uint w[2]", "w[0] - w[1]", np.array([2**32 - 1, 2**32 - 3, 0])),
    ],
)
def test_a_uniform_takes_whatever_it_can_hold(declaration, expression, value):
    assert with_uniform(declaration, expression)(mg.ones(2), w=value).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("declaration", "expression", "value", "reason"),
    [
        ("float w", "w", None, "give a number"),
        ("float w", "w", "2", "give a number"),
        ("float w[8]", "w[i]", [1, 2, 3], "give 8 numbers"),
        ("int w", "w", 2.5, "int32 cannot hold"),
        ("int w", "w", np.int64(2**33), "int32 cannot hold"),
        ("int w", "w", 2**70, "int32 cannot hold"),
        ("uint w[2]", "w[i]", np.array([-1, 2]), "uint32 cannot hold"),
    ],
)
def test_a_uniform_refuses_what_it_cannot_hold(declaration, expression, value, reason):
    with pytest.raises(ValueError, match=f"scaled: the uniform 'w' is .*{reason}"):
        with_uniform(declaration, expression)(mg.ones(2), w=value)


def test_an_input_can_be_a_uniform_unless_it_is_a_slice():
    glsl = source(helpers="uniform float gain;", body="result[i] = gain * x[i];")
    op = mg.shader(glsl=glsl, shape=lambda x, gain: x.shape)(lambda x, gain: x * gain)
    assert op(mg.ones(2), 3.0).tolist() == op(mg.ones(2), mg.ones(3).sum()).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="'gain' cannot hold a slice"):
        op(mg.ones(2), mg.tensor(X)[2])


def test_a_kernel_function_can_give_another_shader_more_uniforms():
    glsl = source(helpers="uniform float gain;", body="result[i] = gain * x[i];")
    inner = mg.shader(glsl=glsl, shape=lambda x, **_: x.shape)(lambda x: x)
    assert_allclose(run(lambda gl, out, x: gl.call(inner, x, out=out, gain=3.0)), 3 * X)
    with pytest.raises(TypeError, match="elu: takes"):
        run(lambda gl, out, x: gl.call("elu", x, out=out, gain=3.0))


@pytest.mark.parametrize(
    ("part", "line", "reason"),
    [
        ("size", "layout(local_size_x = 8, local_size_y = 8) in;", "Workgroups have one dimension"),
        ("x", "readonly buffer X { float y[4]; float x[]; };", "Each buffer holds one array"),
        ("x", "readonly buffer X { float y[4], x[]; };", "Each buffer holds one array"),
        ("x", "readonly buffer X { float x[]; } many[2];", "Each buffer holds one array"),
        ("helpers", "uniform Settings { float gain; };", "Uniform blocks get no values"),
        ("helpers", "#if 1", "has no #endif"),
        ("helpers", "#else", "has no #if"),
        ("helpers", "#if (1 +", "expected a whole number"),
        ("helpers", "#error not finished", "says.*not finished"),
        ("helpers", "float y = TWICE(1, 2);", "TWICE takes 1 arguments, but is given 2"),
        ("body", "result[i] = TWICE(oops) * x[i];", "says.*oops"),
    ],
)
def test_a_refusal_shows_the_line(part, line, reason, tuning):
    top = "#version 430\r\n/* Two\r\nlines. */\n#define TWICE(v) \\\n  (2.0 * (v))\n#if 0\nskipped\n#endif\n#line 500"
    with pytest.raises(RuntimeError, match=f"(?s){reason}") as raised:
        run(source(**{"top": top, part: line}))
    assert str(raised.value).split("\n")[1] == f"    {line}"
    assert not str(raised.value).split("\n")[2].startswith("    ")


@pytest.mark.parametrize("word", ["buffer", "uniform", "layout", "struct", "{", "}", "(", "[", "/*", "#define", "x"])
def test_a_shader_that_breaks_off_is_refused_cleanly(word, tuning):
    with pytest.raises(RuntimeError, match="its GLSL does not compile"):
        run(source() + f"\n{word}")


# Each of these defines `twice`.
HELPERS = {
    "built-ins in constants": "const float TWO = sqrt(4.0) * exp(0.0), both[2] = float[2](pow(1.0, 2.0), 0.0);\n"
    "float twice(float v) { return TWO * both[0] * v; }",
    "pragma": "#pragma any @ text\n#ifdef INF\nfloat twice(float v) { return 2.0 * v; }\n#endif",
    "prototype": "float add(float, float);\nfloat twice(float v) { return add(v, v); }\n"
    "float add(float a, float b) { return a + b; }",
    "declarators": "const float ONE = 1.0, both[2] = float[2](ONE, max(ONE, 0.0)), none = 0.0;\nfloat kept, spare;\n"
    "float twice(float v) { kept = v; return kept * (both[0] + both[1] + none); }",
    "array result": "float[2] pair(float v) { return float[2](v, v); }\n"
    "float twice(float v) { return pair(v)[0] + pair(v)[1]; }",
    "field with a helper's name": "const int n = 1; struct S { float twice, exp[n]; } global;\n"
    "float twice(float v) { S s = S(v, float[n](v)); global = s; return s . twice + global.exp[0]; }",
    "helper named like a swizzle": "const float y = 2.0; float twice(float v) { return vec2(0.0, v).y * y; }",
    "similar names": "const float _k = 3.0, k_ = 1.0;\nfloat twice(float v) { return v * (_k - k_); }",
    "made by a macro": "#define TIMES(n) float times##n(float v) { return v * float(n); }\nTIMES(2)\n"
    "#define twice times2",
    "branches": "#ifndef FAST\nfloat twice(float v) {\n#else\nfloat twice(vec2 v) {\n#endif\nreturn v + v; }",
    "branches that the driver chooses": "#if defined(GL_ES) || __VERSION__ < 400\nfloat twice(vec2 v) {\n"
    "#define K 3.0\n#else\nfloat twice(float v) {\n#define K 2.0\n#endif\nreturn K * v; }\nconst float after = 1.0;",
    "stand-ins for other drivers": "#if __VERSION__ < 400\nfloat fma(float a, float b, float c) { return 0.0; }\n"
    "#endif\n#ifndef GL_core_profile\n#define abs(v) 0.0\n#endif\n"
    "float twice(float v) { return fma(abs(v), 2.0, 0.0); }",
    "directives": "\ufeff#version 430\r\n#extension GL_ARB_gpu_shader5 : enable\r\n#pragma debug(off)\r\n#line 7\r\n"
    "float twice(float v) { return \\\r\n v + v; } // The end",
    "comments": "/* float exp(float v) { */ float twice /* ( */ (float v) { return v + v; } // }",
    "overload of a safe built-in": "struct Dual { float v, d; };\nDual sqrt(Dual a) { return Dual(sqrt(a.v), a.d); }\n"
    "float twice(float v) { return sqrt(Dual(4.0, 0.0)).v * v; }",
    "overload of another built-in": "float max(float a, float b, float c) { return max(max(a, b), c); }\n"
    "float twice(float v) { return max(0.0, 1.0, float(max(5, 4) / 2)) * v; }",
    "built-in of a vector": "float twice(float v) { return sqrt(mat2(4.0)[0]).x * v; }",
    "names of the library": "float is_nan(float v) { return v; }\n"
    "float twice(float v) { float INF = is_nan(v); return INF + v + log(1.0); }",
}


@pytest.mark.parametrize("case", HELPERS)
def test_helpers_in_an_elementwise_op_and_beside_another(case, strict, tuning):
    first = mg.elementwise(glsl="twice(x) // Doubled.", helpers=HELPERS[case])(lambda x: 2 * x)
    second = mg.elementwise(glsl="twice(x) + 1.0", helpers=HELPERS[case])(lambda x: 2 * x + 1)
    assert_allclose(first(mg.tensor(X)).numpy(), 2 * X)
    assert_allclose(mg.compile(lambda x: second(first(x)))(mg.tensor(X)).numpy(), 4 * X + 1)


@pytest.mark.parametrize("case", HELPERS)
def test_helpers_in_a_reduction(case, strict, tuning):
    declare = mg.reduction(identity="0.0", each="twice(x)", combine="a + b", helpers=HELPERS[case])
    assert declare(lambda x, *, dim: 2 * x.sum(dim))(mg.tensor(X)).item() == 2 * X.sum()


@pytest.mark.opengl
def test_the_length_of_an_array_may_come_from_a_built_in():
    helpers = "const int N = int(sqrt(4.0)); float twice(float v) { float all[N]; return all.length() * v; }"
    assert_allclose(mg.elementwise(glsl="twice(x)", helpers=helpers)(lambda x: 2 * x)(mg.tensor(X)).numpy(), 2 * X)


def test_a_macro_may_use_the_parameters_and_the_safe_functions():
    helpers = "#define POWER pow\n#define CUBE POWER(-x, K)"
    cube = mg.elementwise(glsl="CUBE", helpers=helpers)(lambda x, *, K=3.0: (-x) ** K)
    assert_allclose(cube(mg.tensor(X)).numpy(), -(X**3))


def test_a_faulty_directive_in_helpers_names_the_op_and_the_line():
    @mg.elementwise(glsl="x", helpers="const float k = 1.0;\n#ifdef FAST\nconst float j = 2.0;")
    def unfinished(x):
        return x

    with pytest.raises(RuntimeError, match=r"unfinished: .*\n    #ifdef FAST\n.*no #endif"):
        unfinished(mg.tensor(X))


def test_an_error_behind_a_macro_shows_the_line_as_it_was_written():
    helpers = "#define SCALE 3.0\nfloat good(float v) { return v; }\nfloat bad(float v) { return SCALE * oops; }"
    with pytest.raises(RuntimeError) as raised:
        mg.elementwise(glsl="good(x) + bad(x)", helpers=helpers)(lambda x: x)(mg.tensor(X))
    assert str(raised.value).split("\n")[1] == "    float bad(float v) { return SCALE * oops; }"
