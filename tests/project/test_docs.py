"""The manual is true: its samples run, its links lead somewhere, and its op reference is current."""

import inspect
import re
from pathlib import Path

import pytest

import minigrad as mg

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SAMPLES = {name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for name, page in PAGES.items()}


NEEDS = dict.fromkeys(["architecture.md", "compile.md", "inspecting.md"], pytest.mark.shaders)
NEEDS["graphics.md"] = pytest.mark.opengl


@pytest.mark.parametrize("page", [pytest.param(name, marks=NEEDS.get(name, ())) for name in SAMPLES if SAMPLES[name]])
def test_the_samples_run(page, run_python):
    assert run_python("\n".join(SAMPLES[page]), check=False, MINIGRAD_CPU_HANDOFF=None).stderr == ""


def test_the_links_lead_somewhere():
    links = [(page, link) for page in PAGES.values() for link in re.findall(r"\]\(([\w./-]+)", page.read_text("utf-8"))]
    assert len(links) > 20
    assert [link for page, link in links if link != "https" and not (page.parent / link).exists()] == []


def test_the_op_reference_is_current(run_python):
    table = run_python("from minigrad.__main__ import reference; reference()").stdout
    assert table.count("\n") > 100
    assert table in PAGES["ops.md"].read_text("utf-8")


def test_every_public_name_exists_and_has_a_docstring():
    modules, undocumented = [mg], []
    for module in modules:
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.ismodule(thing):
                modules.append(thing)
            if callable(thing) and not thing.__doc__:
                undocumented.append(f"{module.__name__}.{name}")
    assert mg.nn.functional in modules
    assert undocumented == []
