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

        for counter, (owner, method) in entry_points().items():
            count(owner, method, counter)
        count(moderngl.Buffer, "read", "downloads")  # moderngl's other way to download.

    def __getattr__(self, name):
        submit()
        return self.counts[name]

    def __setattr__(self, name, value):
        submit()
        self.counts[name] = value


def entry_points():
    """The method that does each kind of call, as an owner and a name."""
    if DRIVER == "opengl":
        return {
            "dispatches": (moderngl.ComputeShader, "run"),
            "compilations": (moderngl.Context, "compute_shader"),
            "downloads": (moderngl.Buffer, "read_into"),
        }
    from wgpu.backends import wgpu_native as wgpu

    return {
        "dispatches": (wgpu.GPUComputePassEncoder, "dispatch_workgroups"),
        "compilations": (wgpu.GPUDevice, "create_compute_pipeline"),
        "downloads": (wgpu.GPUBuffer, "read_mapped"),
    }


def note_dispatches(monkeypatch, run=True):
    """A list that gets the number of workgroups in each dispatch. Without `run`, nothing is computed."""
    submit()
    groups, (owner, method) = [], entry_points()["dispatches"]
    original = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, count: groups.append(count) or (run and original(self, count)))
    return groups
