import pytest

import minigrad as mg


@pytest.fixture(params=[False, True], ids=["compiled", "replayed"])
def compile(request):
    """`compile`, in each of its two modes."""
    return mg.compile(replay=request.param)
