"""Reading a safetensors file straight into arrays. The library's own readers hold every byte twice."""

from __future__ import annotations

import json
import math
from typing import IO, Any, NamedTuple

import numpy as np

from minigrad.checkpoint.files import read_pieces
from minigrad.core.dtypes import Array

LENGTH_BYTES = 8  # A file starts with the length of its JSON header.
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
# From safetensors' names to NumPy's. The format is little-endian.
_DTYPES = {
    "BOOL": "?",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "BF16": "<u2",  # NumPy lacks bfloat16, so it is read as bits.
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


class FormatError(Exception):
    """The bytes are not a whole checkpoint."""


class _Entry(NamedTuple):
    """What the header says of one array. Entries sort in the order of their bytes."""

    start: int
    stop: int
    key: str
    dtype: str
    shape: list[int]


def read(start: bytes, file: IO[bytes]) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata of a file whose `start` has been read. It never seeks, so it may be a pipe."""
    try:
        entries, metadata = _header(file, int.from_bytes(start, "little"))
        arrays = {
            key: read_array(file, key, dtype, shape, end - begin) for begin, end, key, dtype, shape in sorted(entries)
        }
    except EOFError as error:
        raise FormatError(error) from None
    if file.read(1):
        raise FormatError("more bytes follow its last tensor")
    return {entry.key: arrays[entry.key] for entry in entries}, metadata


def _header(file: IO[bytes], length: int) -> tuple[list[_Entry], dict[str, str]]:
    if length > _MAX_HEADER_BYTES:
        raise FormatError("it does not start with the length of a header")
    text = b"".join(read_pieces(file, length))
    if text.startswith(b'{},"__metadata__"'):  # So safetensors 0.4.3 writes a file that has no tensors.
        text = b"{" + text[3:]
    try:
        header = json.loads(text.decode())
    except (ValueError, RecursionError):
        raise FormatError("its header is not JSON") from None
    if not isinstance(header, dict):
        raise FormatError("its header is not a JSON object")

    metadata = header.pop("__metadata__", None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        raise FormatError("its metadata is not all strings")
    entries = [_entry(key, description) for key, description in header.items()]
    end = 0
    for entry in sorted(entries):
        if entry.start != end:
            raise FormatError(f"{entry.key!r} does not start where the tensor before it ends")
        end = entry.stop
    return entries, metadata


def _entry(key: str, description: Any) -> _Entry:
    match description:
        case {"dtype": str(dtype), "shape": [*shape], "data_offsets": [start, stop]}:
            if not all(type(number) is int and number >= 0 for number in (*shape, start, stop)):
                raise FormatError(f"the shape and offsets of {key!r} are not all counts")
            if dtype not in _DTYPES:
                raise RuntimeError(f"load: {key!r} holds {dtype} numbers, which minigrad lacks: save it as float32")
            return _Entry(start, stop, key, dtype, shape)
    raise FormatError(f"{key!r} lacks a dtype, a shape or offsets")


def read_array(file: IO[bytes], key: str, dtype: str, shape: list[int], length: int) -> Array:
    """The array in the next `length` bytes."""
    if length != math.prod(shape) * np.dtype(_DTYPES[dtype]).itemsize:
        raise FormatError(f"the shape of {key!r} does not match its bytes")
    pieces = read_pieces(file, length)
    try:
        array = np.empty(shape, _DTYPES[dtype])
    except ValueError:
        raise FormatError(f"no array can have the shape of {key!r}") from None
    except MemoryError:
        for _ in pieces:  # If the file is too short for so many bytes, then that is the fault to report.
            pass
        raise

    unfilled = array.reshape(-1).view(np.uint8).data
    for piece in pieces:
        unfilled[: len(piece)] = piece
        unfilled = unfilled[len(piece) :]
    if dtype == "BF16":  # A bfloat16 is the upper 16 bits of a float32.
        array = array.astype(np.uint32)
        array <<= 16
        return array.view(np.float32)
    return array
