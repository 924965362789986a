"""Random numbers. Each draw hashes a key with the positions of its elements, so every backend gets the same."""

from __future__ import annotations

import hashlib
import math
import operator
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self, Unpack

from minigrad.core.dtypes import Array, DType, default_float, float16, float32, float64, int64
from minigrad.core.layout import Shape, broadcast, ceil_div
from minigrad.core.state import state
from minigrad.core.value import Value
from minigrad.declare import elementwise, shader
from minigrad.gl.codegen.schedule import Schedule, TakesMovingViews, window
from minigrad.gl.codegen.split import Cut, split
from minigrad.gl.codegen.text import shader_file
from minigrad.graph.trace import live, prevent_replay, watch
from minigrad.ops.common import public
from minigrad.ops.convert import convert
from minigrad.ops.creation import Options, as_shape, construct
from minigrad.ops.indexing.checks import forbid
from minigrad.ops.indexing.search import search_sorted
from minigrad.ops.pointwise.arithmetic import add, mul
from minigrad.ops.shape.join import cat
from minigrad.ops.shape.write import assign
from minigrad.tape.base import is_tensor, wrap
from minigrad.tape.operands import scalar

if TYPE_CHECKING:
    from minigrad.tensor import Tensor

FEW_SAMPLES = 16  # Up to here, `multinomial` scores every weight for each sample, which takes fewer launches.

_lock = threading.Lock()


class Generator:
    """A stream of random numbers: a seed, and a count of the draws so far."""

    def __init__(self, device: str | None = None) -> None:  # One stream serves every device.
        self._seed = secrets.randbits(63)
        self._draws = 0

    def manual_seed(self, seed: int) -> Self:
        """Start the stream that `seed` names."""
        self.set_state({"seed": operator.index(seed), "draws": 0})
        return self

    def initial_seed(self) -> int:
        """The seed."""
        watch(vars(self), "_seed")
        return self._seed

    def get_state(self) -> dict[str, int]:
        """Where the stream is, for `set_state` or a checkpoint."""
        prevent_replay("it reads the state of the random stream")
        return {"seed": self._seed, "draws": self._draws}

    def set_state(self, state: dict[str, int]) -> None:
        """Go on from what `get_state` returned."""
        seed, draws = state["seed"], state["draws"]

        def restart() -> list[Value]:
            self._seed, self._draws = seed, draws
            return []

        live(restart, vars(self), statement=f"set_state({state})" if draws else f"manual_seed({seed})")

    def _next_key(self) -> int:
        with _lock:
            self._draws += 1
            text = f"{self._seed} {self._draws}"
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, which also initialises layers, drops out and shuffles."""
    return default_generator.manual_seed(seed)


def initial_seed() -> int:
    """The seed of the default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> dict[str, int]:
    """The state of the default generator. Save it to resume dropout and shuffling exactly."""
    return default_generator.get_state()


def set_rng_state(new_state: dict[str, int]) -> None:
    """Restore what `get_rng_state` returned."""
    default_generator.set_state(new_state)


