"""Declaring ops, checking them, and changing the registry."""

import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad.testing import check_op


def declare_softsign():
    @mg.elementwise(glsl="x / (1.0 + abs(x))")
    def softsign(x):
        return x / (1 + np.abs(x))

    @mg.elementwise(glsl="dy * (1.0 - abs(y)) * (1.0 - abs(y))")
    def softsign_grad(dy, y):
        return dy * (1 - np.abs(y)) ** 2

    @softsign.gradient("x")
    def _(grad, out):
        return softsign_grad(grad, out)

    return softsign, softsign_grad


def test_an_op_differentiates_as_far_as_its_rules_allow(device):
    softsign, softsign_grad = declare_softsign()
    assert check_op(softsign) == 1
    x = mg.tensor([-1.0, 3.0], requires_grad=True)
    (slope,) = mg.autograd.grad(softsign(x).sum(), x, create_graph=True)
    assert slope.tolist() == [0.25, 0.0625]
    with pytest.raises(RuntimeError, match=r"softsign_grad: no gradient .* input 'y'"):
        slope.sum().backward()
    softsign_grad.gradient("dy")(lambda grad, y: softsign_grad(grad, y))
    softsign_grad.gradient("y")(lambda grad, dy, y: -2 * grad * dy * (1 - y.abs()) * y.sign())
    assert check_op("softsign") == 2


def test_only_what_a_rule_asks_for_is_saved():
    softsign, _ = declare_softsign()
    assert list(softsign(mg.ones(3, requires_grad=True)).grad_fn.saved) == [0]  # The output, by its position.


def test_attributes_and_numbers_are_uniforms(gl_calls):
    @mg.elementwise(glsl="(negate ? -a : a) * gain + b * float(count)")
    def mixed(a, b, *, gain=1.0, count: int = 1, negate=False):
        return (-a if negate else a) * gain + b * count

    x = mg.tensor([1, 2])
    assert mixed(x, 1).tolist() == [2, 3]
    gl_calls.compilations = 0
    assert mixed(x, 0.5, gain=3, count=4, negate=True).tolist() == [-1, -4]
    assert gl_calls.compilations == 0
    with pytest.raises(TypeError, match=r"mixed: count is 2\.5"):
        mixed(x, 1, count=2.5)
    with pytest.raises(TypeError, match="gian"):
        mixed(x, 1, gian=2)
    check_op(mixed)


def test_more_inputs_than_the_driver_has_blocks(strict):
    names = [f"x{n}" for n in range(20)]
    total = mg.elementwise(glsl=" + ".join(names))(eval(f"lambda {', '.join(names)}: {' + '.join(names)}"))
    assert total(*[mg.full((3,), float(n)) for n in range(20)]).tolist() == [190] * 3


def test_helpers_and_the_safe_library():
    @mg.elementwise(
        glsl="curve(x) + pow(x, 3.0) + tanh(100.0 * x) + log1p(expm1(x))",
        helpers="""
        const float HALF = 0.5;
        #define TWICE(v) (2.0 * (v))
        float curve(float x) { vec2 both = exp(vec2(x, -x)); return TWICE(HALF * (both.x + both.y)); }
        """,
        domain=(-3, 3),
    )
    def medley(x):
        return 2 * np.cosh(x) + x**3 + np.tanh(100 * x) + x

    assert check_op(medley) == 0


def test_awkward_names_just_work():
    @mg.elementwise(glsl="max(input, max) + sample * half + result + size + α + i + gl_x")  # noqa: RUF001
    def main(input, max, sample, result, size, *, half=0.5, α=2.0, i=1.0, gl_x=0.0):
        return np.maximum(input, max) + sample * half + result + size + α + i + gl_x

    assert check_op(main) == 0


def test_a_rule_cannot_mean_two_things_by_one_name():
    @mg.elementwise(glsl="grad * out")
    def product(grad, out):
        return grad * out

    assert product(mg.tensor(2.0), 3).item() == 6
    with pytest.raises(TypeError, match="rename that parameter"):
        product.gradient("out")(lambda grad: grad)


@pytest.mark.shaders
def test_a_glsl_error_shows_the_users_line():
    @mg.elementwise(glsl="exp(x) + helper(x)", helpers="float helper(float v) {\n  return log(v) * oops;\n}")
    def broken(x):
        return x

    with pytest.raises(RuntimeError, match=r"(?s)broken.*return log\(v\) \* oops;.*says.*oops"):
        broken(mg.ones(2))
    assert mg.ones(2).exp().sum().item() == pytest.approx(2 * np.e)


def test_running_a_cell_again_redefines_the_op():
    def cell(factor):
        @mg.elementwise(glsl=f"x * {factor}.0")
        def scaled(x):
            return x * factor

        return scaled

    first, second = cell(2), cell(3)
    assert (first(mg.ones(())).item(), second(mg.ones(())).item()) == (2, 3)
    assert mg.get_op("scaled") is second


def test_a_built_in_name_is_not_taken_over():
    @mg.elementwise(glsl="-x")
    def relu(x):
        return -x

    assert (relu(mg.ones(())).item(), mg.relu(mg.ones(())).item()) == (-1, 1)
    assert mg.get_op("relu") is mg.relu
    assert mg.get_op(f"{__name__}.relu") is relu
    assert pickle.loads(pickle.dumps(mg.relu)) is mg.relu


