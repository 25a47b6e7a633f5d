"""Slow ranks among many, on invented steps whose stacks are sampled with a fixed seed."""

import itertools
import random
import re
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import mean

import pytest

from gpuvitals.catalog import gpu, health, ranks
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.catalog.labels import PlaceLabels, RankHost, RankLabels
from gpuvitals.diagnosis.ranks import judge_jobs
from gpuvitals.diagnosis.ranks.comparison import Unsettled
from gpuvitals.diagnosis.ranks.job import find_jobs
from gpuvitals.diagnosis.ranks.slow import SlowRank
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import code
from gpuvitals.segment.code import Site, Times
from gpuvitals.segment.code_reader import CodeKey
from gpuvitals.segment.rank import Samples
from gpuvitals.snapshot import RankDetail, Snapshot

FRAME = 1.3
JOB = ("ada", "train", "default", "41")


def play(
    size,
    timing,
    seconds=20,
    *,
    named=True,
    numbered=False,
    cards=lambda rank: {},
    looks=30,
    device=0.0,
    seed=1,
):
    """`timing(rank, step, dice)` gives its seconds in its loader, in its code and off a core.

    Each then waits for the slowest, and for its `device`. `named` says whether the client can tell.
    """
    dice, totals = random.Random(seed), [Counter() for _ in range(size)]
    frames, now, step = [], 0.0, 0
    while now < seconds:
        steps, began = [], now
        while now < began + FRAME:
            times = [timing(rank, step, dice) for rank in range(size)]
            steps.append((now, period := max(map(sum, times)) + device, times))
            now, step = now + period, step + 1
        series, details = defaultdict(dict), {}
        for rank, total in enumerate(totals):
            total["data"] += sum(times[rank][0] for _, _, times in steps)
            for _ in range(looks):
                [index] = dice.choices(range(len(steps)), [period for _, period, _ in steps])
                start, period, times = steps[index]
                at, (data, own, core) = dice.uniform(0, period), times[rank]
                place = "load" if at < data else "work" if at < data + own + core else "wait"
                total[place] += (now - began) / looks
                total["core"] += (now - began) / looks * (data + own <= at < data + own + core)
                total.update(looks=1, times=start + at)
                total["numbers"] += (
                    step - len(steps) + index + (place == "wait" or numbered == "at once")
                )
            labels = RankLabels(*JOB, str(rank))
            details[labels] = _detail(total, now, step, named, numbered)
            card = str(rank), f"GPU-{rank}"
            series[ranks.INFO][labels + RankHost(*card)] = series[gpu.UP][card] = 1
            series[ranks.STEPS][labels], series[ranks.DATA_WAIT][labels] = step, total["data"]
            series[ranks.COLLECTIVES][labels] = step
            series[ranks.LAST_PROGRESS][labels] = now
            its = {"busy": 0.9, "clock": 1980e6, "lanes": 16} | cards(rank)
            series[gpu.UTILIZATION][card], series[health.PCIE_WIDTH][card] = (
                its["busy"],
                its["lanes"],
            )
            series[gpu.CLOCK][*card, "sm"], series[gpu.CLOCK_MAX][*card, "sm"] = (
                its["clock"],
                1980e6,
            )
        series[ranks.JOB_SIZE][JOB] = size
        frames.append(Snapshot(now, now, series, ranks=details))
    return frames


def _detail(total, now, steps, named, numbered):
    counted = (total["looks"], total["times"], total["numbers"]) if numbered else ()
    lines = {
        "augment": Times(total["work"], cpu=total["work"] - total["core"], core_wait=total["core"]),
        "print_loss": Times(total["wait"], cpu=total["wait"]),
    }
    return RankDetail(
        pid=4001,
        samples=Samples(total["looks"], now, total["wait"] * named, *counted),
        events=steps,
        code={CodeKey(("step",), code.WORK, Site(n, "train.py", 7)): t for n, t in lines.items()},
        step_stage="step",
        loader_stage="dataloader",
    )


def found(frames):
    [job] = judge_jobs(Window(frames), DEFAULTS)
    return job.found


def changed(frame, metric, labels, value):
    return replace(frame, series={**frame.series, metric: {**frame.family(metric), labels: value}})


def one_rank(odd, data=0.004, own=0.04, core=0.0):
    def timing(rank, _, dice):
        times = (data, own, core) if rank == odd else (0.004, 0.04, 0.0)
        return tuple(each * dice.uniform(0.95, 1.05) for each in times)

    return timing


