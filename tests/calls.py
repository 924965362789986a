"""Counting what reaches the driver."""

import moderngl
from drivers import DRIVER

from minigrad.gl.drivers.current import driver, on_driver


@on_driver
def submit():
    """Hand the driver all launches that wait in a batch."""
    driver().batch.submit()


class Calls:
    """How many `dispatches`, `compilations` and `downloads` have reached moderngl or wgpu."""

    def __init__(self, monkeypatch):
        submit()
        counts = vars(self)["counts"] = {"dispatches": 0, "compilations": 0, "downloads": 0}

        def count(owner, method, counter):
            original = getattr(owner, method)

            def counted(*args, **kwargs):
                counts[counter] += 1
                return original(*args, **kwargs)

            monkeypatch.setattr(owner, method, counted)

        for entry in _entry_points():
            count(*entry)

    def __getattr__(self, name):
        submit()
        return self.counts[name]

    def __setattr__(self, name, value):
        submit()
        self.counts[name] = value


def _entry_points():
    if DRIVER == "opengl":
        yield moderngl.ComputeShader, "run", "dispatches"
        yield moderngl.Context, "compute_shader", "compilations"
        yield moderngl.Buffer, "read", "downloads"
        yield moderngl.Buffer, "read_into", "downloads"
    else:
        from wgpu.backends import wgpu_native as wgpu

        yield wgpu.GPUComputePassEncoder, "dispatch_workgroups", "dispatches"
        yield wgpu.GPUDevice, "create_compute_pipeline", "compilations"
        yield wgpu.GPUBuffer, "read_mapped", "downloads"
