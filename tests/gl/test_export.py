"""to_glsl: the exported function compiles everywhere and computes what the model does."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


@mg.elementwise(
    glsl="fma(ripple(x, omega), 1e-1, 0) * 10",
    helpers="""
    #if defined(GL_ES) || __VERSION__ < 400
    #define BELL(x) exp(-pow(x, 2))
    #else
    #define BELL(x) exp(-x * x)
    #endif
    float ripple(float x, float w) { return sin(w * x) * BELL(x); }  // 1 / 2 is no division of integers here.
    """,
)
def wavelet(x, *, omega=3.0):
    return np.sin(omega * x) * np.exp(-x * x)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 10), nn.Linear(5, 2, bias=False)
        self.norm, self.drop = nn.BatchNorm1d(10), nn.Dropout()
        self.gain, self.mix = nn.Parameter(mg.randn(5)), nn.Parameter(mg.randn(5, 5))

    def forward(self, x):
        left, right = self.drop(self.norm(self.first(x))).chunk(2, dim=1)
        hidden = wavelet(left, omega=2) + mg.where(right > 0, right, -right % 0.3) * self.gain.exp()
        return self.last((self.mix @ hidden.t()).t() ** 3 / 10).clamp(max=float("inf")) + x[:, :1]


def activations():
    layers = nn.ELU(0.5), nn.GELU(), nn.SiLU(), nn.Softplus(), nn.Tanh(), nn.Sigmoid(), nn.LeakyReLU(), nn.ReLU6()
    return nn.Sequential(nn.Linear(3, 7), *[x for layer in layers for x in (layer, nn.Linear(7, 7))], nn.Linear(7, 2))


MODELS = [activations, lambda: Residual().eval()]


def run_exported(source, name, x, n_outputs):
    n_inputs = x.shape[1]
    main = f"""
    layout(local_size_x = 1) in;
    readonly buffer Points {{ float points[]; }};
    writeonly buffer Result {{ float result[]; }};
    void main() {{
        int row = int(gl_GlobalInvocationID.x);
        float x[{n_inputs}], y[{n_outputs}];
        for (int i = 0; i < {n_inputs}; i++) x[i] = points[row * {n_inputs} + i];
        {name}(x, y);
        for (int i = 0; i < {n_outputs}; i++) result[row * {n_outputs} + i] = y[i];
    }}"""

    @mg.shader(glsl=source + main, shape=lambda x: (x.shape[0], n_outputs), uniforms=lambda x: {"threads": x.shape[0]})
    def exported(points):
        raise NotImplementedError

    return exported(x).numpy()


@pytest.mark.parametrize("make", MODELS)
def test_the_shader_computes_what_the_model_does(make):
    model, x = make(), mg.randn(20, 3) * 2
    source = mg.gl.to_glsl(model, 3) + mg.gl.to_glsl(activations(), 3, name="other")
    assert "void net(in float x[3], out float y[2])" in source
    np.testing.assert_allclose(run_exported(source, "net", x, 2), model(x).numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("version", ["330", "300 es"])
def test_it_is_valid_glsl_with_every_built_in_float_op(version, tmp_path):
    if not os.environ.get("CI") and not shutil.which("glslangValidator"):
        pytest.skip("glslangValidator is not installed")
    ops = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.ops.")]
    ops = [op for op in ops if mg.float32 in getattr(op, "dtypes", ()) and hasattr(op, "masks") and not op.masks]
    ops = [op for op in ops if op.returns != mg.int64]
    assert len(ops) > 50

    def everything(x):
        return sum(op(*[x] * len(op.inputs), **dict.fromkeys(op.attributes, 1)).float() for op in ops)

    sources = [mg.gl.to_glsl(model, 3, f"net{n}") for n, model in enumerate([everything, *(make() for make in MODELS)])]
    shader = tmp_path / "export.frag"
    shader.write_text(f"#version {version}\nprecision highp float;\n{''.join(sources)}void main() {{}}\n")
    done = subprocess.run(["glslangValidator", shader], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (lambda: nn.Softmax(dim=1), {}, "uses softmax"),
        (lambda: nn.LayerNorm(3), {}, "only linear layers and elementwise"),
        (nn.Dropout, {}, r"model.eval\(\)"),
        (lambda: nn.Linear(3, 9000), {}, "weights are too many"),
        (lambda: lambda x: x * x[0, 0].item(), {}, "reads the numbers"),
        (nn.ReLU, {"name": "f(){} void g"}, "cannot name"),
        (nn.ReLU, {"name": "float"}, "cannot name"),
        (nn.ReLU, {"name": "mix"}, "cannot name"),
    ],
)
def test_what_cannot_be_exported_says_why(model, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        mg.gl.to_glsl(model(), 3, **options)