@pytest.mark.parametrize("named", [True, False], ids=["named waits", "unnamed waits"])
@pytest.mark.parametrize("size", [8, 64])
@pytest.mark.parametrize(
    ("change", "cause"),
    [({"data": 0.136}, "loader"), ({"own": 0.172}, "code"), ({"core": 0.132}, "cores")],
)
def test_one_slow_rank_is_found_with_its_cause_and_cost(size, change, cause, named):
    slow = found(play(size, one_rank(5, **change), 8, named=named))
    assert ([rank.number for rank in slow.ranks], slow.why.cause) == ([5], cause)
    assert slow.summary.startswith(f"rank 5 holds up {size - 1} others: ")
    assert 1 / (1 - slow.lost) == pytest.approx(4, rel=0.25)


def stated_gain(slow):
    floor, gain = re.search(r"would be (at least )?([\d.]+) times", slow.summary).groups()
    return bool(floor), float(gain)


@pytest.mark.parametrize("size", [2, 8])
def test_a_gain_is_a_floor_until_enough_samples_make_it_sure(size):
    """The truth is 4. Ten looks in a frame are what a virtual machine gives."""
    first, last = [], []
    for seed in range(20):
        frames = play(size, one_rank(1, own=0.172), 60, looks=10, seed=seed)
        answers = (found(frames[:end]) for end in range(2, len(frames)))
        first.append(stated_gain(next(each for each in answers if isinstance(each, SlowRank))))
        last.append(stated_gain(found(frames)))
    assert all(floor and 1.5 < gain < 5 for floor, gain in first), first
    assert [gain for _, gain in last] == pytest.approx([4] * 20, rel=0.25)
    # By chance the last seconds may disagree with the minute, and then only they count.
    assert sum(floor for floor, _ in last) <= 2


def test_the_time_before_a_rank_became_slow_is_left_out_of_its_cost():
    def timing(rank, step, _):
        return 0.004, (0.172 if rank == 1 and step > 700 else 0.04), 0

    gains = [stated_gain(found(play(2, timing, 58, seed=seed)))[1] for seed in range(8)]
    assert mean(gains) == pytest.approx(4, rel=0.1)


HEALTHY, LOADER, CODE = (0.004, 0.04, 0), (0.136, 0.04, 0), (0.004, 0.172, 0)


@pytest.mark.parametrize(
    ("before", "after", "cause", "gain"),
    [
        ({1: LOADER}, {1: CODE}, "code", 4),
        ({1: CODE}, {1: LOADER}, "loader", 4),
        ({1: CODE, 2: (0.004, 0.1, 0)}, {1: CODE}, "code", 4),
        ({1: CODE}, {1: CODE, 2: (0.004, 0.1, 0)}, "code", 1.7),
    ],
)
def test_a_change_that_leaves_the_pace_alone_is_followed(before, after, cause, gain):
    def timing(rank, step, _):
        return (before if step < 280 else after).get(rank, HEALTHY)

    slow = found(play(4, timing, 60))
    assert (slow.why.cause, stated_gain(slow)[1]) == (cause, pytest.approx(gain, rel=0.25))


@pytest.mark.parametrize("fault", [LOADER, CODE])
def test_a_rank_that_has_just_become_slow_is_not_cleared_again(fault):
    def timing(rank, step, _):
        return fault if rank == 1 and step >= 300 else HEALTHY

    for seed in range(10):
        frames = play(4, timing, 25, numbered=True, looks=10, seed=seed)
        answers = [found(frames[:end]) for end in range(1, len(frames) + 1)]
        assert all(itertools.dropwhile(lambda each: each is None, answers[10:])), seed
        assert answers[-1].ranks[0].number == 1


def test_workers_are_forecast_to_win_back_only_the_wait_for_data():
    slow = found(play(4, one_rank(1, data=0.092, own=0.084)))
    assert stated_gain(slow)[1] == pytest.approx(4, rel=0.25)
    assert slow.why.forecast.speedup == pytest.approx(2, rel=0.1)


def test_a_mildly_slow_rank_takes_longer_to_find():
    frames = play(8, one_rank(5, own=0.05), 60)
    assert not isinstance(found(frames[:5]), SlowRank)
    assert found(frames).ranks[0].number == 5


def test_a_large_difference_over_few_samples_holds_the_verdict_back():
    frames = play(2, one_rank(1, own=0.08), 40, looks=5)
    answers = [type(found(frames[:end])) for end in range(6, len(frames) + 1)]
    assert list(dict.fromkeys(answers)) == [Unsettled, SlowRank]


