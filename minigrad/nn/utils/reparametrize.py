"""Computing a layer's weight from other parameters before each call."""

from __future__ import annotations

from typing import Any, TypeVar

from minigrad.autograd.modes import no_grad
from minigrad.nn import functional as F
from minigrad.nn.convolution import _TransposedConvolution
from minigrad.nn.module import Module
from minigrad.nn.parameter import Parameter
from minigrad.ops.random import randn_like
from minigrad.tensor import Tensor

Layer = TypeVar("Layer", bound=Module)


def _take_out(op: str, module: Module, name: str) -> Parameter:
    weight = vars(module).get(name)
    if not isinstance(weight, Parameter):
        raise RuntimeError(f"{op}: {type(module).__name__}.{name} is no parameter: name one that has no norm yet")
    delattr(module, name)
    return weight


class _WeightNorm:
    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = dim

    def length(self, weight: Tensor) -> Tensor:
        if self.dim is None or self.dim == -1:  # In PyTorch, -1 means the whole weight too.
            return weight.norm()
        others = [dim for dim in range(weight.ndim) if dim != self.dim % weight.ndim]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def __call__(self, module: Module, inputs: Any = None) -> None:
        length, direction = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        setattr(module, self.name, direction * (length / self.length(direction)))


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a length `weight_g` and a direction `weight_v` for each slice of `dim` (Salimans and Kingma, 2016)."""
    hook = _WeightNorm(name, dim)
    weight = _take_out("weight_norm", module, name).detach()
    module.register_parameter(f"{name}_g", Parameter(hook.length(weight)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    module.register_forward_pre_hook(hook)
    hook(module)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Make the weight a plain parameter again."""
    for key, hook in module._before_forward.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(module)
            del module._before_forward[key]
            delattr(module, f"{name}_g")
            delattr(module, f"{name}_v")
            setattr(module, name, Parameter(getattr(module, name)))
            return module
    raise ValueError(f"remove_weight_norm: {type(module).__name__}.{name} has none: name a weight that has one")


class _SpectralNorm:
    def __init__(self, name: str, iterations: int, eps: float, dim: int) -> None:
        self.name = name
        self.iterations = iterations
        self.eps = eps
        self.dim = dim

    def as_matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def __call__(self, module: Module, inputs: Any) -> None:
        weight, left, right = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = self.as_matrix(weight)
        with no_grad():  # The power method, which goes on from where the last call left it.
            for _ in range(self.iterations if module.training else 0):
                right.copy_(self.unit(left @ matrix))
                left.copy_(self.unit(matrix @ right))
        setattr(module, self.name, weight / (left @ matrix @ right))


def spectral_norm(
    module: Layer, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Layer:
    """Train `weight_orig`, and divide it by an estimate of its largest singular value (Miyato and others, 2018)."""
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations is {n_power_iterations}: give 1 or more")
    outputs_dim = int(isinstance(module, _TransposedConvolution)) if dim is None else dim
    hook = _SpectralNorm(name, n_power_iterations, eps, outputs_dim)
    weight = _take_out("spectral_norm", module, name)
    matrix = hook.as_matrix(weight.detach())
    module.register_parameter(f"{name}_orig", weight)
    module.register_buffer(f"{name}_u", hook.unit(randn_like(matrix[:, 0])))
    module.register_buffer(f"{name}_v", hook.unit(randn_like(matrix[0])))
    module.register_forward_pre_hook(hook)
    setattr(module, name, weight.detach())  # So that initialising the layer's weight still reaches the parameter.
    return module
