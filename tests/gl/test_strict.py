"""Each detector of strict mode fires on a fault that llvmpipe alone lets through."""

import copy

import moderngl
import numpy as np
import pytest
from strict import StrictError, has_validator, strict_mode

import minigrad as mg
from minigrad.gl import executable
from minigrad.gl.codegen import schedule
from minigrad.gl.drivers.current import driver

pytestmark = [pytest.mark.opengl, pytest.mark.usefixtures("own_registry")]


def run(body, declarations="", size=8):
    """The result of a shader that should copy `x`, an element to each invocation `i`."""
    source = f"""
        layout(local_size_x = 8) in;
        readonly buffer X {{ float x[]; }};
        writeonly buffer Result {{ float result[]; }};
        uniform int threads;
        {declarations}
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            if (i >= threads) return;
            {body}
        }}
    """

    @mg.shader(glsl=source, shape=lambda x: x.shape)
    def suspect(x):
        return x

    return suspect(mg.tensor(np.arange(size, dtype=np.float32))).numpy()


def test_a_sound_shader_passes(strict, tuning):
    assert run("result[i] = x[i];").tolist() == list(range(8))


def test_fresh_and_reused_buffers_are_poisoned(strict):
    mg.gl.empty_cache()
    for _ in range(2):
        assert np.isnan(run("if (i > 0) result[i] = x[i];")[0])
        assert run("result[i] = x[i];")[0] == 0


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("result[i + 1] = x[i];", "result"),
        ("result[i - 1] = x[i];", "result"),
        ("result[i] = x[i + 1000];", "x"),
        ("result[i] = x[i - 1];", "x"),
    ],
)
def test_access_out_of_range(strict, tuning, body, name):
    with pytest.raises(StrictError, match=f"suspect: an access is out of range in .'{name}'"):
        run(body)


@mg.settings(tuning="hardware")  # Which leaves out minigrad's own guard.
def test_exhausted_loop_budget(strict):
    body = "float y = x[0]; while (y < float(threads * %d)) y += 1.0; result[i] = y;"
    assert run(body % 7000).tolist() == [56_000] * 8
    try:
        assert run(body % 9000).tolist() == [72_000] * 8  # Newer drivers have no budget.
    except StrictError as error:
        assert "loop passes" in str(error)


@pytest.mark.parametrize(
    ("left_out", "tuning", "use"),
    [
        (moderngl.SHADER_STORAGE_BARRIER_BIT, "hardware", "a storage block"),
        (moderngl.TEXTURE_FETCH_BARRIER_BIT, "software", "a texture"),
        (moderngl.BUFFER_UPDATE_BARRIER_BIT, "hardware", "a copy"),
    ],
)
def test_missing_barrier(left_out, tuning, use):
    with strict_mode(), mg.settings(tuning=tuning), pytest.MonkeyPatch.context() as patch:
        barrier = moderngl.Context.memory_barrier
        patch.setattr(moderngl.Context, "memory_barrier", lambda ctx: barrier(ctx, 0xFFFF_FFFF & ~left_out))
        with pytest.raises(StrictError, match=f"no barrier .* as {use}"):
            mg.tensor([1.0, 2.0]).exp().exp().numpy()


def test_the_minimum_limits_are_imposed_and_lifted():
    before = mg.gl.info()
    with strict_mode():
        inside = mg.gl.info()
    assert [inside[key] for key in ("max_block_bytes", "max_blocks", "max_workgroups")] == [2**24, 8, 65_535]
    assert mg.gl.info() == before


def test_block_past_the_limit(monkeypatch):
    with strict_mode(max_block_bytes=1024), pytest.raises(StrictError, match="a block has 4,000 bytes"):
        monkeypatch.setattr(schedule, "padded_bytes", lambda size, dtype: 0)
        run("result[i] = x[i];", size=1000)


def test_misaligned_range(monkeypatch, tuning):
    monkeypatch.setattr(schedule, "ALIGNMENT", 4)
    with strict_mode(max_block_bytes=1024), pytest.raises(StrictError, match="offset 16 is not aligned"):
        mg.tensor(np.ones(1000, np.float32))[4:8].exp().numpy()


def test_too_many_blocks(strict):
    with mg.settings(tuning="hardware"), pytest.raises(StrictError, match="9 storage blocks"):
        run("result[i] = x[i];", " ".join(f"buffer B{n} {{ float b{n}[]; }};" for n in range(7)))


@pytest.mark.parametrize(
    ("limit", "complaint"), [({"max_groups": 10}, "125 workgroups"), ({"max_texels": 100}, "too many texels")]
)
@mg.settings(tuning="software")
def test_launch_that_ignores_a_limit(limit, complaint):
    generous = copy.copy(driver())
    with strict_mode(**limit), pytest.MonkeyPatch.context() as patch, pytest.raises(StrictError, match=complaint):
        patch.setattr(executable, "driver", lambda: generous)
        run("result[i] = x[i];", size=1000)


def test_uniform_without_a_value(strict):
    with pytest.raises(StrictError, match=r"\['unused'\] have no value"):
        run("result[i] = x[i];", "uniform float unused;")


@pytest.mark.skipif(not has_validator(), reason="needs glslangValidator")
def test_glsl_that_only_mesa_accepts():
    mesa_only = "\n#extension GL_MESA_shader_integer_functions : require\n"
    with pytest.raises(StrictError, match=r"(?s)not valid GLSL 4\.30.*GL_MESA_shader_integer_functions"), strict_mode():
        assert run("result[i] = x[i];", mesa_only).tolist() == list(range(8))
