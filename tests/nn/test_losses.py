"""Losses give PyTorch's values and gradients, at the edges too."""

import itertools

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

REDUCTIONS = ["mean", "sum", "none"]


def uniform(*shape, low=-3.0, high=3.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def shares(*shape, seed=1):
    return uniform(*shape, low=0.05, high=0.95, seed=seed)


def outcome(lib, name, input, target, **options):
    """The loss, and the gradients of a random mix of it."""
    tensors = [lib.tensor(array, requires_grad=array.dtype.kind == "f") for array in (input, target)]
    options = {key: lib.tensor(value) if isinstance(value, np.ndarray) else value for key, value in options.items()}
    loss = getattr(lib.nn, name)(**options)(*tensors)
    (loss * lib.tensor(shares(*loss.shape))).sum().backward()
    return [x.detach().numpy() for x in (loss, *[x.grad for x in tensors if x.requires_grad])]


def compare(torch, *args, count=None, **options):
    ours, theirs = outcome(mg, *args, **options), outcome(torch, *args, **options)
    for mine, reference in zip(ours[:count], theirs[:count], strict=True):
        np.testing.assert_allclose(mine, reference, rtol=3e-5, atol=2e-6, strict=True, err_msg=str(options))


ELEMENTWISE = [
    ("MSELoss", uniform(4, 3), uniform(4, 3, seed=1), {}),
    ("L1Loss", uniform(4, 3), uniform(4, 3, seed=1), {}),
    ("SmoothL1Loss", uniform(4, 3), uniform(4, 3, seed=1), {"beta": 2.0}),
    ("SmoothL1Loss", uniform(4, 3), uniform(4, 3, seed=1), {"beta": 0.0}),
    ("HuberLoss", uniform(4, 3), uniform(4, 3, seed=1), {"delta": 1.5}),
    ("KLDivLoss", uniform(4, 3), shares(4, 3), {}),
    ("KLDivLoss", uniform(4, 3), uniform(4, 3, seed=1), {"log_target": True}),
    ("BCELoss", shares(4, 3, seed=0), shares(4, 3), {}),
    ("BCELoss", shares(4, 3, seed=0), shares(4, 3), {"weight": shares(3)}),
    ("BCEWithLogitsLoss", uniform(4, 3), shares(4, 3), {}),
    ("BCEWithLogitsLoss", 9 * uniform(4, 3), shares(4, 3), {"weight": shares(4, 1), "pos_weight": 3 * shares(3)}),
]


@pytest.mark.parametrize(("name", "input", "target", "options"), ELEMENTWISE, ids=[row[0] for row in ELEMENTWISE])
@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
def test_an_elementwise_loss_matches_pytorch(torch, device, name, input, target, options):
    for reduction in REDUCTIONS + ["batchmean"] * (name == "KLDivLoss"):
        compare(torch, name, input, target, reduction=reduction, **options)


@pytest.mark.parametrize(("name", "input", "target", "options"), ELEMENTWISE, ids=[row[0] for row in ELEMENTWISE])
def test_an_elementwise_loss_passes_gradcheck(name, input, target, options):
    loss = getattr(nn, name)(**{k: mg.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()})
    assert mg.autograd.gradcheck(loss, [mg.tensor(input, requires_grad=True), mg.tensor(target, requires_grad=True)])


@pytest.mark.parametrize("shape", [(5,), (6, 5), (6, 70), (3, 5, 2, 4)])
def test_losses_against_labels_match_pytorch(torch, device, shape):
    classes = shape[:2][-1]
    labels = np.random.default_rng(0).integers(0, 5, shape[:1] + shape[2:]) if shape[1:] else np.array(3)
    for reduction, weight, ignored in itertools.product(REDUCTIONS, [None, shares(classes)], [-100, 1]):
        options = {"reduction": reduction, "weight": weight, "ignore_index": ignored}
        compare(torch, "NLLLoss", uniform(*shape), labels, **options)
        compare(torch, "CrossEntropyLoss", uniform(*shape), labels, **options)
        compare(torch, "CrossEntropyLoss", uniform(*shape), labels, label_smoothing=0.2, **options)


@pytest.mark.parametrize("shape", [(5,), (6, 5), (3, 5, 2)])
def test_cross_entropy_against_probabilities_matches_pytorch(torch, device, shape):
    for reduction, weight, smoothing in itertools.product(REDUCTIONS, [None, shares(5)], [0.0, 0.2]):
        options = {"reduction": reduction, "weight": weight, "label_smoothing": smoothing}
        compare(torch, "CrossEntropyLoss", uniform(*shape), shares(*shape), **options)


@pytest.mark.parametrize("options", [{}, {"reduction": "none"}, {"label_smoothing": 0.1}])
def test_cross_entropy_has_first_and_second_derivatives(device, options):
    loss = lambda x: F.cross_entropy(x, mg.tensor([2, -100, 0]), **options)
    assert mg.autograd.gradcheck(loss, [mg.randn(3, 4, requires_grad=True)])
    assert mg.autograd.gradgradcheck(loss, [mg.randn(3, 4, requires_grad=True)])


@pytest.mark.parametrize("weight", [None, shares(3)])
def test_ignoring_every_label_gives_nan_with_a_zero_gradient(torch, device, weight):
    compare(torch, "CrossEntropyLoss", uniform(2, 3), np.array([-100, -100]), weight=weight)


@pytest.mark.parametrize("count", [30_000, 70_000])
def test_a_float16_mean_over_many_labels_keeps_its_digits(count):
    log_probs = mg.full((count, 2), -0.001, dtype=mg.float16, device="cpu")
    labels = mg.tensor([-100] + [0] * (count - 1), device="cpu")
    loss = F.nll_loss(log_probs, labels)
    assert (loss.dtype, loss.item()) == (mg.float16, np.float16(0.001))


def test_impossible_classes_do_not_make_nan(torch, device):
    logits = np.array([[-np.inf, 1, 2], [0, -np.inf, -np.inf]], np.float32)
    compare(torch, "CrossEntropyLoss", logits, np.array([2, 0]))
    compare(torch, "CrossEntropyLoss", logits, np.array([2, 0]), weight=np.array([1, 0, 2], np.float32))
    by_labels = F.cross_entropy(mg.tensor(logits), mg.tensor([2, 0]))
    assert mg.allclose(F.cross_entropy(mg.tensor(logits), mg.tensor([[0.0, 0, 1], [1, 0, 0]])), by_labels)


def test_nan_logits_make_a_nan_loss(torch, device):
    compare(torch, "CrossEntropyLoss", np.array([[0, np.nan], [1, 2]], np.float32), np.array([0, 1]), reduction="none")


def test_certain_and_zero_probabilities_stay_finite(torch, device):
    ends, flipped = np.array([0, 1, 0, 1], np.float32), np.array([0, 1, 1, 0], np.float32)
    compare(torch, "BCELoss", ends, flipped, reduction="none", count=2)
    compare(torch, "KLDivLoss", uniform(4), ends, reduction="none", count=2)


def test_labels_on_the_gpu_are_not_read_back(gl_calls):
    logits, labels = mg.randn(200, 5, requires_grad=True), mg.randint(5, (200,))
    loss = F.cross_entropy(logits, labels, ignore_index=2)
    loss.backward()
    F.binary_cross_entropy(logits.sigmoid(), mg.rand(200, 5)).backward()
    assert gl_calls.downloads == 0
    assert loss.item() == pytest.approx(F.cross_entropy(logits.cpu(), labels.cpu(), ignore_index=2).item(), rel=1e-5)


def test_a_target_that_broadcasts_gets_a_warning():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        assert F.mse_loss(mg.ones(3, 1), mg.zeros(3)).item() == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.cross_entropy(x, mg.tensor([0, 3])), IndexError, "cross_entropy: label 3 is out of range"),
        (lambda x: F.nll_loss(x, mg.tensor([0, -1])), IndexError, "nll_loss: label -1 is out of range"),
        (lambda x: F.cross_entropy(x, mg.tensor([0.0, 1.0])), TypeError, "must be an integer"),
        (lambda x: F.cross_entropy(x, mg.tensor([[0], [1]])), ValueError, r"labels of shape \(2,\)"),
        (lambda x: F.cross_entropy(x, [0, 1]), TypeError, "must be tensors"),
        (lambda x: F.cross_entropy(x, mg.tensor([0, 1]), mg.ones(2)), RuntimeError, "each of the 3 classes"),
        (lambda x: F.cross_entropy(x, x, label_smoothing=2), RuntimeError, "label_smoothing"),
        (lambda x: F.cross_entropy(x, x, ignore_index=0), RuntimeError, "ignore_index"),
        (lambda x: F.mse_loss(x, x, reduction="average"), ValueError, "'average'"),
        (lambda x: F.mse_loss(x, mg.ones(4)), RuntimeError, "mse_loss"),
        (lambda x: F.huber_loss(x, x, delta=0), RuntimeError, "delta"),
        (lambda x: F.binary_cross_entropy(2 * x, x).item(), RuntimeError, "between 0 and 1"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x[0]), ValueError, "one shape"),
    ],
)
def test_bad_arguments_are_named(device, call, error, message):
    with pytest.raises(error, match=message):
        call(mg.ones(2, 3))
