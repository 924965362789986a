"""Both checkers catch every error that is planted in a built-in rule or shader."""

import contextlib
import dataclasses
import random
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import minigrad as mg
from minigrad.core.op import Registry
from minigrad.declare import Elementwise, Reduction
from minigrad.gl.codegen.schedule import Schedule
from minigrad.kernels.op import GradientOp, KernelOp
from minigrad.testing.cases import cases_for

pytestmark = pytest.mark.shaders

BUILT_IN = [op for op in map(mg.get_op, mg.list_ops()) if op.__module__.startswith("minigrad.")]
BUILT_IN = [op for op in BUILT_IN if not isinstance(op, GradientOp)]  # Each is the rule of another op.


def _at_largest(gradient, value):
    """Ones, with `value` at the gradient's largest element."""
    factors = np.ones(gradient.shape)
    if factors.size:
        factors.flat[np.abs(gradient.numpy()).argmax()] = value
    return gradient.new_tensor(factors)


# What becomes of a rule's result. The first three also change a gradient that is zero.
RULE_ERRORS = {
    "offset": lambda g: g + 0.01,
    "noise": lambda g: g + g.new_tensor(np.random.default_rng(random.getrandbits(32)).normal(0, 0.01, g.shape)),
    "one nan": lambda g: g * _at_largest(g, np.nan),
    "0.1% too large": lambda g: g * 1.001,
    "negated": lambda g: -g,
    "dropped": lambda g: g * 0,
    "one element off": lambda g: g * _at_largest(g, 1.01),
    "misplaced": lambda g: g.flatten().roll(1).view(g.shape),
    "sign lost": lambda g: g.abs(),
}

# What becomes of a float expression, and the range of its input x in which that shows.
EXPRESSION_ERRORS = {
    "0.2% too large": ("1.002 * {value}", None),
    "offset": ("{value} + 0.01", None),
    "eight bits": ("uintBitsToFloat(floatBitsToUint({value}) & 0xFFFF0000u | 0x8000u)", None),
    "nan at 0": ("{x} == 0.0 ? NAN : {value}", (0, 0)),
    "wrong when tiny": ("{x} > 0.0 && {x} < 1e-6 ? 1.01 * {value} + 0.01 : {value}", (1e-7, 1e-6)),
    "wrong when large": ("{x} > 20.0 ? 1.01 * {value} + 0.01 : {value}", (20, 25)),
}

# Slips in the whole shaders: the op, the right text and the wrong one.
SLIPS = [
    ("add_rows", "j < head_stop; j++", "j < head_stop - 1; j++"),
    ("add_rows", "T sum = total[id];", "T sum = T(0);"),
    ("add_rows", "? neg64(term) : term", "? term : term"),
    ("arg_extreme", "winner = entry;", "winner = i - chunk * CHUNK;"),
    ("cross_entropy", "(x[start + max(chosen, 0)] - top)", "x[start + max(chosen, 0)]"),
    ("cross_entropy", "if (row >= threads)", "if (row > threads)"),
    ("cross_entropy_grad", "at - start == chosen", "at == chosen"),
    ("cumprod", "combine(before, total)", "total"),
    ("cumsum", "if (chunk > 0)", "if (chunk > 1)"),
    ("cumsum", "min((chunk + 1) * CHUNK, depth)", "(chunk + 1) * CHUNK"),
    ("fold", "row >= 0 &&", "row > 0 &&"),
    ("fold", "total += x[", "total = x["),
    ("log_softmax", "for (int at = start;", "for (int at = start + 4;"),
    ("pick", "* inner + id % inner]", "* inner]"),
    ("pick", "if (id >= threads) return;", ""),
    ("put_rows", "int(order[i].x) * width", "i * width"),
    ("softmax", "min(start + 64,", "min(start + 63,"),
    ("softmax", "id < threads", "id < threads - 1"),
    ("take_rows", "(row - low) * width + id % width", "(row - low) * width"),
    ("unfold", "column < size.y", "column < size.y - 1"),
    ("unfold", "row >= 0 && ", ""),
]


@contextlib.contextmanager
def _planted(patch):
    """Nothing that was cached with or without the error outlives a change."""
    Registry.version += 1
    try:
        with patch:
            yield
    finally:
        Registry.version += 1


