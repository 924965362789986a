"""The versions that minigrad reports in the place of PyTorch. They are those that the tests compare with."""

from __future__ import annotations

import re
from typing import Any

PYTORCH_VERSION = "2.13.0"
TORCHVISION_VERSION = "0.28.0"


def _numbers(version: Any) -> tuple[int, ...]:
    parts = version if isinstance(version, tuple) else re.findall(r"\d+", str(version).partition("+")[0])[:3]
    return (*map(int, parts), 0, 0, 0)[:3]


class Version(str):
    """A string that is ordered by its numbers, as PyTorch's is: "2.13" comes after "2.2", and after (2, 2)."""

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __le__(self, other: Any) -> bool:
        return _numbers(self) <= _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __ge__(self, other: Any) -> bool:
        return _numbers(self) >= _numbers(other)
