"""Handwritten digits (LeCun, Cortes and Burges), and Zalando's pictures of clothes in the same format."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from minigrad.checkpoint.files import write_atomically
from minigrad.core.dtypes import Array, int64
from minigrad.ops.creation import tensor
from minigrad.tensor import Tensor
from minigrad.vision.datasets.download import fetch
from minigrad.vision.datasets.vision import Folder, Transform, VisionDataset, numbered

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class MNIST(VisionDataset):
    """60,000 grey images of 28 by 28 pixels to train on, and 10,000 to test. `data` and `targets` are on "cpu"."""

    mirrors: ClassVar = ["https://ossci-datasets.s3.amazonaws.com/mnist/"]
    resources: ClassVar = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes: ClassVar = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]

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
        self.class_to_idx = numbered(self.classes)
        if download:
            self.download()
        part = "train" if train else "t10k"
        self.data = tensor(self._read(f"{part}-images-idx3-ubyte", rank=3), device="cpu")
        self.targets = tensor(self._read(f"{part}-labels-idx1-ubyte", rank=1), int64, "cpu")
        if len(self.data) != len(self.targets):
            raise RuntimeError(
                f"{self.raw_folder} has {len(self.data)} images for {len(self.targets)} labels: delete it"
            )

    @property
    def raw_folder(self) -> str:
        """Where the files lie."""
        return str(Path(self.root, type(self).__name__, "raw"))

    def download(self) -> None:
        """Fetch, check and unpack the files that are not there."""
        for name, md5 in self.resources:
            packed = Path(self.raw_folder, name)
            if not packed.with_suffix("").is_file():
                fetch([mirror + name for mirror in self.mirrors], packed, md5)
                write_atomically(packed.with_suffix(""), gzip.decompress(packed.read_bytes()))

    def _read(self, name: str, rank: int) -> Array:
        """The array in an IDX file: a header of big-endian words, which are a type and the sizes, and then bytes."""
        path = Path(self.raw_folder, name)
        packed = path.with_suffix(".gz")
        if not path.is_file() and not packed.is_file():
            raise RuntimeError(
                f"{type(self).__name__}: dataset not found, since there is no {path}: pass download=True"
            )
        try:
            content = path.read_bytes() if path.is_file() else gzip.decompress(packed.read_bytes())
            kind, *shape = np.frombuffer(content, ">u4", 1 + rank).tolist()
            numbers = np.frombuffer(content, np.uint8, offset=4 * (1 + rank))
            if kind == 0x800 + rank and numbers.size == math.prod(shape):
                return numbers.reshape(shape)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error):
            pass
        damaged = path if path.is_file() else packed
        raise RuntimeError(f"{type(self).__name__}: {damaged} is damaged: delete it, and pass download=True")

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(np.asarray(self.data[index])), int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)

    # The older names, which torchvision still has.

    @property
    def train_data(self) -> Tensor:
        """`data`."""
        return self.data

    @property
    def train_labels(self) -> Tensor:
        """`targets`."""
        return self.targets

    test_data, test_labels = train_data, train_labels


class FashionMNIST(MNIST):
    """Like MNIST, with ten kinds of clothes (Xiao, Rasul and Vollgraf, 2017)."""

    mirrors: ClassVar = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources: ClassVar = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes: ClassVar = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]
