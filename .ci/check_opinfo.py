"""Run the comparison with PyTorch's OpInfo samples, and fail if a result differs or too few were compared.

Usage: check_opinfo.py LEAST_MATCHED SCRIPT [its arguments]

The script only prints its totals, and always exits with 0. It does not compare a sample that minigrad refuses, so
LEAST_MATCHED is what notices that ops have begun to raise.
"""

import contextlib
import importlib
import io
import re
import sys
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db


def stable_sort(input, dim=-1, descending=False, stable=True):
    return torch.sort(input, dim=dim, descending=descending, stable=True)


def stable_argsort(input, dim=-1, descending=False, stable=True):
    return stable_sort(input, dim, descending).indices


def stable_topk(input, k, dim=-1, largest=True, sorted=True):
    values, indices = stable_sort(input, dim, largest)
    if input.ndim == 0:
        return values, indices
    return values.narrow(dim, 0, k), indices.narrow(dim, 0, k)


# PyTorch leaves the order of ties open. Giving it minigrad's order means that these ops need no exemption.
STABLE = {"sort": stable_sort, "argsort": stable_argsort, "topk": stable_topk}
for op in op_db:
    if op.name in STABLE:
        op.op = STABLE[op.name]
    elif op.name == "linalg.lstsq":  # One variant drops two of the four results.
        op.op = torch.linalg.lstsq

least_matched = int(sys.argv[1])
sys.argv = sys.argv[2:]
# PyTorch inspects the stack for each sample, which is slow under runpy. So the script is imported.
script = Path(sys.argv[0])
sys.path.append(str(script.parent))
with contextlib.redirect_stdout(io.StringIO()) as output:
    importlib.import_module(script.stem).main()
report = output.getvalue()
print(report, end="")

totals = re.search(r"matched (\d+), refused \d+, silently different (\d+), only torch raised (\d+)", report)
if totals is None:
    sys.exit("opinfo: the report has no totals")
matched, different, only_torch_raised = map(int, totals.groups())
if different or only_torch_raised:
    sys.exit(f"opinfo: {different} samples differ from PyTorch, and only PyTorch raised for {only_torch_raised}")
if matched < least_matched:
    sys.exit(f"opinfo: {matched} samples matched, and {least_matched} must: run it with -v to see the refusals")
