"""The arithmetic, with no process."""

import threading
from functools import partial
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuvitals.catalog import gpu
from gpuvitals.nvml import calls, messages, plan
from gpuvitals.nvml.messages import GpuReport
from gpuvitals.nvml.reading_types import Tier
from gpuvitals.nvml.turns import Turns
from gpuvitals.sources.gpus.record import GpuRecord
from gpuvitals.sources.gpus.totals import PEAK_SECONDS, Peak, Total
from rig.waiting import wait_for


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 100)), min_size=1))
def test_a_peak_is_the_highest_value_of_the_last_minute(steps):
    peak, now, history = Peak(), 0, []
    for gap, value in steps:
        now += gap
        history.append((now, value))
        assert peak.add(now, value) == max(v for at, v in history if at >= now - PEAK_SECONDS)


@given(st.integers(2**32 - 5000, 2**32 - 1), st.lists(st.integers(0, 2000)))
def test_a_wrapping_counter_stays_exact(true, steps):
    total = Total(wraps=True)
    for step in [0, *steps]:
        true += step
        assert total.follow(true % 2**32) == true


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 10)), min_size=1))
def test_a_counter_that_comes_and_goes_never_falls_or_jumps(steps):
    total, driver, values = Total(), 90_000, []
    for readable, step in steps:
        driver += step
        values.append(total.follow(driver) if readable else total.add(step))
    assert all(0 <= after - before <= 10 for before, after in pairwise(values))


@pytest.mark.parametrize("interval", [0.01, 0.5, 1, 1.3, 4, 12, 13, 29])
@pytest.mark.parametrize("offset", [0, 7])
def test_no_slow_reading_gets_older_than_thirty_seconds(monkeypatch, interval, offset):
    now = 0
    monkeypatch.setattr(plan, "time", type("Time", (), {"monotonic": lambda: now}))
    schedule, reads = plan.Schedule(interval), [0]
    for _ in range(200):
        now += interval
        schedule.advance()
        if (Tier.SLOW, offset) in schedule.due_groups():
            reads.append(now)
    assert max(after - before for before, after in pairwise([*reads, now])) <= 30

    now += 60  # a hang: everything is due after it
    schedule.advance()
    assert all(schedule.due(tier) for tier in Tier)
    assert sorted(schedule.due_groups()) == [(tier, n) for tier in Tier for n in range(tier)]


def test_a_slow_read_holds_up_no_other_and_each_is_made_once():
    turns, done, stuck = Turns(), [], threading.Event()
    for _ in range(4):
        threading.Thread(target=turns.serve, daemon=True).start()
    reads = [partial(done.append, number) for number in range(3)]
    turns.run([stuck.wait, *reads])
    for _ in range(99):
        turns.run(reads)
    wait_for(lambda: len(done) == 300)
    stuck.set()
    assert sorted(done) == sorted([0, 1, 2] * 100)


@given(st.lists(st.binary(max_size=50)), st.integers(1, 40))
def test_messages_arrive_whole_however_the_stream_is_cut(sent, size):
    stream, buffer, received = b"".join(map(messages.frame, sent)), bytearray(), []
    for start in range(0, len(stream), size):
        buffer += stream[start : start + size]
        received += messages.unframe(buffer)
    assert (received, buffer) == (sent, b"")


@pytest.mark.parametrize(("began", "expected"), [(9.9, 200), (10.1, 150)])
def test_a_counter_falls_at_a_reset_but_not_at_a_handover_between_workers(began, expected):
    def whole(began, value):
        counters = {(gpu.ENERGY.name, ()): value, (gpu.THROTTLED_SECONDS.name, ("a",)): value}
        return GpuReport(0, began, True, counters | {(gpu.POWER.name, ()): value}, (), {}, (), [])

    record = GpuRecord(0, "GPU-a", set())
    record.apply(whole(9.0, 200), now=10)
    record.apply(whole(began, 150), now=10.2)
    assert record.series[gpu.ENERGY] == {record.key: expected}
    assert record.series[gpu.THROTTLED_SECONDS] == {(*record.key, "a"): expected}
    assert record.series[gpu.POWER] == {record.key: 150}


def test_one_odd_look_at_a_stalled_thread_does_not_change_where_it_is():
    call = calls._Call("DeviceGetClockInfo", 0)
    looks = [True] * 9 + [False, True] + [False] * 9 + [True]
    answers = [call.note_look(in_kernel=look) for look in looks]
    assert answers == [True] * 15 + [False] * 6
