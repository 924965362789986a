"""What minigrad needs of a graphics API: buffers, programs, dispatches, limits and a clock."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.core.state import state
from minigrad.gl.codegen.glsl.shader import GROUPS, Shader
from minigrad.gl.codegen.limits import Limits

Result = TypeVar("Result")

# Reads pass through one buffer of this size. A driver may move a buffer that the host reads out of the GPU's memory.
STAGING_BYTES = 2**22


class ContextGoneError(RuntimeError):
    """The context of a driver has been destroyed by its owner."""


class Driver(ABC):
    """One GPU, open. All other methods, and those of the objects that they return, are called within `enter`."""

    name: str  # As in MINIGRAD_DRIVER.
    renderer: str
    version: str
    gpus: list[str]  # The names of all that could have been opened.
    limits: Limits

    @abstractmethod
    def enter(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        """Call `function(*args)` with the driver ready for this thread. Calls never nest or overlap."""

    @abstractmethod
    def new_buffer(self, capacity: int) -> Buffer:
        """A buffer of so many bytes, with anything in it. Raises MemoryError if there is no room."""

    @abstractmethod
    def compile(self, source: str, use_textures: bool) -> Program:
        """Compile a shader, or raise ShaderError. With `use_textures`, the driver may read buffers as textures."""

    @abstractmethod
    def prepare(self, program: Program, plan: DispatchPlan) -> Dispatch:
        """Get ready to run a program many times."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until all work so far is done."""

    @abstractmethod
    def reclaim(self) -> None:
        """Wait until the memory of freed buffers can be used again."""

    @abstractmethod
    def timed(self, work: Callable[[], Result]) -> tuple[Result, float]:
        """The result of `work`, and the seconds that the GPU spent on it."""

    def is_gone(self) -> bool:
        """Whether someone else has destroyed the context, with all that was in it. Ask outside `enter`."""
        return False

    def close(self) -> None:  # noqa: B027 (a driver may have nothing to free)
        """Free all that the driver holds, after which it is never used. Call it outside `enter`."""

    @property
    def software_tuning(self) -> bool:
        """Whether this thread's settings ask for the kernels that suit a software driver."""
        return self.limits.is_software if state.tuning == "auto" else state.tuning == "software"


class Buffer(ABC):
    """Memory on the GPU. Copies and dispatches take effect in the order of their calls."""

    is_on_gpu = True  # False for what is left of one that has been evicted.

    @abstractmethod
    def write(self, words: Array) -> None:
        """Copy a contiguous array to the start of the buffer."""

    @abstractmethod
    def read_into(self, words: Array, offset: int) -> None:
        """Fill an array from the bytes at `offset`."""

    @abstractmethod
    def free(self) -> None:
        """Give the memory back."""


class Lease:
    """The right to a buffer. When the last reference goes, on whichever thread, the buffer returns to the pool."""

    __slots__ = ("__weakref__", "buffer")
    buffer: Buffer


class Uniform:
    """The type of a uniform: `count` numbers, of a type that is a letter of the `struct` module."""

    def __init__(self, letter: str, count: int, default: bytes | None = None, label: str = "a uniform") -> None:
        self.default = default  # The value in its declaration, if it has one.
        self._label = label
        self._letter = letter
        self._count = count
        self._pack = struct.Struct(f"={count}{letter}").pack

    def labelled(self, label: str) -> Uniform:
        """The same type, with these words for it in errors."""
        return Uniform(self._letter, self._count, self.default, label)

    def pack(self, value: Any) -> bytes:
        """A number, or several, as bytes. A float that is too large becomes infinite, and None gives the default."""
        try:
            return self._pack(value) if self._count == 1 else self._pack(*value)
        except (OverflowError, TypeError, struct.error):
            pass  # Rare: it is too large, nested, a float for an int, too many numbers, or wrong.
        if value is None and self.default is not None:
            return self.default
        given = np.ravel(value)[: self._count]  # A driver drops the unused end of an array.
        if given.size < self._count or not all(isinstance(number, Real) for number in given.tolist()):
            wanted = "a number" if self._count == 1 else f"{self._count} numbers"
            raise ValueError(f"{self._label} is {value!r}: give {wanted}")
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = given.astype(float).astype(self._letter)
        if numbers.dtype.kind != "f" and (numbers != given).any():
            raise ValueError(f"{self._label} is {value!r}, which {numbers.dtype} cannot hold: declare it as a float")
        return numbers.tobytes()


class BufferRange(NamedTuple):
    """The bytes that a shader's block sees, of the buffer at position `slot` in the list that a dispatch is given."""

    slot: int
    offset: int
    nbytes: int


class Program:
    """A compiled shader."""

    shader: Shader
    group_size: int
    uniforms: Mapping[str, Uniform]  # Those that need a value. A driver may leave out any that is never used.


class DispatchPlan(NamedTuple):
    """All that is the same at every run of a program. Each of its uniforms is either constant or late."""

    name: str  # For errors.
    ranges: list[BufferRange]  # One for each of the shader's blocks.
    constants: dict[str, bytes]
    late: list[str]  # These get a value at each run.
    pieces: list[range]  # Of workgroups.
    is_long: bool = False  # Then each piece ends a submission, so that the GPU is never busy for long.

    def all_constants(self) -> dict[str, bytes]:
        """The constants, with the number of workgroups in the whole launch."""
        return {**self.constants, GROUPS: struct.pack("I", self.pieces[-1].stop)}

    def dispatches(self, group_size: int) -> list[tuple[bytes, int]]:
        """For each piece, the value of the uniform that says where it starts, and its number of workgroups."""
        return [(struct.pack("2I", piece.start, piece.start * group_size), len(piece)) for piece in self.pieces]

    def accesses(self, shader: Shader) -> tuple[list[int], list[int]]:
        """The slots that the shader may read, and those that it may write."""
        slots = [(block.qualifiers, own.slot) for block, own in zip(shader.blocks, self.ranges, strict=True)]
        reads = [slot for qualifiers, slot in slots if "writeonly" not in qualifiers]
        return reads, [slot for qualifiers, slot in slots if "readonly" not in qualifiers]


class Dispatch(ABC):
    """A program and its plan, ready to run."""

    @abstractmethod
    def run(self, leases: Sequence[Lease], values: Sequence[bytes]) -> None:
        """Run on these buffers, with these values for the late uniforms. Later work sees what it writes.

        If it fails, the driver raises, either now or before any buffer is read.
        """
