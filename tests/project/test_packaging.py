"""Installed outside the checkout, minigrad trains, and loads the plugins that are installed beside it."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import minigrad as mg

ROOT = Path(__file__).parents[2]
TRAIN = """
    import minigrad as mg
    model, x = mg.nn.Linear(2, 1), mg.randn(16, 2)
    optimizer = mg.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(60):
        optimizer.zero_grad()
        loss = (model(x) - x[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
    assert loss.device == "gl" and loss.item() < 1e-3
    print(mg.__file__)
"""


def pip(*args):
    command = [sys.executable, "-m", "pip", *args, "--no-deps", "--no-build-isolation", "--no-index", "--quiet"]
    subprocess.run(command, check=True)


@pytest.mark.shaders
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_trains(source, tmp_path, run_python):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "minigrad", clone / "minigrad", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        pip("wheel", clone, "--wheel-dir", tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
        assert {"minigrad/py.typed", "minigrad/ops/linalg/matmul.glsl"} <= {*zipfile.ZipFile(requirement).namelist()}
    else:
        for command in "init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test":
            subprocess.run(["git", *command.split()], cwd=clone, check=True)
        requirement = f"git+{clone.as_uri()}"
    pip("install", requirement, "--target", tmp_path / "site")
    assert run_python(TRAIN, PYTHONPATH=str(tmp_path / "site")).stdout.startswith(str(tmp_path / "site"))


def test_the_example_plugin_loads_although_another_is_broken(tmp_path, run_python):
    site = tmp_path / "site"
    pip("install", ROOT / "examples/plugin", "--target", site)
    (site / "broken.py").write_text("import minigrad\n@minigrad.elementwise(glsl='x')\ndef half_done(x): ...\n1 / 0\n")
    (info := site / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[minigrad.plugins]\na_broken_one = broken\n")
    shutil.copy(ROOT / "examples/plugin/test_snake.py", tmp_path)
    script = """
        import minigrad_snake, minigrad, pytest
        assert "half_done" not in minigrad.list_ops() and minigrad.get_op("snake") is minigrad_snake.snake
    """
    assert "'a_broken_one' failed to load (ZeroDivisionError" in run_python(script, PYTHONPATH=str(site)).stderr
    own_test = run_python("import pytest; raise SystemExit(pytest.main(['test_snake.py']))", PYTHONPATH=str(site))
    assert "1 passed" in own_test.stdout


def test_nothing_advises_installing_minigrad_by_name():
    """On PyPI, that name is another project's."""
    advice = re.compile(r"""minigrad\[\w|install\s+(-\S+\s+)*["'`]?minigrad\b""")
    folders = [ROOT / name for name in ("minigrad", "docs", "examples", "benchmarks")]
    files = [path for folder in folders for pattern in ("*.py", "*.md") for path in folder.rglob(pattern)]
    assert len(files) > 100
    assert [path for path in [ROOT / "README.md", *files] if advice.search(path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("package", "use"), [("graphviz", lambda: mg.autograd.graph(mg.ones(1))), ("mpi4py", lambda: mg.distributed.init())]
)
def test_a_missing_package_is_named(monkeypatch, package, use):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}$"):
        use()
