"""The picture of the tape shows the numbers that were used and found, or none."""

import gc
import re
import weakref

import pytest

import minigrad as mg
from minigrad.autograd import graph, keep_values


def boxes(outputs, **names):
    """The lines of each box, under its first line."""
    labels = re.findall(r'label="(.*)\\l"', graph(outputs, names).source)
    return {title: lines for title, *lines in (label.split("\\l") for label in labels)}


def leaf(numbers):
    return mg.tensor(numbers, requires_grad=True)


def test_values_show_before_the_backward_pass_and_gradients_after_it(device):
    a, b = leaf(2.0), leaf(-3.0)
    with keep_values():
        e = a * b
        loss = (e + 10) ** 3
    before = boxes(loss, a=a, b=b, e=e, loss=loss)
    assert (before["a"], before["e = mul"], before["add"]) == (["data 2"], ["data -6"], ["data 4"])
    assert "data 10" in before
    assert a.grad is None
    loss.backward()
    after = boxes(loss, a=a, b=b, e=e)
    assert (after["a"], after["b"]) == (["data 2", "grad -144"], ["data -3", "grad 96"])
    assert (after["e = mul"], after["add"]) == (["data -6", "grad 48"], ["data 4", "grad 48"])
    assert (a.grad.item(), e.grad) == (-144, None)


def test_a_later_write_or_step_changes_nothing_in_an_older_picture(device):
    w, x = leaf([1.0, 2.0]), mg.tensor([3.0, 4.0])
    with keep_values():
        first = (w * x).sum()
        first.backward()
        expected = boxes(first, w=w)
        assert expected["w"] == ["(2,)", "data [1 2]", "grad [3 4]"]
        mg.optim.SGD([w], lr=1).step()
        x[0] = 7
        w.grad[0] = 9
        second = (w * x).sum()
        assert boxes(second, w=w, x=x)["w"] == ["(2,)", "data [-2 -2]"]
        assert boxes(second, x=x)["x"] == ["(2,)", "data [7 4]"]
        second.backward()
    assert boxes(first, w=w) == expected
    assert "x" not in boxes(first, x=x)
    assert boxes(second, w=w)["w"][-1] == "grad [7 4]"
    assert boxes([first, second], w=w)["w"] == ["(2,)", "data [1 2]", "then [-2 -2]", "grad [7 4]"]


@keep_values()
def test_gradients_are_those_of_the_loss_in_the_picture():
    a = leaf(3.0)
    shared = a * a
    one, other = shared * 2, shared * 5
    one.backward(retain_graph=True)
    mg.autograd.grad(other, shared, retain_graph=True)
    assert boxes(one, a=a)["a"] == ["data 3", "grad 12"]
    assert boxes(other, a=a, s=shared)["s = mul"] == ["data 9", "grad 5"]
    assert boxes(other, a=a)["a"] == boxes(shared, a=a)["a"] == ["data 3"]
    mg.autograd.backward([one, other], retain_graph=True)
    assert boxes([one, other], a=a)["a"] == ["data 3", "grad 42"]
    assert boxes(one, a=a)["a"] == ["data 3"]


@keep_values()
def test_numbers_that_were_overwritten_are_not_shown(device):
    row = mg.zeros(2) + 1
    row[0] = leaf(5.0)
    shown = boxes(row)
    assert shown["write"] == ["(2,)", "data [5 1]"]
    assert shown.get("(2,)") in (None, ["data [1 1]"])


class Doubled(mg.autograd.Function):
    @staticmethod
    def forward(ctx, x, label):
        return label, 2 * x

    @staticmethod
    def backward(ctx, _, grad):
        return 2 * grad, None


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile], ids=["eager", "compiled"])
@keep_values()
def test_functions_hooks_and_several_outputs(wrap):
    def function(x):
        first, second = Doubled.apply(x, "label")[1].unbind()
        second.register_hook(mg.neg)
        return first * second

    x = leaf([1.0, 2.0])
    loss = wrap(function)(x)
    mg.gl.source(loss.backward)
    assert boxes(loss)["Doubled"] == ["(2,)", "data [2 4]"]
    loss.backward()
    shown = boxes(loss, x=x)
    assert shown["Doubled"] == ["(2,)", "data [2 4]", "grad [ 4 -2]"]
    assert shown["unbind"] == ["output 0", "data 2", "grad 4", "output 1", "data 4", "grad -2"]
    assert shown["x"][-1] == "grad [ 8 -4]" and x.grad.tolist() == [8, -4]


@keep_values()
def test_a_replay_shows_no_numbers_of_an_earlier_call():
    w = leaf(2.0)
    replayed = mg.compile(lambda x: w * x, replay=True)
    for number in range(4):
        loss = replayed(mg.tensor(float(number)))
        loss.backward()
        assert boxes(loss) == {"leaf": ["()"], "mul": ["()"]}


@pytest.mark.parametrize(("mode", "size", "is_held"), [(False, 1, False), (True, 17, False), (True, 16, True)])
def test_the_tape_holds_only_small_values_and_only_on_request(mode, size, is_held):
    with keep_values(mode):
        hidden = mg.ones(size, requires_grad=True) + 1
        loss = hidden.sum()
    data = weakref.ref(hidden._cell.data)
    del hidden
    loss.backward()
    assert (data() is not None) == is_held
    gc.disable()
    try:
        del loss
        assert data() is None
    finally:
        gc.enable()


@keep_values()
def test_a_large_constant_shows_its_name_and_shape():
    x = mg.ones(20)
    shown = boxes(leaf(1.0) + x + mg.ones(2, 20), x=x)
    assert shown["x"] == ["(20,)"] and shown["(2, 20)"] == []


def test_a_plain_call_holds_until_the_next():
    keep_values()
    try:
        kept = leaf(1e-7) * 1
    finally:
        keep_values(False)
    assert boxes(kept)["mul"] == ["data 1e-07"]
    assert boxes(leaf(1.0) * 1)["mul"] == ["()"]


def test_names_stay_text():
    weight = mg.ones(3, requires_grad=True)
    dot = graph((weight * weight).sum(), {'<b>"w"\\N&lt;\0</b>': weight})
    assert dot.source.count("->") == 3
    assert r'"<b>\"w\"\\N&amp;lt;\\x00</b>\l' in dot.source
    assert hasattr(dot, "_repr_mimebundle_")
    with pytest.raises(TypeError, match="graph: got str"):
        graph(weight, {weight: "w"})
