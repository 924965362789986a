"""A program written against a release keeps working. Never rewrite a release's files: add those of a new one."""

import json
import pickle
from pathlib import Path

import pytest
import surface

import minigrad as mg
from minigrad.core.op import Registry

DATA = Path(__file__).parents[1] / "data"
RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted(DATA.glob("release_*.json"))}
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def accepts_every_old_call(old, new):
    """Whether the old parameters can all be given or left out as before, and any new one is optional."""
    if old is None:
        return True
    if new is None:
        return False
    by_name = {parameter[0]: parameter for parameter in new}
    for name, kind, default in old:
        _, new_kind, new_default = by_name.pop(name, (None, None, None))
        gained_a_place = (kind, new_kind) == ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD")
        if not (kind == new_kind or gained_a_place) or default not in (None, new_default):
            return False
    old_places, new_places = ([name for name, kind, _ in each if kind in BY_POSITION] for each in (old, new))
    added = by_name.values()
    are_optional = all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    return new_places[: len(old_places)] == old_places and are_optional


@pytest.mark.parametrize("release", RELEASES)
def test_names_signatures_and_ops_are_kept(release):
    released, now = RELEASES[release]["signatures"], surface.signatures()
    assert len(released) > 900
    assert sorted(released.keys() - now.keys()) == []
    assert [name for name, old in released.items() if not accepts_every_old_call(old, now[name])] == []


def test_a_programs_own_op_keeps_a_name_that_a_later_release_took(own_registry, monkeypatch):
    released = RELEASES["release_0.1.0"]["signatures"]
    built_in = [op for op in Registry.ops.values() if op.__module__.startswith("minigrad.")]
    newer = [op for op in built_in if f"op {op.name}" not in released]
    assert 0 < len(newer) < len(built_in)
    for op in newer:
        name = op.name
        monkeypatch.setattr(op, "name", name)

        def reference(x):
            return x / 2

        reference.__name__ = name
        assert mg.elementwise(glsl="x / 2.0")(reference) is mg.get_op(name), f"add {name} to ADDED_OPS"
        assert mg.get_op(op.name) is op


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, True),
        (lambda a, b=2: 0, False),
        (lambda a, c=2, b=1: 0, False),
        (lambda a, *, b=1: 0, False),
        (lambda a, b=1, *, d: 0, False),
        (lambda x, b=1: 0, False),
    ],
)
def test_the_comparison_knows_a_break(new, is_compatible):
    assert accepts_every_old_call(surface.parameters(lambda a, b=1: 0), surface.parameters(new)) == is_compatible


@pytest.mark.parametrize("release", RELEASES)
def test_every_pickled_function_and_class_is_found(release):
    things, pickles = surface.public_things(), RELEASES[release]["pickles"]
    assert len(pickles) > 300
    for name, text in pickles.items():
        opened = pickle.loads(text.encode("latin-1"))
        assert opened is things[name] or vars(opened) == vars(things[name]) == {"dtype": opened.dtype}, name


def test_a_pickled_training_run_goes_on_as_it_did_in_0_1_0(device):
    saved = pickle.loads((DATA / "release_0.1.0.pickle").read_bytes())
    model, optimizer, x, y = saved["model"], saved["optimizer"], saved["x"], saved["y"]
    assert saved["compiled_model"](x).shape == (6, 2)
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = mg.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        saved["scheduler"].step()
        losses.append(loss.item())
    assert losses == pytest.approx([0.07401965, 0.05306056, 0.04498179], rel=1e-4)
    assert optimizer.param_groups[0]["lr"] == 0.0125
    assert mg.rand(2, generator=saved["generator"]).tolist() == [0.2812318205833435, 0.11299538612365723]


def test_the_small_objects_of_0_1_0_open():
    saved = pickle.loads((DATA / "release_0.1.0.pickle").read_bytes())
    x = saved["x"]
    assert (type(saved["device"]), saved["device"]) == (mg.device, "cpu")
    assert (type(saved["size"]), saved["size"]) == (mg.Size, (6, 3))
    assert (saved["activation"], saved["method"]) == (mg.relu, mg.exp)
    assert mg.equal(saved["extremes"].indices, x.argmax(1))
    assert mg.allclose(saved["compiled"](x), x.tanh())
    assert saved["optimizer_state"]["state"][0]["step"] == 3
    assert [len(batch) for batch, _ in saved["loader"]] == [4, 2]
    with saved["mode"], saved["settings"]:
        assert not mg.is_grad_enabled()
