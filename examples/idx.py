"""Read a folder of IDX files, as MNIST and Fashion-MNIST come. The Fashion examples import this."""

import gzip
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad.utils.data import TensorDataset


def read_idx(path):
    """The bytes in an IDX file, or in its gzipped form, as an array."""
    zipped = Path(f"{path}.gz")
    if path.is_file():
        content = path.read_bytes()
    elif zipped.is_file():
        content = gzip.decompress(zipped.read_bytes())
    else:
        raise SystemExit(f"Found neither {path} nor {zipped.name}: give the folder that holds the four IDX files")
    # The fourth byte is the number of dimensions. Their sizes follow as big-endian 32-bit integers, and then the data.
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_dataset(folder, part):
    """The "train" or "t10k" part: images of one channel with pixels from 0 to 1, and their labels."""
    images = read_idx(Path(folder, f"{part}-images-idx3-ubyte"))
    labels = read_idx(Path(folder, f"{part}-labels-idx1-ubyte"))
    pixels = images[:, np.newaxis] / np.float32(255)
    return TensorDataset(mg.tensor(pixels), mg.tensor(labels, dtype=mg.int64))
