"""The cause that is named for invented slow items."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvitals.catalog import diagnosis
from gpuvitals.diagnosis.tail import find_slow_items
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import Parts, PoolChange
from gpuvitals.snapshot import ITEMS, GpuProcess, GpuSpell
from gpuvitals.sources.diagnosis import TailSeries
from tests.diagnosis.tails import PID, PIPE, UUID, History, queue, stage, untimed

USUAL = stage(cpu=0.005, asleep=0.005, size=2)
WAITS = stage(cpu=0.005, asleep=0.155, size=2, at="refill")


def like_usual(size=2, at=None, **more):
    parts = {"cpu": 0.005, "asleep": 0.005}
    return stage(size=size, at=at, **(more | {k: v + more.get(k, 0) for k, v in parts.items()}))


@pytest.mark.parametrize("objective", [0.05, None])
@pytest.mark.parametrize(
    ("slow", "cause", "words"),
    [
        (WAITS, "wait", "wait 150 ms in refill (app.py:12)"),
        (
            like_usual(cpu=0.09, at="index"),
            "compute",
            "90 ms more on the CPU, in index (app.py:12)",
        ),
        (like_usual(cpu=0.09, core=0.12), "compute", "more on the CPU, in work"),
        (like_usual(cpu=0.09, size=48), "input", "size 48; the usual one has 2"),
        (like_usual(asleep=0.09, size=48), "input", "90 ms more in work"),
        (like_usual(asleep=0.5, size=4, at="refill"), "wait", "in refill"),
        (like_usual(gc=0.08, cpu=0.02), "gc", "collections of 80 ms"),
        (like_usual(core=0.08), "contention", "for a core"),
        (like_usual(gil=0.08, at="report"), "contention", "another thread holds in report"),
        (like_usual(loop=0.08), "contention", "their turn on an event loop"),
        (like_usual(unmeasured=0.08), "unknown", "No cause explains most"),
        (like_usual(cpu=0.03, asleep=0.04, gc=0.03), "unknown", "40% is waiting"),
    ],
)
def test_each_cause(objective, slow, cause, words):
    tail = History(objective).play([USUAL], [slow]).tail()
    assert (tail.cause, tail.stage) == (cause, None if cause == "unknown" else "work")
    assert words in tail.summary


@pytest.mark.parametrize("scale", [0.01, 1, 1000])
def test_it_works_from_100_microseconds_to_10_seconds(scale):
    usual, slow = stage(cpu=0.01 * scale), stage(cpu=0.01 * scale, asleep=0.15 * scale)
    assert History(None, gap=0.2).play([usual], [slow]).tail().cause == "wait"


@pytest.mark.parametrize(
    ("before", "meanwhile", "blamed"), [(0, 0.8, True), (500, 0, False), (500, 0.05, False)]
)
def test_a_cgroup_is_blamed_only_for_throttling_while_the_items_were_slow(
    before, meanwhile, blamed
):
    history = History()
    history.throttled = before
    earlier = history.snapshot()
    history.throttled += meanwhile
    tail = history.play([USUAL], [like_usual(core=0.08)]).tail(earlier=[earlier])
    assert tail.cause == "contention"
    assert ("cgroup was throttled for 800 ms of the last 22 s" in tail.summary) == blamed
    assert ("CPU limit" in tail.advice) == blamed


def test_the_slowest_items_are_shown_beside_the_usual_one():
    history = History().play([stage("parse", cpu=0.001), USUAL], [stage("parse", cpu=0.001), WAITS])
    history.add(stage("parse", cpu=0.001), like_usual(cpu=0.29))
    tail = history.tail()
    assert (len(tail.slowest), tail.slow_items, tail.usual.seconds) == (
        10,
        11,
        pytest.approx(0.011),
    )
    slowest = tail.slowest[0]
    assert (slowest.trace_id, slowest.cause) == ("trace-0.301", "compute")
    assert [(s.name, s.start, round(s.excess, 3)) for s in slowest.steps] == [
        ("parse", 0, 0),
        ("work", 0.001, 0.29),
    ]


def test_of_two_causes_the_larger_is_named_and_the_other_mentioned():
    history = History().play([USUAL], [WAITS], 6).play([USUAL], [like_usual(cpu=0.075)], 6)
    tail = history.tail()
    assert (tail.cause, tail.share) == ("wait", pytest.approx(2 / 3))
    assert "Another 33% of their extra time is more CPU time" in tail.advice


def test_a_cause_that_has_stopped_gives_way_to_the_one_that_goes_on():
    history = History().play([USUAL], [like_usual(gc=0.6)])
    history.play([USUAL], [WAITS], rounds=9)
    assert history.tail().cause == "gc"

    for _ in range(15):
        tail = history.play([USUAL], [WAITS], rounds=1).tail()
        assert (tail.cause, tail.code[0].function) == ("wait", "refill")
    assert "another cause" not in history.play([USUAL], [WAITS], rounds=5).tail().advice


def test_a_cause_that_has_stopped_is_still_mentioned():
    history = History().play([USUAL], [like_usual(gc=0.6)]).play([USUAL], [WAITS])
    assert history.tail().advice.endswith(
        "Until 23 s ago, there was another cause: garbage collection, in work."
    )


def test_a_rare_cause_stands_until_it_is_overdue():
    history = History()
    for _ in range(2):
        history.play([USUAL], [like_usual(gc=0.9)], rounds=3, every=1)
        history.play([USUAL], [WAITS], rounds=11)
    assert history.tail().cause == "gc"


def test_one_very_slow_first_item_does_not_decide():
    history = History()
    history.add(like_usual(cpu=20))
    assert history.play([USUAL], [WAITS]).tail().cause == "wait"


def test_a_size_that_usual_items_also_have_is_no_cause():
    history, dice = History(), random.Random(1)
    for number in range(200):
        history.add(like_usual(10 ** dice.uniform(3, 6), asleep=0.15 * (number % 10 == 0)))
    assert history.tail().causes["wait"] > 0.8


def bursts(number):
    history = History()
    history.on_gpu = "another"
    for _ in range(number):
        start = history.play([queue(0, 0), USUAL], [queue(0, 0), USUAL], 2).now
        for ahead in range(30):
            history.add(queue(0.01 * ahead, ahead), USUAL, start=start)
        history.now += 1
    return history


def test_a_burst_gets_the_workers_that_meet_the_objective():
    history = bursts(1)
    tail = history.tail()
    assert (tail.cause, tail.queue, tail.stage) == ("queue", "inbox", "work")
    assert tail.summary.endswith("behind bursts of 30.")
    # Each of eight workers has at most four of the burst, at 10 ms each.
    assert tail.advice == "8 workers for work would keep the p99 under 50 ms."
    assert history.tail("work").advice == "Start with the bottleneck, work."


def test_bursts_that_recur_keep_their_advice_while_one_saturates_the_stage():
    history = bursts(2)
    assert history.tail("work") == history.tail()
    assert history.tail("work").advice == "8 workers for work would keep the p99 under 50 ms."


def test_a_burst_that_fills_its_queue_may_be_larger():
    history = bursts(1)
    history.capacities["inbox"] = 29
    assert history.tail().summary.endswith("behind bursts of 30 or more.")


def behind_a_slow_item(waiting):
    history = History()
    for _ in range(3):
        history.play([USUAL], [USUAL], 1)
        start = history.add(WAITS).start
        for place in range(1, 6):
            history.add(
                untimed(unmeasured=1e-5),
                waiting(0.16 - 0.015 * place),
                USUAL,
                start=start + 0.02 * place,
            )
    return history.tail()


def test_a_queue_behind_one_slow_item_names_what_that_one_does():
    tail = behind_a_slow_item(lambda seconds: queue(seconds, 2))
    assert (tail.cause, tail.code[0].function) == ("queue", "refill")
    assert "behind a few that wait 150 ms in refill" in tail.summary


@pytest.mark.parametrize("kind", [item_ring.LATE, item_ring.UNTIMED])
def test_items_that_a_slow_one_holds_up_in_no_queue_take_its_cause(kind):
    tail = behind_a_slow_item(lambda seconds: untimed(kind, unmeasured=seconds))
    assert (tail.cause, tail.stage, tail.share) == ("wait", "work", pytest.approx(1))


def test_a_pass_in_another_process_explains_its_items_wait():
    history = History()
    for number in range(1, 101):
        work = stage(cpu=0.01 if number % 10 else 0.2)
        start = history.add(untimed(asleep=work.seconds + 0.001), item=number).start
        history.add(work, name="work", item=number, start=start + 0.0005)
    tail = history.tail()
    assert (tail.cause, tail.stage) == ("compute", "work")
    assert "work" in [step.name for step in tail.slowest[0].steps]


def test_with_no_items_the_worst_stage_is_explained():
    history = History(None)
    for number in range(1, 101):
        history.add(stage("parse", cpu=0.01 if number % 10 else 0.03), name="parse")
        history.add(USUAL if number % 10 else WAITS, name="work")
    assert history.tail().summary.startswith("Slow passes through work wait 150 ms")


class TestNoCause:
    def test_ordinary_variation_is_no_tail(self):
        history, dice = History(None), random.Random(1)
        for _ in range(500):
            history.add(stage(cpu=0.01 * dice.lognormvariate(0, 0.25)))
        assert history.tail() is None

    def test_an_objective_that_is_met_is_no_tail(self):
        assert History(0.5).play([USUAL], [WAITS]).tail() is None

    def test_a_few_hiccups_in_many_items_are_no_tail(self):
        history = History()
        for number in range(40):
            history.add(USUAL, weight=100)
            if number % 20 == 0:
                history.add(WAITS)
        assert history.tail() is None

    def test_a_warm_up_is_no_tail_once_many_usual_items_have_followed(self):
        history = History(gap=0).play([WAITS], [WAITS], 1)
        for _ in range(40):
            history.add(USUAL, weight=100)
        assert history.tail() is None

    def test_too_few_slow_items_are_said_to_be(self):
        tail = History().play([USUAL], [WAITS], 4).tail()
        assert (tail.cause, len(tail.slowest)) == ("unknown", 4)
        assert tail.summary.startswith("Too few slow items")

    def test_where_every_item_is_late_there_is_nothing_to_compare(self):
        tail = History().play([WAITS], [WAITS]).tail()
        assert (tail.cause, tail.usual) == ("unknown", None)

    def test_a_tail_that_has_ended_goes_and_a_rare_one_stays(self):
        history = History().play([USUAL], [WAITS])
        assert history.play([USUAL], [USUAL], 40).tail() is None
        rare = History(gap=6).play([USUAL], [WAITS], every=20)
        assert rare.play([USUAL], [USUAL], 3).tail().cause == "wait"


class TestCoincidence:
    @pytest.fixture
    def history(self):
        return History().play([USUAL], [WAITS], every=25)

    def around_slow_items(self, history):
        return [(timing.start - 0.5, timing.end + 0.5) for timing in history.late]

    def test_throttling(self, history):
        history.spells = [
            GpuSpell(*t, False, "hw_thermal") for t in self.around_slow_items(history)
        ]
        tail = history.tail()
        assert (tail.cause, tail.stage, tail.code) == ("gpu", "work", ())
        assert "throttling of GPU 3 by heat" in tail.summary

    def test_a_line_that_usual_items_never_run_outweighs_a_doubtful_spell(self):
        history = History().play([like_usual(at="infer")], [WAITS])
        history.spells = [GpuSpell(0, 1e9, False, "sw_power_cap")]
        assert history.tail().cause == "wait"

    def test_throttling_that_has_made_every_item_slow(self):
        history = History().play([USUAL], [USUAL])
        onset = history.now
        history.play([WAITS], [WAITS], 30).spells = [GpuSpell(onset, 1e9, True, "hw_thermal")]
        assert history.tail().cause == "gpu"

    @pytest.mark.parametrize(
        ("pid", "program", "ours_is_listed", "cause"),
        [
            (7, "unknown", True, "gpu"),
            (7, "notebook", False, "gpu"),
            (PID, "app.py", True, "wait"),
            # These may be our own process, seen from outside its container.
            (7, "app.py", False, "wait"),
            (7, "unknown", False, "unknown"),
        ],
    )
    def test_a_neighbour(self, history, pid, program, ours_is_listed, cause):
        times = self.around_slow_items(history)
        history.spells = [GpuSpell(*each, False, "", pid, program) for each in times]
        history.processes = (GpuProcess(UUID, PID, 1, 0.0),) * ours_is_listed
        assert history.tail().cause == cause

    @pytest.mark.parametrize(("steady", "cause"), [(True, "wait"), (False, "unknown")])
    def test_throttling_in_every_reading_proves_nothing(self, history, steady, cause):
        history.spells = [GpuSpell(0, 1e9, steady, "sw_power_cap")]
        assert history.tail().cause == cause

    @pytest.mark.parametrize(
        ("pid", "retries", "shift", "cause", "words"),
        [
            (PID, 1, 0, "allocator", "retries"),
            (PID, 0, 0, "allocator", "new allocations"),
            (PID, 1, 2, "wait", "refill"),
            (7, 1, 0, "wait", "refill"),
        ],
    )
    def test_the_allocator(self, history, pid, retries, shift, cause, words):
        starts = [timing.start + shift for timing in history.late]
        history.changes = [PoolChange(pid, at, at + 0.02, retries, 1 - retries) for at in starts]
        assert (history.tail().cause, words in history.tail().summary) == (cause, True)


def test_the_metric_counts_each_slow_item_once_by_its_cause():
    history, series = History(), TailSeries(since=0)
    for slow in (like_usual(gc=0.1), WAITS):
        for _ in range(10):
            series.after(history.play([USUAL], [slow], 1).snapshot())
    found = series.after(history.play([USUAL], [USUAL], 2).snapshot())
    excess = {key[-1]: round(value, 6) for key, value in found[diagnosis.TAIL_EXCESS].items()}
    assert len(excess) == 9
    assert {cause: value for cause, value in excess.items() if value} == {"wait": 1.5, "gc": 1}
    assert found[diagnosis.TAIL_INFO] == {(*PIPE, "wait", "work", "", "refill", "app.py", "12"): 1}


SECONDS = st.sampled_from([0.0, 1e-9, 0.001, 0.2, 1e9])
STEPS = st.builds(
    item_ring.Step,
    *(st.integers(0, 3), st.sampled_from(["work", "inbox"]), SECONDS, SECONDS, SECONDS, SECONDS),
    st.builds(Parts, *[SECONDS] * 6),
    st.just(WAITS.sites),
)
ITEM = st.tuples(st.lists(STEPS, min_size=1, max_size=3), st.sampled_from([ITEMS, "work"]))


@settings(max_examples=60)
@given(st.lists(ITEM, min_size=2, max_size=5), st.sampled_from([None, 0.05]), SECONDS)
def test_no_figures_that_a_segment_can_hold_break_it(kinds, objective, gap):
    history = History(objective, gap)
    for steps, name in kinds * 6:
        history.add(*steps, name=name)
    history.changes = [PoolChange(PID, 1000, 1001, 1, 1)]
    if slow := find_slow_items(Window([history.snapshot()]), PIPE):
        tail = slow.tail(None)
        assert 0 <= tail.share <= 1.000001
        assert all(seconds >= 0 for seconds in slow.seconds_by_cause(0, 1e12).values())


@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(STEPS, max_size=4), SECONDS, SECONDS), min_size=1, max_size=6))
def test_no_figures_in_a_backlog_break_it(kinds):
    history = History().play([queue(0, 0), USUAL], [queue(0, 0), USUAL], 1)
    history.capacities["inbox"] = 1e9
    for steps, ahead, later in kinds * 6:
        history.add(queue(1e11, ahead), *steps, start=history.now)
        history.now += min(later, 1)
    tail = history.tail()
    assert tail.queue == "inbox"
    assert tail.summary.startswith("Slow items wait")
