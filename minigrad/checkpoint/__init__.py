"""Saving and loading checkpoints: safetensors files whose metadata describes the nesting, as JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import safetensors
import safetensors.numpy

from minigrad.checkpoint.files import parse, write_atomically
from minigrad.checkpoint.tree import Decoder, Encoder, Location

__all__ = ["load", "save"]

File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1


def save(obj: Any, f: File) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays and plain values to a path or a binary file.

    A file at the path is replaced only once the new one is completely written.
    """
    encoder = Encoder()
    tree = encoder.encode(obj, ())
    metadata = {"minigrad.version": str(_VERSION), "minigrad.tree": json.dumps(tree)}
    content = safetensors.numpy.save(encoder.arrays, metadata)
    if isinstance(f, (str, os.PathLike)):
        write_atomically(Path(f), content)
    else:
        f.write(content)
        f.flush()


def load(f: File, map_location: Location = None, *, weights_only: bool = True) -> Any:
    """Read what `save` wrote, or any other safetensors file as a flat dict.

    Tensors that were on "cpu" return there, and others go to the default device. `map_location` is a device for all
    of them, or a dict from saved devices to new ones. No code is ever run, whatever `weights_only` says.
    """
    if not (map_location is None or isinstance(map_location, (str, Mapping))):
        raise TypeError(f"load: map_location is a {type(map_location).__name__}: give a device, or a dict of devices")
    content = Path(f).read_bytes() if isinstance(f, (str, os.PathLike)) else f.read()
    try:
        arrays, metadata = parse(content)
    except safetensors.SafetensorError as error:
        raise RuntimeError(
            f"load: {f} is truncated, or is not a safetensors checkpoint ({error}). "
            "A file from torch.save is a pickle: write it with safetensors.torch.save_file instead"
        ) from None

    decoder = Decoder(arrays, map_location)
    version = metadata.get("minigrad.version")
    if version is None:
        return {key: decoder.foreign_tensor(key) for key in arrays}
    if version != str(_VERSION):
        raise RuntimeError(f"load: {f} has format version {version}, newer than {_VERSION}: upgrade minigrad")
    try:
        return decoder.decode(json.loads(metadata["minigrad.tree"]))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise RuntimeError(f"load: {f} is damaged: its metadata does not describe its contents ({error!r})") from None
