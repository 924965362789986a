"""What `import torch` finds in a process that was spawned by a script under `python -m minigrad run`."""

import sys

from minigrad.compat.mode import enter

del sys.modules["torch"]
enter()
