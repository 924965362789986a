"""Datasets of images. They keep their files where torchvision does, so the two can share a folder."""

from minigrad.lazy import load_on_first_use
from minigrad.vision.datasets.cifar import CIFAR10, CIFAR100
from minigrad.vision.datasets.fake import FakeData
from minigrad.vision.datasets.folder import DatasetFolder, ImageFolder
from minigrad.vision.datasets.mnist import MNIST, FashionMNIST
from minigrad.vision.datasets.vision import VisionDataset

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "DatasetFolder", "FakeData", "FashionMNIST", "ImageFolder", "VisionDataset"]

load_on_first_use(__name__)
