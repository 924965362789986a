"""Shader source, the profiler, notebook display, anomalies, memory and the command line."""

import functools
import json
import math
import pickle
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import minigrad as mg
from minigrad import nn
from minigrad.__main__ import report
from minigrad.core.dispatch import hooks
from minigrad.testing import speed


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


@pytest.mark.shaders
def test_every_built_in_shader_can_be_shown():
    built_in = [name for name, _ in mg.list_kernels("gl") if mg.get_op(name).__module__.startswith("minigrad.")]
    assert [name for name in built_in if "void main()" not in mg.gl.source(name)] == []
    assert mg.gl.source(mg.var, mg.ones(3, 4), 1).count("#version") > 2


def test_the_source_of_a_backward_pass(gl_calls):
    x = mg.tensor([-1.0, 2.0], requires_grad=True)
    hidden = mg.elu(x)
    loss = hidden.sum()
    before = gl_calls.dispatches
    for shown in [
        mg.gl.source(lambda x: mg.elu(x).sum().backward(), x),
        mg.gl.source(lambda: mg.autograd.grad(mg.elu(x).sum(), x, create_graph=True)),
        mg.gl.source(loss.backward),
        mg.gl.source(mg.autograd.grad, loss, x),
        mg.gl.source(lambda: (hidden.retain_grad(), hidden.register_hook(mg.neg), (2 * loss).backward())),
    ]:
        assert "op_elu_grad(" in shown
    assert "op_elu(" not in mg.gl.source(loss.backward)
    assert gl_calls.dispatches == before
    assert x.grad is None
    loss.backward()
    assert x.grad.tolist() == pytest.approx([math.exp(-1), 1])
    assert hidden.grad is None
    with pytest.raises(RuntimeError, match="an earlier pass freed"):
        mg.gl.source(loss.backward)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class OwnOptimizer(mg.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @mg.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                total = self.state[param].setdefault("total", mg.zeros_like(param))
                param -= group["lr"] * total.add_(param.grad)


@pytest.mark.shaders
@pytest.mark.parametrize("kind", [mg.optim.Adam, functools.partial(mg.optim.SGD, momentum=0.9), OwnOptimizer])
def test_the_source_of_a_training_step_leaves_the_run_as_it_was(kind):
    def train(look):
        mg.manual_seed(1)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ELU(), nn.Dropout(), Counting())
        optimizer = kind(model.parameters(), lr=0.1)
        scheduler = mg.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        loader = mg.utils.data.DataLoader(mg.randn(8, 3), batch_size=4, shuffle=True)

        def step():
            scheduler.step()
            optimizer.zero_grad(set_to_none=False)
            model.train()(next(iter(loader))).square().mean().backward()
            optimizer.step()

        for _ in range(3):
            model.eval()
            if look:
                assert "op_elu_grad(" in mg.gl.source(step)
                assert not model.training
            step()
        tensors = [*model.state_dict().values(), *(param.grad for param in model.parameters())]
        return [x.tolist() for x in tensors], scheduler.state_dict(), mg.get_rng_state()

    assert train(look=True) == train(look=False)


def test_the_source_of_a_forward_pass_does_not_depend_on_the_tape():
    weight = mg.ones(3, requires_grad=True)
    for function in mg.norm, lambda x: x.mul_(2):
        assert mg.gl.source(function, weight) == mg.gl.source(function, weight.detach())
    assert weight.tolist() == [1, 1, 1]


def test_the_source_has_no_numbers_to_give():
    x, losses = mg.ones(3, requires_grad=True), []
    with pytest.raises(RuntimeError, match=r"(?s)source: cannot follow.*x.sum\(\).item\(\).*return the tensor"):
        mg.gl.source(lambda: x.sum().item())
    mg.gl.source(lambda: losses.append(x.sum()))
    with pytest.raises(RuntimeError, match=r"never computed, because gl\.source"):
        (losses[0] + 1).item()


def shown_text(thing):
    """The tags and the text of what a notebook shows."""
    root = ElementTree.fromstring(f"<div>{thing._repr_html_()}</div>")
    return {element.tag for element in root.iter()}, "".join(root.itertext())


@pytest.mark.shaders
def test_a_notebook_shows_the_users_text_as_text(own_registry):
    odd = mg.elementwise(glsl="x < 1.0 && x > 0.0 ? x : 0.0 /* </pre><b> */")(lambda x: x * ((x < 1) & (x > 0)))
    compiled = mg.compile(lambda x: odd(x).sum())
    with mg.profile() as profile:
        compiled(mg.ones(5))
    for table in profile, compiled.plan:
        tags, text = shown_text(table)
        assert "table" in tags and "<lambda>" in text
    for code in mg.gl.source(odd), mg.gl.source(compiled, mg.ones(5)), compiled.plan.glsl():
        tags, text = shown_text(code)
        assert "pre" in tags and "b" not in tags
        assert all(line in text for line in code.splitlines())
        assert isinstance(code, str) and "x < 1.0 && x > 0.0" in code
        assert type(pickle.loads(pickle.dumps(code))) is str


@pytest.mark.shaders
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


@pytest.mark.shaders
def test_the_profiler_sees_fused_kernels():
    compiled, x = mg.compile(lambda x: (x * 2).exp()), mg.ones(5)
    with mg.profile() as profile:
        compiled(x), compiled(x)
    assert [event.kernel for event in profile.events] == ["mul+exp"] * 2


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


@pytest.mark.shaders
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
    done = minigrad("check", "elu", "cumsum")
    assert done.returncode == 0
    for expected in mg.gl.info()["renderer"], "software: ", "max block bytes: ", "2 ops passed, 0 failed":
        assert expected in done.stdout
    assert "alpha: 1, 0.75, 2" in minigrad("check", "elu", "--coverage").stdout
    assert minigrad("check", "no_such_op").returncode == 1


@pytest.mark.shaders
def test_a_report_has_the_driver_the_check_and_the_speed(monkeypatch, capsys):
    monkeypatch.setattr(mg, "list_ops", lambda: ["elu"])
    monkeypatch.setattr(speed, "WORKLOADS", {name: speed.WORKLOADS[name] for name in ["MLP step, compiled"]})
    assert report(seconds=0.01) == 0
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("```text", "```")
    assert {f"renderer: {mg.gl.info()['renderer']}", "1 ops passed, 0 failed"} <= set(lines)
    assert re.fullmatch(r"MLP step, compiled( +\d+\.\d+){3}", lines[-2])

    speed.WORKLOADS["wrong"] = lambda: lambda: mg.tensor(float(mg.get_default_device() == "gl"))
    assert report(seconds=0.01) == 1
    assert "gl and cpu give different results" in capsys.readouterr().out