def rule_errors(op):
    """Each error for each rule: a label, what plants it, and whether it shows at ordinary inputs."""
    for input, rule in op.rules.items():
        is_zero = rule.function.__qualname__.startswith("zero_gradient")
        for label, change in list(RULE_ERRORS.items())[: 3 if is_zero else None]:
            is_derived = isinstance(op, KernelOp) and op.has_derived_rule(input)
            plant = _in_the_gradient_kernel if is_derived else _in_the_rule
            yield f"the rule for {input}: {label}", plant(op, input, change), True


def _in_the_rule(op, input, change):
    rule = op.rules[input]
    return mock.patch.dict(op.rules, {input: rule._replace(function=lambda **asked: change(rule.function(**asked)))})


def _in_the_gradient_kernel(op, input, change):
    gradient_op = op.gradient_op(1)
    right = gradient_op.for_inputs

    def wrong(wrt, *args):
        return [change(g) if name == input else g for name, g in zip(wrt, right(wrt, *args), strict=True)]

    return mock.patch.object(gradient_op, "for_inputs", wrong)


def expression_errors(op):
    """The same for the float expression of an elementwise op or a reduction."""
    if not isinstance(op, (Elementwise, Reduction)) or mg.float32 not in op.dtypes or getattr(op, "returns", None):
        return
    kernel, domain = op.kernels["gl"], cases_for(op, (), {})[0].domains[-1]
    for label, (template, region) in EXPRESSION_ERRORS.items():
        if isinstance(op, Reduction) and not region:
            formulas = kernel.formulas[mg.float32]
            formulas = formulas._replace(finish=template.format(value=f"({formulas.finish})"))
            wrong = dataclasses.replace(kernel, formulas=kernel.formulas | {mg.float32: formulas})
        elif isinstance(op, Elementwise) and (not region or _has_value_in(op, domain, region)):
            wrong = kernel.with_expression(template.format(value=f"({op.dtypes[mg.float32]})", x=op.inputs[-1]))
        else:
            continue
        yield f"the shader: {label}", mock.patch.dict(op.kernels, gl=wrong), not region


def _has_value_in(op, domain, region):
    return domain.low < region[0] and region[1] < domain.high and not (region == (0, 0) and 0 in op.kinks)


def slips(op):
    """The same for a whole shader."""
    launch = Schedule.launch
    for name, right, wrong in SLIPS:

        def mistyped(gl, source, *args, right=right, wrong=wrong, **kwargs):
            launch(gl, source.replace(right, wrong) if gl.op.name == op.name else source, *args, **kwargs)

        if name == op.name:
            yield f"the shader: {wrong!r} for {right!r}", mock.patch.object(Schedule, "launch", mistyped), False


def chosen_errors(op):
    """A seeded choice: one error for each rule and one for the expression, and all the slips."""
    rng = random.Random(op.name)
    by_place = {}
    for error in (*rule_errors(op), *expression_errors(op)):
        by_place.setdefault(error[0].partition(":")[0], []).append(error)
    return [*map(rng.choice, by_place.values()), *slips(op)]


def passes_gradcheck(op):
    case = cases_for(op, (), {})[0]
    arrays = case.arrays if case.is_ordinary is None else [x[:100] for x in case.arrays]
    inputs = [mg.tensor(x, requires_grad=name in op.rules) for name, x in zip(op.inputs, arrays, strict=True)]
    return mg.autograd.gradcheck(lambda *xs: op(*xs, **case.attrs), inputs, raise_exception=False)


def passes_check_op(op):
    try:
        mg.testing.check_op(op)
    except AssertionError:
        return False
    return True


def survivors(op, errors):
    for label, patch, is_ordinary in errors:
        with _planted(patch):
            if passes_check_op(op):
                yield f"check_op: {label}"
            if is_ordinary and op.rules and passes_gradcheck(op):
                yield f"gradcheck: {label}"


@pytest.mark.parametrize("op", [op for op in BUILT_IN if chosen_errors(op)], ids=lambda op: op.name)
@pytest.mark.slow
def test_every_planted_error_is_caught(op):
    random.seed(0)
    assert not op.rules or passes_gradcheck(op)
    assert list(survivors(op, chosen_errors(op))) == []


def test_the_manual_gives_the_counts():
    errors = [(op, is_ordinary) for op in BUILT_IN for _, _, is_ordinary in chosen_errors(op)]
    for_gradcheck = sum(bool(is_ordinary and op.rules) for op, is_ordinary in errors)
    page = " ".join((Path(__file__).parents[2] / "docs/checking.md").read_text("utf-8").split())
    assert f"`check_op` catches all {len(errors)}." in page
    assert f"`gradcheck` catches all {for_gradcheck} " in page
