"""`compile` runs the Python at every call, so nothing freezes, and nothing that works eagerly is refused."""

import functools
import gc
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_state import CHANGED_FROM_OUTSIDE, CHANGED_INSIDE, several_new_datas
from training import Trainer, batch, close, mlp

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn

pytestmark = pytest.mark.filterwarnings("error")


def both_ways(program):
    """What `program(wrap)` returns, which must be the same eagerly and compiled."""
    outcomes = []
    for wrap in (lambda function: function), mg.compile:
        mg.manual_seed(0)
        outcomes.append(program(wrap))
    np.testing.assert_equal(len(outcomes[1]), len(outcomes[0]))
    for got, expected in zip(*reversed(outcomes), strict=True):
        close(got, expected)
    return outcomes[1]


@pytest.mark.parametrize("make", CHANGED_FROM_OUTSIDE)
def test_a_changed_value_is_seen_and_plans_nothing(make):
    function, change = make()
    compiled, x = mg.compile(function), mg.ones(())
    assert [compiled(x).item() for _ in range(3)] == [1, 1, 1]
    plan = compiled.plan
    change(5.0)
    assert compiled(x).item() == 5
    assert compiled.plan is plan


@pytest.mark.parametrize("make", [*CHANGED_INSIDE, several_new_datas])
def test_state_that_the_function_changes(device, make):
    eager, compiled = make(), mg.compile(make())
    inputs = [mg.tensor(float(n)) for n in range(1, 7)]
    assert [compiled(x).tolist() for x in inputs] == [eager(x).tolist() for x in inputs]


def test_accumulation_by_the_length_of_a_list(device):
    def program(wrap):
        model, pending, history = mlp(), [], []
        optimizer = mg.optim.Adam(model.parameters(), lr=0.1)

        @wrap
        def step(x, y):
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            pending.append(loss)
            history.append(loss.detach())
            if len(pending) == 3:
                optimizer.step()
                optimizer.zero_grad()
                pending.clear()

        for seed in range(7):
            step(*batch(seed))
        return [*history, *model.parameters()]

    both_ways(program)