@pytest.mark.parametrize("numbered", [False, True])
def test_a_rank_whose_gpu_is_always_busy_is_slow_only_if_its_collectives_are_late(numbered):
    def timing(rank, *_):
        return 0.004, (0.1 if rank == 2 else 0.01), 0

    frames = play(4, timing, numbered=numbered, cards=lambda _: {"busy": 1.0}, device=0.1)
    assert isinstance(found(frames), SlowRank) == numbered


def test_a_rank_that_begins_its_collectives_on_time_only_waits_under_another_name():
    assert found(play(2, one_rank(0, own=0.2), numbered="at once")) is None


def test_tasks_that_go_on_without_the_slow_one_are_not_held_up():
    frames = play(3, one_rank(2, data=0.012), named=False)
    assert found(frames).why.cause == "loader"
    last = RankLabels(*JOB, "2")
    apart = [changed(f, ranks.STEPS, last, 0.85 * f.value(ranks.STEPS, *last)) for f in frames]
    assert found(apart) is None


def test_a_rank_that_the_job_has_long_outlived_is_no_part_of_it():
    now = play(3, one_rank(None), 1)[-1]
    first = RankLabels(*JOB, "0")
    now = changed(now, ranks.STALLED, first + PlaceLabels("ended", "ended"), 0)
    for seconds, members in ((100, [0, 1, 2]), (130, [1, 2])):
        now = changed(now, ranks.LAST_PROGRESS, first, now.timestamp - seconds)
        assert [rank.number for rank in find_jobs(now)[0].ranks] == members


def test_two_slow_ranks_are_named_together():
    slow = found(play(8, lambda rank, *_: (0.004, 0.16 if rank in (2, 6) else 0.04, 0)))
    assert {rank.number for rank in slow.ranks} == {2, 6}
    assert " hold up 6 others" in slow.summary


@pytest.mark.parametrize("size", [2, 8, 64])
@pytest.mark.parametrize(
    "slow_rank",
    [
        lambda step, size, dice: None,
        lambda step, size, dice: step % size,
        lambda step, size, dice: random.Random(step).randrange(size),
        lambda step, size, dice: step // 12 % size,
    ],
    ids=["alike", "each step", "at random", "every two seconds"],
)
def test_ranks_that_are_alike_or_slow_in_turns_name_nobody(size, slow_rank):
    def timing(rank, step, dice):
        return 0.004, dice.uniform(0.035, 0.045) + 0.12 * (rank == slow_rank(step, size, dice)), 0

    frames = play(size, timing, 12 if size > 8 else 40)
    answers = [found(frames[:end]) for end in range(2, len(frames) + 1, 1 + (size > 8))]
    assert [each.summary for each in answers if isinstance(each, SlowRank)] == []


def test_long_turns_name_nobody_once_a_second_rank_has_had_one():
    frames = play(4, lambda rank, step, _: (0.004, 0.16 if rank == step // 60 % 4 else 0.04, 0), 40)
    assert {found(frames[:end]).__class__ for end in range(13, len(frames))} == {Unsettled}


@pytest.mark.parametrize(("named", "numbered"), [(True, False), (False, True)])
def test_a_rank_that_is_faster_than_the_rest_is_not_blamed(named, numbered):
    assert found(play(4, one_rank(1, own=0.005), named=named, numbered=numbered)) is None


@pytest.mark.parametrize("odd", [0, 1])
def test_of_two_ranks_with_unnamed_waits_only_the_sequence_numbers_tell(odd):
    assert found(play(2, one_rank(odd, own=0.16), named=False)) is None
    slow = found(play(2, one_rank(odd, own=0.16), named=False, numbered=True))
    assert (slow.ranks[0].number, slow.why.code[0].function) == (odd, "augment")


@pytest.mark.parametrize(
    ("own", "card", "cause", "words"),
    [
        (0.04, {"clock": 800e6}, "gpu_clock", "its GPU 2 has a clock of 800 MHz, theirs 1980 MHz"),
        (0.1, {"clock": 800e6}, "gpu_clock", "a clock of 800 MHz"),
        (0.1, {"lanes": 4}, "gpu_link", "the link of its GPU 2 has 4 PCIe lanes, theirs 16"),
        (0.1, {"clock": 1750e6}, "code", "in augment (train.py:7)"),
    ],
)
def test_its_gpu_is_the_cause_if_that_is_worse_than_the_others(own, card, cause, words):
    slow = found(play(4, one_rank(2, own=own), cards=lambda rank: card if rank == 2 else {}))
    assert (slow.ranks[0].number, slow.why.cause) == (2, cause)
    assert words in slow.summary


def test_a_narrow_link_that_costs_nothing_blames_nobody():
    assert (
        found(play(4, one_rank(None), cards=lambda rank: {"lanes": 16 - 8 * (rank == 2)})) is None
    )
