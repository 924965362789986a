"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.autograd.modes import enable_grad, no_grad
from minigrad.nn.utils.vectors import parameters_to_vector, vector_to_parameters
from minigrad.optim.line_search import Point, strong_wolfe
from minigrad.optim.optimizer import Optimizer, Params
from minigrad.tensor import Tensor

__all__ = ["LBFGS"]


class LBFGS(Optimizer):
    """Steps towards the minimum of a parabola, whose curvature it learns from the last `history_size` steps.

    One `step(closure)` takes up to `max_iter` such steps. With `line_search_fn="strong_wolfe"`, it searches for the
    length of each. All parameters form one group.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        limits = dict(max_iter=max_iter, max_eval=max_iter * 5 // 4 if max_eval is None else max_eval)
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        options = dict(lr=lr, **limits, **tolerances, history_size=history_size, line_search_fn=line_search_fn)
        super().__init__(params, options)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Set the one group."""
        if self.param_groups:
            raise ValueError("LBFGS: it moves all parameters as one vector: give one group")
        super().add_param_group(param_group)

    def _check_options(self, group: dict[str, Any]) -> None:
        self._forbid_negative(group, "lr")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(f'LBFGS: line_search_fn is {group["line_search_fn"]!r}: give "strong_wolfe" or None')

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes the loss, calls `backward` and returns the loss. So does this."""
        if closure is None:
            raise TypeError("LBFGS: step needs a closure, which computes the loss and its gradients")
        (group,) = self.param_groups
        state = self.state[group["params"][0]]
        state.setdefault("n_iter", 0)
        objective = _Objective(closure, group["params"], state)
        first_loss, grad = objective.evaluate()
        loss = float(first_loss)

        for iteration in range(1, group["max_iter"] + 1):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = _direction(state, grad, group["history_size"])
            distance = float(group["lr"])
            if state["n_iter"] == 1:  # Nothing is known yet of the scale.
                distance *= min(1, 1 / float(grad.abs().sum()))
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, grad, float(grad.dot(direction)))
            if start.slope > -group["tolerance_change"]:
                break

            origin, scale = parameters_to_vector(group["params"]), _largest(direction)
            if group["line_search_fn"] is not None:
                tries = group["max_eval"] - objective.count
                found = strong_wolfe(objective.along(origin, direction), start, distance, scale, tries)
                distance, loss, grad, _ = found
                state["t"] = distance
            vector_to_parameters(origin.add(direction, alpha=distance), group["params"])
            if iteration == group["max_iter"]:
                break
            if group["line_search_fn"] is None:
                new_loss, grad = objective.evaluate()
                loss = float(new_loss)
            has_stalled = (
                scale * distance <= group["tolerance_change"] or abs(loss - start.loss) < group["tolerance_change"]
            )
            if has_stalled or objective.count >= group["max_eval"]:
                break
        return first_loss


class _Objective:
    """The closure, as a function of one vector."""

    def __init__(self, closure: Callable[[], Any], params: list[Tensor], state: dict[str, Any]) -> None:
        self._closure = enable_grad(closure)
        self._params = params
        self._state = state
        self.count = 0

    def evaluate(self) -> tuple[Any, Tensor]:
        """The loss and the gradient, where the parameters are now."""
        loss = self._closure()
        if loss is None:
            raise TypeError("LBFGS: the closure returned None: return the loss")
        self.count += 1
        self._state["func_evals"] = self._state.get("func_evals", 0) + 1
        return loss, parameters_to_vector(x.new_zeros(x.shape) if x.grad is None else x.grad for x in self._params)

    def along(self, origin: Tensor, direction: Tensor) -> Callable[[float], Point]:
        """A function that evaluates points on a line. Even if the closure raises, the parameters stay at `origin`."""

        def at(distance: float) -> Point:
            vector_to_parameters(origin.add(direction, alpha=distance), self._params)
            try:
                loss, grad = self.evaluate()
                return Point(distance, float(loss), grad, float(grad.dot(direction)))
            finally:
                vector_to_parameters(origin, self._params)

        return at


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """Minus the gradient, times an estimate of the inverse Hessian. The entries of the state have PyTorch's names."""
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        return grad.neg()
    change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = float(change.dot(step))
    if curvature > 1e-10:
        for name, entry in ("old_dirs", change), ("old_stps", step), ("ro", 1 / curvature):
            state[name] = [*state[name], entry][-history_size:]
        state["H_diag"] = curvature / float(change.dot(change))

    # The two-loop recursion. Its numbers stay in tensors, so that the GPU is never waited for.
    history: list[tuple[Tensor, Tensor, float]] = list(
        zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True)
    )
    direction: Tensor = -grad
    shares: list[Tensor] = []
    for change, step, inverse_curvature in reversed(history):
        shares.append(step.dot(direction) * inverse_curvature)
        direction = direction - shares[-1] * change
    direction = direction * float(state["H_diag"])
    for change, step, inverse_curvature in history:
        direction = direction + (shares.pop() - change.dot(direction) * inverse_curvature) * step
    return direction
