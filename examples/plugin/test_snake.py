"""Run with pytest, after `pip install ./examples/plugin`."""

import minigrad as mg


def test_snake_is_loaded_without_an_import_and_is_right():
    assert mg.testing.check_op("snake") == 2
