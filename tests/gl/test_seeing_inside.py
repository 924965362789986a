"""Shader source, the profiler, the graph, anomalies, memory and the command line."""

import json
import subprocess
import sys

import pytest

import minigrad as mg
from minigrad.core.dispatch import hooks


def test_the_source_of_an_op_packed_and_scalar(gl_calls):
    packed = mg.gl.source("elu")
    with mg.settings(pack=False):
        scalar = mg.gl.source(mg.elu)
    for source in packed, scalar:
        assert source.startswith("#version 430")
        assert "x >= 0.0 ? x : alpha * expm1(x)" in source
    assert "vec4 in0[]" in packed
    assert "float in0[]" in scalar
    assert gl_calls.dispatches == 0


def test_every_built_in_shader_can_be_shown():
    built_in = [name for name, _ in mg.list_kernels("gl") if mg.get_op(name).__module__.startswith("minigrad.")]
    assert [name for name in built_in if "void main()" not in mg.gl.source(name)] == []
    assert mg.gl.source(mg.var, mg.ones(3, 4), 1).count("#version") > 2


def test_the_profiler_counts_calls_time_and_bytes(tmp_path):
    x = mg.tensor([[1.0] * 64] * 64)
    with mg.profile() as outer, mg.profile() as profile:
        (x @ x @ x).sum().item()
        mg.ones(2, device="cpu").exp()
    assert hooks == []
    events = [(event.kernel, event.backend, event.uploaded, event.downloaded) for event in profile.events]
    assert events[:2] == [("matmul", "gl", 64 * 64 * 4, 0), ("matmul", "gl", 0, 0)]
    assert ("(host copy)", "gl", 0, 4) in events
    assert events[-1][:2] == ("exp", "cpu")
    assert len(outer.events) == len(events)
    assert profile.events[0].seconds > 0
    assert next(line for line in str(profile).splitlines() if "matmul" in line).split()[0] == "2"
    profile.export_chrome_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["ph"]) for event in trace] == [(name, "X") for name, *_ in events]


def test_the_profiler_sees_fused_kernels():
    compiled, x = mg.compile(lambda x: (x * 2).exp()), mg.ones(5)
    with mg.profile() as profile:
        compiled(x), compiled(x)
    assert [event.kernel for event in profile.events] == ["mul+exp"] * 2


def test_the_graph_keeps_names_as_text():
    weight = mg.ones(3, requires_grad=True)
    dot = mg.autograd.graph((weight * weight).sum(), {'<b>"w"\\N</b>': weight})
    assert dot.source.count("->") == 3
    assert r"<b>\"w\"\\N</b>" in dot.source
    assert hasattr(dot, "_repr_mimebundle_")


def test_an_anomaly_names_the_kernel_and_the_forward_line(device):
    x = mg.tensor([0.0, 1.0], requires_grad=True)
    with mg.autograd.detect_anomaly():
        with pytest.raises(RuntimeError, match=r"(?s)log returned NaN.*\(x - 1\).log\(\)"):
            mg.compile(lambda: (x - 1).log())()
        root = x.sqrt()
        with pytest.raises(RuntimeError, match=r"(?s)div returned NaN.*gradient of sqrt.*root = x.sqrt\(\)"):
            (root * 0).sum().backward()
    assert hooks == []
    assert (x - 1).log().isnan().any()


def test_memory_in_use_and_cached():
    mg.gl.empty_cache()
    before = mg.gl.memory_allocated()
    x = mg.ones(2**20)
    assert 2**22 <= mg.gl.memory_allocated() - before < 1.3 * 2**22
    del x
    assert mg.gl.memory_allocated() <= before
    assert mg.gl.memory_cached() >= 2**22
    mg.gl.empty_cache()
    assert mg.gl.memory_cached() == 0


def minigrad(*args):
    return subprocess.run([sys.executable, "-m", "minigrad", *args], capture_output=True, text=True)


def test_the_command_describes_and_checks_the_driver():
    done = minigrad("check", "elu", "matmul")
    assert done.returncode == 0
    for expected in mg.gl.info()["renderer"], "software: ", "max block bytes: ", "2 ops passed, 0 failed":
        assert expected in done.stdout
    assert "alpha: 1, 0.75, 2" in minigrad("check", "elu", "--coverage").stdout
    assert minigrad("check", "no_such_op").returncode == 1
