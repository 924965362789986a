"""Python state that a compiled function reads or changes never goes stale."""

import collections
import copy
import dataclasses
import types

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 1.0


@dataclasses.dataclass
class Batch:
    x: mg.Tensor


def through_a_helper():
    config = types.SimpleNamespace(k=1.0)
    helper = lambda x, options: x * options.k
    return lambda x: helper(x, config), lambda k: setattr(config, "k", k)


def by_getattr_on_slots():
    config = Slotted()
    return lambda x: x * getattr(config, "k"), lambda k: setattr(config, "k", k)  # noqa: B009


def as_a_default():
    config = collections.OrderedDict(k=1.0)
    return lambda x, config=config: x * config["k"], lambda k: config.update(k=k)


def in_a_deque():
    recent = collections.deque([1.0], maxlen=1)
    return lambda x: x * recent[0], recent.append


def in_an_array():
    array = np.ones((), "float32")
    return lambda x: x * mg.tensor(array), array.fill


def on_a_class():
    class Config:
        k = 1.0

    return lambda x: x * Config.k, lambda k: setattr(Config, "k", k)


def in_a_base_class():
    config = {"k": 1.0}

    class Base(nn.Module):
        def forward(self, x):
            return x * config["k"]

    class Child(Base):
        def forward(self, x):
            return super().forward(x)

    return Child(), lambda k: config.update(k=k)


def beside_a_tally():
    state = {"calls": 0, "k": 1.0}

    def function(x):
        state["calls"] += 1
        return x * state["k"]

    return function, lambda k: state.update(k=k)


def a_rebound_tensor():
    holder = types.SimpleNamespace(k=mg.ones(()))
    helper = lambda x, options: x * options.k
    return lambda x: helper(x, holder), lambda k: setattr(holder, "k", mg.tensor(k))


@pytest.mark.parametrize(
    "make",
    [
        through_a_helper,
        by_getattr_on_slots,
        as_a_default,
        in_a_deque,
        in_an_array,
        on_a_class,
        in_a_base_class,
        beside_a_tally,
        a_rebound_tensor,
    ],
)
def test_a_changed_value_is_seen_and_an_unchanged_one_replays(make):
    function, change = make()
    compiled, x = mg.compile(function), mg.ones(())
    assert compiled(x).item() == 1
    plan = compiled.plan
    assert compiled(x).item() == 1
    assert compiled.plan is plan
    change(5.0)
    assert compiled(x).item() == 5


def a_count_in_a_dict():
    state = {"t": 0}

    def function(x):
        state["t"] += 1
        return x * state["t"]

    return function


def a_count_by_another_name():
    n = 0

    def function(x):
        nonlocal n
        t = n + 1
        n = t
        return x * t

    return function


def the_previous_input():
    state = {"previous": mg.zeros(())}

    def function(x):
        change, state["previous"] = x * x - state["previous"], x
        return change

    return function


def swapped_items():
    pair = [mg.ones(()), mg.zeros(())]

    def function(x):
        pair[0], pair[1] = pair[1], pair[0] + x
        return pair[0] * 10 + pair[1]

    return function


def several_new_datas():
    tensors = [mg.ones(2), mg.zeros(3), mg.full((2,), 5.0), mg.ones(1)]

    def function(x):
        for tensor in tensors:
            tensor.data = tensor.data * 0.5 + x
        return mg.cat(tensors)

    return function


def an_iterator():
    numbers = iter(range(100))
    return lambda x: x * next(numbers)


def a_numpy_generator():
    rng = np.random.default_rng(0)
    return lambda x: x * int(rng.integers(100))


def a_queue():
    queue = list(range(9))
    return lambda x: x * queue.pop()


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize(
    "make",
    [
        a_count_in_a_dict,
        a_count_by_another_name,
        the_previous_input,
        swapped_items,
        several_new_datas,
        an_iterator,
        a_numpy_generator,
        a_queue,
    ],
)
def test_state_that_the_function_changes(device, make):
    eager, compiled = make(), mg.compile(make())
    inputs = [mg.tensor(float(n)) for n in range(1, 7)]
    assert [compiled(x).tolist() for x in inputs] == [eager(x).tolist() for x in inputs]


def test_tallies_and_logs_do_not_stop_a_replay():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, batch):
            self.calls += 1
            box[0] += 1
            log.append("ran")
            return Batch(batch.x * 2)

    box, log, model = [0], [], mg.compile(Counting())
    assert [model(Batch(mg.tensor(n))).x.item() for n in range(4)] == [0, 2, 4, 6]
    assert (model.calls, box, log) == (1, [1], ["ran"])


def test_a_failed_capture_restores_lists_and_dicts():
    weights, items = {"w": mg.ones(1)}, [mg.ones(1)]

    @mg.compile
    def fail():
        weights["w"], weights["new"], items[0] = weights["w"] * 2, 1, items[0] * 2
        items.append(items[0])
        return items[0].item()

    with pytest.raises(RuntimeError, match="cannot capture"):
        fail()
    assert (list(weights), weights["w"].item(), [x.item() for x in items]) == (["w"], 1, [1])


def test_a_write_to_overlapping_slices_is_refused():
    x, function = mg.zeros(4), mg.compile(lambda a, b: a.add_(1) + b)
    assert function(x[:2], x[2:]).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="overlaps"):
        function(x[:2], x[1:3])


def test_a_copied_model_has_its_own_compiled_method():
    model = nn.Linear(1, 1, bias=False)
    model.fast = mg.compile(model.forward)
    duplicate = copy.deepcopy(model)
    duplicate.weight.data.fill_(7)
    assert duplicate.fast(mg.ones(1, 1)).item() == 7
