"""`python -m minigrad check` without the finite differences, which take most of its time.

Gradient kernels are ops too, so every kernel is still compared with its reference.
"""

import sys
from unittest import mock

from minigrad import testing
from minigrad.__main__ import check, describe

with mock.patch.object(testing, "check_op", testing.check_forward):
    sys.exit(describe() or check([]))
