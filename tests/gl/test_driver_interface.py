"""Everything above the drivers works through their one interface, so that another API can take OpenGL's place."""

import ast
import struct
from pathlib import Path

import moderngl
import numpy as np
import pytest

import minigrad as mg
from minigrad.gl.drivers.interface import Uniform

PACKAGE = Path(mg.__file__).parent
OPENGL = PACKAGE / "gl" / "drivers" / "opengl"


def uses_of_opengl(source):
    """The modules and the GL_ constants by which some Python would reach OpenGL."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.add(node.module)
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.add(node.value)
    raw = {"moderngl", "glcontext", "ctypes", "minigrad.gl.drivers.opengl.functions"}
    return {name for name in names if name in raw or (name.startswith("GL_") and name != "GL_")}


def test_only_the_opengl_driver_touches_opengl():
    found = {path: uses_of_opengl(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}
    assert found.pop(PACKAGE / "core/tracebacks.py") == {"moderngl"}  # It knows the frames of a traceback by name.
    assert found.pop(PACKAGE / "gl/codegen/wgsl/__init__.py") == {"GL_ARB_", "GL_core_profile"}  # GLSL's macros.
    assert {path: names for path, names in found.items() if names and path.parent != OPENGL} == {}
    assert found[OPENGL / "driver.py"] >= {"moderngl", "GL_RENDERER", "minigrad.gl.drivers.opengl.functions"}


@pytest.mark.shaders
def test_a_driver_that_offers_only_the_interface_is_enough(run_python):
    run_python("""
        import collections, types
        import numpy as np, pytest
        import minigrad as mg
        from minigrad.gl.drivers import current, interface

        calls = collections.Counter()

        def wrapped(kind, inner, **overrides):
            '''An object with just what the interface declares. It passes each call on to `inner`.'''
            def method(name):
                def counted(self, *args):
                    calls[f"{kind.__name__}.{name}"] += 1
                    return overrides.get(name, getattr(inner, name))(*args)
                return counted

            members = {name: method(name) for name in getattr(kind, "__abstractmethods__", ())}
            members |= {name: getattr(inner, name) for name in vars(kind).get("__annotations__", ())}
            return type("Wrapped", (kind,), members)()

        real, buffers, programs = current.driver(), {}, {}

        def new_buffer(capacity):
            inner = real.new_buffer(capacity)
            outer = wrapped(interface.Buffer, inner)
            buffers[outer] = types.SimpleNamespace(buffer=inner)
            return outer

        def prepare(program, plan):
            dispatch = real.prepare(programs[program], plan)
            run = lambda leases, values: dispatch.run([x and buffers[x.buffer] for x in leases], values)
            return wrapped(interface.Dispatch, dispatch, run=run)

        def compile(source, use_textures):
            inner = real.compile(source, False)
            outer = wrapped(interface.Program, inner)
            programs[outer] = inner
            return outer

        overrides = {"new_buffer": new_buffer, "compile": compile, "prepare": prepare}
        current.process.driver = wrapped(interface.Driver, real, **overrides)

        model, x = mg.nn.Linear(4, 1), mg.tensor(np.random.default_rng(0).normal(size=(32, 4)).astype("f4"))
        optimizer = mg.optim.SGD(model.parameters(), lr=0.2)
        with mg.profile():
            for _ in range(40):
                optimizer.zero_grad()
                loss = (model(x) - x[:, :1]).square().mean()
                loss.backward()
                optimizer.step()
        assert loss.item() < 1e-3
        with pytest.raises(IndexError):
            x[mg.tensor([31]) + 1].numpy()
        mg.gl.synchronize()
        mg.gl.empty_cache()
        assert mg.gl.info()["renderer"] == real.renderer

        kinds = interface.Driver, interface.Buffer, interface.Dispatch
        assert calls.keys() == {f"{kind.__name__}.{name}" for kind in kinds for name in kind.__abstractmethods__}
    """)


@pytest.mark.parametrize(
    ("letter", "value", "expected"),
    [
        ("f", 0.1, [0.1]),
        ("f", 1e39, [np.inf]),
        ("f", (-1e300, 2), [-np.inf, 2]),
        ("f", [[1, 2], [3, 4]], [1, 2, 3, 4]),
        ("f", (1, 2, 3), [1, 2]),
        ("i", (5, 6), [5]),
        ("i", 3.0, [3]),
        ("i", np.int64(-3), [-3]),
        ("i", np.True_, [1]),
        ("I", 2**32 - 1, [2**32 - 1]),
    ],
)
def test_packing_a_uniform(letter, value, expected):
    assert Uniform(letter, len(expected)).pack(value) == struct.pack(f"{len(expected)}{letter}", *expected)


@pytest.mark.opengl
def test_a_uniform_is_written_only_when_it_changes(monkeypatch, software_tuning):
    writes, write = [], moderngl.Uniform.write
    monkeypatch.setattr(moderngl.Uniform, "write", lambda self, data: writes.append(data) or write(self, data))
    op = mg.elementwise(glsl="x * y * 1.25")(lambda x, y: x * y * 1.25)
    short, long = mg.ones(4), mg.ones(8)
    op(short, 4.0)
    for x, y, changed in (short, 4.0, []), (short, 8.0, [struct.pack("f", 8)]), (long, 8.0, [struct.pack("i", 8)]):
        writes.clear()
        assert op(x, y).tolist() == [y * 1.25] * len(x)
        assert writes == changed


@pytest.mark.opengl
def test_a_failed_dispatch_raises_before_its_result_can_be_read(monkeypatch, tuning):
    x, run = mg.ones(4), moderngl.ComputeShader.run
    mg.gl.synchronize()
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=r"exp: .* reported GL_INVALID_VALUE"):
        patch.setattr(moderngl.ComputeShader, "run", lambda self, groups: run(self, -1))
        x.exp().numpy()
    assert (x * 2).tolist() == [2] * 4
