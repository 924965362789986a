"""to_glsl: the exported function compiles everywhere and computes what the model does.

tests/outside/test_webgl.py runs the same models in a browser.
"""

import inspect
import os
import re
import shutil
import subprocess

import exported
import moderngl
import numpy as np
import pytest
from exported import MODELS, as_texture, expected, export, fragment_shader, points

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

TRIANGLE = """#version 330
void main() { gl_Position = vec4(4.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0, 0.0, 1.0); }"""


@pytest.fixture(autouse=True)
def _models_in_numpy():
    """The reference then owes nothing to the GLSL that is exported."""
    with mg.settings(device="cpu"):
        yield


@pytest.fixture(scope="module")
def draw():
    """Run exported text in a GLSL 3.30 fragment shader, in a context of its own."""
    ctx = moderngl.create_context(standalone=True, backend="egl")

    def draw(source, textures, x, n_outputs):
        shader = fragment_shader(source, x.shape[1], n_outputs)
        program = ctx.program(vertex_shader=TRIANGLE, fragment_shader=shader)
        for unit, (name, pixels) in enumerate({"points": as_texture(x), **textures}.items()):
            ctx.texture(pixels.shape[1::-1], 4, pixels, dtype="f4").use(unit)
            if name in program:
                program[name] = unit
        result = ctx.texture((n_outputs, len(x)), 1, dtype="u4")
        ctx.framebuffer([result]).use()
        ctx.vertex_array(program, []).render(vertices=3)
        return np.frombuffer(result.read(), np.float32).reshape(len(x), n_outputs)

    yield draw
    ctx.release()


@pytest.fixture
def check(draw):
    def check(model, form="constants", x=None, rtol=1e-5, atol=1e-5):
        x = points() if x is None else x
        want = expected(model, x)
        got = draw(*export(model, form, x.shape[1]), x, want.shape[1])
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)

    return check


@pytest.mark.opengl
@pytest.mark.parametrize("make", [make for make in MODELS if make is not exported.integers])
def test_the_shader_computes_what_the_model_does(make, check):
    check(make())


@pytest.mark.opengl
@pytest.mark.parametrize(
    "make", [exported.residual, exported.after_a_layer, exported.products, exported.lookups, exported.kernels]
)
def test_with_the_weights_in_a_texture(make, check):
    check(make(), "texture")


@pytest.mark.opengl
def test_integers_are_exact(check):
    check(exported.integers(), rtol=0, atol=0)


