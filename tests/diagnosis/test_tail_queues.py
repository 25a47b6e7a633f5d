"""The workers that are advised for bursts, checked by simulating the pipeline with them."""

import random
import re

import pytest

from tests.diagnosis.tails import History, queue, stage

BURST, OBJECTIVE = 30, 0.2


def simulate(pools, capacity, items):
    """Each item's steps, when all arrive at once. Every queue but the first has the capacity.

    A worker is not free again until the next queue has room for its item.
    """
    taken = [[0.0] * items for _ in pools]
    free = [[0.0] * workers for _, workers in pools.values()]
    for item in range(items):
        at, steps = 0.0, []
        for place, (name, (seconds, _)) in enumerate(pools.items()):
            free[place].sort()
            start = taken[place][item] = max(at, free[place][0])
            ahead = sum(time > at for time in taken[place][:item])
            steps += [queue(start - at, ahead, f"to-{name}"), stage(name, asleep=seconds)]
            at = start + seconds
            full = place + 1 < len(pools) and item >= capacity
            free[place][0] = max(at, taken[place + 1][item - capacity]) if full else at
        yield steps


def history_of(pools, capacity=BURST):
    history = History(OBJECTIVE)
    history.workers = {name: workers for name, (_, workers) in pools.items()}
    (usual,) = simulate(pools, capacity, 1)
    start = history.play(usual, usual, 4).now
    for steps in simulate(pools, capacity, BURST):
        history.add(*steps, start=start)
    history.now += 2
    return history


def advised(advice):
    return {name: int(number) for number, name in re.findall(r"(\d+) workers for (\w+)", advice)}


@pytest.mark.parametrize("capacity", [1, 2, 4])
@pytest.mark.parametrize("workers", [1, 5])
def test_a_stage_that_is_only_held_back_gets_no_workers(workers, capacity):
    tail = history_of({"parse": (0.001, workers), "infer": (0.02, 1)}, capacity).tail()
    assert (tail.cause, tail.queue) == ("queue", "to-parse")
    assert tail.advice == (
        "infer holds them up. 4 workers for infer would keep the p99 under 200 ms."
    )


def test_a_stage_that_is_nearly_as_slow_gets_workers_too():
    tail = history_of({"parse": (0.02, 1), "infer": (0.001, 1), "send": (0.015, 1)}).tail()
    assert advised(tail.advice) == {"parse": 4, "send": 3}


def test_a_stage_that_takes_batches_gets_none():
    history = history_of({"parse": (0.02, 1), "infer": (0.015, 1)})
    history.passes = {"parse": 70, "infer": 45}
    assert advised(history.tail().advice) == {"parse": 4}


@pytest.mark.parametrize("seed", range(60))
def test_following_the_advice_meets_the_objective(seed):
    dice = random.Random(seed)
    paces = [dice.uniform(0.012, 0.02), *(dice.uniform(0.001, 0.018) for _ in range(2))]
    dice.shuffle(paces)
    counts = [dice.choice([1, 1, 2]) for _ in paces]
    pools = {name: (pace * n, n) for name, pace, n in zip("abc", paces, counts, strict=True)}
    capacity = dice.choice([1, 2, 8, BURST])
    more = advised(history_of(pools, capacity).tail().advice)
    after = {name: (seconds, more.get(name, n)) for name, (seconds, n) in pools.items()}

    def slowest(pools):
        return max(sum(s.seconds for s in steps) for steps in simulate(pools, capacity, BURST))

    assert slowest(after) <= OBJECTIVE < slowest(pools)
