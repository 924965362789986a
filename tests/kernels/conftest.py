import pytest


@pytest.fixture(autouse=True)
def _forget_the_ops(own_registry):
    pass
