"""mypy and pyright accept an ordinary program, and still report its mistakes."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("typed_program.py")
WRONG = {number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith("# wrong")}


def run(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_mypy():
    report = run("mypy", "--strict", PROGRAM).stdout
    assert {int(number) for number in re.findall(r":(\d+): error", report)} == WRONG, report


def test_pyright():
    report = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable, PROGRAM).stdout)
    found = report["generalDiagnostics"]
    assert {finding["range"]["start"]["line"] + 1 for finding in found} == WRONG, found


def test_the_program_runs(run_python):
    assert "// Kernel 0" in run_python(PROGRAM.read_text()).stdout
