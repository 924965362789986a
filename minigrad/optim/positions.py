"""Matching a saved state, which knows parameters by position, to the parameters of an optimizer."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from minigrad.nn.old_order import in_old_order
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

# State with these names has a number for each element of its parameter.
PER_ELEMENT = (
    "momentum_buffer",
    "exp_avg",
    "exp_avg_sq",
    "max_exp_avg_sq",
    "square_avg",
    "grad_avg",
    "acc_delta",
    "exp_inf",
)
_MARK = "minigrad_order"


def mark_order(saved_group: dict[str, Any], params: Sequence[Tensor]) -> None:
    """If release 0.1.0 had these parameters in another order, mark a saved group as being in today's."""
    if _has_moved(params):
        saved_group[_MARK] = 2


def match_parameters(
    saved_group: dict[str, Any], states: Mapping[int, Any], params: Sequence[Tensor]
) -> dict[int, Tensor]:
    """The parameter for each key of a saved group. What only describes the saved order is removed from the group."""
    keys = saved_group["params"]
    matched = dict(zip(keys, params, strict=True))
    is_from_pytorch = "foreach" in saved_group
    if saved_group.pop(_MARK, None) or is_from_pytorch or not _has_moved(params):
        return matched
    converted = dict(zip(keys, in_old_order(params), strict=True))
    if not _fits(converted, states):
        return matched
    if _fits(matched, states) and any(key in states for key in keys):
        warnings.warn(
            "load_state_dict: this state is from release 0.1.0, in which a layer that replaced a None came earlier in "
            "parameters(), so it was reordered. If the optimizer was given a list in an order of your own, "
            f"undo that by loading it again with {_MARK!r}: 2 in each of its param_groups",
            RuntimeWarning,
            stacklevel=3,
        )
    saved_group.pop("param_names", None)
    return converted


def _has_moved(params: Sequence[Tensor]) -> bool:
    return any(old is not now for old, now in zip(in_old_order(params), params, strict=True))


def _fits(params: dict[int, Tensor], states: Mapping[int, Any]) -> bool:
    return all(
        entry.shape == param.shape
        for key, param in params.items()
        for name, entry in states.get(key, {}).items()
        if name in PER_ELEMENT and is_tensor(entry)
    )
