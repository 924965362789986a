"""Imports point one way: down the list of layers that the architecture page gives, and never in a circle."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "minigrad").rglob("*.py")
}


def _statements(node):
    """All statements that can run, so not those under `if TYPE_CHECKING`."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from _statements(child)


def imports_of(module):
    """The modules of minigrad that `module` imports, inside functions too."""
    found = set()
    for node in _statements(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found.update(name if name in FILES else node.module for name in names)
    return found & FILES.keys()


def _documented_layers():
    """The number of each part's layer, with 0 at the top."""
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    table = re.search(r"Imports point down.*?```text\n(.*?)```", page, re.DOTALL)[1]
    layers = {}
    for number, line in enumerate(table.splitlines()):
        for part in line.split("  ")[0].split(", "):
            layers["minigrad." + part.removesuffix(".py").strip("/").replace("/", ".")] = number
    return layers


IMPORTS = {module: imports_of(module) for module in FILES}
LAYERS = _documented_layers()
ENTRY_POINTS = {"minigrad", "minigrad.__main__"}


def layer_of(module):
    parts = [part for part in LAYERS if f"{module}.".startswith(f"{part}.")]
    assert parts, f"the architecture page does not place {module}"
    return LAYERS[max(parts, key=len)]


def test_no_module_imports_from_a_layer_above():
    pairs = [(module, other) for module in FILES.keys() - ENTRY_POINTS for other in IMPORTS[module]]
    assert len(pairs) > 500
    assert sorted((module, other) for module, other in pairs if layer_of(other) < layer_of(module)) == []


def test_there_is_no_cycle():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))
