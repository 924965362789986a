"""`interpolate` places and blends its samples as PyTorch does."""

import itertools

import numpy as np
import pytest
from twins import compare, numbers

import minigrad as mg
import minigrad.nn.functional as F

SHAPES = {"linear": (1, 2, 7), "trilinear": (1, 1, 3, 4, 5)}
TARGETS = [
    dict(size=1),
    dict(size=11),
    dict(scale_factor=2),
    dict(scale_factor=2.1),
    dict(scale_factor=0.6),
    dict(scale_factor=1.1),
]
TARGETS.append(dict(scale_factor=1.7, recompute_scale_factor=True))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic", "trilinear"])
def test_every_option_matches_pytorch(torch, mode):
    corners = [False, True] if mode.endswith(("linear", "cubic")) else [None]
    blurs = [False, True] if mode.startswith("bi") else [False]
    for target, align_corners, antialias in itertools.product(TARGETS, corners, blurs):
        options = dict(target, mode=mode, align_corners=align_corners, antialias=antialias)
        x = numbers(*SHAPES.get(mode, (2, 2, 6, 13)))

        def resize(lib, x, options=options):
            # Here 6 rows stay 6. PyTorch's forward pass skips them, and its backward pass does not.
            has_wrong_gradient = options["antialias"] and options.get("scale_factor") == 1.1
            return lib.nn.functional.interpolate(x.detach() if has_wrong_gradient else x, **options)

        with mg.settings(device="cpu"):
            compare(torch, resize, x)


def test_the_nearest_pixel_is_pytorchs_for_all_small_sizes(torch):
    with mg.settings(device="cpu"):
        for length, size, mode in itertools.product(range(1, 30), range(1, 30), ["nearest", "nearest-exact"]):
            ours, theirs = (
                lib.nn.functional.interpolate(lib.arange(length).float()[None, None], size, mode=mode)
                for lib in (mg, torch)
            )
            assert ours.tolist() == theirs.tolist(), (length, size, mode)


@pytest.mark.parametrize("shape", [(3,), (3, 3), (80, 80), (3, 3, 3)])
def test_the_nearest_pixel_is_pytorchs_when_a_factor_is_rounded_away(torch, shape):
    for factor in (1.3, 2.3) if shape[0] == 3 else (1.01, 2.01):
        x = numbers(1, 2, *shape)
        with mg.settings(device="cpu"):
            ours, theirs = (lib.nn.functional.interpolate(lib.tensor(x), None, factor) for lib in (mg, torch))
        assert ours.tolist() == theirs.tolist()


def test_known_values():
    x = mg.tensor([[[0.0, 4.0]]])
    assert F.interpolate(x, scale_factor=2).tolist() == [[[0, 0, 4, 4]]]
    assert F.interpolate(x, 4, mode="linear").tolist() == [[[0, 1, 3, 4]]]
    assert F.interpolate(x, 3, mode="linear", align_corners=True).tolist() == [[[0, 2, 4]]]
    F.interpolate(x, 2).zero_()
    assert x.any()


def test_gumbel_softmax_draws_classes_in_proportion():
    logits = mg.tensor([0.2, 0.8]).log().requires_grad_()
    draws = F.gumbel_softmax(logits.expand(4000, 2), hard=True)
    assert draws.unique().tolist() == [0, 1]
    np.testing.assert_allclose(draws.detach().mean(0), [0.2, 0.8], atol=0.03)
    assert mg.autograd.grad(draws[:, 0].sum(), logits)[0][0] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(), "either size or scale_factor"),
        (dict(size=(2, 2, 2)), "one for each"),
        (dict(scale_factor=0.1), "sizes of 1 or more"),
        (dict(size=2, mode="linear"), "1 axes"),
        (dict(size=2, mode="cubic"), "give one of"),
        (dict(size=2, align_corners=False), "no align_corners"),
        (dict(size=2, antialias=True), "no antialias"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        F.interpolate(mg.zeros(1, 1, 4, 4), **options)
