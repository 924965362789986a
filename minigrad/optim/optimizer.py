"""What all optimizers share: parameter groups, state, and saving both."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from minigrad.autograd.modes import enable_grad, no_grad
from minigrad.core.value import from_array
from minigrad.graph.queue import fusing
from minigrad.optim.kernels import optim_blend
from minigrad.optim.positions import PER_ELEMENT, mark_order, match_parameters
from minigrad.optim.watched import Watched, refuse_computed_rate
from minigrad.tape.base import is_tensor, wrap
from minigrad.tensor import Tensor

__all__ = ["Optimizer"]

Params = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]

required = object()  # Optimizers for PyTorch import this, as the default of an option that must be given.

_NEWER_OPTIONS = {"maximize", "decoupled_weight_decay"}  # A state that an older PyTorch saved lacks these.


class _States(Watched):
    """A state for each parameter, empty at first."""

    def __missing__(self, param: Tensor) -> Watched:
        state = self[param] = Watched()
        return state


class Optimizer:
    """The base of all optimizers. A subclass passes its options as `defaults`, and defines `step`.

    `params` holds tensors, or dicts that each have "params" and the options in which that group differs.
    The built-in ones take `foreach`, `fused` and `capturable`, which only tune PyTorch's speed, and do nothing here.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[Tensor, dict[str, Any]] = _States()
        self.param_groups: list[dict[str, Any]] = []
        if is_tensor(params):
            raise TypeError(f"{type(self).__name__}: params is one tensor: put it in a list")
        given = self._in_order(params)
        if not given:
            raise ValueError(f"{type(self).__name__}: got an empty parameter list: pass a fresh model.parameters()")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Optimize more parameters: those in `param_group["params"]`, with the dict's other entries as options."""
        name = type(self).__name__
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError(f"{name}: a parameter group must be a dict with the key 'params'")
        group = Watched({"params": None} | self.defaults | param_group)
        if unset := [option for option, value in group.items() if value is required]:
            raise ValueError(f"{name}: {unset[0]} has no default: give it, for the optimizer or for each group")
        params = [group["params"]] if is_tensor(group["params"]) else self._in_order(group["params"])
        if params and all(isinstance(param, tuple) for param in params):
            group["param_names"] = [param_name for param_name, _ in params]
            params = [param for _, param in params]
        seen = set(self._params())
        for param in params:
            if not is_tensor(param):
                raise TypeError(f"{name}: cannot optimize a {type(param).__name__}: pass tensors")
            if not param.is_leaf:
                raise ValueError(f"{name}: cannot optimize a non-leaf tensor: use detach().requires_grad_()")
            if param in seen:
                raise ValueError(f"{name}: a parameter of shape {param.shape} appears more than once: list it once")
            seen.add(param)
        group["params"] = params
        self._check_options(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or fill them with zeros."""
        for param in self._params():
            if set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. A `closure` is called first, and its loss is returned."""
        loss = None if closure is None else enable_grad(closure)()
        params = self._params()
        if params:
            fusing(params[0]._cell.data.device, self._update_all)
        return loss

    @no_grad()
    def _update_all(self) -> None:
        for group in self.param_groups:
            refuse_computed_rate(group)
            maximize = group.get("maximize")
            for param in group["params"]:
                grad = param.grad
                if grad is not None:
                    self._update(param, -grad if maximize else grad, group)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with parameters replaced by their positions. The state is not a copy."""
        positions = {param: position for position, param in enumerate(self._params())}
        state = {position: self.state[param] for param, position in positions.items() if param in self.state}
        groups = [{**group, "params": [positions[param] for param in group["params"]]} for group in self.param_groups]
        for saved, group in zip(groups, self.param_groups, strict=True):
            mark_order(saved, group["params"])
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a copy of what `state_dict` returned. If it does not fit, nothing changes."""
        groups = copy.deepcopy(state_dict["param_groups"])
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in groups]
        if sizes != saved_sizes:
            raise ValueError(f"load_state_dict: the saved groups hold {saved_sizes} parameters, but these hold {sizes}")
        for group in groups:
            for option in self.defaults.keys() & _NEWER_OPTIONS:
                group.setdefault(option, self.defaults[option])
            if missing := sorted(self.defaults.keys() - group.keys()):
                raise ValueError(f"load_state_dict: a group lacks {missing}: load what {type(self).__name__} saved")
            self._check_options(group)
        params: dict[int, Tensor] = {}
        for saved, group in zip(groups, self.param_groups, strict=True):
            params |= match_parameters(saved, state_dict["state"], group["params"])
        states = {}
        for key, saved in state_dict["state"].items():
            if key not in params:
                raise ValueError(f"load_state_dict: there is state for parameter {key!r}, which is in no group")
            states[params[key]] = Watched({name: _restored(name, saved[name], params[key]) for name in saved})

        # The dicts stay the same objects, because schedulers and replayed steps hold on to them.
        self.state.clear()
        self.state.update(states)
        for group, saved in zip(self.param_groups, groups, strict=True):
            group.update(saved, params=group["params"])

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _in_order(self, params: Iterable[Any]) -> list[Any]:
        if isinstance(params, (set, frozenset)):
            raise TypeError(f"{type(self).__name__}: the order of a set changes from run to run: pass a list")
        return list(params)

    def _check_options(self, group: dict[str, Any]) -> None:
        """Raise if the options of a group make no sense."""

    def _forbid_negative(self, group: dict[str, Any], *options: str) -> None:
        for option in options:
            if not group[option] >= 0:
                raise ValueError(f"{type(self).__name__}: {option} is {group[option]}: give a number, 0 or more")

    def _update(self, param: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        """Move one parameter against `grad`."""
        raise NotImplementedError(f"{type(self).__name__}: an optimizer must define step()")


def _restored(name: str, saved: Any, param: Tensor) -> Any:
    """A copy of an entry of a saved state, with its tensors where `param` is."""
    if isinstance(saved, (list, tuple)):
        return type(saved)(_restored(name, item, param) for item in saved)
    if not is_tensor(saved) or name == "step":
        return copy.deepcopy(saved)
    if name in PER_ELEMENT and saved.shape != param.shape:
        raise ValueError(f"load_state_dict: {name} has shape {saved.shape}, but its parameter has shape {param.shape}")
    return saved.detach().to(param.device, param.dtype if saved.is_floating_point() else None, copy=True)


def with_weight_decay(grad: Tensor, param: Tensor, group: dict[str, Any]) -> Tensor:
    """`grad`, plus the gradient of a penalty on the square of `param`."""
    return optim_blend(grad, param, keep=1.0, weight=group["weight_decay"]) if group["weight_decay"] else grad


def running(state: dict[str, Any], name: str, param: Tensor, start: float = 0) -> Tensor:
    """The tensor `state[name]`, whose elements start at `start`."""
    found: Tensor | None = state.get(name)
    if found is None:
        # From the host and not by a kernel, so that the first step has the same plan as all later ones.
        found = state[name] = wrap(from_array(np.full(param.shape, start, param.dtype), param._cell.data.device))
    return found


def count_step(state: dict[str, Any]) -> int:
    """Add one to the steps that a parameter has taken, and return the count."""
    count = state["step"] = int(state.get("step", 0)) + 1
    return count
