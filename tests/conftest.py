"""Where there is a driver, nothing falls back to NumPy, and small tensors are not handed to it."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap

from drivers import DRIVER, NO_SHADERS, opens  # isort: skip

import pytest
from calls import Calls
from hypothesis import settings
from strict import limits, strict_mode

import minigrad as mg
from minigrad.core.op import Registry
from minigrad.gl.drivers import current

if DRIVER == "none":
    current.open_own_driver = lambda: pytest.skip("needs a driver")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--strict-gl", action="store_true", help="run every test in the strict mode of tests/strict.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("opengl") and DRIVER != "opengl":
        pytest.skip("needs OpenGL")
    if item.get_closest_marker("shaders") and DRIVER == "none":
        pytest.skip("needs a driver")


def pytest_unconfigure(config):
    if DRIVER == "none" and not hasattr(config, "workerinput"):
        print(NO_SHADERS)


@pytest.fixture
def strict():
    """Refuse what llvmpipe forgives and other drivers do not."""
    with strict_mode():
        yield


@pytest.fixture(autouse=True)
def _strict_on_request(request):
    if request.config.getoption("--strict-gl"):
        request.getfixturevalue("strict")


@pytest.fixture(autouse=True)
def _seed():
    mg.manual_seed(0)


@pytest.fixture(params=["gl", "cpu"])
def device(request):
    """Run the test with each backend as the default device."""
    with mg.settings(device=request.param):
        yield request.param


@pytest.fixture(params=["software", "hardware"])
def tuning(request):
    """Run the test with the kernels for each kind of driver."""
    with mg.settings(tuning=request.param):
        yield request.param


@pytest.fixture
def software_tuning():
    """For a test that counts on those kernels, or on launches that do not wait in a batch."""
    with mg.settings(tuning="software"):
        yield


@pytest.fixture
def own_registry(monkeypatch):
    """Forget the ops that the test declares."""
    monkeypatch.setattr(Registry, "ops", dict(Registry.ops))
    for op in Registry.ops.values():  # A built-in op that makes way for the test's is renamed.
        monkeypatch.setattr(op, "name", op.name)


@pytest.fixture
def fresh_plans():
    """Plan each launch anew, and keep none of those plans."""
    with limits():
        yield


@pytest.fixture
def torch():
    """PyTorch. CI must have it; a plain checkout skips."""
    return __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")


@pytest.fixture
def wgpu():
    """Skip unless WebGPU works. CI must have it."""
    if not os.environ.get("CI") and not opens("webgpu"):
        pytest.skip("needs the extra `webgpu`, and an adapter")


@pytest.fixture
def gl_calls(monkeypatch):
    """Counts of the dispatches, compilations and downloads that reach the driver."""
    return Calls(monkeypatch)


@pytest.fixture
def run_python(tmp_path):
    """Run a script in a fresh process and return it, finished. A variable set to None is removed."""

    def run(source, *, prefix=(), check=True, timeout=120, **variables):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        env = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [*prefix, sys.executable, script]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=timeout)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def mpiexec(monkeypatch):
    """The command that starts two ranks on this machine. CI must have MPI; a plain checkout skips."""
    if not os.environ.get("CI") and not (shutil.which("mpiexec") and importlib.util.find_spec("mpi4py")):
        pytest.skip("needs mpiexec and mpi4py")
    open_mpi = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    for name, value in open_mpi.items():
        monkeypatch.setenv(name, value)
    return ["mpiexec", "-n", "2"]
