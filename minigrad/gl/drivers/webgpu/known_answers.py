"""A quick test of a driver before its first use. Metal, for one, compiles with fast maths, which may lose NaN."""

from __future__ import annotations

import numpy as np

from minigrad.core.dtypes import Array
from minigrad.gl.codegen.text import shader_file
from minigrad.gl.drivers.interface import BufferRange, DispatchPlan, Driver, Lease

_MATRIX = np.arange(16).reshape(4, 4) ** 2 % 11 - 5
_LARGE = 41 * 2**30 + 2**32 - 1

# In the order of the results of known_answers.glsl.
ANSWERS = {
    "NaN": [1, 1, 0, np.inf],
    "division": [1, 1, -np.inf, 7],
    "int64": [_LARGE >> 32, _LARGE * 41 >> 32, -_LARGE // 2**32, 1],
    "precise sums": [1, 1],
    "matmul": (_MATRIX @ _MATRIX).ravel().tolist(),
}


def wrong_answers(driver: Driver) -> list[str]:
    """The subjects that the driver gets wrong."""
    ends = np.cumsum([len(answers) for answers in ANSWERS.values()])
    results = np.split(_run(driver, ends[-1]), ends[:-1])
    return [name for (name, answers), got in zip(ANSWERS.items(), results, strict=True) if got.tolist() != answers]


def _run(driver: Driver, count: int) -> Array:
    arrays = np.array([0, 1, 41, 3e38, *_MATRIX.ravel()], np.float32), np.full(count, np.nan, np.float32)
    leases = [Lease(), Lease()]
    for lease, array in zip(leases, arrays, strict=True):
        lease.buffer = driver.new_buffer(array.nbytes)
        lease.buffer.write(array)
    ranges = [BufferRange(slot, 0, array.nbytes) for slot, array in enumerate(arrays)]
    program = driver.compile(shader_file(__file__, "known_answers"), use_textures=False)
    driver.prepare(program, DispatchPlan("known answers", ranges, {}, [], [range(1)])).run(leases, [])
    leases[1].buffer.read_into(arrays[1], 0)
    for lease in leases:
        lease.buffer.free()
    return arrays[1]
