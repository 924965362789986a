"""Reading the zip files of `torch.save`: a pickle of the nesting, and a member for each block of numbers."""

from __future__ import annotations

import argparse
import io
import math
import zipfile
import zlib
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from minigrad.checkpoint.reader import FormatError, read_array
from minigrad.checkpoint.unpickling import Builder, as_key, unpickle
from minigrad.core import dtypes
from minigrad.core.dtypes import Array
from minigrad.core.layout import MAX_RANK, Layout
from minigrad.nn import Parameter
from minigrad.tape.base import Size, new_tensor
from minigrad.tensor import Tensor

_MAX_PICKLE_BYTES = 2**26  # The numbers are not in the pickle, so it is small.
_MAX_GROWTH = 100  # No member may unpack to, and no tensor repeat its numbers, so many times what the file holds,
_ANY_FILE_MAY_GROW_TO = 2**26  # unless that is still small.

# PyTorch's classes of storage, with the names that safetensors has for their dtypes.
_STORAGES = {
    "torch.BoolStorage": "BOOL",
    "torch.ByteStorage": "U8",
    "torch.CharStorage": "I8",
    "torch.ShortStorage": "I16",
    "torch.IntStorage": "I32",
    "torch.LongStorage": "I64",
    "torch.BFloat16Storage": "BF16",
    "torch.HalfStorage": "F16",
    "torch.FloatStorage": "F32",
    "torch.DoubleStorage": "F64",
}
_DTYPES = {f"torch.{dtype}": dtype for dtype in dtypes._ALL}


class _StorageClass(NamedTuple):
    dtype: str


class _Storage:
    """A flat tensor, of which the saved tensors are views."""

    def __init__(self, flat: Tensor) -> None:
        self.flat = flat


def read(file: IO[bytes], place: Callable[[Array, str], Tensor]) -> Any:
    """The saved object. `place` makes a tensor of each block of numbers, given the device that it was saved from."""
    try:
        size = file.seek(0, io.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            return _Archive(archive, size, place).read()
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, NotImplementedError) as error:
        raise FormatError(error) from None


