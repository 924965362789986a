"""check_op passes a right op with no help, and finds a fault wherever in the op's domain it lies."""

import math

import numpy as np
import pytest

import minigrad as mg
from minigrad.testing import check_forward, check_op

pytestmark = [pytest.mark.usefixtures("own_registry"), pytest.mark.filterwarnings("error")]


def declare(glsl, reference, *rules, **options):
    op = mg.elementwise(glsl=glsl, **options)(reference)
    for name, rule in zip(op.inputs, rules, strict=False):
        op.gradient(name)(rule)
    return op


def srgb(x):
    return np.where(x <= 0.04045, x / 12.92, ((np.abs(x) + 0.055) / 1.055) ** 2.4)


def srgb_slope(grad, x):
    return grad * mg.where(x <= 0.04045, 1 / 12.92, 2.4 / 1.055 * ((x.abs() + 0.055) / 1.055) ** 1.4)


def sinc_slope(grad, x):
    safe = mg.where(x == 0, 1, x)
    return grad * mg.where(x == 0, 0, (safe * safe.cos() - safe.sin()) / (safe * safe))


def mish_slope(grad, x):
    gate = mg.nn.functional.softplus(x).tanh()
    return grad * (gate + x * (1 - gate * gate) * x.sigmoid())


def gelu_slope(grad, x):
    gate = (0.79788 * x * (1 + 0.044715 * x * x)).tanh()
    return grad * (0.5 * x * (1 - gate * gate) * (0.79788 + 0.10703 * x * x) + 0.5 * (1 + gate))


def by_mode(x, *, mode: int = 0):
    return [x, x * x, np.sin(x)][mode]


def by_mode_slope(grad, x, mode):
    return grad * [1, 2 * x, x.cos()][mode]


SRGB = "x <= 0.04045 ? x / 12.92 : pow((x + 0.055) / 1.055, 2.4)"
SOFTPLUS = "max(x, 0.0) + log1p(exp(-abs(x)))"
BY_MODE = "mode == 0 ? x : mode == 1 ? x * x : sin(x)"

RIGHT = {
    "log": lambda: declare("log(x)", lambda x: np.log(x), lambda grad, x: grad / x),
    "asin": lambda: declare("asin(x)", lambda x: np.arcsin(x), lambda grad, x: grad * (1 - x * x).rsqrt()),
    "power": lambda: declare("pow(x, n)", lambda x, *, n=2: x**n, lambda grad, x, n: grad * n * x ** (n - 1)),
    "no defaults": lambda: declare(
        "x / (b - a)", lambda x, *, a, b: x / (b - a), lambda grad, a, b: grad / (b - a), domain={"a": (-5, 0)}
    ),
    "a number for an input": lambda: declare("x * y", lambda x, y=2.0: x * y, lambda grad, y: grad * y),
    "quotient": lambda: declare(
        "x / y", lambda x, y: x / y, lambda grad, y: grad / y, lambda grad, y, out: -grad * out / y
    ),
    "srgb": lambda: declare(SRGB, srgb, srgb_slope, domain=(0, 1), kinks=[0.04045]),
    "srgb, undeclared": lambda: declare(SRGB, srgb, srgb_slope),
    "naive reference": lambda: declare(
        SOFTPLUS, lambda x: np.log1p(np.exp(x)), lambda grad, out: grad * (1 - (-out).exp())
    ),
    "sinc": lambda: declare("x == 0.0 ? 1.0 : sin(x) / x", lambda x: np.sinc(x / np.pi), sinc_slope),
    "mish": lambda: declare(f"x * tanh({SOFTPLUS})", lambda x: x * np.tanh(np.logaddexp(0, x)), mish_slope),
    "rounded constants": lambda: declare(
        "0.5 * x * (1.0 + tanh(0.797885 * (x + 0.044715 * x * x * x)))",
        lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        gelu_slope,
    ),
    "plain elu": lambda: declare(
        "x > 0.0 ? x : exp(x) - 1.0",
        lambda x: np.where(x > 0, x, np.expm1(x)),
        lambda grad, x: grad * mg.where(x > 0, 1, x.exp()),
    ),
    "chirp": lambda: declare("sin(x * x)", lambda x: np.sin(x * x), lambda grad, x: grad * 2 * x * (x * x).cos()),
    "sawtooth": lambda: declare("fract(x * k)", lambda x, *, k=7.3: x * k % 1, lambda grad, k: grad * k),
    "cube root": lambda: declare(
        "sign(x) * pow(abs(x), 1.0 / 3.0)", lambda x: np.cbrt(x), lambda grad, out: grad / (3 * out * out)
    ),
    "hypot": lambda: declare(
        "length(vec2(x, y))",
        lambda x, y: np.hypot(x, y),
        lambda grad, x, out: grad * x / out,
        lambda grad, y, out: grad * y / out,
    ),
    "entropy": lambda: declare("-x * log(x)", lambda x: -x * np.log(x), lambda grad, x: -grad * (x.log() + 1)),
    "modes": lambda: declare(BY_MODE, by_mode, by_mode_slope),
    "modes with another last branch": lambda: declare(
        "mode == 1 ? x * x : x",
        lambda x, *, mode=0: x if mode == 0 else x * x,
        lambda grad, x, mode: grad * (2 * x if mode else 1),
    ),
    "undeclared kinks": lambda: declare(
        "clamp(x, 0.0, 1.0)", lambda x: np.clip(x, 0, 1), lambda grad, x: grad * (x > 0) * (x < 1)
    ),
    "triangle wave": lambda: declare(
        "abs(fract(x) - 0.5)", lambda x: np.abs(x % 1 - 0.5), lambda grad, x: grad * (x % 1 - 0.5).sign()
    ),
    "squareplus": lambda: declare(
        "x + sqrt(x * x + 4.0)", lambda x: x + np.sqrt(x * x + 4), lambda grad, x, out: grad * out / (x * x + 4).sqrt()
    ),
    "a count": lambda: declare(
        "x * float(1 << int(bits))", lambda x, *, bits=8: x * 2**bits, lambda grad, bits: grad * 2**bits
    ),
}


