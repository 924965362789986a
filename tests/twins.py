"""Running one program on minigrad and on PyTorch, and comparing values and gradients."""

import numpy as np

import minigrad as mg


def numbers(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def flat(thing):
    if isinstance(thing, (list, tuple)):
        return [item for each in thing for item in flat(each)]
    return [] if thing is None else [thing]


def assert_close(ours, theirs, tolerance=1e-4):
    for mine, reference in zip(flat(ours), flat(theirs), strict=True):
        np.testing.assert_allclose(mine.numpy(), reference.detach().numpy(), tolerance, tolerance / 5, strict=True)


def with_gradients(lib, function, arrays, others=()):
    """The results, and the gradients of a random mix of them: for the float arrays, and then for `others`."""
    inputs = [lib.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    results = flat(function(lib, *inputs))
    leaves = [x for x in (*inputs, *others) if x.requires_grad]
    terms = [(x * x.new_tensor(numbers(*x.shape, seed=9))).sum() for x in results if x.requires_grad]
    grads = lib.autograd.grad(sum(terms), leaves, allow_unused=True) if terms else []
    return [*results, *[leaf * 0 if grad is None else grad for leaf, grad in zip(leaves, grads, strict=False)]]


def compare(torch, function, *arrays, tolerance=1e-4):
    """`function` gets a library, and then the arrays as its tensors."""
    assert_close(with_gradients(mg, function, arrays), with_gradients(torch, function, arrays), tolerance)


def compare_modules(torch, make, call, *arrays, tolerance=1e-4):
    """`make` gets a library's nn. `call` gets the library, the module with PyTorch's weights, and the tensors."""
    torch.manual_seed(0)
    ours, theirs = make(mg.nn), make(torch.nn)
    for seed, parameter in enumerate(theirs.parameters()):  # Some start as zeros or ones, which would hide mistakes.
        parameter.data += torch.tensor(numbers(*parameter.shape, seed=seed)) / 4
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: mg.tensor(value) for key, value in theirs.state_dict().items()})
    outcomes = [
        with_gradients(lib, lambda lib, *xs, module=module: call(lib, module, *xs), arrays, module.parameters())
        for lib, module in ((mg, ours), (torch, theirs))
    ]
    assert_close(*outcomes, tolerance)
    return ours, theirs
