"""The bytes of a checkpoint: parsing a safetensors file, and replacing a file safely."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from minigrad.core.dtypes import Array

_LENGTH_BYTES = 8  # A file starts with the length of its JSON header.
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
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


def parse(content: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata of a safetensors file. Raises SafetensorError if it is not one."""
    entries = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]
    # The library has now checked the header, but it gives the metadata only for files on disk.
    header_length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = json.loads(content[_LENGTH_BYTES : _LENGTH_BYTES + header_length])
    metadata = header.pop("__metadata__", None) or {}
    arrays = {key: _as_array(key, entries[key]) for key in header}
    return arrays, metadata


def _as_array(key: str, entry: dict[str, Any]) -> Array:
    dtype = entry["dtype"]
    if dtype == "BF16":  # NumPy lacks bfloat16, which is the upper 16 bits of a float32.
        bits = np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16
        return bits.view(np.float32).reshape(entry["shape"])
    if dtype not in _DTYPES:
        raise RuntimeError(f"load: {key!r} holds {dtype} numbers, which minigrad lacks: save it as float32")
    return np.frombuffer(entry["data"], _DTYPES[dtype]).reshape(entry["shape"])


def write_atomically(path: Path, content: bytes) -> None:
    """Write a new file beside `path` and then rename it, so that an interruption leaves the old file intact."""
    if path.exists() and not path.is_file():  # Renaming would replace a pipe or a device with a plain file.
        path.write_bytes(content)
        return
    path = path.resolve()  # Replace the file that a symbolic link points to, and keep the link.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: the folder {path.parent} does not exist: create it first")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