@pytest.mark.shaders
@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.slow
def test_a_right_op_needs_no_help(name):
    assert check_op(RIGHT[name]()) == 2


def softplus(x):
    return np.logaddexp(0, x)


def leaky(x, *, slope=0.1):
    return np.where(x > 0, x, slope * x)


def sinc(x):
    return np.sin(x) / x


WRONG_VALUES = {
    "no toe": (
        lambda: declare("pow((x + 0.055) / 1.055, 2.4)", srgb, domain=(0, 1), kinks=[0.04045]),
        "but the reference gives 0.0, for x=0.0",
    ),
    "no toe, undeclared": (
        lambda: declare("pow((x + 0.055) / 1.055, 2.4)", srgb, domain=(0, 1)),
        "but the reference gives 0.0, for x=0.0",
    ),
    "overflow": (lambda: declare("log(1.0 + exp(x))", softplus), "gives inf but the reference gives 100.0, for x=100"),
    "overflow in both": (lambda: declare("log(1.0 + exp(x))", lambda x: np.log(1 + np.exp(x))), "gives inf"),
    "nan far out": (lambda: declare("1.0 - exp(-x) / (1.0 + exp(-x))", lambda x: 1 / (1 + np.exp(-x))), "gives nan"),
    "hole": (
        lambda: declare("sin(x) / x", lambda x: np.sinc(x / np.pi)),
        "gives nan but the reference gives 1.0, for x=0",
    ),
    "hole in both": (
        lambda: declare("sin(x) / x", sinc),
        "kernel gives nan but the results around it tend to 1, for x=0",
    ),
    "hole in the reference": (lambda: declare("x == 0.0 ? 1.0 : sin(x) / x", sinc), "the reference gives nan"),
    "hole at a tie": (lambda: declare("sin(x - y) / (x - y)", lambda x, y: sinc(x - y)), "tend to 1"),
    "cancellation": (
        lambda: declare(
            "x == 0.0 ? 1.0 : (exp(x) - 1.0) / x", lambda x: np.where(x == 0, 1, np.expm1(x) / x), domain=(-1, 1)
        ),
        "the kernel gives",
    ),
    "at a kink": (lambda: declare("floor(x + 0.5)", lambda x: np.round(x), domain=(0, 1), kinks=[0.5]), r"x=0\.5"),
    "at an end": (lambda: declare("x * x / x", lambda x: x, domain=(0, 1)), "gives nan"),
    "past a kink": (lambda: declare("max(x, 0.0)", lambda x: np.clip(x, 0, 6), kinks=[0, 6]), "reference gives 6.0"),
    "narrow piece": (
        lambda: declare("x", lambda x: np.where((x > 2) & (x < 2.00001), 0, x), kinks=[2, 2.00001]),
        r"x=2\.00000",
    ),
    "swapped attributes": (lambda: declare("b * x + a", lambda x, *, a=1.0, b=1.0: a * x + b), "the kernel gives"),
    "unused attribute": (lambda: declare("x * x", lambda x, *, k=1.0: k * x * x), "with k=0.75"),
    "large attribute": (lambda: declare("max(x, slope * x)", leaky), "with slope=2.0"),
    "negative attribute": (lambda: declare("x > 0.0 ? x : abs(slope) * x", leaky), "with slope=-"),
    "forgotten mode": (lambda: declare("mode == 0 ? x : x * x", by_mode), "with mode=2"),
    "a mode of the shader alone": (lambda: declare("mode == 2.0 ? -x : x", lambda x, *, mode=0: x), "with mode=2"),
    "far end of an attribute": (
        lambda: declare("x * min(a, 60.0)", lambda x, *, a=1.0: x * a, domain={"a": (0, 100)}),
        "with a=95",
    ),
    "underflow": (lambda: declare("x == 0.0 ? 0.0 : x / sqrt(x * x)", lambda x: np.sign(x)), "for x=-?1e-[23]0"),
    "both large": (lambda: declare("min(x, y) > 10.0 ? 0.0 : x + y", lambda x, y: x + y), "the kernel gives 0.0"),
    "flag": (lambda: declare("x", lambda x, *, negate=False: -x if negate else x), "with negate=True"),
}


