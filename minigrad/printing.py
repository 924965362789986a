"""How the numbers of a tensor are printed."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.core.dtypes import Array

# None leaves a choice to NumPy's own print options.
_DEFAULT: dict[str, Any] = {"precision": 4, "threshold": None, "edgeitems": None, "linewidth": None, "sci_mode": None}
_PROFILES = {
    "default": _DEFAULT,
    "short": _DEFAULT | {"precision": 2, "edgeitems": 2},
    "full": _DEFAULT | {"threshold": np.inf},
}
_options = dict(_DEFAULT)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set the digits after the point, the size above which only `edgeitems` are shown, and the width of a line.

    `profile` is "default", "short" or "full". `sci_mode` turns exponents on or off; None chooses by the numbers.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile is {profile!r}: give one of {list(_PROFILES)}")
    sizes = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    given = {name: size for name, size in sizes.items() if size is not None}
    for name, size in given.items():
        if not (isinstance(size, int) or name == "threshold") or not size >= 0:
            raise ValueError(f"set_printoptions: {name} is {size!r}: give a whole number, 0 or more")
    _options.update(_PROFILES.get(profile or "", {}), **given, sci_mode=sci_mode)


def format_numbers(array: Array) -> str:
    """The elements, laid out to follow "tensor("."""
    notation = "e" if _options["sci_mode"] else "f"
    number_format = f"{{:.{_options['precision']}{notation}}}"
    return np.array2string(
        array,
        max_line_width=_options["linewidth"],
        precision=_options["precision"],
        separator=", ",
        prefix="tensor(",
        formatter=None if _options["sci_mode"] is None else {"float_kind": number_format.format},
        threshold=_options["threshold"],
        edgeitems=_options["edgeitems"],
    )
