"""A mistake of our own in reading one GPU costs only that GPU."""

from contextlib import closing

from gpuvitals.catalog import gpu
from gpuvitals.settings import Settings, Simulation
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.source import Draft
from rig.waiting import wait_for

LIBRARY = """
from gpuvitals.nvml.binding import DriverLibrary

class Buggy(DriverLibrary):
    def __init__(self, _, calls):
        super().__init__(calls)

    def device(self, index):
        assert index != 1
        return super().device(index)
"""


def test_an_exception_is_blamed_on_its_gpu(standin, workdir, monkeypatch):
    (workdir / "buggy.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(workdir)
    for name, value in standin("h100x8", "gpus = 3").env.items():
        monkeypatch.setenv(name, value)
    buggy = Simulation("buggy:Buggy", "")
    with closing(
        GpuSource(Settings(pipeline_dir=workdir, state_dir=workdir, simulation=buggy))
    ) as source:

        def up():
            source.read(draft := Draft())
            return list(draft.family(gpu.UP).values())

        wait_for(lambda: up() == [1, 0, 1])
