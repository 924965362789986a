"""When WebGPU is chosen, and when it is refused. All other tests run on it under MINIGRAD_DRIVER=webgpu."""

import os
import subprocess
import sys
import types
from pathlib import Path

import pytest
from drivers import NO_SHADERS

from minigrad.gl.drivers import current
from minigrad.gl.drivers.current import open_own_driver  # Without a driver, conftest.py replaces the module's own.
from minigrad.gl.drivers.webgpu import startup


def adapter(name, kind):
    return types.SimpleNamespace(info={"device": name, "adapter_type": kind})


SOFTWARE, APPLE, RADEON = adapter("llvmpipe", "CPU"), adapter("M2", "IntegratedGPU"), adapter("RX", "DiscreteGPU")


@pytest.fixture
def machine(monkeypatch):
    """A stand-in for both drivers. Opening one gives its name, or that of the adapter."""
    fake = types.SimpleNamespace(has_opengl=False, adapters=[], wrong=[])

    def open_opengl(*choice):
        if not fake.has_opengl:
            raise RuntimeError("No OpenGL.")
        return "opengl"

    module = types.SimpleNamespace(WebGpuDriver=lambda adapter, *facts: adapter.info["device"])
    monkeypatch.setitem(sys.modules, "minigrad.gl.drivers.webgpu.driver", module)
    monkeypatch.setattr(current, "open_driver", open_opengl)
    monkeypatch.setattr(startup, "is_installed", lambda: True)
    monkeypatch.setattr(startup, "_adapters", lambda: fake.adapters)
    monkeypatch.setattr(startup, "wrong_answers", lambda driver: fake.wrong)
    monkeypatch.delenv("MINIGRAD_GPU", raising=False)
    return fake


@pytest.mark.parametrize(
    ("variable", "has_opengl", "adapters", "expected"),
    [
        ("", True, [RADEON], "opengl"),
        ("", False, [SOFTWARE, APPLE], "M2"),
        ("", False, [APPLE, RADEON], "RX"),
        ("webgpu", True, [SOFTWARE], "llvmpipe"),
        ("opengl", True, [RADEON], "opengl"),
    ],
)
def test_which_driver_opens(machine, monkeypatch, variable, has_opengl, adapters, expected):
    monkeypatch.setenv("MINIGRAD_DRIVER", variable)
    machine.has_opengl, machine.adapters = has_opengl, adapters
    assert open_own_driver() == expected


@pytest.mark.parametrize(
    ("variable", "adapters", "wrong", "message"),
    [
        ("", [SOFTWARE], [], "No OpenGL. WebGPU found only llvmpipe.*MINIGRAD_DRIVER=webgpu"),
        ("", [], [], "WebGPU found no adapter"),
        ("", [APPLE], ["NaN", "int64"], "M2 gives wrong answers for NaN, int64, so it is not used"),
        ("opengl", [APPLE], [], r"^No OpenGL\.$"),
        ("metal", [APPLE], [], "give opengl or webgpu"),
    ],
)
def test_why_none_opens(machine, monkeypatch, variable, adapters, wrong, message):
    monkeypatch.setenv("MINIGRAD_DRIVER", variable)
    machine.adapters, machine.wrong = adapters, wrong
    with pytest.raises((RuntimeError, ValueError), match=message):
        open_own_driver()


def test_it_computes_and_refuses_to_share_a_context(wgpu, run_python):
    source = """
        import pytest
        import minigrad as mg

        x = mg.ones(300, requires_grad=True)
        (x * x).sum().backward()
        assert (mg.gl.info()["driver"], x.grad.sum().item()) == ("webgpu", 600)
        with pytest.raises(RuntimeError, match="WebGPU cannot share an OpenGL context"):
            mg.gl.attach(None)
    """
    run_python(source, MINIGRAD_DRIVER="webgpu")


def test_precise_reaches_the_functions_of_a_whole_shader(wgpu, run_python):
    source = """
        import minigrad as mg

        GLSL = '''
        layout(local_size_x = 1) in;
        readonly buffer X { float x[]; };
        writeonly buffer Result { float result[]; };
        float rounded(float a) { return (a + 1e8) - 1e8; }
        void round_into(float a, out float b) { float sum = a + 1e8; b = sum - 1e8; }
        void main() {
            precise float first = rounded(x[0]), second;
            round_into(x[0], second);
            result[0] = first + second;
        }
        '''
        assert mg.shader(glsl=GLSL, shape=lambda x: (1,))(lambda x: x)(mg.tensor([7.0])).item() == 16
    """
    run_python(source, MINIGRAD_DRIVER="webgpu")


def test_an_adapter_with_fast_maths_is_not_used(wgpu, run_python):
    source = """
        import minigrad as mg
        from minigrad.gl.codegen.wgsl import operators
        from minigrad.gl.drivers.webgpu import known_answers

        read = known_answers.shader_file
        known_answers.shader_file = lambda *name: read(*name).replace("nan = zero / zero", "nan = one")
        operators._hidden = lambda out, x: x
        print(mg.ones(300).sum().device.type)
    """
    done = run_python(source, MINIGRAD_DRIVER="webgpu", MINIGRAD_DEVICE=None)
    assert done.stdout == "cpu\n"
    assert "gives wrong answers for NaN" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's drivers")
@pytest.mark.parametrize("in_ci", [False, True])
@pytest.mark.slow
def test_without_any_driver_the_tests_pass_on_cpu_except_in_ci(in_ci):
    unset = {"CI", "DISPLAY", "MINIGRAD_DRIVER", "MINIGRAD_TESTS_DRIVER"}
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    variables |= dict.fromkeys(["__EGL_VENDOR_LIBRARY_FILENAMES", "VK_ICD_FILENAMES"], "absent.json")
    variables |= {"CI": "true"} if in_ci else {}
    tests = Path(__file__).parents[1] / "tape" / "test_several_outputs.py"
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == in_ci, done.stdout
    assert (done.stdout.splitlines()[-1] == NO_SHADERS) != in_ci
