"""One step of a recurrent network. After the two matrix products, the rest of a step is one kernel."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from typing_extensions import override

from minigrad.kernels.op import KernelOp
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.creation import zeros
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

State = tuple[Tensor, ...]  # The hidden state, and for an LSTM the cell state too.

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


@KernelOp
def _lstm_gates(admit: Tensor, keep: Tensor, candidate: Tensor, show: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell


@KernelOp
def _gru_gates(reset: Tensor, keep: Tensor, from_input: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    candidate = (from_input + reset.sigmoid() * from_hidden).tanh()
    return candidate + keep.sigmoid() * (hidden - candidate)


def advance(mode: str, from_input: Tensor, state: State, weight: Tensor, bias: Tensor | None) -> State:
    """The next state. `from_input` is the input's share of all gates, and the weight and bias give the state's."""
    from_hidden = F.linear(state[0], weight, bias)
    gates = from_input + from_hidden
    if mode == "LSTM":
        return tuple(_lstm_gates(*gates.chunk(4, -1), state[1]))
    if mode == "GRU":
        reset, keep, _ = gates.chunk(3, -1)
        return (_gru_gates(reset, keep, from_input.chunk(3, -1)[2], from_hidden.chunk(3, -1)[2], state[0]),)
    return (gates.tanh() if mode == "RNN_TANH" else gates.relu(),)


def mode_of(op: str, nonlinearity: str) -> str:
    """The mode of a plain recurrent layer."""
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f'{op}: nonlinearity is {nonlinearity!r}: give "tanh" or "relu"')
    return f"RNN_{nonlinearity.upper()}"


def first_state(op: str, given: Any, shapes: list[tuple[int, ...]], like: Tensor) -> State:
    """The state that a caller gave, which must have these shapes, or else zeros."""
    if given is None:
        return tuple(like.new_zeros(shape) for shape in shapes)
    state = (given,) if len(shapes) == 1 or is_tensor(given) else tuple(given)
    found = [x.shape if is_tensor(x) else type(x).__name__ for x in state]
    if found != shapes:
        wanted = f"a tensor of shape {shapes[0]}" if len(shapes) == 1 else f"a pair of tensors of shapes {shapes}"
        raise RuntimeError(f"{op}: the hidden state is {found}, but this input needs {wanted}")
    return state


def reset_uniformly(module: Module, hidden_size: int) -> None:
    """Draw all parameters of a recurrent layer."""
    bound = 1 / math.sqrt(hidden_size) if hidden_size else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


class RNNCellBase(Module):
    """What the three cells share. The input is (batch, input_size), or one sample."""

    mode: str
    _state_count: ClassVar[int] = 1
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        width = GATES[self.mode] * hidden_size
        self.weight_ih = Parameter(zeros(width, input_size, device=device, dtype=dtype))
        self.weight_hh = Parameter(zeros(width, hidden_size, device=device, dtype=dtype))
        for name in "bias_ih", "bias_hh":
            self.register_parameter(name, Parameter(zeros(width, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights and biases afresh."""
        reset_uniformly(self, self.hidden_size)

    def _step(self, input: Tensor, hx: Any) -> State:
        op = type(self).__name__
        if input.ndim not in (1, 2):
            raise ValueError(f"{op}: the input is {input.shape}: give (batch, features) or (features,)")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"{op}: the input is {input.shape}: its last size must be {self.input_size}")
        state = first_state(op, hx, [(*input.shape[:-1], self.hidden_size)] * self._state_count, input)
        return advance(self.mode, F.linear(input, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh)

    @override
    def extra_repr(self) -> str:
        bias = "" if self.bias else ", bias=False"
        nonlinearity = ", nonlinearity=relu" if self.mode == "RNN_RELU" else ""
        return f"{self.input_size}, {self.hidden_size}{bias}{nonlinearity}"


class RNNCell(RNNCellBase):
    """One step of an Elman network: tanh or relu of a linear map of the input and the hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        self.mode = mode_of("RNNCell", nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    @override
    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(input, hx)[0]


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit. Its gates lie in the order reset, update, new."""

    mode = "GRU"

    @override
    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of a long short-term memory, whose state is (hidden, cell). The gates: input, forget, cell, output."""

    mode = "LSTM"
    _state_count = 2

    @override
    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        hidden, cell = self._step(input, hx)
        return hidden, cell
