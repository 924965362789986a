"""Tools for parameters and their gradients, and in `rnn` for sequences of different lengths."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.nn.utils.clipping import clip_grad_norm_, clip_grad_value_

if TYPE_CHECKING:
    from minigrad.nn.utils import rnn
    from minigrad.nn.utils.reparametrize import remove_weight_norm, spectral_norm, weight_norm
    from minigrad.nn.utils.vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

clip_grad_norm = clip_grad_norm_  # PyTorch still has this older name.

load_on_first_use(__name__, "vectors", "reparametrize")
