"""Datasets read torchvision's folders, and download from a server on this machine with their checksums checked."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

from minigrad.utils.data import DataLoader
from minigrad.vision import datasets, transforms

DIGITS = np.random.default_rng(0).integers(256, size=(5, 28, 28), dtype=np.uint8)
PHOTOS = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a file on a local server, and gives its checksum. `publish.url` is the server."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, content):
        (folder / name).write_bytes(content)
        return hashlib.md5(content).hexdigest()

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        publish.url = f"http://127.0.0.1:{server.server_port}/"
        yield publish
        server.shutdown()


def idx(array):
    return np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.astype(np.uint8).tobytes()


@pytest.fixture(params=["MNIST", "FashionMNIST"])
def mnist(request, publish, monkeypatch):
    kind = getattr(datasets, request.param)
    arrays = DIGITS, np.arange(5), DIGITS[:2], np.array([9, 8])
    names = [name for name, _ in kind.resources]
    checksums = [publish(name, gzip.compress(idx(array))) for name, array in zip(names, arrays, strict=True)]
    monkeypatch.setattr(kind, "resources", list(zip(names, checksums, strict=True)))
    monkeypatch.setattr(kind, "mirrors", [publish.url + "gone/", publish.url])
    return kind


@pytest.fixture
def cifar(publish, monkeypatch):
    files = {f"data_batch_{n}": {"data": PHOTOS, "labels": [n, 0]} for n in range(1, 6)}
    files |= {"test_batch": {"data": PHOTOS[:1], "labels": [7]}, "batches.meta": {"label_names": list("abcdefghij")}}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, entries in (files | {"../../outside": 0}).items():
            member, content = tarfile.TarInfo(f"cifar-10-batches-py/{name}"), pickle.dumps(entries, 2)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", publish("cifar.tar.gz", packed.getvalue()))
    monkeypatch.setattr(datasets.CIFAR10, "url", publish.url + "cifar.tar.gz")
    return datasets.CIFAR10


def test_mnist_downloads_once_from_the_mirror_that_has_it(mnist, tmp_path, capsys):
    with pytest.raises(RuntimeError, match="download=True"):
        mnist(tmp_path)
    train = mnist(tmp_path, download=True, transform=transforms.ToTensor(), target_transform=lambda label: -label)
    images, labels = next(iter(DataLoader(train, 5)))
    np.testing.assert_allclose(images, DIGITS[:, None] / 255, rtol=1e-6)
    assert labels.tolist() == [0, -1, -2, -3, -4] and "Downloading" in capsys.readouterr().err
    assert mnist(tmp_path, train=False, download=True).targets.tolist() == [9, 8] and capsys.readouterr().err == ""


def test_a_wrong_download_is_not_kept(mnist, publish, tmp_path):
    publish("train-images-idx3-ubyte.gz", b"<html>Please log in</html>")
    with pytest.raises(RuntimeError, match=r"(?s)cannot download.*404.*checksum"):
        mnist(tmp_path, download=True)
    assert list((tmp_path / mnist.__name__ / "raw").iterdir()) == []


def test_packed_files_alone_will_do_and_a_damaged_one_is_named(mnist, tmp_path):
    raw = tmp_path / mnist.__name__ / "raw"
    mnist(tmp_path, download=True)
    (raw / "train-images-idx3-ubyte").unlink()
    assert len(mnist(tmp_path)) == 5
    for content in b"", idx(DIGITS)[:-1], idx(np.arange(5)):
        (raw / "train-images-idx3-ubyte").write_bytes(content)
        with pytest.raises(RuntimeError, match="idx3-ubyte is damaged"):
            mnist(tmp_path)


def test_cifar_unpacks_only_its_own_files(cifar, tmp_path):
    train, test = cifar(tmp_path / "data", download=True), cifar(tmp_path / "data", train=False)
    assert train.targets[::2] == [1, 2, 3, 4, 5] and test.classes[test[0][1]] == "h"
    np.testing.assert_array_equal(transforms.PILToTensor()(train[3][0]).flatten(), PHOTOS[1])
    assert list(tmp_path.rglob("outside")) == []


def test_a_cifar_file_runs_no_code(cifar, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    cifar(tmp_path, download=True)
    (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(Call()))
    with pytest.raises(RuntimeError, match=r"test_batch is damaged .*mkdir"):
        cifar(tmp_path, train=False)
    assert not (tmp_path / "made").exists()


def test_torchvision_reads_the_same_folder(torchvision, mnist, tmp_path):
    ours, theirs = mnist(tmp_path, download=True), getattr(torchvision.datasets, mnist.__name__)(tmp_path)
    assert list(ours) == list(theirs) and ours.class_to_idx == theirs.class_to_idx


def test_the_checksums_are_torchvisions(torchvision):
    for name in "MNIST", "FashionMNIST", "CIFAR10", "CIFAR100":
        ours, theirs = getattr(datasets, name), getattr(torchvision.datasets, name)
        for fact in ["resources"] if "MNIST" in name else ["url", "filename", "tgz_md5", "base_folder"]:
            assert getattr(ours, fact) == getattr(theirs, fact)
        assert set(getattr(ours, "mirrors", ())) <= set(getattr(theirs, "mirrors", ()))


def test_an_image_folder_is_sorted_and_skips_what_is_no_image(tmp_path):
    for name in "dog/b.PNG", "dog/a.jpg", "cat/deep/é.png":
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("L", (4, 2)).save(tmp_path / name)
    for name in "dog/._b.PNG", "dog/Thumbs.db", ".DS_Store":
        (tmp_path / name).write_bytes(b"junk")
    folder = datasets.ImageFolder(tmp_path, transforms.ToTensor())
    assert [(os.path.basename(path), label) for path, label in folder.imgs] == [
        ("é.png", 0),
        ("a.jpg", 1),
        ("b.PNG", 1),
    ]
    assert {image.shape for image, _ in folder} == {(3, 2, 4)}
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="'empty' has no valid file"):
        datasets.ImageFolder(tmp_path)


def test_fake_data_is_the_same_each_time():
    fake = datasets.FakeData(3, (1, 4, 5))
    assert list(fake) == list(fake) and len(list(fake)) == 3 and fake[0][0].size == (5, 4) and fake[0] != fake[1]
