"""Saving and loading checkpoints: safetensors files whose metadata describes the nesting, as JSON."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import safetensors.numpy

from minigrad.checkpoint import files, pytorch, reader
from minigrad.checkpoint.tree import Decoder, Encoder, Location
from minigrad.core.dtypes import Array

__all__ = ["load", "save"]

File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1
_ZIP = b"PK\x03\x04"
_PICKLE = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def save(obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays and plain values to a path or a binary file.

    A file at the path is replaced only once the new one is completely written, and never if it is read-only.
    The options choose among the formats of PyTorch, so they do nothing.
    """
    if isinstance(f, (str, os.PathLike)):
        path = files.destination(f)
        files.write_atomically(path, _serialize(obj))
    else:
        _check_binary_file("save", f, "write")
        files.write_all(f, _serialize(obj))


def load(
    f: File,
    map_location: Location = None,
    *,
    weights_only: bool | None = True,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read what `save` or `torch.save` wrote, or any other safetensors file as a flat dict.

    Tensors that `save` took from "cpu" return there, and others go to the default device. `map_location` is a device
    for all of them, a dict from saved devices to new ones, or a function `(tensor, saved_device)` that moves each.
    No code is ever run, whatever `weights_only` says, and `mmap` and `encoding` do nothing.
    A damaged file raises RuntimeError.
    """
    if not (map_location is None or isinstance(map_location, (str, Mapping)) or callable(map_location)):
        raise TypeError(f"load: map_location is a {type(map_location).__name__}: give a device, or a dict of devices")
    try:
        if isinstance(f, (str, os.PathLike)):
            with Path(os.path.expanduser(f)).open("rb") as file:
                return _load(file, f, map_location)
        _check_binary_file("load", f, "read")
        return _load(f, f, map_location)
    except (reader.FormatError, EOFError) as error:
        raise RuntimeError(
            f"load: {f} is truncated or damaged, or is not a safetensors checkpoint "
            f"or a zip file of torch.save ({error})"
        ) from None


def add_safe_globals(safe_globals: Sequence[Any]) -> None:
    """Does nothing. `load` takes an `argparse.Namespace` anyway, and refuses other classes by name."""


def safe_globals(safe_globals: Sequence[Any]) -> contextlib.AbstractContextManager[None]:
    """`add_safe_globals`, for a `with` block."""
    return contextlib.nullcontext()


def _load(file: IO[bytes], f: File, map_location: Location) -> Any:
    start = b"".join(files.read_pieces(file, reader.LENGTH_BYTES))
    if start.startswith(_ZIP) and any(start[len(_ZIP) :]):  # With zeros, it is the length of a safetensors header.
        whole = file if hasattr(file, "seekable") and file.seekable() else io.BytesIO(start + file.read())
        return pytorch.read(whole, Decoder({}, map_location).pytorch_tensor)
    if start.startswith(_PICKLE) and any(start[4:]):
        raise RuntimeError(
            f"load: {f} is a bare pickle, as torch.save wrote before PyTorch 1.6: load and save it in a newer PyTorch"
        )
    arrays, metadata = reader.read(start, file)
    version = metadata.get("minigrad.version")
    if version not in (None, str(_VERSION)):
        raise RuntimeError(f"load: {f} has format version {version}, not {_VERSION}: upgrade minigrad")
    if "minigrad.checksum" in metadata and metadata["minigrad.checksum"] != _checksum(arrays, metadata):
        raise RuntimeError(
            f"load: {f} is damaged: its contents do not match its checksum. Use another copy, or, if it was "
            'edited on purpose, write it without "minigrad.checksum" in its metadata'
        )

    decoder = Decoder(arrays, map_location)
    if version is None:
        return {key: decoder.foreign_tensor(key) for key in list(arrays)}
    try:
        return decoder.decode(json.loads(metadata["minigrad.tree"]))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise RuntimeError(f"load: {f} is damaged: its metadata does not describe its contents ({error!r})") from None


def _serialize(obj: Any) -> bytes:
    encoder = Encoder()
    tree = encoder.encode(obj, ())
    metadata = {"minigrad.version": str(_VERSION), "minigrad.tree": json.dumps(tree)}
    metadata["minigrad.checksum"] = _checksum(encoder.arrays, metadata)
    return safetensors.numpy.save(encoder.arrays, metadata)


def _checksum(arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> str:
    """A digest of all that `load` uses. It leaves out where the arrays lie, so another tool may rewrite the file.

    The bulk goes through CRC-32, which is quick and notices every flipped bit.
    """
    summaries = [[key, array.dtype.name, array.shape, zlib.crc32(array.data)] for key, array in sorted(arrays.items())]
    described = [metadata.get("minigrad.version"), metadata.get("minigrad.tree"), summaries]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _check_binary_file(op: str, f: Any, method: str) -> None:
    if isinstance(f, io.TextIOBase) or not hasattr(f, method):
        raise TypeError(f"{op}: f is a {type(f).__name__}: give a path, or a file that is open in binary mode")
