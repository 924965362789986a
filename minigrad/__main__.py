"""`python -m minigrad`: describe the driver, check every op on it, or list the ops."""

from __future__ import annotations

import argparse
import inspect
import platform
import sys

import minigrad as mg
from minigrad import plugins
from minigrad.declare import Shader


def describe() -> int:
    """Print what a bug report needs."""
    print(f"minigrad {mg.__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        device = mg.get_default_device()
    except (RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    facts = {"device": device.type} | (mg.gl.info() if device == "gl" else {})
    for name, value in (facts | {f"plugin {name}": text for name, text in plugins.report.items()}).items():
        print(f"{name.replace('_', ' ')}: {value}")
    return 0


def _can_check(op: mg.Op) -> bool:
    if isinstance(op, Shader) and op.examples is None:
        print(f"skip  {op.name}: it declares no examples")
        return False
    return True


def check(names: list[str]) -> int:
    """Run `check_op` on some ops, or on all."""
    failed = []
    names = names or [name for name in mg.list_ops() if _can_check(mg.get_op(name))]
    for name in names:
        try:
            print(f"ok    {name} (derivatives checked: {mg.testing.check_op(name)})", flush=True)
        except Exception as error:
            failed.append(name)
            print(f"FAIL  {name}: {type(error).__name__}: {error}", flush=True)
    print(f"{len(names) - len(failed)} ops passed, {len(failed)} failed", *failed)
    return int(bool(failed))


def reference() -> int:
    """Print the registry as a Markdown table."""
    print("| Op | What it computes | Kernels | Gradient for |\n|---|---|---|---|")
    for op in map(mg.get_op, mg.list_ops()):
        parameters = ", ".join([*op.inputs, *["*"] * bool(op.attributes), *op.attributes])
        summary = (inspect.getdoc(op) or "").partition("\n")[0].translate({ord(c): f"\\{c}" for c in "|*"})
        kernels = "none: a view" if op.is_view else ", ".join(sorted(op.kernels))
        rules = ", ".join(name for name in op.inputs if name in op.rules)
        print(f"| `{op.name}({parameters})` | {summary} | {kernels} | {rules} |")
    return 0


def main() -> int:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m minigrad", description="With no command, describe the driver.")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("check", help="test every op on this driver").add_argument("ops", nargs="*", help="only these")
    commands.add_parser("ops", help="list the ops, as Markdown")
    args = parser.parse_args()
    if args.command == "ops":
        return reference()
    return describe() or (check(args.ops) if args.command == "check" else 0)


if __name__ == "__main__":
    sys.exit(main())
