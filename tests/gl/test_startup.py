"""Opening a context: each platform takes its path, and each failure comes with advice."""

import ctypes
import shutil
import sys
import textwrap
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import moderngl
import pytest

from minigrad.gl.drivers.choice import Kind, choose, kind_by_name
from minigrad.gl.drivers.opengl import native, startup, window

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="starts Linux's drivers")

COMPUTE = """
    import minigrad as mg
    for _ in range(2):
        x = mg.ones(300, requires_grad=True)
        (x * x).sum().backward()
    print(x.device.type, x.grad.sum().item(), mg.gl.is_available())
"""
NO_DRIVER = {"__EGL_VENDOR_LIBRARY_FILENAMES": "absent.json"}
BROKEN = {
    "no library": ({"GLCONTEXT_LINUX_LIBEGL": "libEGL.so.absent"}, "libraries are missing. On Debian or Ubuntu: apt"),
    "no driver": (NO_DRIVER, "apt install libegl1 libgl1"),
    "old driver": ({"MESA_GL_VERSION_OVERRIDE": "4.1"}, "older than OpenGL 4.3"),
}


@pytest.mark.opengl
@linux_only
def test_without_a_display(run_python):
    done = run_python(COMPUTE, MINIGRAD_DEVICE=None, DISPLAY=None)
    assert (done.stdout, done.stderr) == ("gl 600.0 True\n", "")


@pytest.mark.opengl
@linux_only
@pytest.mark.parametrize("case", BROKEN)
def test_falls_back_to_the_cpu_with_one_warning(run_python, case):
    variables, advice = BROKEN[case]
    done = run_python(COMPUTE, MINIGRAD_DEVICE=None, DISPLAY=None, PYTHONWARNINGS="always", **variables)
    assert done.stdout == "cpu 600.0 False\n"
    assert done.stderr.count("minigrad runs on the CPU") == 1
    assert advice in done.stderr


@pytest.mark.opengl
@linux_only
def test_asking_for_gl_forbids_the_fallback(run_python):
    done = run_python(COMPUTE, check=False, MINIGRAD_DEVICE="gl", DISPLAY=None, **NO_DRIVER)
    assert "RuntimeError: No OpenGL 4.3 context" in done.stderr
    assert not done.stdout


@pytest.mark.opengl
def test_an_error_that_is_left_from_opening_is_not_blamed_on_an_op(run_python):
    source = """
        import moderngl

        read = moderngl.Context.info.fget
        moderngl.Context.info = property(lambda ctx: (read(ctx), ctx.enable_direct(1))[0])  # 1 names no feature.
    """
    done = run_python(textwrap.dedent(source) + textwrap.dedent(COMPUTE))
    assert done.stdout == "gl 600.0 True\n"


def test_asking_for_the_cpu_opens_nothing(run_python):
    done = run_python("\n    import moderngl; del moderngl.create_context" + COMPUTE, MINIGRAD_DEVICE="cpu")
    assert (done.stdout, done.stderr) == ("cpu 600.0 False\n", "")


def test_importing_opens_nothing(run_python):
    run_python("""
        from minigrad.gl.drivers.current import process
        from minigrad.gl.drivers.opengl.startup import has_opened_a_context
        assert not has_opened_a_context() and not process.failure
    """)


@pytest.mark.opengl
def test_macos_runs_on_the_cpu_and_says_why(run_python):
    a_mac = "\n    import minigrad, sys; sys.platform = 'darwin'; sys.modules['wgpu'] = None"
    done = run_python(a_mac + COMPUTE, MINIGRAD_DEVICE=None)
    assert done.stdout == "cpu 600.0 False\n"
    assert "macOS stops at OpenGL 4.1" in done.stderr
    assert 'pip install ".[webgpu]"' in done.stderr


@pytest.mark.shaders
def test_naming_a_gpu(run_python):
    source = "import minigrad as mg; mg.ones(1); info = mg.gl.info(); assert info['renderer'] == info['gpus'][0]"
    run_python(source, MINIGRAD_GPU="0")
    done = run_python(source, check=False, MINIGRAD_GPU="no such card", MINIGRAD_DEVICE=None)
    assert "ValueError: MINIGRAD_GPU is 'no such card': give a number or part of a name from {0: " in done.stderr


