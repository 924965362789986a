import importlib.util
import os
import sys
import types

import pytest


@pytest.fixture
def torchvision(torch):
    """torchvision's Python parts. CI must have it; a plain checkout skips."""
    if not os.environ.get("CI") and not importlib.util.find_spec("torchvision"):
        pytest.skip("needs torchvision")
    # This module only declares its compiled ops, which do not load beside another build of PyTorch.
    sys.modules.setdefault("torchvision._meta_registrations", types.ModuleType("unused"))
    return importlib.import_module("torchvision")