def test_two_models_in_a_compute_shader(own_registry):
    first, second = nn.Linear(3, 2), nn.Sequential(nn.Linear(2, 1), nn.Tanh())
    main = """
    layout(local_size_x = 1) in;
    readonly buffer Points { float points[]; };
    writeonly buffer Result { float result[]; };
    void main() {
        uint row = gl_GlobalInvocationID.x;
        float hidden[2], y[1];
        net(float[3](points[3u * row], points[3u * row + 1u], points[3u * row + 2u]), hidden);
        other(hidden, y);
        result[row] = y[0];
    }"""
    source = mg.gl.to_glsl(first, 3) + mg.gl.to_glsl(second, 2, name="other") + main
    assert "void net(in float x[3], out float y[2])" in source

    @mg.shader(glsl=source, shape=lambda x: (x.shape[0], 1))
    def both(points):
        raise NotImplementedError

    x = points()
    np.testing.assert_allclose(both(x.to("gl")).numpy(), second(first(x)).detach().numpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.opengl
def test_a_model_on_gl_with_ops_that_share_names_with_built_in_ones(check, own_registry):
    @mg.elementwise(glsl="x + 1.0")
    def matmul(x):
        return x + 1

    @mg.reduction(identity="1.0", combine="a * b")
    def sum(x, *, dim):
        return x.prod(dim)

    with mg.settings(device="gl"):
        layer = nn.Linear(3, 2)
        check(lambda x: matmul(layer(x) * layer.bias.exp()) + sum(x) + x.sum())


@pytest.mark.opengl
def test_fast_math_calls_glsl_and_keeps_negative_bases(check):
    def model(x):
        return mg.cat([x.sin(), (100 * x).tanh(), x**3, x**4, (100 * x).sigmoid(), F.elu(x), x.softmax(1)], 1)

    source, _ = export(model, "fast_math")
    assert "return sin(x)" in source and "floatBitsTo" not in source
    check(model, "fast_math")


@pytest.mark.opengl
def test_an_index_out_of_range_gives_nan(draw):
    odd, even = mg.randn(4, 1), mg.randn(4, 2)
    x = mg.tensor([[3.0], [-4.0], [4.0], [-5.0], [2.0**32]])
    for form in "constants", "texture":
        got = draw(*export(lambda x: mg.cat([odd[x.long()], even[x.long()]], 2), form, 1), x, 3)
        assert np.isnan(got).tolist() == [[False] * 3] * 2 + [[True] * 3] * 3


@pytest.mark.opengl
def test_a_model_past_the_limit_is_told_of_the_texture_and_fits_in_one(check):
    table, layer = mg.randn(30_000, 4), nn.Linear(4, 2)

    def model(x):
        return layer(table[(x.abs() * 29_999).long()])

    with pytest.raises(ValueError, match=r"120,000 or more weights are too many.*to_glsl_and_texture"):
        mg.gl.to_glsl(model, 3)
    _, pixels = mg.gl.to_glsl_and_texture(model, 3)
    assert (pixels.shape, pixels.dtype) == ((15, 2048, 4), np.float32)
    check(model, "texture")


def test_a_wide_network_has_short_text_and_few_loop_passes():
    layers = [nn.Linear(3, 256), *[x for _ in range(4) for x in (nn.Tanh(), nn.Linear(256, 256))]]
    source, _ = mg.gl.to_glsl_and_texture(nn.Sequential(*layers, nn.Linear(256, 1)), 3)
    assert len(source) < 60_000
    assert "about 1,287 loop passes" in source


def test_more_passes_than_llvmpipe_allows_give_a_warning():
    layer = nn.Linear(3, 14_000)
    with pytest.warns(UserWarning, match="70,005 loop passes"):
        mg.gl.to_glsl_and_texture(lambda x: mg.cat([layer(x + n)[:, :1] for n in range(5)]), 3)


def test_new_weights_need_only_a_new_texture():
    model = exported.residual()
    source, pixels = mg.gl.to_glsl_and_texture(model, 3)
    for tensor in *model.parameters(), model.norm.running_mean:
        nn.init.normal_(tensor)
    new_source, new_pixels = mg.gl.to_glsl_and_texture(model, 3)
    assert new_source == source and not np.array_equal(new_pixels, pixels)


@pytest.mark.parametrize("header", ["#version 330", "#version 300 es"])
def test_it_is_valid_glsl_with_no_default_precision_and_beside_other_models(header, tmp_path):
    if not os.environ.get("CI") and not shutil.which("glslangValidator"):
        pytest.skip("glslangValidator is not installed")
    everything = exported.every_elementwise_op()
    sources = [mg.gl.to_glsl(everything, 3, "erf"), mg.gl.to_glsl(everything, 3, "fast", fast_math=True)]
    sources += [mg.gl.to_glsl_and_texture(make(), 3, make.__name__)[0] for make in MODELS]
    assert not any(re.search(r"\b(precision|mediump|lowp)\b", source) for source in sources)
    shader = tmp_path / "export.frag"
    shader.write_text(f"{header}\n{''.join(sources)}void main() {{}}\n")
    done = subprocess.run(["glslangValidator", shader], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


class Forgetful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm, self.is_ready = nn.Linear(3, 4), nn.BatchNorm1d(2), False

    def forward(self, x):
        if not self.is_ready:
            self.is_ready, self.scale = True, 2.0 ** mg.arange(4)
        self.layer.weight.data.mul_(2)
        self.last = self.norm((self.layer(x) * self.scale).view(2, 2))
        return self.last


def test_the_model_is_left_as_it_was(device):
    model = Forgetful()
    before = {key: tensor.tolist() for key, tensor in model.state_dict().items()}
    mg.gl.to_glsl(model, 3)
    assert {key: tensor.tolist() for key, tensor in model.state_dict().items()} == before
    assert not model.is_ready and not hasattr(model, "last")
    assert model(mg.ones(1, 3)).isfinite().all()


def test_a_constant_that_the_model_caches_stays_usable():
    cache = {}
    mg.gl.to_glsl(lambda x: x * cache.setdefault("scale", 2.0 ** mg.arange(3)), 3)
    assert cache["scale"].tolist() == [1, 2, 4]


def test_a_variable_that_the_model_keeps_says_why_it_has_no_numbers():
    seen = []
    mg.gl.to_glsl(lambda x: seen.append(x + 1) or x, 3)
    with pytest.raises(RuntimeError, match="never computed, because to_glsl only lists"):
        seen[0].tolist()


def test_a_refused_dropout_draws_no_random_number():
    state = mg.get_rng_state()
    with pytest.raises(ValueError, match=r"by nn.Dropout: call model.eval\(\)"):
        mg.gl.to_glsl(nn.Dropout(), 3)
    assert mg.get_rng_state() == state


@mg.shader(glsl=None, shape=lambda x: x.shape)
def whole_program(x):
    return x


@mg.kernel
def ranked(x):
    return x.sort().values


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


POOL = nn.Sequential(nn.Unflatten(1, (1, 2, 2)), nn.MaxPool2d(2, stride=1))


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (lambda x: F.conv2d(x.view(1, 1, 2, 2), mg.ones(1, 1, 2, 2), padding=1), "cannot export F.conv2d:"),
        (lambda x: x.sort().values, "cannot export sort:"),
        (lambda x: mg.topk(x, 2).values, "cannot export topk:"),
        (lambda x: POOL(x), "cannot export nn.MaxPool2d:"),
        (lambda x: x.scatter(1, x.long(), 1.0), "cannot export scatter:"),
        (lambda x: whole_program(x), "cannot export whole_program:"),
        (lambda x: ranked(x), "cannot export ranked:"),
        (lambda x: x.double().sin().float(), "cannot export a change of dtype: it works on float64"),
        (lambda x: (x * mg.ones(40_000, 1)).sum(), "160,000 numbers for one input"),
        (lambda x: x * x[0, 0].item(), "reads the numbers .* by item:"),
        (lambda x: x if x.sum() > 0 else -x, "by a branch: choose with where"),
        (lambda x: x[x > 0], "by indexing:"),
        (lambda x: F.one_hot(x.long()).float(), "by F.one_hot:"),
        (lambda x: x + mg.randn(4), "random numbers, by randn:"),
    ],
)
def test_an_error_names_what_the_user_called_and_their_line(model, complaint):
    with pytest.raises(ValueError) as caught:
        mg.gl.to_glsl(nn.Sequential(Calls(model)), 4)
    assert re.search(complaint, str(caught.value).splitlines()[0])  # The lines after it quote the complaint itself.
    assert {entry.path.name for entry in caught.traceback} == {"test_export.py"}
    (line,), number = inspect.getsourcelines(model)
    assert str(caught.value).endswith(f'File "{__file__}", line {number}\n    {line.strip()}')