@pytest.mark.shaders
@pytest.mark.parametrize("name", WRONG_VALUES)
def test_a_wrong_value_is_found(name):
    make, complaint = WRONG_VALUES[name]
    with pytest.raises(AssertionError, match=complaint):
        check_op(make())


WRONG_RULES = {
    "no toe": (
        lambda: declare(
            SRGB, srgb, lambda grad, x: srgb_slope(grad, x.clamp_min(0.041)), domain=(0, 1), kinks=[0.04045]
        ),
        r"finite differences give 0\.07739",
    ),
    "nan far out": (
        lambda: declare(SOFTPLUS, softplus, lambda grad, x: grad * x.exp() / (1 + x.exp())),
        "the gradient is nan but finite differences give 1, for x=",
    ),
    "nan at 0": (
        lambda: declare(
            "x == 0.0 ? 1.0 : sin(x) / x", lambda x: np.sinc(x / np.pi), lambda grad, x, out: grad * (x.cos() - out) / x
        ),
        "the gradient is nan .* for x=0.0",
    ),
    "wrong at 0": (
        lambda: declare(SOFTPLUS, softplus, lambda grad, x: grad * x.sigmoid() * x.sign().abs()),
        r"the gradient is 0 but finite differences give 0\.5, for x=0\.0",
    ),
    "wrong far out": (
        lambda: declare("x * x", lambda x: x * x, lambda grad, x: grad * 2 * x.clamp(-500, 500)),
        "is -?1000 but",
    ),
    "negative attribute": (
        lambda: declare("x > 0.0 ? x : slope * x", leaky, lambda grad, out, slope: grad * mg.where(out > 0, 1, slope)),
        "with slope=-",
    ),
    "one mode": (
        lambda: declare(BY_MODE, by_mode, lambda grad, x, mode: grad * [1, 2 * x, x.sin()][mode]),
        "with mode=2",
    ),
    "one mode, not annotated": (
        lambda: declare("mode == 5.0 ? -x : x", lambda x, *, mode=0: -x if mode == 5 else x, lambda grad: grad),
        "with mode=5",
    ),
    "a mode that only the rule tells apart": (
        lambda: declare(
            "mode == 1.0 ? -x : x",
            lambda x, *, mode=0: -x if mode == 1 else x,
            lambda grad, mode: -grad if mode else grad,
        ),
        "with mode=2",
    ),
    "nan on a kink": (
        lambda: declare("abs(x)", lambda x: np.abs(x), lambda grad, x, out: grad * x / out, kinks=[0]),
        "the gradient is nan .* for x=0.0",
    ),
    "nan on a flat kink": (
        lambda: declare("x * abs(x)", lambda x: x * np.abs(x), lambda grad, x, out: grad * 2 * out / x, kinks=[0]),
        "the gradient is nan .* for x=0.0",
    ),
    "upstream ignored": (lambda: declare("x * x", lambda x: x * x, lambda x: 2 * x), "the gradient is"),
    "no rule": (
        lambda: declare("x * y", lambda x, y: x * y, lambda grad, y: grad * y),
        "input 'y' has no gradient rule",
    ),
}


