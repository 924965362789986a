"""The lesson runs in a real Jupyter kernel, and shows its pictures, tables and shaders."""

from pathlib import Path

import nbclient
import nbformat


def test_the_lesson(monkeypatch, tmp_path):
    monkeypatch.delenv("MINIGRAD_CPU_HANDOFF")  # As a user runs it.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/lesson.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type != "execute_result"] == []

    before, after = (output.data["image/svg+xml"] for output in outputs[:2])
    assert "grad" not in before and "grad 0.73576" in after  # 2 / e
    elu_profile, elu_shader, plain_profile, mish_profile, mish_shader = (x.data["text/html"] for x in outputs[2:])
    assert "<table" in elu_profile and "elu_grad" in elu_profile and "op_elu_grad" in elu_shader
    assert "tanh_grad" in plain_profile and "tanh_grad" not in mish_profile and "op_mish_grad" in mish_shader