@TakesMovingViews  # The key is a uniform, which is read at each run wherever it lies.
def _launch(gl: Schedule, out: Value, key: Value, *, shape: Shape) -> None:
    flat = gl.reshape(out, (out.size,))
    for spans, (part,) in split(gl, Cut(flat, ["elements"]), multiples={"elements": 4}):  # The shader writes vec4s.
        result = window(gl, part)
        bindings = {"key": key, "result": result, "first": spans["elements"].start, "offset": result.layout.offset // 4}
        gl.launch(shader_file(__file__, "uniform"), ceil_div(part.size, 4), bindings, work=4)


def _scramble(x: Array) -> Array:
    """Chris Wellons's lowbias32 hash."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return np.asarray(x ^ (x >> 16))


@shader(
    glsl=_launch,
    shape=lambda key, shape: shape,
    returns=float32,
    examples=lambda rng: [(np.array(-7), {"shape": (3, 5)})],
)
def uniform(key: Array, *, shape: Shape) -> Array:
    """Multiples of 2^-24 from 0 up to 1, which depend only on the int64 key."""
    high, low = map(np.uint32, divmod(int(key) % 2**64, 2**32))
    bits = _scramble(_scramble(np.arange(math.prod(shape), dtype=np.uint32) + low) ^ high)
    return np.reshape((bits >> 8).astype(float32) / 2**24, shape)


# 1 - u is exact for what `uniform` gives. For other tiny numbers it is not, so the domain leaves those out.
@elementwise(glsl="sqrt(-2.0 * log(1.0 - u)) * cos(6.283185307 * v)", domain={"u": (1e-3, 1), "v": (0, 1)})
def box_muller(u: Array, v: Array) -> Array:
    """A normal number from two uniform ones."""
    return np.asarray(np.sqrt(-2 * np.log(1 - u)) * np.cos(2 * math.pi * v))


def _uniform(shape: Shape, device: str, generator: Generator | None) -> Tensor:
    stream = generator or default_generator
    (key,) = live(lambda: [scalar(stream._next_key(), int64, device)], vars(stream))
    return uniform(wrap(key), shape=shape)


def _normal(shape: Shape, device: str, generator: Generator | None) -> Tensor:
    return box_muller(_uniform(shape, device, generator), _uniform(shape, device, generator))


def _below(x: Tensor, low: float, high: float) -> Tensor:
    """Draws that rounding took up to `high` become `low`, which rounding gave only half of its share."""
    return x.masked_fill(x >= high, low)


def _floats(
    draw: Callable[..., Tensor], shape: Shape, like: Any, generator: Generator | None, options: Options
) -> Tensor:
    def build(dtype: DType, device: str) -> Tensor:
        if dtype.kind != "f":
            raise TypeError(f"rand: cannot draw {dtype} numbers from a continuous distribution: use randint")
        numbers = draw(shape, device, generator).to(dtype)
        return _below(numbers, 0, 1) if draw is _uniform and dtype is float16 else numbers

    return construct(build, like, **options)


def rand(
    *sizes: Any, size: Sequence[int] | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Uniform numbers from 0 up to 1."""
    return _floats(_uniform, as_shape("rand", sizes, size), default_float(), generator, options)


def randn(
    *sizes: Any, size: Sequence[int] | None = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Standard normal numbers."""
    return _floats(_normal, as_shape("randn", sizes, size), default_float(), generator, options)


@public
def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`rand`, with the shape, dtype and device of `input`."""
    return _floats(_uniform, input._layout.shape, input, generator, options)


@public
def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """`randn`, with the shape, dtype and device of `input`."""
    return _floats(_normal, input._layout.shape, input, generator, options)


def fine_draws(like: Tensor, generator: Generator | None) -> Tensor:
    """`rand_like`, but never in float16, which is too coarse to compute other distributions from."""
    return rand_like(like, dtype=float32 if like.dtype is float16 else like.dtype, generator=generator)


def _bits(shape: Shape, device: str, generator: Generator | None, draws: int = 2) -> Tensor:
    """Integers of 24 random bits for each draw."""
    bits = (_uniform(shape, device, generator) * 2.0**24).long()
    if draws == 1:
        return bits
    return _bits(shape, device, generator, draws - 1) * 2**24 + bits


def _integers_that_fit(op: str, low: int, high: int, dtype: DType) -> tuple[int, int]:
    """The first and the last integer from `low` up to `high` that `dtype` holds exactly. Raises if any is too large."""
    if dtype.kind == "b":
        least, most = 0, 1
    else:
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        least, most = max(int(limits.min), -(2**63)), min(int(limits.max), 2**63 - 1)
    if low < least or high - 1 > most:
        raise RuntimeError(
            f"{op}: the integers from {low} up to {high} do not fit in {dtype}: stay from {least} to {most}"
        )
    if dtype.kind != "f":
        return low, high - 1
    first, last = dtype.type(low), dtype.type(high - 1)
    if int(first) < low:
        first = np.nextafter(first, dtype.type(np.inf))
    if int(last) >= high:
        last = np.nextafter(last, dtype.type(-np.inf))
    if first > last:
        raise RuntimeError(f"{op}: {dtype} holds no integer from {low} up to {high}: use a wider dtype")
    return int(first), int(last)


def randint(
    low: Any = 0, high: Any = None, size: Any = None, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Integers from `low` up to but not including `high`. `low` may be left out."""
    if size is None:  # randint(high, size)
        size = high
        high = None
    if high is None:
        high = low
        low = 0
    shape = as_shape("randint", [size])
    low = operator.index(low)
    high = operator.index(high)
    if not 0 < high - low < 2**63:
        raise RuntimeError(f"randint: there must be between 1 and 2^63 integers from {low} up to {high}")

    def build(dtype: DType, device: str) -> Tensor:
        first, last = _integers_that_fit("randint", low, high, dtype)  # So that none is rounded out of the range.
        count = last - first + 1
        draws = 2 if count < 2**24 else 3  # Far more bits than the range needs, so that % has little bias.
        # A few integers are most often read back as indices, and NumPy draws the same ones.
        is_handed_off = state.queue is None and math.prod(shape) < state.cpu_handoff
        bits = _bits(shape, "cpu" if is_handed_off else device, generator, draws) & (2**63 - 1)
        return convert(add(bits % count, first), device, dtype)

    return construct(build, int64, **options)


@public
def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Any) -> Tensor:
    """`randint`, with the shape, dtype and device of `input`."""
    like: dict[str, Any] = {"dtype": input.dtype, "device": input.device}
    return randint(low, high, input.shape, **like | options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 up to `n`, in random order."""
    shape = as_shape("randperm", [n])

    def build(dtype: DType, device: str) -> Tensor:
        if n > 0:
            _integers_that_fit("randperm", 0, n, dtype)
        if dtype.kind == "f" and n - 1 > 2 / float(np.finfo(dtype).eps):
            raise RuntimeError(f"randperm: {dtype} cannot tell the integers up to {n} apart: use an integer dtype")
        return _bits(shape, device, generator).argsort().to(dtype)

    return construct(build, int64, **options)


def normal(
    mean: Any, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Normal numbers. `mean` and `std` are tensors, or numbers with a `size`."""
    tensors = [x for x in (mean, std) if is_tensor(x)]
    if not tensors and size is None:
        raise TypeError("normal: mean and std are both numbers, so give a size")
    if not is_tensor(std) and std < 0:
        raise RuntimeError(f"normal: std is {std}: it cannot be negative")
    shapes = [x._layout.shape for x in tensors]
    shape = broadcast("normal", *shapes) if size is None else as_shape("normal", [size])

    def draw(shape: Shape, device: str, generator: Generator | None) -> Tensor:
        return add(mul(_normal(shape, device, generator), std), mean).detach()

    return _floats(draw, shape, tensors[0] if tensors else default_float(), generator, options)


@public
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """1 with the probabilities in `input`, otherwise 0."""
    return (fine_draws(input, generator) < input).to(input.dtype)


@public
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Draw positions in proportion to a vector of weights, or to each row of them."""
    if input.ndim not in (1, 2) or num_samples < 1 or (not replacement and num_samples > input.shape[-1]):
        raise RuntimeError(
            f"multinomial: cannot draw {num_samples} from shape {input.shape} (replacement={replacement})"
        )
    weights = input.detach() if input.dtype is float64 else input.detach().float()
    is_valid = (weights.isfinite() & (weights >= 0)).all(-1) & (weights > 0).any(-1)
    forbid(~is_valid, "multinomial: weights must be finite and not negative, and each row needs one above 0")
    logs = weights.log().float()  # As logarithms, weights of any size neither overflow nor underflow.

    def scores(logs: Tensor) -> Tensor:
        """Each weight over an exponential random number. The chance to score highest is in proportion to the weight."""
        exponential = -(-rand_like(logs, generator=generator)).log1p()
        return logs - exponential.clamp_min(1e-9).log()

    if not replacement:
        return scores(logs).topk(num_samples).indices
    if num_samples > FEW_SAMPLES:
        return _by_running_total(logs, num_samples, generator)
    # Each sample scores every weight, so draw few at a time to save memory.
    step = max(2**22 // max(logs.numel(), 1), 1)
    samples = []
    for done in range(0, num_samples, step):
        count = min(step, num_samples - done)
        repeated = logs.unsqueeze(-2).expand(*logs.shape[:-1], count, -1)
        samples.append(scores(repeated).argmax(-1))
    return cat(samples, -1)


def _by_running_total(logs: Tensor, count: int, generator: Generator | None) -> Tensor:
    """Give each weight its share of 2^61 tickets, and find who holds each drawn one. In floats, a total would stall."""
    last_tickets = (logs.softmax(-1) * 2.0**61).long().cumsum(-1)
    fractions = _bits((*logs.shape[:-1], count), logs.device, generator) >> 17  # 31 bits.
    return search_sorted(last_tickets, fractions * (last_tickets[..., -1:] >> 31) + 1)


def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, /, *, generator: Generator | None = None) -> Tensor:
    """Fill with uniform numbers from `a` up to `b`."""
    if a > b:
        raise RuntimeError(f"uniform_: the lower bound {a} is above the upper bound {b}")
    draws = fine_draws(self, generator)
    a, b, most = float(a), float(b), float(np.finfo(self.dtype).max)
    if not (-most <= a and b <= most and b - a <= float(np.finfo(draws.dtype).max)):
        raise RuntimeError(f"uniform_: the range from {a} up to {b} does not fit in {self.dtype}: give a narrower one")
    numbers = (draws * (b - a) + a).to(self.dtype)
    return assign("uniform_", self, _below(numbers, a, b), is_temporary=True)


def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with normal numbers."""
    if std < 0:
        raise RuntimeError(f"normal_: std is {std}: it cannot be negative")
    return assign("normal_", self, randn_like(self, generator=generator) * std + mean, is_temporary=True)


def random_(self: Tensor, low: int, high: int | None = None, /, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers from `low` up to `high`. One argument is `high`."""
    return assign("random_", self, randint_like(self, low, high, generator=generator), is_temporary=True)


def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with exponential waiting times, at the rate `lambd`."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_: lambd is {lambd}: give a rate above 0")
    times = (-fine_draws(self, generator)).log1p() / -lambd
    # No time may be 0. A shader may flush a denormal to 0, but float16 is computed by NumPy.
    limits = np.finfo(self.dtype)
    shortest = float(limits.smallest_subnormal if self.dtype is float16 else limits.smallest_normal)
    return assign("exponential_", self, times.clamp_min(max(1e-9 / lambd, shortest)), is_temporary=True)


def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, otherwise 0."""
    return assign("bernoulli_", self, rand_like(self, dtype=float32, generator=generator) < p, is_temporary=True)
