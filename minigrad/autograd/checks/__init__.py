"""`gradcheck` and `gradgradcheck`: gradients as they really run, against finite differences in float64.

Read the files in this order:

    subject.py      the function, which can be run on other numbers. snapshot.py undoes what each run changes
    rounding.py     simulated rounding, whose *scatter* shows how much of a float32 number can be trusted
    evidence.py     the gradients of some *probes*, which are randomly weighted sums of the outputs
    comparison.py   the steps of the check, with their tolerances in tolerances.py
    search.py       finding one wrong element among many
    differences.py  finite differences that know their own error
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.checks.comparison import Comparison, GradientError
from minigrad.autograd.checks.evidence import Evidence, random_upstream
from minigrad.autograd.checks.snapshot import is_module
from minigrad.autograd.checks.subject import Subject, leaves, numbered
from minigrad.core.dtypes import Array
from minigrad.tape.backward import as_tuple
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 0,
    rtol: float = 0,
    raise_exception: bool = True,
) -> bool:
    """Check the gradients of `func(*inputs)` for each input that requires grad, and for a module's parameters.

    Returns True, or raises RuntimeError. It warns if it cannot decide. Tolerances of 0 are chosen for you.
    """
    subject = _subject("gradcheck", func, inputs)
    outputs = _differentiable(_outputs("gradcheck", subject))
    return _check("gradcheck", [(subject, list(outputs), False)], eps, atol, rtol, raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 0,
    rtol: float = 0,
    raise_exception: bool = True,
) -> bool:
    """Like `gradcheck`, for the first and the second derivatives."""
    subject = _subject("gradgradcheck", func, inputs)
    all_outputs = _outputs("gradgradcheck", subject)
    outputs = _differentiable(all_outputs)
    upstream = random_upstream(outputs) if grad_outputs is None else _by_output(as_tuple(grad_outputs), all_outputs)
    derivative = subject.derivative(upstream)
    # All gradients count, even those that do not require grad: a backward pass that leaves the tape is a fault.
    gradients = _outputs("gradgradcheck", derivative)
    orders = [(subject, list(outputs), True), (derivative, list(gradients), False)]
    return _check("gradgradcheck", orders, eps, atol, rtol, raise_exception)


def _check(
    op: str, orders: list[tuple[Subject, list[str], bool]], eps: float, atol: float, rtol: float, raise_exception: bool
) -> bool:
    if not (eps > 0 and atol >= 0 and rtol >= 0):
        raise ValueError(f"{op}: got {eps=}, {atol=} and {rtol=}: give eps above 0, and the others 0 or more")
    doubts = []
    try:
        with np.errstate(all="ignore"):
            for subject, names, create_graph in orders:
                comparison = Comparison(Evidence(subject, names, create_graph), eps, atol, rtol, _padding(subject))
                comparison.run()
                doubts += comparison.doubts
    except GradientError as error:
        if raise_exception:
            raise GradientError(f"{op}: {error}") from None
        return False
    if doubts:
        warnings.warn(f"{op} is inconclusive: {doubts[0]}. Try other inputs", RuntimeWarning, stacklevel=3)
    return True


def _subject(op: str, func: Callable[..., Any], inputs: Any) -> Subject:
    """The function on its inputs. It is a module's if it is one, is a method of one, or gets one as an argument."""
    arguments = (inputs,) if is_module(inputs) or isinstance(inputs, dict) else as_tuple(inputs)
    tensors = numbered(arguments, "input")
    own = func.func if isinstance(func, functools.partial) else func
    owners = {"": getattr(own, "__self__", own)}
    owners |= {f" of {name}": x for n, argument in enumerate(arguments) for name, x in leaves(argument, f"input {n}")}
    modules: dict[str, Any] = {suffix: owner for suffix, owner in owners.items() if is_module(owner)}
    for suffix, module in modules.items():
        tensors |= {f"parameter {name!r}{suffix}": x for name, x in module.named_parameters() if x.is_floating_point()}
    if not any(x.requires_grad for x in tensors.values()):
        raise ValueError(f"{op}: no input requires grad, so there is nothing to check: set requires_grad=True")

    def call() -> dict[str, Tensor]:
        result = func(*arguments)
        return numbered(result if isinstance(result, (tuple, list)) else [result], "output")

    return Subject(call, tensors, list(modules.values()))


def _outputs(op: str, subject: Subject) -> dict[str, Tensor]:
    outputs = subject.example_outputs()
    if not outputs:
        raise ValueError(f"{op}: the function must return a float tensor, or a tuple with some")
    return outputs


def _differentiable(outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The outputs that are on the tape. If none is, the gradient may have been lost, so all must have a slope of 0."""
    return {name: y for name, y in outputs.items() if y.requires_grad} or outputs


def _by_output(grad_outputs: Sequence[Any], outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The upstream gradients by name. They may be given for all float outputs, or for those that require grad."""
    if len(grad_outputs) != len(outputs):
        outputs = _differentiable(outputs)
    shapes = [y.shape for y in outputs.values()]
    if not all(map(is_tensor, grad_outputs)) or [gradient.shape for gradient in grad_outputs] != shapes:
        raise ValueError(f"gradgradcheck: grad_outputs must be tensors of the outputs' shapes, {shapes}")
    return dict(zip(outputs, grad_outputs, strict=True))


def _padding(subject: Subject) -> dict[str, Array]:
    """The padding row of each embedding, whose gradient is 0 on purpose."""
    rows = {id(layer.weight): layer.padding_idx for layer in subject.called_modules if _has_padding_row(layer)}
    masks = {}
    for name, x in subject.checked.items():
        if id(x) in rows:
            mask = np.zeros(x.shape, bool)
            mask[rows[id(x)]] = True
            masks[name] = mask.ravel()
    return masks


def _has_padding_row(layer: Any) -> bool:
    return hasattr(layer, "weight") and getattr(layer, "padding_idx", None) is not None
