"""Saving and loading checkpoints: safetensors files whose metadata describes the nesting, as JSON."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from minigrad.core.dtypes import Array
from minigrad.nn import Parameter
from minigrad.ops.creation import tensor
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

__all__ = ["load", "save"]

File = str | os.PathLike[str] | IO[bytes]
Location = str | Mapping[str, str] | None

_VERSION = 1
_MAX_DEPTH = 100
# fmt: off
_DTYPES = {
    "BOOL": "?", "U8": "u1", "U16": "<u2", "U32": "<u4", "U64": "<u8", "I8": "i1", "I16": "<i2", "I32": "<i4",
    "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8",
}
# fmt: on


def save(obj: Any, f: File) -> None:
    """Write nested dicts, lists and tuples of tensors, arrays and plain values to a path or a binary file.

    A file at the path is replaced only once the new one is whole.
    """
    encoder = _Encoder()
    tree = json.dumps(encoder.encode(obj, ()))
    content = safetensors.numpy.save(encoder.arrays, {"minigrad.version": str(_VERSION), "minigrad.tree": tree})
    if isinstance(f, (str, os.PathLike)):
        _replace(Path(f), content)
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
        entries = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise RuntimeError(
            f"load: {f} is truncated, or is not a safetensors checkpoint ({error}). "
            "A file from torch.save is a pickle: write it with safetensors.torch.save_file instead"
        ) from None
    # The library has checked the header, but gives its metadata only for files on disk.
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.pop("__metadata__", None) or {}
    decoder = _Decoder({key: _as_array(key, entries[key]) for key in header}, map_location)

    version = metadata.get("minigrad.version")
    if version is None:
        return {key: decoder.foreign(key) for key in header}
    if version != str(_VERSION):
        raise RuntimeError(f"load: {f} has format version {version}, newer than {_VERSION}: upgrade minigrad")
    try:
        return decoder.decode(json.loads(metadata["minigrad.tree"]))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise RuntimeError(f"load: {f} is damaged: its metadata does not describe its contents ({error!r})") from None


class _Encoder:
    """Takes an object apart, into a tree that JSON can hold and the arrays that the tree names."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._first: dict[Any, str] = {}  # The key under which a tensor, or a view of a cell, was first stored.

    def encode(self, thing: Any, path: tuple[Any, ...]) -> Any:
        if len(path) > _MAX_DEPTH:
            raise ValueError(f"save: the nesting is over {_MAX_DEPTH} deep: does something contain itself?")
        if is_tensor(thing):
            key = self._store(thing.numpy(), path)
            return {
                "tensor": key,
                "device": thing.device.type,
                "requires_grad": thing.requires_grad,
                "parameter": isinstance(thing, Parameter),
                "is": self._first.setdefault(thing, key),
                "shares": self._first.setdefault((thing._cell, thing._layout), key),
            }
        if isinstance(thing, (np.ndarray, np.generic)) and thing.dtype.kind in "biuf" and thing.dtype.itemsize <= 8:
            array = np.array(thing, thing.dtype.newbyteorder("="), order="C")
            return {"array" if isinstance(thing, np.ndarray) else "scalar": self._store(array, path)}
        if thing is None or isinstance(thing, (str, int, float)):
            return thing
        if isinstance(thing, bytes):
            return {"bytes": thing.hex()}
        if isinstance(thing, np.dtype):
            return {"dtype": thing.str}
        if isinstance(thing, Mapping):
            return {"dict": [[self.encode(k, (*path, "key")), self.encode(v, (*path, k))] for k, v in thing.items()]}
        if isinstance(thing, (list, tuple)):
            items = [self.encode(item, (*path, position)) for position, item in enumerate(thing)]
            return items if isinstance(thing, list) else {"tuple": items}
        where = "obj" + "".join(f"[{key!r}]" for key in path)
        raise TypeError(
            f"save: {where} is a {type(thing).__name__}: a checkpoint holds only tensors, arrays of real numbers "
            "and plain values, so save the state_dict() of a model or optimizer"
        )

    def _store(self, array: Array, path: tuple[Any, ...]) -> str:
        """A flat dict keeps its own keys, so other libraries can open it."""
        key = "/".join(map(str, path))
        while key in self.arrays or key == "__metadata__":
            key += "~"
        self.arrays[key] = array
        return key


class _Decoder:
    """Puts together what an `_Encoder` took apart."""

    def __init__(self, arrays: dict[str, Array], map_location: Location) -> None:
        self._arrays, self._map_location = arrays, map_location
        self._tensors: dict[str, Tensor] = {}

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(item) for item in items)
            case {"dict": pairs}:
                return {self.decode(key): self.decode(value) for key, value in pairs}
            case {"tensor": key}:
                return self._tensor(key, node)
            case {"array": key}:
                return self._arrays[key].copy()
            case {"scalar": key}:
                return self._arrays[key][()]
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"dtype": name}:
                return np.dtype(name)
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node

    def foreign(self, key: str) -> Tensor:
        """A tensor from another library's file. Shaders have no half precision, so that is widened."""
        array = self._arrays[key]
        return tensor(array, np.float32 if array.dtype == np.float16 else None, self._device(None))

    def _tensor(self, key: str, node: dict[str, Any]) -> Tensor:
        if node["is"] != key:
            return self._tensors[node["is"]]
        if node["shares"] != key:
            result = self._tensors[node["shares"]].detach()
        else:
            result = tensor(self._arrays[key], device=self._device(node["device"]))
        result = Parameter(result, requires_grad=False) if node["parameter"] else result
        self._tensors[key] = result.requires_grad_(node["requires_grad"])
        return result

    def _device(self, saved: str | None) -> str | None:
        if isinstance(self._map_location, str):
            return self._map_location
        # Only "cpu" is asked for by name, so that a checkpoint also opens where there is no GL.
        return (self._map_location or {}).get(saved or "", "cpu" if saved == "cpu" else None)


def _as_array(key: str, entry: dict[str, Any]) -> Array:
    if entry["dtype"] == "BF16":  # The upper half of a float32.
        return (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    if entry["dtype"] not in _DTYPES:
        raise RuntimeError(f"load: {key!r} holds {entry['dtype']} numbers, which minigrad lacks: save it as float32")
    return np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])


def _replace(path: Path, content: bytes) -> None:
    """Write beside `path` and then rename, which either happens or does not."""
    if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
        path.write_bytes(content)
        return
    path = path.resolve()  # So must a link.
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
