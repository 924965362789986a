"""Generating a shader needs no driver."""

import pytest

import minigrad as mg


@pytest.mark.parametrize(
    "variables",
    [{"MINIGRAD_DEVICE": "cpu"}, {"MINIGRAD_DEVICE": None, "MESA_GL_VERSION_OVERRIDE": "4.1"}],
    ids=["not asked for", "cannot be opened"],
)
def test_every_built_in_shader_can_be_shown(run_python, variables):
    if "MESA_GL_VERSION_OVERRIDE" in variables and "Mesa" not in mg.gl.info()["version"]:
        pytest.skip("only Mesa can be told to offer an older OpenGL")
    run_python(
        """
        import minigrad as mg

        names = [name for name, _ in mg.list_kernels("gl")]
        assert len(names) > 100
        assert [name for name in names if "void main()" not in mg.gl.source(name)] == []
        with mg.settings(pack=False):
            assert "float in0[]" in mg.gl.source("elu")
        assert not mg.gl.is_available()
        """,
        **variables,
    )
