"""Tools for parameters and their gradients, and in `rnn` for sequences of different lengths."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.nn.utils.clipping import clip_grad_norm_, clip_grad_value_

if TYPE_CHECKING:
    from minigrad.nn.utils import rnn
    from minigrad.nn.utils.vectors import parameters_to_vector, vector_to_parameters

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "rnn", "vector_to_parameters"]

load_on_first_use(__name__, "vectors")
