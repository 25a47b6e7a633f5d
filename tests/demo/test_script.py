"""The simulated node tells one possible story, whatever is played and for how long."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuvitals.demo import node
from gpuvitals.demo.driver.library import SimulatedLibrary
from gpuvitals.demo.scenarios import SCENARIOS
from gpuvitals.demo.script import Script, play
from gpuvitals.nvml.library import Code, NvmlError

plays = st.sets(st.sampled_from(list(SCENARIOS)), max_size=5).map(list)
moments = st.floats(0, 30) | st.floats(0, 30 * 86400)


def counters(picture):
    pool = picture.service.pool
    errors = [
        (gpu.corrected_errors, gpu.uncorrected_errors, gpu.pcie_replays, gpu.nvlink_errors)
        for gpu in picture.gpus
    ]
    return [*sum(errors, ()), pool.retries, pool.ooms, picture.swapped_bytes, len(picture.xids)]


@given(plays, moments, moments)
def test_any_mix_of_faults_is_physically_possible(scenarios, now, since):
    picture = play(scenarios, now, since)
    for gpu in picture.gpus:
        assert 0 <= gpu.memory_used <= node.MEMORY_USABLE
        assert 0 <= gpu.tensor_activity <= gpu.sm_activity <= gpu.busy <= 1
        assert 0 < gpu.watts <= node.POWER_LIMIT_WATTS
        assert 20 < gpu.celsius < 95
        assert node.MIN_CLOCK_MHZ <= gpu.clock_mhz <= node.MAX_CLOCK_MHZ
    for pool in (picture.service.pool, picture.training.pool):
        assert 0 <= pool.inactive_split <= pool.reserved - pool.allocated
        assert pool.driver_free >= 0


@given(plays, moments, moments)
def test_counters_never_fall(scenarios, since, later):
    before, after = (counters(play(scenarios, t, t)) for t in (since, since + later))
    assert all(old <= new for old, new in zip(before, after, strict=True))


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "healthy"])
def test_a_fault_changes_the_node(name):
    assert play([name], 100, since=10) != play([], 100, since=10)


def test_faults_wait_for_the_driver_and_then_for_their_time(tmp_path):
    script = Script(["hang"], 0, tmp_path)
    elsewhere = Script.loads(script.dumps())
    assert not elsewhere.node().training.hung_gpu
    assert script.start()
    assert elsewhere.node().training.hung_gpu
    assert not elsewhere.start(), "a new worker must not set the clock back"

    (tmp_path / "later").mkdir()
    later = Script(["hang"], 3600, tmp_path / "later")
    later.start()
    assert not later.node().training.hung_gpu


def test_an_xid_is_reported_once_even_to_a_new_worker(tmp_path):
    def worker():
        library = SimulatedLibrary(Script(["xid"], 0, tmp_path).dumps())
        library.device(node.LLM_GPU).watch_xids()
        return library

    first = worker()
    assert first.wait_for_xid(0) == (node.LLM_GPU, 31)
    for library in (first, worker()):
        started = time.monotonic()
        with pytest.raises(NvmlError) as caught:
            library.wait_for_xid(0.05)
        assert caught.value.code == Code.TIMEOUT
        assert time.monotonic() - started >= 0.05, "the caller would spin"