@pytest.mark.parametrize(
    ("glsl", "reference"),
    [("x", lambda *x: x), ("x", lambda: 0), (3, lambda x: x), ("", lambda x: x), ("x", lambda x, *, mode="a": x)],
)
def test_a_failed_declaration_leaves_the_registry_as_it_was(glsl, reference):
    before = [mg.get_op(name) for name in mg.list_ops()]
    with pytest.raises((TypeError, ValueError)):
        mg.elementwise(glsl=glsl)(reference)
    assert [mg.get_op(name) for name in mg.list_ops()] == before


@pytest.mark.parametrize("rule", [lambda grad: grad.sum(), lambda grad: grad.repeat(2, 1), lambda grad: None])
def test_a_rule_that_returns_the_wrong_thing(rule):
    @mg.elementwise(glsl="x")
    def same(x):
        return x

    same.gradient("x")(rule)
    with pytest.raises((RuntimeError, TypeError), match="same: the rule for 'x' returned"):
        same(mg.ones(3, requires_grad=True)).sum().backward()
    with pytest.raises(TypeError, match="asks for 'y'"):
        same.gradient("x")(lambda grad, y: grad)


def test_a_reduction(device):
    @mg.reduction(identity="0.0", each="x * x", combine="a + b", finish="sqrt(total / count)")
    def rms(x, *, dim):
        return np.sqrt(np.sum(x * x, axis=dim) / np.prod([x.shape[d] for d in dim]))

    rms.gradient("x")(lambda grad, x, out, x_shape, dim: grad * x / (out * int(np.prod([x_shape[d] for d in dim]))))
    assert check_op(rms) == 2
    assert rms(mg.full((2, 70_000), 3.0), dim=1, keepdim=True).tolist() == [[3], [3]]


def test_a_whole_shader(tuning):
    @mg.shader(
        shape=lambda x, lag: (x.shape[0] - lag,),
        glsl="""#version 430
        layout(local_size_x = 64) in;
        layout(std430, binding = 3) readonly buffer X {
            float x[];
        };
        writeonly buffer Result { float result[]; };
        uniform int threads, lag;
        void main() {
            uint i = gl_GlobalInvocationID.x;
            if (i < threads) result[i] = x[i + lag] - x[i];
        }""",
    )
    def difference(x, *, lag=1):
        return x[lag:] - x[:-lag]

    difference.gradient("x")(
        lambda grad, lag: mg.cat([grad.new_zeros(lag), grad]) - mg.cat([grad, grad.new_zeros(lag)])
    )
    assert check_op(difference, np.linspace(0, 2, 9) ** 2, lag=2) == 2
    assert difference(mg.arange(10.0)[::3]).tolist() == [3, 3, 3]


@pytest.mark.shaders
def test_a_shader_that_declares_something_without_a_value():
    source = """layout(local_size_x = 1) in; uniform float gain; writeonly buffer R { float result[]; };
    void main() { result[0] = gain; }"""
    with pytest.raises(RuntimeError, match="declares 'gain'"):
        mg.shader(glsl=source, shape=lambda x: ())(lambda x: x)(mg.ones(1))


def test_replacing_a_kernel_on_purpose(device):
    x, compiled = mg.tensor([-1.0, 2.0]), mg.compile(mg.relu)
    assert ("relu", device) in mg.list_kernels(device)
    assert compiled(x).tolist() == [0, 2]
    original, other = mg.get_kernel("relu", device), "x + 10.0" if device == "gl" else lambda x: x + 10
    with pytest.raises(ValueError, match="replace=True"):
        mg.register_kernel("relu", device, other)
    mg.register_kernel("relu", device, other, replace=True)
    try:
        assert x.relu().tolist() == compiled(x).tolist() == [9, 12]
    finally:
        mg.register_kernel("relu", device, original, replace=True)
    assert x.relu().tolist() == [0, 2]


@pytest.mark.shaders
def test_a_third_backend_trains(run_python):
    done = run_python("""
        import numpy as np
        import minigrad as mg

        class Lists(mg.Backend):
            name = "lists"
            def upload(self, array): return array.tolist()
            def download(self, stored): return np.array(stored)

        def matmul(a, b, *, transposed):
            a, b = list(zip(*a)) if transposed == "a" else a, list(zip(*b)) if transposed == "b" else b
            return [[sum(x * y for x, y in zip(row, column)) for column in zip(*b)] for row in a]

        mg.register_backend(Lists())
        mg.register_kernel("matmul", "lists", matmul)
        x, w = mg.eye(2, device="lists"), mg.zeros(2, 1, device="lists", requires_grad=True)
        optimizer = mg.optim.SGD([w], lr=0.5)

        def step():
            optimizer.zero_grad()
            (x @ w - mg.tensor([[1.0], [2.0]], device="lists")).square().mean().backward()
            optimizer.step()

        with mg.profile() as profile:
            step()
            mg.compile(step)()
        print(w.device, w.tolist(), w.to("gl").sum().item())
        print(sorted({event.backend for event in profile.events if event.kernel == "matmul"}))
    """)
    assert done.stdout.splitlines() == ["lists [[0.75], [1.5]] 2.25", "['lists']"]
