"""Turning a nested object into a tree that JSON can hold and a flat dict of arrays, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.nn import Parameter
from minigrad.ops.creation import tensor
from minigrad.tape.base import is_tensor
from minigrad.tensor import Tensor

Location = str | Mapping[str, str] | None

_MAX_DEPTH = 100


class Encoder:
    """Takes an object apart, into a tree that JSON can hold and the arrays that the tree names."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        # The key under which each tensor, and each view of memory, was first stored. These keep tied weights tied.
        self._first_key: dict[Any, str] = {}

    def encode(self, thing: Any, path: tuple[Any, ...]) -> Any:
        """The tree for `thing`. `path` holds the keys and positions that lead to it from the saved object."""
        if len(path) > _MAX_DEPTH:
            raise ValueError(f"save: the nesting is over {_MAX_DEPTH} deep: does something contain itself?")
        if is_tensor(thing):
            key = self._store(thing.numpy(), path)
            return {
                "tensor": key,
                "device": thing.device.type,
                "requires_grad": thing.requires_grad,
                "parameter": isinstance(thing, Parameter),
                "is": self._first_key.setdefault(thing, key),
                "shares": self._first_key.setdefault((thing._cell, thing._layout), key),
            }
        if isinstance(thing, (np.ndarray, np.generic)) and thing.dtype.kind in "biuf" and thing.dtype.itemsize <= 8:
            array = np.array(thing, thing.dtype.newbyteorder("="), order="C")
            kind = "array" if isinstance(thing, np.ndarray) else "scalar"
            return {kind: self._store(array, path)}
        if thing is None or isinstance(thing, (str, int, float)):
            return thing
        if isinstance(thing, bytes):
            return {"bytes": thing.hex()}
        if isinstance(thing, np.dtype):
            return {"dtype": thing.str}
        if isinstance(thing, Mapping):
            # Pairs, because the keys of a JSON object can only be strings.
            pairs = []
            for name, value in thing.items():
                pairs.append([self.encode(name, (*path, "key")), self.encode(value, (*path, name))])
            return {"dict": pairs}
        if isinstance(thing, (list, tuple)):
            items = [self.encode(item, (*path, position)) for position, item in enumerate(thing)]
            return items if isinstance(thing, list) else {"tuple": items}
        where = "obj" + "".join(f"[{key!r}]" for key in path)
        raise TypeError(
            f"save: {where} is a {type(thing).__name__}: a checkpoint holds only tensors, arrays of real numbers "
            "and plain values, so save the state_dict() of a model or optimizer"
        )

    def _store(self, array: Array, path: tuple[Any, ...]) -> str:
        """Store an array under a key made from its path. So a flat dict keeps its keys, for other libraries to read."""
        key = "/".join(map(str, path))
        while key in self.arrays or key == "__metadata__":
            key += "~"
        self.arrays[key] = array
        return key


class Decoder:
    """Puts together what an `Encoder` took apart."""

    def __init__(self, arrays: dict[str, Array], map_location: Location) -> None:
        self._arrays = arrays
        self._map_location = map_location
        self._tensors: dict[str, Tensor] = {}

    def decode(self, node: Any) -> Any:
        """The object that a node of the tree stands for."""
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

    def foreign_tensor(self, key: str) -> Tensor:
        """A tensor from another library's file. Shaders have no float16, so that is widened to float32."""
        array = self._arrays[key]
        dtype = np.float32 if array.dtype == np.float16 else None
        return tensor(array, dtype, self._device(None))

    def _tensor(self, key: str, node: dict[str, Any]) -> Tensor:
        if node["is"] != key:  # The very tensor that was decoded earlier.
            return self._tensors[node["is"]]
        if node["shares"] != key:  # Another tensor, on the same memory as an earlier one.
            result = self._tensors[node["shares"]].detach()
        else:
            result = tensor(self._arrays[key], device=self._device(node["device"]))
        if node["parameter"]:
            result = Parameter(result, requires_grad=False)
        self._tensors[key] = result.requires_grad_(node["requires_grad"])
        return result

    def _device(self, saved: str | None) -> str | None:
        """Where to load a tensor that was saved from this device. None is the default device."""
        if isinstance(self._map_location, str):
            return self._map_location
        # Tensors from "gl" go to the default device, so that a checkpoint also opens where there is no GL.
        default = "cpu" if saved == "cpu" else None
        if not self._map_location:
            return default
        return self._map_location.get(saved or "", default)
