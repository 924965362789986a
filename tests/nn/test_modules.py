"""The Module protocol, the containers and gradient clipping."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


def build(lib):
    """A model with a bit of everything, in either library."""
    nn = lib.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("shift", lib.ones(2))
            self.body = nn.Sequential(nn.Linear(2, 2), nn.ReLU(inplace=True), nn.Linear(2, 2, bias=False))
            self.scale = nn.Parameter(lib.ones(2))
            self.register_buffer("cache", lib.arange(2), persistent=False)
            self.register_parameter("absent", None)
            self.plain = lib.ones(2)
            self.blocks = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2), nn.Tanh()])
            self.heads = nn.ModuleDict({"z": nn.Linear(2, 1), "a": self.blocks[0]})
            self.body[2].weight = self.body[0].weight

        def forward(self, x):
            return self.heads["z"](self.body(x) * self.scale + self.shift)

    return Net()


def names(pairs):
    return [name for name, _ in pairs]


def test_names_order_and_repr_match_pytorch(torch):
    ours, theirs = build(mg), build(torch)
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict(prefix="net.")) == list(theirs.state_dict(prefix="net."))
    for method in "named_parameters", "named_buffers", "named_modules", "named_children":
        assert names(getattr(ours, method)()) == names(getattr(theirs, method)())
    for options in {"recurse": False}, {"prefix": "net", "remove_duplicate": False}:
        assert names(ours.named_parameters(**options)) == names(theirs.named_parameters(**options))
    visits = [], []
    for model, visited in zip((ours, theirs), visits, strict=True):
        model.apply(lambda module, visited=visited: visited.append(type(module).__name__))
    assert visits[0] == visits[1]


def test_parameter_containers_match_pytorch(torch):
    made = []
    for lib in mg, torch:
        listed = lib.nn.ParameterList([lib.ones(2, 3), lib.nn.Parameter(lib.ones(1))])
        made.append((listed, lib.nn.ParameterDict({"z": lib.ones(1), "a": lib.ones(2)})))
    for ours, theirs in zip(*made, strict=True):
        assert names(ours.named_parameters()) == names(theirs.named_parameters())
    assert repr(made[0][0]) == repr(made[1][0]).replace("torch.", "")


@pytest.mark.shaders
def test_a_parameter_is_a_leaf_that_shares_its_numbers():
    data = mg.ones(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.tolist() == [2, 2]
    assert parameter.requires_grad
    assert not data.requires_grad
    assert nn.Parameter(parameter * 2).is_leaf
    assert type(parameter * 2) is mg.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([2., 2.], requires_grad=True)"


def test_dotted_names_find_things():
    model = build(mg)
    assert model.get_submodule("") is model
    assert model.get_submodule("heads.a") is model.blocks[0]
    assert model.get_parameter("body.2.weight") is model.body[0].weight
    assert model.get_buffer("cache") is model.cache
    with pytest.raises(AttributeError, match="no module 'scale'"):
        model.get_submodule("scale")


def test_attributes_can_be_replaced_and_removed():
    model = build(mg)
    model.shift = mg.zeros(2)
    model.shift += 3
    assert model.state_dict()["shift"].tolist() == [3, 3]
    model.shift, model.scale, model.body = nn.Parameter(mg.ones(2)), None, None
    del model.cache, model.blocks, model.heads
    model.cache = mg.ones(1)
    assert list(model.state_dict()) == names(model.named_parameters()) == ["shift"]
    assert not list(model.buffers())


BECOMING = {
    "None": lambda lib, model: setattr(model, "x", None),
    "number": lambda lib, model: setattr(model, "x", 1),
    "parameter": lambda lib, model: setattr(model, "x", lib.nn.Parameter(lib.ones(1))),
    "module": lambda lib, model: setattr(model, "x", lib.nn.Linear(1, 1)),
    "buffer": lambda lib, model: model.register_buffer("x", lib.ones(1)),
    "no parameter": lambda lib, model: model.register_parameter("x", None),
    "no module": lambda lib, model: model.add_module("x", None),
    "no buffer": lambda lib, model: model.register_buffer("x", None),
    "deleted": lambda lib, model: delattr(model, "x"),
}


def order_after(lib, changes):
    """The names of the state, when each change to one attribute is followed by a new member of every kind."""
    model = lib.nn.Module()
    for number, change in enumerate(changes):
        BECOMING[change](lib, model)
        model.register_parameter(f"parameter{number}", lib.nn.Parameter(lib.ones(1)))
        model.register_buffer(f"buffer{number}", lib.ones(1))
        model.add_module(f"module{number}", lib.nn.LayerNorm(1))
    return list(model.state_dict())


def test_a_member_that_replaces_another_takes_the_place_that_it_does_in_pytorch(torch):
    compared = 0
    for changes in itertools.product(BECOMING, BECOMING, ["parameter", "module", "buffer"]):
        try:
            expected = order_after(torch, changes)
        except (AttributeError, KeyError, TypeError):
            continue
        assert order_after(mg, changes) == expected, changes
        compared += 1
    assert compared > 50


def test_a_layer_keeps_the_place_of_a_parameter_that_it_lacks():
    for layer in nn.Linear(1, 1, bias=False), nn.Conv1d(1, 1, 1, bias=False), nn.LayerNorm(1, bias=False):
        layer.gain = nn.Parameter(mg.ones(1))
        layer.bias = nn.Parameter(mg.ones(1))
        assert list(layer.state_dict()) == ["weight", "bias", "gain"]


@pytest.mark.parametrize(("counter", "expected"), [({}, 0), ({"0.num_batches_tracked": [7]}, 7)])
def test_batch_norm_loads_an_old_file(device, counter, expected):
    model = nn.Sequential(nn.BatchNorm2d(1))
    state = {f"0.{name}": [2.0] for name in ("weight", "bias", "running_mean", "running_var")} | counter
    assert model.load_state_dict({key: mg.tensor(value) for key, value in state.items()}) == ([], [])
    assert [x.item() for x in model.state_dict().values()] == [2, 2, 2, 2, expected]


def test_state_dict_values_are_detached_aliases(device):
    model = build(mg)
    saved = model.state_dict()["scale"]
    saved.mul_(5)
    assert not saved.requires_grad
    assert model.scale.tolist() == [5, 5]


def test_loading_copies_and_converts(device):
    source, model = build(mg).double().cpu(), build(mg)
    weight = model.body[0].weight
    assert repr(model.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert model.body[0].weight is weight
    assert (weight.dtype, weight.device, weight.tolist()) == (mg.float32, device, source.body[0].weight.tolist())
    twin = build(mg)
    twin.load_state_dict(model.state_dict())
    twin.scale.data[0] = 9
    assert model.scale.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("heads.z.bias"), r"missing keys \['heads.z.bias'\]"),
        (lambda state: state.update(extra=mg.ones(1)), r"unexpected keys \['extra'\]"),
        (lambda state: state.update({"heads.a.bias": mg.ones(1)}), r"has shape \(1,\), but the module needs \(2,\)"),
        (lambda state: state.update({"heads.a.bias": [1.0, 2.0]}), "is list"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(spoil, message):
    model, state = build(mg), build(mg).state_dict()
    before = [parameter.tolist() for parameter in model.parameters()]
    spoil(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert [parameter.tolist() for parameter in model.parameters()] == before


def test_a_lenient_load_reports_what_is_left_over():
    layer = nn.Linear(1, 1)
    result = layer.load_state_dict({"bias": mg.tensor([7.0]), "extra": mg.ones(1)}, strict=False)
    assert (result.missing_keys, result.unexpected_keys, layer.bias.item()) == (["weight"], ["extra"], 7)


def test_to_keeps_identities_and_converts_only_floats():
    model = build(mg)
    model(mg.ones(3, 2)).sum().backward()
    scale = model.scale
    assert model.to("cpu", mg.float64) is model
    assert model.scale is scale
    for tensor in scale, scale.grad, model.shift:
        assert (tensor.device, tensor.dtype) == ("cpu", mg.float64)
    assert (model.cache.device, model.cache.dtype) == ("cpu", mg.int64)
    once = scale.grad.numpy()
    model.float().to("gl")(mg.ones(3, 2)).sum().backward()
    np.testing.assert_allclose(scale.grad.numpy(), 2 * once)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_keeps_its_ties(device, duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
    model[2].weight = model[0].weight
    twin, x = duplicate(model), mg.randn(4, 2)
    assert type(twin[0].weight) is nn.Parameter
    assert twin[2].weight is twin[0].weight
    assert twin[1].num_batches_tracked.item() == 0
    expected = model(x)
    assert twin[1].num_batches_tracked.item() == 0
    assert mg.equal(twin(x), expected)
    twin(x).sum().backward()
    twin[0].weight.data.zero_()
    assert model[0].weight.grad is None
    assert mg.equal(model(x), expected)


def test_modes_freezing_and_zero_grad():
    model = build(mg)
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    model.body.requires_grad_(False)
    model(mg.ones(2)).sum().backward()
    assert model.body[0].weight.grad is None
    model.zero_grad(set_to_none=False)
    assert model.heads["z"].bias.grad.tolist() == [0]
    model.zero_grad()
    assert all(parameter.grad is None for parameter in model.parameters())


def test_hooks_change_inputs_and_outputs_until_removed():
    layer, seen = nn.Identity(), []
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_hook(lambda module, args, output: output * 10),
        layer.register_forward_hook(lambda module, args, output: seen.append((module, args, output))),
    ]
    assert layer(1) == 20
    for handle in handles:
        handle.remove()
    assert layer(1) == 1
    assert seen == [(layer, (2,), 20)]


@pytest.mark.parametrize("make", [lambda modules: nn.Sequential(*modules), nn.ModuleList])
def test_a_list_of_modules_acts_like_a_list(make):
    a, b, c = nn.ReLU(), nn.Tanh(), nn.ELU()
    modules = make([a, b, a])
    assert (len(modules), modules[-1], list(modules[1:]), type(modules[1:])) == (3, a, [b, a], type(modules))
    modules.insert(0, c)
    modules += [b]
    modules[1] = c
    del modules[2]
    assert modules.pop(0) is c
    assert list(modules) == [c, a, b]
    assert list(reversed(modules + modules)) == [b, a, c] * 2
    assert names(modules.named_children()) == ["0", "1", "2"]
    with pytest.raises(IndexError, match="index 3"):
        modules[3]


def test_sequential_keeps_names_and_calls_a_repeated_module_again():
    layer = nn.LeakyReLU(0.5)
    model = nn.Sequential({"first": layer, "second": layer, "third": nn.Identity()})
    assert model(mg.tensor(-8.0)).item() == -2
    assert model.second is layer
    assert names(model[1:].named_children()) == ["second", "third"]


def test_a_dict_of_modules_acts_like_a_dict():
    a, b = nn.ReLU(), nn.Tanh()
    modules = nn.ModuleDict([("z", a)])
    modules.update(nn.ModuleDict({"y": b, "x": a}))
    assert (list(modules), len(modules), "y" in modules, "training" in modules) == (["z", "y", "x"], 3, True, False)
    del modules["z"]
    assert modules.pop("y") is b
    assert dict(modules.items()) == {"x": a}
    modules.clear()
    assert not modules


class Forgetful(nn.Module):
    def __init__(self, layer=None):
        self.layer = layer


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: Forgetful(model), AttributeError, r"super\(\).__init__\(\)"),
        (lambda model: Forgetful()(1), AttributeError, r"super\(\).__init__\(\)"),
        (lambda model: model.blocks(1), NotImplementedError, "forward"),
        (lambda model: setattr(model, "scale", model.scale * 2), TypeError, "wrap it in nn.Parameter"),
        (lambda model: setattr(model, "shift", 3), TypeError, "must be a Tensor"),
        (lambda model: setattr(model, "body", mg.relu), TypeError, "must be a Module"),
        (lambda model: model.register_buffer("scale", mg.ones(1)), KeyError, "already"),
        (lambda model: model.register_buffer("a.b", mg.ones(1)), KeyError, "dots"),
        (lambda model: model.heads.update({"keys": model.body}), KeyError, "already"),
        (lambda model: model.to(mg.int64), TypeError, "float dtype"),
        (lambda model: nn.Sequential(nn.ReLU), TypeError, "must be a Module"),
        (lambda model: nn.Sequential([nn.ReLU()]), TypeError, "must be a Module"),
        (lambda model: nn.Parameter([1.0]), TypeError, "expected a tensor"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(build(mg))


@pytest.mark.parametrize(
    "clip",
    [
        lambda utils, parameters: utils.clip_grad_norm_(iter(parameters), 1.5),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 100),
        lambda utils, parameters: utils.clip_grad_norm_(parameters, 0.5, "inf"),
        lambda utils, parameters: utils.clip_grad_norm_(parameters[0], 0.5, 1),
        lambda utils, parameters: utils.clip_grad_norm_([], 1),
        lambda utils, parameters: utils.clip_grad_value_(parameters, 0.75),
    ],
)
def test_clipping_matches_pytorch_without_reading_back(torch, device, gl_calls, clip):
    results = []
    for lib in torch, mg:
        a, b, c, unused = parameters = [lib.tensor([1.0, -2.0, 0.25], requires_grad=True) for _ in range(4)]
        ((a + b).square().sum() + c.sum()).backward()
        norm = clip(lib.nn.utils, parameters)
        assert gl_calls.downloads == 0
        assert unused.grad is None
        results.append([0 if norm is None else norm.item(), *a.grad.tolist(), *b.grad.tolist(), *c.grad.tolist()])
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_a_non_finite_norm_can_be_an_error(device):
    x = mg.ones(2, requires_grad=True)
    x.grad = mg.tensor([1.0, mg.inf])
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(x, 1, error_if_nonfinite=True).item()


def test_a_module_list_keeps_the_place_of_a_none():
    layers = nn.ModuleList([None, nn.Linear(1, 1), nn.ReLU()])
    layers[2] = None
    layers.insert(0, nn.Tanh())
    assert [layer is None for layer in layers] == [False, True, False, True]
    assert list(layers.state_dict()) == ["2.weight", "2.bias"]