@pytest.mark.opengl
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run")
def test_glx_when_egl_fails(run_python):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        import minigrad as mg
        from minigrad.gl.drivers.current import driver

        def work(n):
            return (mg.ones(300) * n).sum().item()

        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(work, range(9))) == [300 * n for n in range(9)]
        assert work(2) == 600
        assert "libGL.so" in repr(driver().binding.system._library)
    """
    # This is the system's Mesa. If the suite runs on another, sharing its disk cache would crash that one.
    variables = {"LD_LIBRARY_PATH": None, "MESA_SHADER_CACHE_DISABLE": "true"}
    run_python(source, prefix=["xvfb-run", "-a"], **variables, **NO_DRIVER)


@pytest.fixture
def machine(monkeypatch):
    """A stand-in for moderngl and the window system. Each of its `gpus` is a renderer, or an error to raise."""
    fake = types.SimpleNamespace(gpus=[], calls=[], threads=[], is_pumping=threading.Event())
    is_over = threading.Event()

    def pump_messages():
        fake.is_pumping.set()
        is_over.wait()

    def create_context(**options):
        fake.calls.append(options)
        fake.threads.append(threading.current_thread())
        index = options.get("device_index", 0)
        if index >= len(fake.gpus):
            raise Exception(f"requested device index {index}, but found {len(fake.gpus)} devices")
        if isinstance(fake.gpus[index], Exception):
            raise fake.gpus[index]
        return types.SimpleNamespace(info={"GL_RENDERER": fake.gpus[index]})

    monkeypatch.setattr(moderngl, "create_context", create_context)
    monkeypatch.setattr(startup, "native", types.SimpleNamespace(current=object, switch=lambda old, new: True))
    monkeypatch.setattr(startup, "sys", fake)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr(window, "pump_messages", pump_messages)
    fake.platform = "linux"
    yield fake
    if fake.platform == "win32" and not isinstance(fake.gpus[0], Exception):
        fake.is_pumping.wait(10)  # Or the thread might find the real pump.
    is_over.set()


def test_a_discrete_gpu_comes_first_and_software_last(machine):
    # Mesa lists NVIDIA's card again, and cannot open it.
    machine.gpus = ["llvmpipe (LLVM 15)", Exception("eglInitialize failed (0x3001)"), "Intel Iris", "NVIDIA RTX 4090"]
    gpus = [candidate.gpu for candidate in startup.open_gpus()]
    assert [gpu.name for gpu in gpus] == ["Intel Iris", "NVIDIA RTX 4090", "llvmpipe (LLVM 15)"]
    assert [choose(gpus, wanted) for wanted in ("", "0", "intel", "LLVM")] == [1, 0, 0, 2]
    assert [choose([*gpus, gpus[1]], "", rank) for rank in range(4)] == [1, 3, 1, 3]
    with pytest.raises(ValueError, match="MINIGRAD_GPU is '4090'"):
        choose(gpus, "4090")


@pytest.mark.parametrize(
    ("renderer", "kind"),
    [
        ("NVIDIA GeForce RTX 3060 Laptop GPU/PCIe/SSE2", Kind.DISCRETE),
        ("NV134", Kind.DISCRETE),
        ("AMD Radeon RX 6800 XT (radeonsi, navi21, LLVM 15.0.6, DRM 3.49)", Kind.DISCRETE),
        ("AMD Radeon (TM) Pro W5500", Kind.DISCRETE),
        ("Mesa Intel(R) Arc(tm) A770 Graphics (DG2)", Kind.DISCRETE),
        ("Mesa Intel(R) Arc(tm) Graphics (MTL)", Kind.INTEGRATED),
        ("Mesa Intel(R) Xe Graphics (TGL GT2)", Kind.INTEGRATED),
        ("AMD Radeon(TM) RX Vega 10 Graphics", Kind.INTEGRATED),
        ("AMD Radeon 780M (radeonsi, gfx1103_r1)", Kind.INTEGRATED),
        ("NVIDIA Tegra X1 (nvgpu)/integrated", Kind.INTEGRATED),
        ("zink Vulkan 1.4(llvmpipe (LLVM 15.0.6, 256 bits) (MESA_LLVMPIPE))", Kind.SOFTWARE),
        ("D3D12 (Microsoft Basic Render Driver)", Kind.SOFTWARE),
    ],
)
def test_the_kind_of_a_gpu(renderer, kind):
    assert kind_by_name(renderer) == kind


@pytest.mark.parametrize("left", ["llvmpipe (LLVM 15)", "Intel Iris"])
def test_a_gpu_that_fails_to_open_is_reported_with_the_cause(machine, left):
    machine.gpus = [Exception("eglInitialize failed (0x3001)"), left]
    with pytest.warns(RuntimeWarning, match=r"cannot use one GPU \(eglInitialize failed \(0x3001\)\).*/dev/dri"):
        assert [candidate.renderer for candidate in startup.open_gpus()] == [left]


def test_windows_uses_wgl(machine):
    machine.platform, machine.gpus = "win32", ["AMD Radeon"]
    assert [candidate.renderer for candidate in startup.open_gpus()] == ["AMD Radeon"]
    assert machine.calls == [{"require": 430, "standalone": True}]


def test_on_windows_the_hidden_window_outlives_the_first_thread(machine):
    machine.platform, machine.gpus = "win32", ["AMD Radeon"]
    with ThreadPoolExecutor(1) as brief:
        brief.submit(startup.open_gpus).result()
    assert machine.threads[0].is_alive()
    assert machine.threads[0].daemon  # Python ends any other before the `atexit` handlers run.
    assert machine.is_pumping.wait(10)


@pytest.mark.parametrize(
    ("platform", "failure", "advice"),
    [
        ("linux", "libEGL.so.1 not loaded", "libraries are missing"),
        ("linux", "requested device index 0, but found 0 devices", "No EGL driver"),
        ("linux", "eglQueryDevicesEXT not found", "No EGL driver"),
        ("linux", "eglInitialize failed (0x3001)", "/dev/dri"),
        ("linux", "eglCreateContext failed (0x3009)", "older than OpenGL 4.3"),
        ("linux", "something new", "Update the GPU's driver"),
        ("win32", "opengl32.dll not loaded. Error code: 126.", "vendor's driver"),
        ("win32", "wglCreateContextAttribsARB not found", "Remote Desktop"),
        ("win32", "wglCreateContextAttribsARB failed", "older than OpenGL 4.3"),
    ],
)
def test_each_failure_has_advice(machine, platform, failure, advice):
    machine.platform, machine.gpus = platform, [Exception(failure)]
    with pytest.raises(RuntimeError) as raised:
        startup.open_gpus()
    assert failure in str(raised.value)
    assert advice in str(raised.value)


def test_wgl_calls(monkeypatch):
    """The calls go through ctypes to a stand-in for opengl32.dll, which has glFlush but not glUseProgram."""
    current, seen, pointer = [None, None], [], ctypes.c_void_p
    use_program = ctypes.CFUNCTYPE(None, ctypes.c_uint)(seen.append)

    def make_current(dc, context):
        current[:] = dc if context else None, context
        return 1

    def get_address(name):
        return ctypes.cast(use_program, pointer).value if name == b"glUseProgram" else 1  # Some drivers' "no".

    finder = ctypes.CFUNCTYPE(pointer, ctypes.c_char_p)(get_address)
    any_function = type(ctypes.pythonapi.Py_IsInitialized)  # Like those of a library, it has no prototype.

    class Library(dict):
        glFlush = ctypes.CFUNCTYPE(None)(lambda: seen.append("flush"))  # noqa: N815

    library = Library(
        wglMakeCurrent=ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(make_current),
        wglGetProcAddress=any_function(ctypes.cast(finder, pointer).value),
        wglGetCurrentDC=ctypes.CFUNCTYPE(pointer)(lambda: current[0]),
        wglGetCurrentContext=ctypes.CFUNCTYPE(pointer)(lambda: current[1]),
    )
    monkeypatch.setattr(ctypes, "windll", types.SimpleNamespace(opengl32=library), raising=False)
    wgl = native._wgl()
    binding = native.Binding(wgl, (2**40, 2**41))
    assert wgl.current() is None
    assert native.switch(None, binding)
    assert wgl.current() == binding
    wgl.function("glFlush")()
    wgl.function("glUseProgram")(7)
    assert seen == ["flush", 7]
    native.switch(binding, None)
    assert wgl.current() is None


@pytest.mark.opengl
@linux_only
@pytest.mark.parametrize("threads", ["2", "1"])
def test_only_a_full_set_of_software_workers_is_pinned(run_python, threads):
    source = """
        import os
        import minigrad as mg

        def affinities():
            return {thread: sorted(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")}

        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        before, cores = affinities(), sorted(os.sched_getaffinity(0))
        is_llvmpipe = mg.gl.info()["renderer"].startswith("llvmpipe")
        after = affinities()
        assert {thread: after[thread] for thread in before} == before
        pinned = sorted(after[thread] for thread in after.keys() - before.keys() if after[thread] != cores)
        is_full_set = is_llvmpipe and len(cores) == 2 and os.environ["LP_NUM_THREADS"] == "2"
        assert pinned == ([[core] for core in cores] if is_full_set else []), pinned
    """
    run_python(source, LP_NUM_THREADS=threads)
