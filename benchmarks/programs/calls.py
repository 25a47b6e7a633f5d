"""Times single calls, ours and the peer's in turn. Prints the medians, in microseconds."""

import json
import random
import time
from collections.abc import Callable
from statistics import mean, median
from typing import Any

import prometheus_client
from PIL import Image

import gpuvitals
from benchmarks.programs import direct_nvml

ROUNDS = 25
DURATIONS = [random.Random(seed).lognormvariate(-4, 0.8) for seed in range(20_000)]
OBJECTIVES: dict[str, Any] = {"p95": 0.07, "p99": 0.12}


def observe(metric: Any) -> int:
    for seconds in DURATIONS:
        metric.observe(seconds)
    return len(DURATIONS)


def timed_block(metric: Any) -> int:
    for _ in DURATIONS:
        with metric.time():
            pass
    return len(DURATIONS)


def read_in_a_loop(read: Callable[[], object]) -> int:
    for _ in range(200):
        read()
    return 200


def medians(run: Callable[[Any], int], *contenders: object) -> list[float]:
    def microseconds(contender: object) -> float:
        started = time.perf_counter()
        calls = run(contender)
        return (time.perf_counter() - started) / calls * 1e6

    rounds = [[microseconds(each) for each in contenders] for _ in range(ROUNDS)]
    return [median(column) for column in zip(*rounds, strict=True)]


def paced_means(*readers: Callable[[], object]) -> list[float]:
    """Ten calls a second, so that each finds cold caches and one in ten a new snapshot."""

    def microseconds(read: Callable[[], object]) -> float:
        time.sleep(0.1 / len(readers))
        started = time.perf_counter()
        read()
        return (time.perf_counter() - started) * 1e6

    rounds = [[microseconds(each) for each in readers] for _ in range(100)]
    return [mean(column) for column in zip(*rounds, strict=True)]


def cold_times(*metrics: Any) -> list[list[float]]:
    """What a timer adds to real work, which pushes the timer's code out of the CPU's caches."""
    image = Image.effect_noise((1400, 1000), 50).convert("RGB")

    def microseconds(metric: Any) -> float:
        started = time.perf_counter()
        with metric.time():
            work_started = time.perf_counter()
            image.resize((256, 200), Image.Resampling.LANCZOS)
            work = time.perf_counter() - work_started
        return (time.perf_counter() - started - work) * 1e6

    rounds = [[microseconds(each) for each in metrics] for _ in range(200)]
    return [sorted(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    stage = gpuvitals.Pipeline("benchmark").stage("resize", **OBJECTIVES)
    histogram = prometheus_client.Histogram("duration_seconds", "", ["stage"]).labels("resize")
    readers = gpuvitals.gpus, direct_nvml.reader()
    if not gpuvitals.gpus():
        raise SystemExit(gpuvitals.gpus().error)
    warm = {
        "observe": medians(observe, stage, histogram),
        "time": medians(timed_block, stage, histogram),
    }
    cold = cold_times(stage, histogram)
    results = warm | {
        "cold_time": [median(times) for times in cold],
        # The slowest few are those in which the kernel gave the core to another process.
        "cold_mean": [mean(times[:-4]) for times in cold],
        "gpus": medians(read_in_a_loop, *readers),
        "paced_gpus": paced_means(*readers),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
