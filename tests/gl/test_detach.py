"""Leaving a host's context, in time or too late. Real windows are in tests/outside."""

import textwrap

import pytest

pytestmark = pytest.mark.opengl

PRELUDE = """
import ctypes, gc, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import moderngl, numpy as np, pytest
import minigrad as mg

warnings.simplefilter("error")

def attach_new():
    ctx = moderngl.create_context(standalone=True, require=430, backend="egl")
    ctx.gc_mode = "auto"
    mg.gl.attach(ctx)
    return ctx

def backends(work):
    with mg.profile() as profile:
        work()
    return {event.backend for event in profile.events if event.kernel != "(host copy)"}

def train(move):
    '''Training by an eager, a compiled and a replayed step, with a call of `move` at each awkward moment.'''
    mg.manual_seed(0)
    model, x = mg.nn.Linear(4, 4), mg.randn(8, 4)
    optimizer = mg.optim.Adam(model.parameters(), lr=0.1)

    def step(move=lambda: None):
        optimizer.zero_grad()
        loss = model(x).tanh().sum()
        move()
        loss.backward()
        move()
        optimizer.step()
        return loss.detach()

    compiled, replayed = mg.compile(step), mg.compile(step, replay=True)
    losses = [replayed() for _ in range(5)]
    losses += [step(move), replayed(), replayed(), compiled(move), replayed()]
    return [*mg.stack(losses).tolist(), *model.weight.flatten().tolist()]
"""


@pytest.fixture
def script(run_python):
    def run(source, **variables):
        assert run_python(PRELUDE + textwrap.dedent(source), **variables).stderr == ""

    return run


def test_training_goes_on_through_every_move(script):
    script("""
        mg.gl.detach()
        expected, contexts = train(mg.gl.detach), [attach_new()]

        def move():
            if contexts:
                mg.gl.detach()
                mg.gl.detach()
                contexts.pop().release()
            else:
                contexts.append(attach_new())

        assert train(move) == expected

        whole = mg.arange(6).to("gl") << 40
        view, mask, changed = whole[1::2], whole > 0, whole * 1
        spoilt = whole[mg.tensor([3]).to("gl") * 2]
        (ctx,) = contexts
        mg.gl.detach()
        assert mg.gl.memory_allocated() == mg.gl.memory_cached() == 0
        gl = ctypes.CDLL("libGL.so.1")
        assert not any((gl.glIsBuffer(name) | gl.glIsProgram(name)) & 1 for name in range(500))
        with pytest.raises(IndexError, match="6 is out of range"):
            whole.numpy()
        assert view.tolist() == [1 << 40, 3 << 40, 5 << 40]
        changed[1:] = 7
        view += 1
        assert (changed * mask).tolist() == [0, 7, 7, 7, 7, 7] and whole[1].item() == 2**40 + 1
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(backends, lambda: whole + 1).result() == {"gl"}
    """)


def test_with_no_context_to_be_had_work_goes_on_in_numpy(script):
    script("""
        import os

        ctx = attach_new()
        expected = train(lambda: None)
        os.environ["MINIGRAD_GPU"] = "no such GPU"

        def move():
            if mg.gl.is_available():
                with pytest.warns(RuntimeWarning, match="runs on the CPU.*no such GPU"):
                    mg.gl.detach()
                ctx.release()

        x = mg.ones(3).to("gl") * 2
        np.testing.assert_allclose(train(move), expected, rtol=1e-4, atol=1e-5)
        assert backends(lambda: x * mg.rand(3).to("gl")) == {"cpu"}
        mg.gl.synchronize()
        mg.gl.empty_cache()
        y = x + 1
        ctx = attach_new()
        assert backends(lambda: x * y) == {"gl"} and (x * y).tolist() == [6] * 3
    """)


def test_when_it_is_too_late_tensors_raise_and_the_process_recovers(script):
    script("""
        ctx = attach_new()
        computed, uploaded = mg.ones(3) * 2, mg.tensor([1.0, 2, 3]).to("gl")
        model = mg.nn.Linear(3, 1)
        saved = {name: x.cpu() for name, x in model.state_dict().items()}
        expected = model(uploaded).item()
        ctx.release()
        for use in computed.numpy, computed.exp, mg.gl.synchronize:
            with pytest.raises(RuntimeError, match=r"context is gone.*detach\\(\\) before"):
                use()
        with pytest.raises(RuntimeError, match="released"):
            mg.gl.attach(ctx)

        with pytest.warns(RuntimeWarning, match="already gone"):
            other = attach_new()
        buffers = [other.buffer(b"mine") for _ in range(20)]
        for use in computed.numpy, computed.exp, lambda: computed.add_(1):
            with pytest.raises(RuntimeError, match="lost"):
                use()
        model.load_state_dict(saved)
        assert model(uploaded).item() == expected
        del computed, use
        gc.collect()
        assert {buffer.read() for buffer in buffers} == {b"mine"}
    """)


def test_a_refused_detach_loses_nothing(script):
    script("""
        ctx = attach_new()
        x = mg.ones(3) * 2
        with ThreadPoolExecutor(1) as thread:
            with pytest.raises(RuntimeError, match="thread"):
                thread.submit(mg.gl.detach).result()
            ctx.__exit__(None, None, None)
            thread.submit(ctx.__enter__).result()
            with pytest.raises(RuntimeError, match="another thread has it"):
                mg.gl.detach()
            thread.submit(ctx.__exit__, None, None, None).result()
        with pytest.raises(RuntimeError, match="outside the replayed function"):
            mg.compile(mg.gl.detach, replay=True)()
        assert (x + 1).tolist() == [3] * 3

        def draw():
            global ctx
            ctx = attach_new()
            x.add_(1)
            ctx.__exit__(None, None, None)

        mg.gl.detach()
        ctx.release()
        thread = threading.Thread(target=draw)
        thread.start(), thread.join()
        mg.gl.detach()  # The thread that attached has ended, so any other may.
        ctx.release()
        assert x.tolist() == [3] * 3
    """)


def test_the_hosts_garbage_is_not_collected_into_minigrads_context(script):
    script("""
        x = mg.ones(3) * 2
        ctx = moderngl.create_context(standalone=True, require=430, backend="egl")
        ctx.gc_mode = "auto"
        garbage = [ctx.buffer(b"mine") for _ in range(9)]
        garbage.append(garbage)
        read_into = moderngl.Buffer.read_into

        def amid_allocations(*args):
            globals().pop("garbage", None)
            crowd = [[] for _ in range(100_000)]
            read_into(*args)

        moderngl.Buffer.read_into = amid_allocations
        assert x.tolist() == [2] * 3 and gc.isenabled()
    """)