def test_hooks_and_functions_run_at_every_call(device):
    class Quintupled(mg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return mg.tensor(x.numpy() ** 2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 5 * ctx.saved_tensors[0]

    def program(wrap):
        model, seen = mlp(), []
        model[1].register_forward_hook(lambda module, args, out: seen.append(out.mean().item()))

        @wrap
        def forward(x):
            hidden = model(x)
            hidden.register_hook(lambda grad: seen.append(grad.norm().item()))
            return Quintupled.apply(hidden).sum()

        for seed in range(3):
            forward(batch(seed)[0]).backward()
        return [*seen, model[0].weight.grad]

    assert len(both_ways(program)) == 7


@pytest.mark.parametrize(
    "read",
    [
        lambda y: y * y.sum().item(),
        lambda y: y + 1 if y.mean() > 0 else y - 1,
        lambda y: y[y > 0].sum(),
        lambda y: y * len(str(y.long())),
        lambda y: y[y.argmax()].mul_(2) + y,
        lambda y: mg.tensor(np.sort(y.numpy())) * y,
    ],
)
def test_reading_numbers_flushes(device, read):
    both_ways(lambda wrap: [wrap(lambda x: read(x.sin() * 3).cos())(mg.randn(9)) for _ in range(4)])


@pytest.mark.shaders
def test_a_plan_shows_the_kernels_of_every_flush():
    compiled, x = mg.compile(lambda x: (x.exp() * (x.sin().sum().item() > 0)).tanh()), mg.ones(4)
    compiled(x)
    plan = compiled.plan
    assert all(name in str(plan) for name in ("exp", "sum", "mul+tanh"))
    assert "op_tanh" in plan.glsl()
    compiled(x)
    assert compiled.plan is plan


def test_overlapping_arguments_see_each_others_writes(device):
    def program(wrap):
        x, function = mg.arange(6.0), wrap(lambda a, b: a.add_(1) + b.mul_(2))
        return [function(x[:2], x[1:3]), function(x, x), function(x[2:], x[:4]), x]

    both_ways(program)


def test_a_slice_that_is_passed_in_stays_a_view_of_its_base(device):
    table = mg.zeros(3, 2)
    store = mg.compile(lambda row, x: (row.copy_(x), table.sum(0))[1])
    assert [store(table[n], mg.tensor([n + 1.0, 10])).tolist() for n in range(3)] == [[1, 10], [3, 20], [6, 30]]
    first = mg.compile(lambda rows: rows[0])
    first(table).fill_(7)
    first(table[1:]).fill_(8)
    assert table.tolist() == [[7, 7], [8, 8], [3, 10]]


def test_a_hook_and_a_parameter_group_that_change_between_calls(device):
    a, b, options = mg.zeros((), requires_grad=True), mg.zeros((), requires_grad=True), {"strength": 1.0}
    a.register_hook(lambda grad: grad * options["strength"])
    optimizer = mg.optim.SGD([a], lr=1)

    @mg.compile
    def step():
        a.grad = b.grad = None
        (-a - b).backward()
        optimizer.step()
        return mg.stack([a, b]).detach()

    assert [step().tolist() for _ in range(3)] == [[1, 0], [2, 0], [3, 0]]
    options["strength"] = 0.25
    assert step().tolist() == [3.25, 0]
    optimizer.param_groups[0]["params"].append(b)
    assert step().tolist() == [3.5, 1]


def test_a_segment_that_is_recomputed_draws_the_same_dropout_mask(device):
    class Recomputed(mg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.stream = mg.get_rng_state()
            ctx.save_for_backward(x)
            return F.dropout(x)

        @staticmethod
        def backward(ctx, grad):
            x, now = ctx.saved_tensors[0].detach().requires_grad_(), mg.get_rng_state()
            mg.set_rng_state(ctx.stream)
            with mg.enable_grad():
                F.dropout(x).backward(grad)
            mg.set_rng_state(now)
            return x.grad

    @mg.compile
    def step(x):
        y = Recomputed.apply(x)
        y.sum().backward()
        return y.detach(), x.grad

    results = [step(mg.ones(32, requires_grad=True)) for _ in range(3)]
    assert all(y.tolist() == gradient.tolist() for y, gradient in results)
    assert len({tuple(y.tolist()) for y, _ in results}) == 3


def test_pythons_random_numbers_are_fresh(device):
    def program(wrap):
        draw = random.Random(3).random
        step = wrap(lambda x: x * draw())
        return [step(mg.ones(())) for _ in range(4)]

    assert len({x.item() for x in both_ways(program)}) == 4


def test_what_ran_before_an_exception_has_happened(device):
    x, log = mg.zeros(3), []

    @mg.compile
    def fail():
        x.add_(1)
        log.append(x * 2)
        raise KeyError("on purpose")

    with pytest.raises(KeyError, match="on purpose"):
        fail()
    assert (x.tolist(), log[0].tolist()) == ([1] * 3, [2] * 3)


@pytest.mark.parametrize("handoff", [0, 128])
@pytest.mark.parametrize("spoil", [lambda y: y + 5, lambda y: (y.cpu() + 5).to(y.device), lambda y: y.int() + 5])
def test_a_bad_label_raises_where_it_does_eagerly(device, handoff, spoil):
    def outcome(wrap):
        @wrap
        def step(x, y):
            try:
                return F.cross_entropy(x, spoil(y))
            except IndexError:
                return mg.tensor(-1.0)

        try:
            return step(mg.ones(2, 3), mg.tensor([0, 1])).item()
        except IndexError:
            return "at the read"

    with mg.settings(cpu_handoff=handoff):
        assert outcome(mg.compile) == outcome(lambda function: function)


@pytest.mark.parametrize("make_optimizer", [mg.optim.Adam, functools.partial(mg.optim.SGD, momentum=0.9)])
def test_a_failed_flush_keeps_the_parameters_and_the_optimizer(device, make_optimizer):
    @mg.shader(glsl=None, shape=lambda x: x.shape)
    def fragile(x):
        if np.isnan(x).any():
            raise ValueError("on purpose")
        return x

    def program(fails_at):
        mg.manual_seed(0)
        model, kept = mlp(), []
        optimizer = make_optimizer(model.parameters(), lr=0.1)

        @mg.compile
        def step(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            model[0].bias.data = model[0].bias.data * 0.5
            kept.append(fragile(loss.detach()) + 1)

        for seed in range(3):
            x, y = batch(seed)
            if seed in fails_at:
                with pytest.raises(ValueError, match="on purpose"):
                    step(x * mg.nan, y)
                for use in kept[-1].item, lambda: (kept[-1] * 2).item(), mg.compile(kept[-1].exp):
                    with pytest.raises(RuntimeError, match=r"never computed.*ValueError: on purpose"):
                        use()
            step(x, y)
        return [x.tolist() for x in model.parameters()]

    assert program(fails_at=(0, 2)) == program(fails_at=())


@pytest.mark.shaders
def test_settings_hold_for_the_calls_made_under_them():
    @mg.compile
    def function(x):
        with mg.settings(pack=False):
            y = x.exp()
        with mg.settings(device="cpu"), mg.no_grad():
            return y.sin(), mg.ones(2) * 2

    first, second = function(mg.ones(8, requires_grad=True))
    assert (first.requires_grad, second.device) == (False, "cpu")
    scalar, packed = function.plan.glsl().split("// Kernel")[1:]
    assert "float in0[]" in scalar
    assert "vec4 in0[]" in packed


@pytest.mark.shaders
def test_a_kernel_that_is_replaced_inside():
    @mg.compile
    def function(x):
        before, original = x.relu(), mg.get_kernel("relu", "gl")
        mg.register_kernel("relu", "gl", "x + 10.0", replace=True)
        try:
            return before + x.relu()
        finally:
            mg.register_kernel("relu", "gl", original, replace=True)

    assert [function(mg.ones(())).item() for _ in range(2)] == [12, 12]


@pytest.mark.shaders
def test_the_tools_see_kernels_inside():
    @mg.compile
    def function(x):
        harmless = (x - 2).log()
        with mg.profile() as profile:
            y = x.exp().sin()
        with mg.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="sqrt returned NaN"):
            (-y).sqrt()
        return [event.kernel for event in profile.events], harmless

    assert function(mg.ones(3))[0] == ["exp+sin"]


def test_an_array_attribute_is_read_when_the_op_is_called(device):
    @mg.shader(glsl=None, shape=lambda x, gains: x.shape)
    def times_gains(x, *, gains):
        return x * gains

    @mg.compile
    def function(x):
        gains = np.ones(2, "float32")
        first = times_gains(x, gains=gains)
        gains *= 3
        return first + times_gains(x, gains=gains)

    assert function(mg.ones(2)).tolist() == [4, 4]


def test_another_thread_can_use_a_deferred_result(device):
    @mg.compile
    def function(x, other):
        y = x * 2
        read = other.submit(lambda: y.sum().item()).result()
        z = y + 1
        used = other.submit(lambda: z * 10).result()
        w = z + 1
        return read, used + other.submit(mg.compile(lambda: w * 100)).result()

    with ThreadPoolExecutor(1) as other:
        read, result = function(mg.ones(2), other)
    assert (read, result.tolist()) == (4, [430, 430])


def test_a_write_by_another_thread_spares_a_deferred_read(device):
    x = mg.ones(300) * 1

    @mg.compile
    def function():
        before = x * 2
        writer = threading.Thread(target=x[:1].zero_)
        writer.start()
        writer.join()
        return before

    assert (function()[0].item(), x[0].item()) == (2, 0)


@pytest.mark.opengl
def test_a_long_run_with_changing_numbers_and_slices_does_not_grow():
    trainer, (x, y) = Trainer(mlp, mg.optim.Adam, mg.compile), batch(0, 400)

    def memory_after(starts):
        for start in starts:
            trainer.optimizer.param_groups[0]["betas"] = 0.9 - start / 4000, 0.999
            trainer.step(x[start : start + 8], y[start : start + 8])
        trainer.runs.clear()
        gc.collect()
        return mg.gl.memory_allocated() + mg.gl.memory_cached(), len(gc.get_objects())

    (held, objects), (held_later, objects_later) = memory_after(range(20)), memory_after(range(20, 390))
    assert held_later == held
    assert objects_later < objects + 100


def _write_row(a, b):
    a[1] = b[0]
    return a


STEPS = [
    lambda a, b: a * b + 1,
    lambda a, b: (a - b.t()).tanh(),
    lambda a, b: a @ b / 4,
    lambda a, b: a - b.mean(1, keepdim=True),
    lambda a, b: a.t(),
    lambda a, b: a.add_(b),
    lambda a, b: a.copy_(b),
    lambda a, b: a.clone(),
    lambda a, b: mg.cat([a[2:], b[:2]]),
    lambda a, b: a.where(b > 0.1, 0.5),
    lambda a, b: a[[2, 0, 3, 3]] * b[1, 1].item(),
    lambda a, b: a[:, 1:3].mul_(0.5).repeat(1, 2),
    _write_row,
]


@given(st.lists(st.tuples(st.sampled_from(STEPS), *[st.integers(0, 3)] * 3), min_size=1, max_size=12))
def test_any_program_of_views_writes_and_reads(steps):
    def program(wrap):
        @wrap
        def function(*tensors):
            tensors = list(tensors)
            for step, a, b, target in steps:
                tensors[target] = step(tensors[a], tensors[b])
            return tensors[:2]

        inputs = [mg.rand(4, 4) for _ in range(4)]
        return [*function(*inputs), *inputs]

    both_ways(program)


def test_a_compiled_module_keeps_its_counters(device):
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    model = Counting()
    compiled = mg.compile(model)
    assert [compiled(mg.ones(())).item() for _ in range(4)] == [1, 2, 3, 4]
    assert model.calls == 4
    assert "mul" in str(compiled.plan)


def _partly_walked(w):
    total = w.sum()
    total.backward()
    return total + (w * w).sum()


def _walked_only_to_an_inner_result(w):
    square = w * w
    total = square.sum()
    return total * mg.autograd.grad(total, square)[0].mean()


@pytest.mark.parametrize(("function", "gradient"), [(_partly_walked, 5), (_walked_only_to_an_inner_result, 3)])
def test_a_result_that_still_has_a_gradient_to_give_stays_on_the_tape(compile, device, function, gradient):
    compiled = compile(function)
    for _ in range(3):
        w = mg.ones(2, requires_grad=True)
        (compiled(w) + w.sum()).backward()
        assert w.grad.tolist() == [gradient] * 2


def test_a_failed_flush_undoes_writes_that_needed_no_kernel(device):
    @mg.elementwise(glsl="x +* 1")
    def broken(x):
        raise RuntimeError("broken")

    copied, assigned, added, seven = *[mg.ones(2) * 1 for _ in range(3)], mg.tensor([7.0, 7.0])

    @mg.compile
    def function():
        copied.copy_(seven)
        assigned.data = seven
        added.copy_(seven).add_(1)
        return broken(added)

    with pytest.raises(RuntimeError, match="broken"):
        function()
    assert [x.tolist() for x in (copied, assigned, added)] == [[1, 1]] * 3
