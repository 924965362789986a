"""The queue stores only what is wanted, keeps within its bounds, and finds its plans again."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.core.state import Override
from minigrad.graph import planner, queue
from minigrad.graph.listing import Graph


@pytest.mark.shaders
def test_only_results_that_something_refers_to_are_stored():
    kept = []

    @mg.compile
    def function(x, keep):
        middle = x.exp()
        kept.extend([middle] if keep else [])
        return middle.sin().cos()

    for keep, stores in (False, 1), (True, 2):
        function(mg.zeros(8), keep)
        assert function.plan.glsl().count("writeonly buffer") == stores
    assert kept[0].tolist() == [1] * 8


def test_a_long_loop_is_flushed_as_it_goes(device, monkeypatch):
    monkeypatch.setattr(queue, "MAX_CALLS", 16)

    @mg.compile
    def loop(x):
        first = x = x + 1
        for _ in range(99):
            x = x + 1
        return x, first._cell.data.is_placeholder

    total, was_waiting = loop(mg.zeros(3))
    assert (total.tolist(), was_waiting) == ([100] * 3, False)
    assert "for 100 ops" in str(loop.plan)


def test_a_loop_over_fresh_data_keeps_a_bounded_amount_alive(monkeypatch):
    monkeypatch.setattr(queue, "MAX_INPUT_BYTES", 2**18)
    waiting = []

    @mg.compile
    def total():
        result = mg.zeros(2**12)
        for _ in range(300):
            result = result + mg.tensor(np.ones(2**12, "float32"))
            waiting.append(len(queue.state.queue.batch.inputs))
        return result

    assert total()[0].item() == 300
    assert max(waiting) <= queue.MIN_CALLS + 1


@pytest.mark.shaders
def test_a_short_chain_is_fused_however_large_its_input(monkeypatch):
    monkeypatch.setattr(queue, "MAX_INPUT_BYTES", 16)
    compiled = mg.compile(lambda x: x.exp().sin().cos())
    compiled(mg.ones(100))
    assert len(compiled.plan) == 1


@pytest.mark.parametrize(("bound", "value"), [("MAX_CACHED_PLANS", 5), ("MAX_CACHED_CALLS", 10)])
def test_the_cache_drops_the_plan_that_was_used_longest_ago(monkeypatch, bound, value):
    monkeypatch.setattr(planner, bound, value)
    compiled = mg.compile(lambda x: x.neg().abs())

    def plan_at(size):
        compiled(mg.tensor([1.0] * size, device="cpu"))
        return compiled.plan

    often, once = plan_at(101), plan_at(102)
    for size in range(103, 120):
        plan_at(size)
        assert plan_at(101) is often
        assert len(planner.cache.plans) <= 5
    assert plan_at(102) is not once


def test_a_deferred_write_to_a_row_does_not_copy_the_whole(device):
    table = mg.zeros(50, 40) + 0

    @mg.compile
    def store(position, row):
        before = table.sum(0)
        table[position] = row
        return before

    for position in range(5):
        assert store(position, mg.ones(40))[0].item() == position
    assert "clone" not in str(store.plan)


def test_a_graph_lists_views_with_all_their_outputs():
    x, graph = mg.ones(4, 3), Graph()
    with Override(queue=graph, trace=graph.trace):
        red, _, blue = x.t().unbind()
        red * blue
    assert [call.op.name for call in graph.calls] == ["permute", "unbind", "mul"]
    _, pieces, product = graph.calls
    assert [value.layout for value in product.inputs] == [pieces.outputs[0].layout, pieces.outputs[2].layout]
    assert graph.kernels == [product]