class _Archive:
    def __init__(self, archive: zipfile.ZipFile, size: int, place: Callable[[Array, str], Tensor]) -> None:
        self._archive = archive
        self._place = place
        self._limit = max(_MAX_GROWTH * size, _ANY_FILE_MAY_GROW_TO)
        # A byte of a pickle takes far longer to read than a byte of numbers, and may become a whole object.
        self._pickle_limit = min(max(10 * size, 2**19), _MAX_PICKLE_BYTES)
        self._copies_left = self._limit // _MAX_GROWTH
        self._storages: dict[str, _Storage] = {}
        # The members lie in one folder, which has the name that the file had.
        self._members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        for member in archive.infolist():
            is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) and not member.flag_bits & 1
            if not is_plain or not 0 <= member.header_offset <= size - member.compress_size:
                raise FormatError(f"its member {member.filename!r} lies outside it, or is packed in an unknown way")
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > self._limit:
            raise FormatError(f"it is oversized: its {size:,} bytes would unpack to {unpacked:,}")

    def read(self) -> Any:
        if "constants.pkl" in self._members:
            raise RuntimeError("load: this is a TorchScript program, which is code: save its state_dict() in PyTorch")
        if "byteorder" in self._members and self._bytes("byteorder") != b"little":
            raise FormatError("its numbers are not little-endian")
        return unpickle(self._bytes("data.pkl"), self._find, self._storage)

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self._members:
            raise FormatError(f"it has no member {name!r}")
        return self._members[name]

    def _bytes(self, name: str) -> bytes:
        member = self._member(name)
        if member.file_size > self._pickle_limit:
            raise FormatError(f"it is oversized: {name} has {member.file_size:,} bytes")
        with self._archive.open(member) as stream:
            return stream.read(self._pickle_limit)

    def _find(self, name: str) -> Any:
        """What a name in the pickle stands for. This is all that a file can reach."""
        builders: dict[str, Callable[..., Any]] = {
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_parameter": _parameter,
            "torch.Size": lambda sizes: Size(self._copied(sizes)),
            "torch.torch_version.TorchVersion": lambda text: str.__str__(self._copied(text)),
            "torch.device": _device_name,
            "collections.OrderedDict": lambda: OrderedDict(),
            "collections.Counter": lambda counts: Counter(dict.copy(self._copied(counts))),
            "argparse.Namespace": lambda: argparse.Namespace(),
            "builtins.set": lambda items=(): set(map(as_key, self._copied(items))),
            "builtins.bytes": lambda: b"",
            "_codecs.encode": lambda text, _: str.encode(self._copied(text), "latin-1"),  # Protocol 2 has no bytes.
        }
        name = name.replace("__builtin__.", "builtins.")
        if name in builders:
            return Builder(builders[name])
        if name in _STORAGES:
            return _StorageClass(_STORAGES[name])
        if name in _DTYPES:
            return _DTYPES[name]
        raise RuntimeError(
            f"load: the file holds {name[:200]!r}, and loading that could run code, or needs what minigrad lacks. "
            "Only dense tensors and plain containers are allowed: in PyTorch, save the state_dict() of a module, "
            "and the float() or the tensor() of what NumPy made"
        )

    def _copied(self, items: Any) -> Any:
        """Count what is about to be copied, since a pickle can ask for one list again and again."""
        if not isinstance(items, (tuple, list, dict, str)):
            raise FormatError(f"its pickle has a {type(items).__name__} in the place of a container")
        self._copies_left -= len(items)
        if self._copies_left < 0:
            raise FormatError("it is oversized: its pickle describes far more than it holds")
        return items

    def _storage(self, description: Any) -> _Storage:
        match description:
            case ("storage", _StorageClass(dtype), str(key), str(device), int(count)):
                if key not in self._storages:
                    member = self._member(f"data/{key}")
                    with self._archive.open(member) as stream:
                        array = read_array(stream, member.filename, dtype, [count], member.file_size)
                    self._storages[key] = _Storage(self._place(array, device))
                return self._storages[key]
        raise FormatError("its pickle refers to something that is not a storage")

    def _tensor(
        self, storage: Any, offset: Any, shape: Any, strides: Any, requires_grad: Any, hooks: Any, marks: Any = None
    ) -> Tensor:
        if not isinstance(storage, _Storage) or not len(shape) == len(strides) <= MAX_RANK or marks:
            raise FormatError("a tensor lacks its storage, has too many dimensions, or is marked as negated")
        if not all(type(number) is int and 0 <= number < 2**62 for number in (offset, *shape, *strides)):
            raise FormatError("the shape and strides of a tensor are not all counts")
        layout = Layout(tuple(shape), tuple(strides), offset)
        flat = storage.flat
        if layout.extent.stop > flat.numel():
            raise FormatError(f"a tensor of shape {layout.shape} reaches past the end of its storage")
        if math.prod(size or 1 for size in shape) > self._limit:
            raise FormatError(f"it is oversized: a tensor has the shape {layout.shape}")
        result = new_tensor(flat._cell, layout) if layout.size else flat.new_zeros(layout.shape)
        return _requiring_grad(result, requires_grad)


def _parameter(data: Any, requires_grad: Any, hooks: Any) -> Tensor:
    return _requiring_grad(Parameter(data, requires_grad=False), requires_grad)


def _requiring_grad(tensor: Tensor, requires_grad: Any) -> Tensor:
    if type(requires_grad) is not bool or (requires_grad and not tensor.is_floating_point()):
        raise FormatError(f"a tensor of {tensor.dtype} has a requires_grad that it cannot have")
    return tensor.requires_grad_(requires_grad)


def _device_name(kind: Any, index: Any = None) -> str:
    """A device comes back as its name, since it may not exist here."""
    if type(kind) is not str or len(kind) > 100 or type(index) not in (int, type(None)):
        raise FormatError("a device has no proper name")
    return kind if index is None else f"{kind}:{index}"
