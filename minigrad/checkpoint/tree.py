"""Turning a nested object into a tree that JSON can hold and a flat dict of arrays, and back."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minigrad.core.device import ALIASES, as_device
from minigrad.core.dtypes import Array, DType
from minigrad.core.value import from_array
from minigrad.nn import Parameter
from minigrad.ops.creation import construct, tensor
from minigrad.ops.tensor_types import device_to_restore
from minigrad.tape.base import is_tensor, wrap
from minigrad.tensor import Tensor

Location = str | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None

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
            _refuse_more_than_numbers(thing, path)
            array = np.array(thing, thing.dtype.newbyteorder("="), order="C")
            kind = "array" if isinstance(thing, np.ndarray) else "scalar"
            return {kind: self._store(array, path)}
        if thing is None or isinstance(thing, (str, int, float)):
            return thing
        if isinstance(thing, bytes):
            return {"bytes": thing.hex()}
        if isinstance(thing, np.dtype):
            if thing.kind in "VT":  # Its string would not say what it is made of.
                raise TypeError(f"save: {_where(path)} is the dtype {thing}: only a plain dtype can be saved")
            return {"dtype": thing.str}
        if isinstance(thing, argparse.Namespace):
            return {"namespace": self.encode(vars(thing), path)}
        if isinstance(thing, Mapping):
            # Pairs, because the keys of a JSON object can only be strings.
            pairs = []
            for name, value in thing.items():
                pairs.append([self.encode(name, (*path, "key")), self.encode(value, (*path, name))])
            return {"dict": pairs}
        if isinstance(thing, (list, tuple)):
            items = [self.encode(item, (*path, position)) for position, item in enumerate(thing)]
            return items if isinstance(thing, list) else {"tuple": items}
        raise TypeError(
            f"save: {_where(path)} is a {type(thing).__name__}: a checkpoint holds only tensors, arrays of real "
            "numbers and plain values, so save the state_dict() of a model or optimizer"
        )

    def _store(self, array: Array, path: tuple[Any, ...]) -> str:
        """Store an array under a key made from its path. So a flat dict keeps its keys, for other libraries to read."""
        key = "/".join(map(str, path))
        while key in self.arrays or key == "__metadata__":
            key += "~"
        self.arrays[key] = array
        return key


def _where(path: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)


def _refuse_more_than_numbers(array: Array | np.generic, path: tuple[Any, ...]) -> None:
    """Raise for a subclass with attributes of its own, such as a mask or a unit, which give its numbers a meaning."""
    if not getattr(array, "__dict__", None) or type(array) in (np.memmap, np.matrix):
        return
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(
            f"save: {_where(path)} is a masked array, whose mask would be lost: save its filled(), or its data and mask"
        )
    raise TypeError(
        f"save: {_where(path)} is a {type(array).__name__}, whose attributes {list(vars(array))} would be lost: "
        "save numpy.asarray() of it, and those beside it"
    )


class Decoder:
    """Puts together what an `Encoder` took apart. It takes each array out of `arrays`, and uses it without a copy."""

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
            case {"namespace": attributes}:
                namespace = argparse.Namespace()
                vars(namespace).update(self.decode(attributes))
                return namespace
            case {"tensor": key}:
                return self._tensor(key, node)
            case {"array": key}:
                return self._arrays.pop(key)
            case {"scalar": key}:
                return self._arrays.pop(key)[()]
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"dtype": name}:
                return np.dtype(name)
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node

    def foreign_tensor(self, key: str) -> Tensor:
        """A tensor from another library's file. Shaders have no float16, so that is widened to float32."""
        array = self._arrays.pop(key)
        if array.dtype == np.float16:
            array = array.astype(np.float32)
        return self._placed(array, "", default=None)

    def pytorch_tensor(self, array: Array, saved_device: str) -> Tensor:
        """A tensor from `torch.save`. There "cpu" is just the default device, so it goes to ours."""
        return self._placed(array, saved_device, None if saved_device == "cpu" else device_to_restore(saved_device))

    def _tensor(self, key: str, node: dict[str, Any]) -> Tensor:
        if node["is"] != key:  # The very tensor that was decoded earlier.
            return self._tensors[node["is"]]
        if node["shares"] != key:  # Another tensor, on the same memory as an earlier one.
            result = self._tensors[node["shares"]].detach()
        else:
            result = self._placed(self._arrays.pop(key), node["device"], device_to_restore(node["device"]))
        if node["parameter"]:
            result = Parameter(result, requires_grad=False)
        self._tensors[key] = result.requires_grad_(node["requires_grad"])
        return result

    def _placed(self, array: Array, saved_device: str, default: str | None) -> Tensor:
        """A tensor where `map_location` puts it, or else on `default`. None is the default device."""
        location = self._map_location
        if isinstance(location, str):
            return _take_over(array, location)
        if saved_device == ALIASES.get("cuda") and not (isinstance(location, Mapping) and saved_device in location):
            saved_device = "cuda:0"  # A script for PyTorch knows it by that name.
        if not callable(location):
            return _take_over(array, (location or {}).get(saved_device, default))
        on_cpu = _take_over(array, "cpu")
        moved = location(on_cpu, saved_device or "cpu")
        if moved is not None and not is_tensor(moved):
            raise RuntimeError(f"load: map_location returned a {type(moved).__name__}: return the tensor, or None")
        return on_cpu.to(as_device(default) if moved is None else moved.device)


def _take_over(array: Array, device: str | None) -> Tensor:
    """A tensor on the memory of an array that nobody else holds."""
    if array.dtype == np.uint64:  # It becomes int64, which `tensor` checks that it fits in.
        return tensor(array, device=device)

    def build(dtype: DType, device: str) -> Tensor:
        return wrap(from_array(array.astype(dtype, copy=False).view(dtype), device))

    return construct(build, array.dtype, device=device)
