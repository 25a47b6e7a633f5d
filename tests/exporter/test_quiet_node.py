"""Work that is saved while nothing happens, and done again as soon as something does."""

from unittest.mock import Mock

from gpuvitals.service import open_sources
from gpuvitals.settings import Settings
from gpuvitals.sources.diagnosis import find_diagnosis
from gpuvitals.sources.inventory import InventorySource
from gpuvitals.sources.sampler import Sampler
from rig.standin import StandIn
from rig.waiting import wait_for


def test_a_quiet_node_is_judged_less_often_until_a_state_changes(workdir, monkeypatch, stack):
    driver = StandIn(workdir, "h100x8", "gpus = 2")
    for name, value in driver.env.items():
        monkeypatch.setenv(name, value)
    paths = {name: workdir / name for name in ("pipeline_dir", "state_dir", "sysfs", "kmsg")}
    paths["kmsg"].touch()
    sources = stack.enter_context(open_sources(Settings(interval=0.02, **paths)))
    sampler, diagnosis, journal = Sampler(sources, 0.02), find_diagnosis(sources), sources[-1]
    (inventory,) = (source for source in sources if isinstance(source, InventorySource))
    diagnosis.report = Mock(wraps=diagnosis.report)
    inventory._compare = Mock(wraps=inventory._compare)
    journal._gap = journal._least_gap = 0  # A look falls due in every refresh.

    def work_in(refreshes):
        """The reports that the journal asks for, and the comparisons with the inventory."""
        diagnosis.report.reset_mock()
        inventory._compare.reset_mock()
        for _ in range(refreshes):
            sampler.refresh()
            wait_for(journal._task.done, interval=0.001)
            journal._gap = 0
        return diagnosis.report.call_count, inventory._compare.call_count

    assert work_in(4)[0] >= 3  # While it warms up, the checks cannot be made.
    wait_for(lambda: work_in(8) == (2, 0))
    driver.append("gpu.1.remapped_failure = 1")
    wait_for(lambda: work_in(8)[0] == 8)
