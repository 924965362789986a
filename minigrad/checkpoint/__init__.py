"""Saving and loading checkpoints: safetensors files whose metadata describes the nesting, as JSON."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import safetensors.numpy

from minigrad.checkpoint import files, reader
from minigrad.checkpoint.tree import Decoder, Encoder, Location
from minigrad.core.dtypes import Array

__all__ = ["load", "save"]

File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1


def save(obj: Any, f: File) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays and plain values to a path or a binary file.

    A file at the path is replaced only once the new one is completely written, and never if it is read-only.
    """
    if isinstance(f, (str, os.PathLike)):
        path = files.destination(f)
        files.write_atomically(path, _serialize(obj))
    else:
        _check_binary_file("save", f, "write")
        files.write_all(f, _serialize(obj))


def load(f: File, map_location: Location = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any other safetensors file as a flat dict. A damaged file raises RuntimeError.

    Tensors that were on "cpu" return there, and others go to the default device. `map_location` is a device for all
    of them, or a dict from saved devices to new ones. No code is ever run, whatever `weights_only` says.
    """
    if not (map_location is None or isinstance(map_location, (str, Mapping))):
        raise TypeError(f"load: map_location is a {type(map_location).__name__}: give a device, or a dict of devices")
    arrays, metadata = _read(f)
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


def _read(f: File) -> tuple[dict[str, Array], dict[str, str]]:
    try:
        if isinstance(f, (str, os.PathLike)):
            with Path(os.path.expanduser(f)).open("rb") as file:
                return reader.read(file)
        _check_binary_file("load", f, "read")
        return reader.read(f)
    except reader.FormatError as error:
        raise RuntimeError(
            f"load: {f} is truncated or damaged, or is not a safetensors checkpoint ({error}). "
            "A file from torch.save is a pickle: write it with safetensors.torch.save_file instead"
        ) from None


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
