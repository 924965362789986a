"""Recurrent layers, which run a cell along whole sequences."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from minigrad.nn import functional as F
from minigrad.nn.cells import GATES, State, advance, first_state, mode_of, reset_uniformly
from minigrad.nn.functional.basic import check_probability
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.nn.utils.rnn import PackedSequence
from minigrad.ops.creation import zeros
from minigrad.ops.shape.join import cat, stack
from minigrad.tensor import Tensor


class RNNBase(Module):
    """What RNN, GRU and LSTM share. They return the last layer's output at every step, and each layer's last state.

    The input is (steps, batch, input_size), the same with `batch_first`, one sequence, or a PackedSequence.
    A state is (layers * directions, batch, size). `dropout` acts between layers.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        op = type(self).__name__
        check_probability(op, dropout)
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError(f"{op}: got sizes {input_size} and {hidden_size}, and {num_layers} layers: give 1 or more")
        if not 0 <= proj_size < hidden_size or (proj_size and mode != "LSTM"):
            raise ValueError(f"{op}: proj_size is {proj_size}: only an LSTM takes one, below its hidden_size")
        if dropout and num_layers == 1:
            warnings.warn(f"{op}: dropout acts between layers, so with one layer it does nothing", stacklevel=3)
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                for name, shape in self._shapes(layer).items():
                    self.register_parameter(name + suffix, Parameter(zeros(shape, device=device, dtype=dtype)))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        """How the names of a layer's parameters end, for each direction."""
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _shapes(self, layer: int) -> dict[str, tuple[int, ...]]:
        width = GATES[self.mode] * self.hidden_size
        output_size = self.proj_size or self.hidden_size
        input_size = output_size * len(self._suffixes(layer)) if layer else self.input_size
        shapes: dict[str, tuple[int, ...]] = {"weight_ih": (width, input_size), "weight_hh": (width, output_size)}
        if self.bias:
            shapes |= {"bias_ih": (width,), "bias_hh": (width,)}
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        return shapes

    def _weights(self, layer: int, suffix: str) -> dict[str, Tensor]:
        return {name: getattr(self, name + suffix) for name in self._shapes(layer)}

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        layers = range(self.num_layers)
        return [list(self._weights(layer, suffix).values()) for layer in layers for suffix in self._suffixes(layer)]

    def reset_parameters(self) -> None:
        """Draw the weights and biases afresh."""
        reset_uniformly(self, self.hidden_size)

    def flatten_parameters(self) -> None:
        """Does nothing. In PyTorch it only speeds up cuDNN."""

    def _run(self, input: Tensor | PackedSequence, hx: Any) -> tuple[Any, State]:
        """Bring any kind of input into the packed form, and the results back."""
        op = type(self).__name__
        if isinstance(input, PackedSequence):
            batch_sizes = input.batch_sizes.tolist()
            state = first_state(op, hx, self._state_shapes(batch_sizes[0]), input.data)
            rows, state = self._layers(input.data, batch_sizes, _reordered(state, input.sorted_indices))
            return input._replace(data=rows), _reordered(state, input.unsorted_indices)
        if input.ndim not in (2, 3):
            raise ValueError(
                f"{op}: the input is {input.shape}: give a batch of sequences, or one sequence, of vectors"
            )
        if input.ndim == 2:
            state = tuple(x.unsqueeze(1) for x in first_state(op, hx, self._state_shapes(), input))
            rows, state = self._layers(input, [1] * len(input), state)
            return rows, tuple(x.squeeze(1) for x in state)
        by_step = input.transpose(0, 1) if self.batch_first else input
        steps, batch, _ = by_step.shape
        state = first_state(op, hx, self._state_shapes(batch), input)
        rows, state = self._layers(by_step.flatten(0, 1), [batch] * steps, state)
        output = rows.unflatten(0, (steps, batch))
        return output.transpose(0, 1).contiguous() if self.batch_first else output, state

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        sizes = [self.proj_size or self.hidden_size] + ([self.hidden_size] if self.mode == "LSTM" else [])
        return [(self.num_layers * len(self._suffixes(0)), *batch, size) for size in sizes]

    def _layers(self, rows: Tensor, batch_sizes: Sequence[int], state: State) -> tuple[Tensor, State]:
        """Run all layers on the rows of step 0, followed by those of step 1, and so on."""
        if rows.shape[1:] != (self.input_size,) or not batch_sizes:
            raise RuntimeError(
                f"{type(self).__name__}: the input has {len(batch_sizes)} steps of {rows.shape[-1]} features: "
                f"give one step or more, of {self.input_size}"
            )
        starts = zip(*(x.unbind() for x in state), strict=True)
        ends = []
        for layer in range(self.num_layers):
            if layer:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                weights = self._weights(layer, suffix)
                output, end = self._sweep(rows, batch_sizes, next(starts), weights, suffix.endswith("reverse"))
                outputs.append(output)
                ends.append(end)
            rows = cat(outputs, -1) if self.bidirectional else outputs[0]
        return rows, tuple(map(stack, zip(*ends, strict=True)))

    def _sweep(
        self, rows: Tensor, batch_sizes: Sequence[int], state: State, weights: dict[str, Tensor], is_reversed: bool
    ) -> tuple[Tensor, State]:
        """Run one layer in one direction."""
        # The input's share of the gates does not depend on the state, so one product serves all steps.
        steps = F.linear(rows, weights["weight_ih"], weights.get("bias_ih")).split(batch_sizes)
        outputs = []
        for from_input in reversed(steps) if is_reversed else steps:
            count = len(from_input)
            are_all_active = count == len(state[0])
            active = state if are_all_active else tuple(x[:count] for x in state)
            active = advance(self.mode, from_input, active, weights["weight_hh"], weights.get("bias_hh"))
            if self.proj_size:
                active = F.linear(active[0], weights["weight_hr"]), active[1]
            outputs.append(active[0])
            # A sequence that does not have this step keeps its state.
            pairs = zip(active, state, strict=True)
            state = active if are_all_active else tuple(cat([new, old[count:]]) for new, old in pairs)
        return cat(outputs[::-1] if is_reversed else outputs), state

    @override
    def extra_repr(self) -> str:
        defaults = dict(proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)
        changed = [
            f", {name}={getattr(self, name)}" for name, usual in defaults.items() if getattr(self, name) != usual
        ]
        return f"{self.input_size}, {self.hidden_size}{''.join(changed)}"


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(x.index_select(1, order) for x in state)


class RNN(RNNBase):
    """An Elman network: at each step, tanh or relu of a linear map of the input and the hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(mode_of("RNN", nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity

    @override
    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Tensor | Any, Tensor]:
        output, (hidden,) = self._run(input, hx)
        return output, hidden


class GRU(RNNBase):
    """Layers of gated recurrent units."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)

    @override
    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Tensor | Any, Tensor]:
        output, (hidden,) = self._run(input, hx)
        return output, hidden


class LSTM(RNNBase):
    """Layers of long short-term memory, whose state is (hidden, cell). `proj_size` maps the hidden one down."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)

    @override
    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor | Any, tuple[Tensor, Tensor]]:
        output, (hidden, cell) = self._run(input, hx)
        return output, (hidden, cell)