def test_a_layer_in_a_bare_sequential_is_named():
    with pytest.raises(ValueError, match=r"(?s)to_glsl_and_texture: cannot export nn.MaxPool2d.*\(POOL, 4\)"):
        mg.gl.to_glsl_and_texture(POOL, 4)


def test_what_the_result_does_not_need_is_not_refused():
    assert "sort" not in mg.gl.to_glsl(lambda x: (x.sort(), x + 1)[1], 3)


def diverged():
    layer = nn.Linear(3, 2)
    layer.weight.data[0, 0] = float("nan")
    return layer


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (lambda: nn.Linear(3, 9000), {}, "weights are too many"),
        (lambda: nn.Linear(3, 2), {"max_weights": 7}, "8 or more weights"),
        (lambda: lambda x: mg.arange(4096)[x.long()].float(), {}, "4,096 vec4s.*to_glsl_and_texture"),
        (diverged, {}, "a weight is NaN"),
        (lambda: lambda x: x > 0, {}, "one float32 tensor"),
        (nn.ReLU, {"name": "f(){} void g"}, "cannot name"),
        (nn.ReLU, {"name": "float"}, "cannot name"),
        (nn.ReLU, {"name": "mix"}, "cannot name"),
        (nn.ReLU, {"name": "gl"}, "cannot name"),
        (nn.ReLU, {"name": "webgl"}, "cannot name"),
    ],
)
def test_what_cannot_be_exported_says_why(model, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        mg.gl.to_glsl(model(), 3, **options)
