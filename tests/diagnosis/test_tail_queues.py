"""Why items wait in the queues of a simulated pipeline, and whether the advice ends the wait."""

import random
import re
from dataclasses import dataclass, replace

import pytest

from gpuvitals.snapshot import ITEMS
from tests.diagnosis.tails import History, queue, stage

OBJECTIVE = 0.2
STEADY = [0.05 * n for n in range(60)]
BURST = [*STEADY, *[3.0] * 30, *(5 + time for time in STEADY[:10])]
OVERLOAD = [*STEADY, *(3 + 0.007 * n for n in range(150))]


@dataclass(frozen=True)
class Pool:
    seconds: float
    workers: int = 1
    capacity: int = 10**6
    """Of its queue."""
    extra: object = None
    """More seconds in its stage, from the time when an item begins there."""
    paused: tuple[float, float] = (0, 0)
    takes: object = None
    """Whether an item comes here at all, from its number."""


def simulate(pools, arrivals):
    """Each item's steps. A worker is not free again until the next queue has room for its item."""
    dice = random.Random(0)
    taken = {name: [] for name in pools}
    free = {name: [0.0] * pool.workers for name, pool in pools.items()}
    for number, at in enumerate(arrivals):
        steps, sender = [], None
        for name, pool in pools.items():
            if pool.takes and not pool.takes(number):
                continue
            if sender and len(taken[name]) >= pool.capacity:
                sender[0] = max(at, taken[name][-pool.capacity])
            sender = free[name]
            sender.sort()
            start = max(at, sender[0])
            start = pool.paused[1] if pool.paused[0] <= start < pool.paused[1] else start
            ahead = min(sum(time > at for time in taken[name]), pool.capacity)
            extra = pool.extra(start) if pool.extra else 0
            # As in real readings, no two passes take exactly as long.
            seconds = pool.seconds + extra - 1e-7 * dice.random()
            steps += [
                queue(start - at, ahead, f"to-{name}"),
                stage(name, asleep=seconds, at="remote" if extra else None),
            ]
            taken[name].append(start)
            at = sender[0] = start + seconds
        yield steps


def history_of(pools, arrivals=BURST):
    history = History(OBJECTIVE)
    history.workers = {name: pool.workers for name, pool in pools.items()}
    history.capacities = {f"to-{name}": pool.capacity for name, pool in pools.items()}
    history.depth_is_known = list(history.capacities)
    for at, steps in zip(arrivals, simulate(pools, arrivals), strict=True):
        history.add(*steps, start=history.now + at)
    history.now += arrivals[-1] + 1
    return history


def longest(pools, arrivals):
    return max(sum(step.seconds for step in steps) for steps in simulate(pools, arrivals))


def advised(tail):
    return {name: int(n) for n, name in re.findall(r"(\d+) workers for (\w+)", tail.advice)}


@pytest.mark.parametrize("capacity", [1, 2, 4])
@pytest.mark.parametrize("workers", [1, 5])
def test_a_stage_that_is_only_held_back_gets_no_workers(workers, capacity):
    tail = history_of({"parse": Pool(0.001, workers), "infer": Pool(0.02, 1, capacity)}).tail()
    assert (tail.cause, tail.queue) == ("queue", "to-parse")
    assert (
        tail.advice == "infer holds them up. 4 workers for infer would keep the p99 under 200 ms."
    )


@pytest.mark.parametrize("takes", [None, lambda number: number % 5], ids=["all", "most"])
def test_a_stage_that_is_nearly_as_slow_gets_workers_too(takes):
    pools = {"parse": Pool(0.02), "infer": Pool(0.001), "send": Pool(0.015, takes=takes)}
    assert advised(history_of(pools).tail()) == {"parse": 4, "send": 3}


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("arrivals", [BURST, OVERLOAD], ids=["burst", "overload"])
def test_following_the_advice_meets_the_objective(arrivals, seed):
    dice = random.Random(seed)
    intervals = [dice.uniform(0.012, 0.02), *(dice.uniform(0.001, 0.018) for _ in range(2))]
    dice.shuffle(intervals)
    capacity, pools = dice.choice([1, 2, 8, 10**6]), {}
    for name, interval in zip("abc", intervals, strict=True):
        workers = dice.choice([1, 1, 2])
        pools[name] = Pool(interval * workers, workers, capacity if pools else 10**6)
    more = advised(history_of(pools, arrivals).tail())
    after = {name: replace(p, workers=more.get(name, p.workers)) for name, p in pools.items()}
    assert longest(after, arrivals) <= OBJECTIVE < longest(pools, arrivals)


def test_an_overload_is_no_burst_and_needs_few_workers():
    tail = history_of({"infer": Pool(0.0105)}, OVERLOAD).tail()
    assert tail.summary.endswith("For up to 1 s, they arrive 50% faster than they are finished.")
    assert advised(tail) == {"infer": 2}


@pytest.mark.parametrize(
    "before", [{}, {"decode": Pool(0.1, 4)}], ids=["alone", "after a slow stage"]
)
def test_a_pause_is_no_burst(before):
    tail = history_of(before | {"infer": Pool(0.01, paused=(1, 2))}, STEADY).tail()
    assert tail.advice.startswith("Its workers pause")