@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_wrong_rule_is_found(name):
    make, complaint = WRONG_RULES[name]
    op = make()
    assert check_forward(op) == 0
    with pytest.raises(AssertionError, match=complaint):
        check_op(op)


@pytest.mark.shaders
@pytest.mark.parametrize(
    ("glsl", "first", "second", "complaint"),
    [
        ("1.001 * x * x", 2, 1, r"^parabola: the kernel gives \S+ but the reference gives \S+, for x="),
        ("x * x", 2.002, 1, r"^parabola: the gradient is \S+ but finite differences give \S+, .*order 1.*input 'x'"),
        ("x * x", 2, 0.999, r"^parabola: the gradient is \S+ but finite differences give \S+, .*order 2"),
    ],
)
def test_a_tenth_of_a_percent_is_found_and_the_numbers_come_first(glsl, first, second, complaint):
    @mg.elementwise(glsl=glsl)
    def parabola(x):
        return x * x

    through = declare("x", lambda x: x, lambda grad: grad * second)
    parabola.gradient("x")(lambda grad, x: grad * first * through(x))
    with pytest.raises(AssertionError, match=complaint):
        check_op(parabola)


@pytest.mark.shaders
def test_a_gradient_shader_that_is_wrong_in_one_region_is_found():
    slope = declare("x > 50.0 ? 0.0 : dy * cos(x)", lambda dy, x: dy * np.cos(x))
    with pytest.raises(AssertionError, match=r"the gradient is 0 but .* for x=100\.0"):
        check_op(declare("sin(x)", lambda x: np.sin(x), lambda grad, x: slope(grad, x)))


def test_it_keeps_to_the_domain_of_inputs_and_attributes(device):
    seen, powers = [], set()

    @mg.elementwise(glsl="sqrt(abs(x - 1.0)) + k * log(x)", domain={"x": (0, np.inf), "k": (0.5, 1)}, kinks=[1])
    def cusp(x, *, k=1.0):
        seen.extend(x.flat)
        powers.add(k)
        return np.sqrt(np.abs(x - 1)) + k * np.log(x)

    cusp.gradient("x")(lambda grad, x, k: grad * ((x - 1).sign() * (x - 1).abs().rsqrt() / 2 + k / x))
    assert check_op(cusp) == 2
    assert (min(seen), min(powers), max(powers)) == (0, 0.5, 1)
    assert max(seen) > 1e5


@pytest.mark.shaders
def test_a_straight_through_op_is_checked_forward():
    op = declare("roundEven(x)", lambda x: np.round(x), lambda grad: grad)
    with pytest.raises(AssertionError, match="the gradient is 1 but finite differences give 0"):
        check_op(op)
    assert "derivatives: not checked" in check_forward(op).coverage
    with pytest.raises(AssertionError, match="the kernel gives"):
        check_forward(declare("floor(x)", lambda x: np.round(x), lambda grad: grad))
    op.skip_gradient_check("x")
    assert check_op(op) == 0


def test_an_input_may_have_no_rule_on_purpose():
    op = declare("x * target", lambda x, target: x * target, lambda grad, target: grad * target)
    op.skip_gradient_check("target")
    assert "by x and not by target" in check_op(op).coverage
    with pytest.raises(ValueError, match="'y' is not an input"):
        op.skip_gradient_check("y")


@pytest.mark.shaders
def test_the_result_is_a_number_that_tells_what_was_covered():
    checked = check_op(declare(BY_MODE, by_mode, by_mode_slope, kinks=[0.5]))
    assert (checked, str(checked), checked + 1) == (2, "2", 3)
    values, shapes, inputs, attributes, derivatives = map(str.strip, checked.coverage.splitlines()[1:])
    assert values == "values: packed and scalar shaders against the reference in float64"
    assert shapes.endswith("(7,); (0,); (); (3, 8); (2, 1, 3)")
    assert inputs.endswith("from -1000000 to 1000000, with 0, as small as 1e-30, at and around the kinks [0.5]")
    assert (attributes, derivatives) == ("mode: 0, 1, 2", "derivatives: first and second, by x")


def reduction(reference, rule=None, **glsl):
    op = mg.reduction(**glsl)(reference)
    if rule:
        op.gradient("x")(rule)
    return op


