"""`python -m minigrad`: describe the driver, check every op on it, write a report, list the ops, or run a script."""

from __future__ import annotations

import argparse
import inspect
import os
import platform
import sys
import textwrap
import types
from pathlib import Path

import minigrad as mg
from minigrad import plugins
from minigrad.gl.drivers.current import driver
from minigrad.testing import speed
from minigrad.testing.cases import NoExamplesError
from minigrad.testing.trials import run_trials


def describe() -> int:
    """Print what a bug report needs."""
    print(f"minigrad {mg.__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        device = mg.get_default_device()
    except (RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    facts: dict[str, object] = {"device": device.type}
    if device == "gl":
        facts.update(mg.gl.info())
    for name, status in plugins.report.items():
        facts[f"plugin {name}"] = status
    for name, value in facts.items():
        print(f"{name.replace('_', ' ')}: {value}")
    return 0


def check(names: list[str], show_coverage: bool = False, is_quiet: bool = False) -> int:
    """Run `check_op` and the larger trials on some ops, or on all that there are inputs for."""
    passed, failed = [], []
    for name in names or mg.list_ops():
        try:
            checked = mg.testing.check_op(name)
            for tuning in _tunings():
                run_trials(name, tuning)
        except Exception as error:
            if isinstance(error, NoExamplesError) and not names:
                print(f"skip  {name}: it declares no examples")
            else:
                failed.append(name)
                print(f"FAIL  {name}: {type(error).__name__}: {error}", flush=True)
            continue
        passed.append(name)
        if not is_quiet:
            print(f"ok    {name} (derivatives checked: {checked})", flush=True)
        if show_coverage:
            print(textwrap.indent(checked.coverage, " " * 6))
    print(f"{len(passed)} ops passed, {len(failed)} failed", *failed)
    return 1 if failed else 0


def _tunings() -> list[str]:
    """The kernels for a GPU are tried on any driver, and those for software only where they are in use."""
    if mg.get_default_device() != "gl":
        return []
    return ["hardware", "software"] if driver().software_tuning else ["hardware"]


def report(seconds: float = 60) -> int:
    """Print the driver, any ops that fail on it, and its speed."""
    print("This takes a few minutes. Paste all that follows into an issue.\n", file=sys.stderr, flush=True)
    print("```text")
    status = describe()
    if status == 0:
        print(flush=True)
        status = check([], is_quiet=True)
        if mg.get_default_device() == "gl":
            print()
            for line in speed.table(seconds):
                print(line, flush=True)
                status |= speed.WRONG in line
    print("```")
    return status


def reference() -> int:
    """Print the registry as a Markdown table."""
    print("| Op | What it computes | Kernels | Gradient for |\n|---|---|---|---|")
    for op in map(mg.get_op, mg.list_ops()):
        parameters = list(op.inputs)
        if op.attributes:
            parameters += ["*", *op.attributes]
        docstring = inspect.getdoc(op) or ""
        first_line = docstring.partition("\n")[0]
        summary = first_line.replace("|", r"\|").replace("*", r"\*")  # Both mean something in Markdown.
        kernels = "none: a view" if op.is_view else ", ".join(sorted(op.kernels))
        rules = ", ".join(name for name in op.inputs if name in op.rules)
        print(f"| `{op.name}({', '.join(parameters)})` | {summary} | {kernels} | {rules} |")
    return 0


def run(script: str, arguments: list[str]) -> int:
    """Run a script for PyTorch as `python script.py` would, with minigrad in the place of PyTorch."""
    path = Path(script).absolute()
    if not path.is_file():
        print(f"minigrad run: there is no file {script}", file=sys.stderr)
        return 2
    sys.argv = [script, *arguments]
    if sys.path[0] == os.getcwd():  # `python -m` put it there.
        del sys.path[0]
    sys.path.insert(0, str(path.resolve().parent))
    mg.install_as_torch()
    # Unlike that of runpy, this module stays `__main__` for threads and exit handlers that outlive the script's code.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        below = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(below), below)
        return 1
    return 0


def main() -> int:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m minigrad", description="With no command, describe the driver.")
    commands = parser.add_subparsers(dest="command")
    check_parser = commands.add_parser("check", help="test every op on this driver")
    check_parser.add_argument("ops", nargs="*", help="only these")
    check_parser.add_argument("--coverage", action="store_true", help="say what was tried for each op")
    commands.add_parser("report", help="the driver, the check and a one-minute benchmark, to paste into an issue")
    commands.add_parser("ops", help="list the ops, as Markdown")
    run_parser = commands.add_parser("run", help="run a script for PyTorch, with minigrad in its place")
    run_parser.add_argument("script")
    run_parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    args = parser.parse_args()
    if args.command == "run":
        return run(args.script, sys.argv[sys.argv.index(args.script, 2) + 1 :])  # argparse would drop a "--".
    if args.command == "ops":
        return reference()
    if args.command == "report":
        return report()
    status = describe()
    if status == 0 and args.command == "check":
        return check(args.ops, args.coverage)
    return status


if __name__ == "__main__":
    sys.exit(main())
