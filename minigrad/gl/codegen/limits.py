"""Limits: all that generating a shader needs to know about the driver that will run it."""

from __future__ import annotations

from typing import NamedTuple


class Limits(NamedTuple):
    """What a driver allows. The defaults are what every OpenGL 4.3 driver does."""

    max_block_bytes: int = 2**24
    max_blocks: int = 8
    max_groups: int = 65_535
    max_texels: int = 65_536
    is_software: bool = False