@pytest.mark.parametrize(("arrivals", "words"), [(BURST, "bursts"), (OVERLOAD, "50% faster")])
def test_a_busy_shard_is_no_pause_and_gets_no_number_of_workers(arrivals, words):
    history = history_of({"commit": Pool(0.0105)}, arrivals)
    history.workers = {"commit": 4}
    for shard in "abc":
        history.add(queue(0, 0, shard), stage("commit", asleep=0.0105))
    tail = history.tail()
    assert words in tail.summary
    assert tail.advice.startswith("commit reads 4 queues. If each has its own workers, spread")


def test_the_handlers_that_wait_for_a_pool_are_not_why_it_has_a_backlog():
    history = history_of({"task": Pool(0.0105)}, OVERLOAD)
    for timing in history.timings[ITEMS].copy():
        history.add(stage("handler", asleep=timing.seconds), name="handler", start=timing.start)
    for _ in range(64):
        history.add(stage("handler", asleep=0.0105), name="handler")
    history.timings["handler"] = [
        timing._replace(slow=timing.seconds > 0.1, thread=2)
        for timing in history.timings["handler"]
    ]
    assert advised(history.tail()) == {"task": 2}


@pytest.mark.parametrize("one_in", [1, 8])
@pytest.mark.parametrize("extra", [25, 60])
def test_a_stage_that_slows_for_a_while_is_named_with_its_code(extra, one_in):
    infer = Pool(0.005, extra=lambda at: extra / 1000 * (1 < at < 3))
    history = history_of({"infer": infer}, [0.02 * n for n in range(250)])
    history.timings[ITEMS] = history.timings[ITEMS][::one_in]
    assert history.tail().summary.endswith(f"a few that wait {extra} ms in remote (app.py:12).")


def test_a_burst_in_a_queue_that_usual_items_never_use():
    video = Pool(0.02, takes=lambda number: 60 <= number < 90)
    tail = history_of({"route": Pool(0.0001), "video": video}).tail()
    assert (tail.queue, advised(tail)) == ("to-video", {"video": 4})


def test_items_that_pass_a_saturated_stage_by_do_not_make_its_backlog_a_burst():
    pools = {"lookup": Pool(0.001), "infer": Pool(0.02, takes=lambda number: number % 3)}
    tail = history_of(pools, OVERLOAD).tail("infer")
    assert tail.advice == "Start with the bottleneck, infer."


def burst_of(steps, *, usual, workers=1):
    """`steps` gives those of an item from its place in the burst. The queue has no depth."""
    history = History(OBJECTIVE).play(usual, usual, 2)
    history.workers, history.depth_is_known = {"infer": workers, "send": 1}, []
    for place in range(30):
        history.add(*steps(place), start=history.now)
    history.now += 2
    return history


def test_a_queue_with_no_depth_has_bursts_of_no_size():
    def steps(place):
        return queue(0.02 * place, 0), stage("infer", asleep=0.02)

    tail = burst_of(steps, usual=steps(0)).tail()
    assert tail.summary.endswith("behind bursts.")
    assert advised(tail) == {"infer": 4}


def test_a_slow_stage_that_takes_batches_is_promised_no_number():
    def steps(place):
        return queue(0.1 * (place // 8), 0), stage("infer", asleep=0.1)

    advice = burst_of(steps, usual=steps(0)).tail().advice
    assert advice == "Let infer take larger batches, or give it more workers."


def test_a_later_stage_that_keeps_up_in_batches_gets_no_workers():
    def steps(place):
        first = queue(0.02 * place, 0), stage("infer", asleep=0.02)
        return *first, queue(0.02 * (1 - place % 2), 0, "batch"), stage("send", asleep=0.03)

    assert advised(burst_of(steps, usual=steps(0)).tail()).keys() == {"infer"}


def test_workers_that_wait_for_each_other_get_no_company():
    def steps(place):
        return queue(0.02 * place, 0), stage("infer", asleep=0.04 if place else 0.02)

    tail = burst_of(steps, usual=steps(0), workers=2).tail()
    assert tail.advice.startswith("In a backlog, each pass through infer waits 20 ms more.")
    assert not advised(tail)


@pytest.mark.parametrize(
    ("on_gpu", "condition"), [("infer", "if the GPU has room"), ("other", "a core of its own")]
)
def test_the_advice_says_what_more_workers_need(on_gpu, condition):
    def steps(place):
        return queue(0.02 * place, 0), stage("infer", cpu=0.02)

    history = burst_of(steps, usual=steps(0))
    history.on_gpu = on_gpu
    assert condition in history.tail().advice


def test_a_backlog_whose_start_was_not_kept_gets_no_reason():
    history = History(OBJECTIVE).play([queue(0, 0), stage()], [queue(0, 0), stage()], 2)
    for place in range(20):
        waiting = queue(1 - 0.01 * place, 100 - place)
        history.add(waiting, stage(asleep=0.01), start=history.now + 0.02 * place)
    history.now += 2
    assert "do not show how the backlog began" in history.tail().advice
