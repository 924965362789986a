"""Exported models in real WebGL2, where a fragment shader's default precisions are low, and are honoured."""

import base64
import io
import itertools
import re
from pathlib import Path

import browser
import exported
import numpy as np
import pytest
from exported import MODELS, as_texture, expected, export, fragment_shader, points
from PIL import Image

import minigrad as mg
from minigrad import nn
from minigrad.gl.export.weights import MAX_ARRAY

EXAMPLES = Path(__file__).parents[2] / "examples"
NO_DEFAULTS = "#version 300 es"
LOWEST = "#version 300 es\nprecision lowp float; precision lowp int; precision lowp sampler2D;"
HIGH_FLOATS = "#version 300 es\nprecision highp float;"


@pytest.fixture(autouse=True)
def _models_in_numpy():
    with mg.settings(device="cpu"):
        yield


class Case:
    """A model's text under one header, and what it should give."""

    def __init__(self, model, form="constants", header=LOWEST, x=None, edit=lambda source: source):
        x = points() if x is None else x
        source, textures = export(model, form, x.shape[1])
        self.want = expected(model, x)
        self.job = {
            "shader": fragment_shader(edit(source), x.shape[1], self.want.shape[1], header),
            "size": self.want.shape[::-1],
            "textures": {
                name: {"shape": pixels.shape, "base64": base64.b64encode(pixels.tobytes()).decode()}
                for name, pixels in {"points": as_texture(x), **textures}.items()
            },
        }


@pytest.fixture
def draw(tmp_path):
    def draw(*cases):
        results = browser.draw([case.job for case in cases], tmp_path)
        assert [result["log"] for result in results if "log" in result] == []
        numbers = [np.array(result["bits"], np.uint32).view(np.float32) for result in results]
        return [got.reshape(case.want.shape) for got, case in zip(numbers, cases, strict=True)]

    return draw


@pytest.fixture
def check(draw):
    def check(*cases, rtol=1e-5, atol=1e-5):
        for number, (case, got) in enumerate(zip(cases, draw(*cases), strict=True)):
            np.testing.assert_allclose(got, case.want, rtol=rtol, atol=atol, err_msg=f"case {number}")

    return check


def test_this_browser_shows_the_fault_that_highp_prevents(draw):
    model = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
    right = Case(model, header=HIGH_FLOATS)
    wrong = Case(model, header=HIGH_FLOATS, edit=lambda source: source.replace("highp ", ""))
    got_right, got_wrong = draw(right, wrong)
    assert np.abs(got_right - right.want).max() < 1e-6
    assert np.abs(got_wrong - wrong.want).max() > 0.1


@pytest.mark.parametrize(
    ("form", "header"),
    [("constants", NO_DEFAULTS), ("constants", LOWEST), ("texture", LOWEST)],
    ids=["no defaults", "lowp", "lowp with a texture"],
)
def test_models_are_right_whatever_the_default_precisions(form, header, check):
    check(*[Case(make(), form, header) for make in [*MODELS, exported.every_elementwise_op]])


def test_fast_math_is_close(check):
    # GLSL promises little: llvmpipe's asin is off by 4e-4.
    check(Case(exported.every_elementwise_op(), "fast_math"), Case(exported.activations(), "fast_math"), atol=1e-3)


def test_integers_and_hashed_lookups_are_exact(check):
    x = 2 * mg.rand(512, 3) - 1
    makers = exported.integers, exported.hash_grid
    check(*[Case(make(), form, x=x) for make in makers for form in ("constants", "texture")], rtol=0, atol=0)


def test_grid_sample_in_every_mode(check):
    settings = itertools.product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [False, True])
    cases = [Case(exported.latent_texture(*setting, shape=(1, 2, 4, 5))) for setting in settings]
    volume = Case(exported.latent_texture(shape=(1, 2, 3, 4, 5)))
    large = Case(exported.latent_texture(shape=(1, 8, 64, 64)), "texture")
    check(*cases, volume, large)


def test_the_largest_tables_that_the_text_may_hold(check):
    floats, integers = mg.randn(4 * MAX_ARRAY), mg.randperm(MAX_ARRAY)
    check(
        Case(lambda x: floats[(x * len(floats)).long()]),
        Case(lambda x: integers[(x * len(integers)).long()].float()),
        rtol=0,
        atol=0,
    )


def test_a_network_of_200_000_weights(check):
    layers = [nn.Linear(3, 256), *[x for _ in range(3) for x in (nn.GELU(), nn.Linear(256, 256))]]
    check(Case(nn.Sequential(*layers, nn.ReLU(), nn.Linear(256, 3)), "texture"))


def test_a_sum_of_more_terms_than_a_browser_lets_an_expression_nest(check):
    layer = nn.Linear(1200, 1)
    check(Case(lambda x: layer(x.repeat(1, 400))))


def test_the_defaults_of_the_code_that_follows_are_unchanged(tmp_path):
    source = mg.gl.to_glsl(exported.activations(), 3)
    no_precision = f"{NO_DEFAULTS}\n{source}\nout vec4 colour; void main() {{ colour = vec4(1.0); }}"
    # In mediump, the integer wraps around, and the float loses its 1.
    mediump = f"""#version 300 es
    precision mediump float;
    {source}
    uniform int zero;
    uniform float nought;
    out highp uvec4 bits;
    void main() {{
        int large = (zero + 300) * (zero + 300);
        float rounded = (nought + 4097.0) * (nought + 1.0);
        bits = uvec4(gl_FragCoord.x < 1.0 ? large == zero + 90000 - 65536 : rounded == 4096.0);
    }}"""
    jobs = [{"shader": shader, "size": [2, 1], "textures": {}} for shader in (no_precision, mediump)]
    refused, drawn = browser.draw(jobs, tmp_path)
    assert "No precision specified" in refused["log"]
    assert drawn == {"bits": [1, 1]}


@pytest.fixture
def run_example(run_python):
    def run(name, then):
        """Run an example as a user does, and then a statement that sees its variables."""
        script = f"import runpy; globals().update(runpy.run_path({str(EXAMPLES / name)!r})); {then}"
        run_python(script, timeout=600, MINIGRAD_CPU_HANDOFF=None)

    return run


def test_the_distance_field_of_the_example(run_example, tmp_path, check):
    run_example("sdf.py", then="mg.save(model.state_dict(), 'sdf.safetensors')")
    w0, b0, w1, b1, w2, b2 = (tensor.cpu() for tensor in mg.load(tmp_path / "sdf.safetensors").values())

    def model(x):
        hidden = (3 * (x @ w0.t() + b0)).sin()
        return (3 * (hidden @ w1.t() + b1)).sin() @ w2.t() + b2

    text = (tmp_path / "sdf.glsl").read_text()
    check(*[Case(model, header=header, edit=lambda _: text) for header in (HIGH_FLOATS, NO_DEFAULTS)])


def test_the_page_of_the_hash_grid_example_draws_what_the_model_computes(run_example, tmp_path):
    run_example("hash_grid.py", then="assert F.mse_loss(fitted, colours) < 2e-3")
    page = (tmp_path / "hash_grid.html").read_text("utf-8")
    assert not re.search(r"\b(src|href|fetch|import)\b", page.partition("atob")[0]), "it must be self-contained"
    address = browser.evaluate(page, "document.querySelector('canvas').toDataURL()", tmp_path)
    drawn = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGB")
    computed = np.asarray(Image.open(tmp_path / "hash_grid.png"), int)
    assert computed.std() > 50
    assert np.abs(np.asarray(drawn) - computed).max() <= 1  # Of 255.
