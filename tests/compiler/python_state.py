"""Functions that read or change Python state, each with a fresh copy of that state."""

import collections
import dataclasses
import types

import numpy as np

import minigrad as mg
from minigrad import nn


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 1.0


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


def a_running_mean():
    total, count = mg.zeros(()), 0

    def function(x):
        nonlocal total, count
        total, count = total + x, count + 1
        return total / count

    return function


def a_method_replaced_on_its_class():
    class Scale(nn.Module):
        def forward(self, x):
            return x * 1.0

    return Scale(), lambda k: setattr(Scale, "forward", lambda self, x: x * k)


def a_setting_that_appears():
    options = types.SimpleNamespace()
    return lambda x: x * getattr(options, "k", 1.0), lambda k: setattr(options, "k", k)


def by_a_computed_name():
    options, part = types.SimpleNamespace(weight_a=1.0), "a"
    return lambda x: x * getattr(options, f"weight_{part}"), lambda k: setattr(options, "weight_a", k)


def an_attribute_of_a_parameter():
    weight = nn.Parameter(mg.ones(()))
    weight.k = 1.0
    return lambda x: x * weight.k, lambda k: setattr(weight, "k", k)


def in_a_set():
    seen = {0}
    return lambda x: x * len(seen), lambda k: seen.update(range(int(k)))


def an_attribute_of_a_layer():
    layer = nn.LeakyReLU(1.0)
    return lambda x: -layer(-x), lambda k: setattr(layer, "negative_slope", k)


# Each gives a function that multiplies by a number, which is 1 at first, and a way to change that number.
CHANGED_FROM_OUTSIDE = [
    through_a_helper,
    by_getattr_on_slots,
    as_a_default,
    in_a_deque,
    in_an_array,
    on_a_class,
    in_a_base_class,
    beside_a_tally,
    a_rebound_tensor,
    in_a_set,
    an_attribute_of_a_layer,
    a_method_replaced_on_its_class,
    a_setting_that_appears,
    by_a_computed_name,
    an_attribute_of_a_parameter,
]
# Each gives a function whose Python changes what its next call computes.
CHANGED_INSIDE = [
    a_count_in_a_dict,
    a_count_by_another_name,
    the_previous_input,
    swapped_items,
    an_iterator,
    a_numpy_generator,
    a_queue,
    a_running_mean,
]
