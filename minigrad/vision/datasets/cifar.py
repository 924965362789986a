"""Small colour photographs (Krizhevsky, 2009)."""

from __future__ import annotations

import pickle
import tarfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from minigrad.checkpoint.files import write_atomically
from minigrad.vision.datasets.download import fetch
from minigrad.vision.datasets.vision import Folder, Transform, VisionDataset, numbered

# The files are pickles. These names make arrays and bytes, and no other is looked up, so a file cannot run code.
_HOMES = {
    "dtype": "numpy",
    "ndarray": "numpy",
    "_frombuffer": "numpy._core.numeric",
    "_reconstruct": "numpy._core.multiarray",
    "scalar": "numpy._core.multiarray",
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _HOMES:
            return super().find_class(_HOMES[name], name)
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not an array")


class CIFAR10(VisionDataset):
    """50,000 images of 32 by 32 pixels to train on, and 10,000 to test. `data` is an array, and `targets` a list."""

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    _train_files: ClassVar = [f"data_batch_{number}" for number in range(1, 6)]
    _test_file = "test_batch"
    _meta_file = "batches.meta"
    _label = "label"

    def __init__(
        self,
        root: Folder,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        images = []
        self.targets: list[int] = []
        for name in self._train_files if train else [self._test_file]:
            pixels, labels = self._read(name, "data", f"{self._label}s")
            if np.shape(pixels) != (len(labels), 3 * 32 * 32):
                raise RuntimeError(f"{type(self).__name__}: {self._path(name)} has no 32 by 32 image for each label")
            images.append(pixels)
            self.targets += map(int, labels)
        self.data = np.concatenate(images).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        (self.classes,) = self._read(self._meta_file, f"{self._label}_names")
        self.class_to_idx = numbered(self.classes)

    def download(self) -> None:
        """Fetch, check and unpack the files, unless they are all there."""
        paths = {
            f"{self.base_folder}/{name}": self._path(name)
            for name in (*self._train_files, self._test_file, self._meta_file)
        }
        if all(path.is_file() for path in paths.values()):
            return
        packed = Path(self.root, self.filename)
        fetch([self.url], packed, self.tgz_md5)
        Path(self.root, self.base_folder).mkdir(exist_ok=True)
        with tarfile.open(packed) as archive:
            for member in archive:  # Only the known names are unpacked, so nothing lands outside the folder.
                if member.name in paths and (stream := archive.extractfile(member)):
                    write_atomically(paths[member.name], stream.read())

    def _path(self, name: str) -> Path:
        return Path(self.root, self.base_folder, name)

    def _read(self, name: str, *keys: str) -> list[Any]:
        op, path = type(self).__name__, self._path(name)
        if not path.is_file():
            raise RuntimeError(f"{op}: dataset not found, since there is no {path}: pass download=True")
        with path.open("rb") as file:
            try:
                entries = _ArrayUnpickler(file, encoding="latin-1").load()
                return [entries[key] for key in keys]
            except Exception as error:  # A damaged pickle can raise anything.
                raise RuntimeError(f"{op}: {path} is damaged ({error}): delete it, and pass download=True") from None

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(np.asarray(self.data[index])), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)


class CIFAR100(CIFAR10):
    """Like CIFAR10, with 100 classes."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _train_files: ClassVar = ["train"]
    _test_file = "test"
    _meta_file = "meta"
    _label = "fine_label"
