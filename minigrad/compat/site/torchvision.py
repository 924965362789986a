"""What `import torchvision` finds in such a process, if that comes before `import torch`."""

import importlib
import sys

importlib.import_module("torch")
sys.modules["torchvision"] = importlib.import_module("minigrad.vision")