@pytest.mark.shaders
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (
            lambda: reduction(
                lambda x, *, dim: np.log(np.exp(x).sum(dim)),
                identity="0.0",
                each="exp(x)",
                combine="a + b",
                finish="log(total)",
            ),
            "the kernel gives -?inf",
        ),
        (
            lambda: reduction(lambda x, *, dim: x.max(dim, initial=-1e30), identity="-1000.0", combine="max(a, b)"),
            "the kernel gives -1000",
        ),
        (
            lambda: reduction(
                lambda x, *, dim: x.prod(dim),
                lambda grad, x, out: grad * out / x,
                identity="1.0",
                combine="a * b",
                domain=(-1.5, 1.5),
            ),
            "the gradient is nan",
        ),
        (
            lambda: reduction(
                lambda x, *, dim: (x * x).sum(dim),
                lambda grad, x: grad * 2 * x.clamp(-10, 10),
                identity="0.0",
                each="x * x",
                combine="a + b",
            ),
            "the gradient is 20 but",
        ),
    ],
)
def test_a_reduction_is_tried_on_zeros_and_large_numbers(make, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_op(make())


def test_a_reduction_need_have_no_value_at_the_end_of_its_domain():
    entropy = reduction(
        lambda x, *, dim: (-x * np.log(x)).sum(dim),
        lambda grad, x: -grad * (x.log() + 1),
        identity="0.0",
        each="-x * log(x)",
        combine="a + b",
        domain=(0, 1),
    )
    assert check_op(entropy) == 2


def copying_shader(body, access="readonly"):
    source = f"""
        #define AT(array, index) array[index]
        layout(local_size_x = 8) in;
        {access} buffer X {{ float x[]; }};
        writeonly buffer Result {{ float result[]; }};
        uniform int threads;
        uniform float gain;
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            {body}
        }}
    """

    @mg.shader(glsl=source, shape=lambda x, gain: x.shape)
    def scale(x, *, gain=1.0):
        return gain * x

    return scale


SOUND = "if (i < threads) result[i] = gain * x[i];"


@pytest.mark.shaders
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("result[i] = gain * x[min(i, threads - 1)];", r"scale: its shader uses result\[\d+\], but that buffer has 9"),
        ("if (i <= threads) AT(result, i) = gain * x[min(i, 8)];", r"result\[9\]"),  # Within the buffer's padding.
        ("if (i < threads) result[i] = gain * x[i] + (i > 0 ? 0.0 : step(-1.0, -abs(x[i - 1])) * 1e-30);", r"x\[-1\]"),
        ("if (i > 0 && i < threads) result[i] = gain * x[i];", "the kernel gives nan but the reference gives 0.0"),
        ("if (i < threads) result[i] = abs(gain) * x[i];", "with gain=-"),
    ],
)
def test_a_whole_shader_is_held_to_its_buffers(tuning, body, complaint):
    inputs = np.linspace(0, 1, 9)
    check_op(copying_shader(SOUND), inputs)  # This leaves the right answer in the pool.
    with pytest.raises(AssertionError, match=complaint):
        check_op(copying_shader(body), inputs)


@pytest.mark.shaders
def test_a_size_that_hides_a_missing_guard_gives_a_warning():
    with pytest.warns(RuntimeWarning, match=r"on longer inputs, scale: its shader uses \w+\[263\]") as caught:
        check_op(copying_shader("result[i] = gain * x[i];"), np.linspace(0, 1, 16))
    assert caught[0].filename == __file__


@pytest.mark.shaders
def test_a_shader_that_writes_to_its_input_is_found():
    with pytest.raises(AssertionError, match=r"the kernel leaves 7\.0 where its input had 0\.0"):
        check_op(copying_shader(SOUND + "if (i == 0) x[0] = 7.0;", access=""), np.linspace(0, 1, 9))


@pytest.mark.shaders
def test_a_gradient_shader_is_held_to_its_buffers_too():
    op, careless = copying_shader(SOUND), copying_shader("result[i] = gain * x[min(i, threads - 1)];")
    op.gradient("x")(lambda grad, gain: careless(grad, gain=gain))
    with pytest.raises(AssertionError, match=r"uses result\["):
        check_op(op, np.linspace(0, 1, 9))


@pytest.mark.shaders
def test_the_checks_do_not_outlast_the_call():
    op = copying_shader("result[i] = gain * x[min(i, threads - 1)];")
    with pytest.raises(AssertionError):
        check_op(op, np.ones(7))
    assert op(mg.ones(7)).tolist() == [1] * 7


def test_inputs_on_which_differences_decide_nothing_give_a_warning():
    with pytest.warns(RuntimeWarning, match="check_op is inconclusive") as caught:
        check_op(mg.relu, np.zeros(3))
    assert caught[0].filename == __file__
